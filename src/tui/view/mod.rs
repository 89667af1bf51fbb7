//! The view of one conversation: all that is known of it, and the layers that show it.
//!
//! Input and the host's messages go in, and effects come out. Nothing here does I/O.

mod chat;
mod comment;
mod context;
mod draft;
mod pane;
mod queue;

use std::time::Instant;

use ratatui::buffer::Buffer;
use ratatui::layout::Position;

pub use chat::Chat;
pub use comment::Comment;
pub use context::Context;
pub use draft::Draft;
pub use pane::WIDE_COLUMNS;

use super::dialogs;
use super::effect::Effect;
use super::input::Input;
use super::keymap::{Keypress, Stroke};
use super::layers::{Event, Layer, Review, Stack, Suggestions};
use super::theme::Theme;
use super::window::Window;
use crate::protocol::event::{Level, Record};
use crate::protocol::host::Live;
use crate::protocol::session::Size;

pub struct View {
    pub chat: Chat,
    layers: Stack,
}

impl View {
    pub fn new(window: &Window) -> Self {
        Self {
            chat: Chat::new(window.theme),
            layers: Stack::new(),
        }
    }

    pub fn of_board(window: &Window) -> Self {
        Self {
            chat: Chat::new(window.theme),
            layers: Stack::for_board(),
        }
    }

    /// Runs `act` as a layer or a command would run: it may open layers and ask for effects.
    pub fn with<T>(&mut self, window: &mut Window, act: impl FnOnce(&mut Context) -> T) -> T {
        self.with_layers(window, |_, cx| act(cx))
    }

    fn with_layers<T>(
        &mut self,
        window: &mut Window,
        act: impl FnOnce(&mut Stack, &mut Context) -> T,
    ) -> T {
        let mut cx = Context::new(window, &mut self.chat);
        let result = act(&mut self.layers, &mut cx);
        for layer in cx.into_opened() {
            self.layers.push(layer);
        }
        result
    }

    /// The topmost layer of this type.
    pub fn layer<L: Layer>(&mut self) -> Option<&mut L> {
        self.layers.find()
    }

    pub fn take_effects(&mut self) -> Vec<Effect> {
        self.chat.take_effects()
    }

    pub fn on_record(&mut self, record: Record, window: &mut Window) {
        self.chat.on_record(record, window);
    }

    pub fn on_live(&mut self, live: Live, window: &mut Window) {
        match live {
            Live::Models { names } => self.with(window, |cx| dialogs::choose_model(names, cx)),
            Live::Diff { text, .. } if text.is_empty() => {
                self.chat.say(
                    Level::Info,
                    "The agent has changed no file, as far back as the record goes.",
                );
            }
            Live::Diff { text, net } => match self.layer::<Review>() {
                Some(review) => review.refill(text, net),
                None => self
                    .layers
                    .push(Box::new(Review::new(text, net, window.theme))),
            },
            Live::Files { names } => {
                if let Some(suggestions) = self.layer::<Suggestions>() {
                    suggestions.set_files(names);
                }
            }
            Live::Commands { commands } => {
                if let Some(suggestions) = self.layer::<Suggestions>() {
                    suggestions.set_prompts(commands);
                }
            }
            Live::SignIn { address } => self.chat.request(Effect::OpenBrowser(address)),
            live => self.chat.on_live(live, window),
        }
    }

    /// While this holds, input is to be kept back.
    pub fn is_waiting_for_host(&self, window: &Window) -> bool {
        self.chat.queue.wait_deadline(window.now).is_some()
    }

    /// `bytes` are those that the terminal sent for it.
    pub fn on_input(&mut self, input: Input, bytes: Vec<u8>, window: &mut Window) {
        match input {
            Input::Key(chord) => {
                let key = Keypress {
                    stroke: window.keymap.stroke_of(chord),
                    code: Some(chord.key.0),
                    bytes,
                };
                self.with_layers(window, |layers, cx| layers.offer_key(&key, cx));
            }
            Input::Paste(text) => {
                let key = Keypress {
                    stroke: Stroke::Paste(text),
                    code: None,
                    bytes,
                };
                self.with_layers(window, |layers, cx| layers.offer_key(&key, cx));
            }
            Input::Mouse(mouse, at) => self.offer(Event::Mouse(mouse, at), window),
            Input::Focus(has_focus) => window.has_focus = Some(has_focus),
            Input::HasRichKeys => window.has_rich_keys = true,
            Input::IsLight(is_light) => {
                window.theme = Theme::choose(window.config.tui.theme, Some(is_light));
            }
        }
        self.update(window);
    }

    pub fn offer(&mut self, event: Event, window: &mut Window) {
        self.with_layers(window, |layers, cx| layers.offer(event, cx));
    }

    /// Brings the layers up to date. Call it after the host's messages, and when the clock has moved.
    pub fn update(&mut self, window: &mut Window) {
        self.offer(Event::Changed, window);
        self.chat.update(window, self.layers.has_dialog());
        self.chat.followed = self.layers.followed(&self.chat, window);
    }

    /// When something on the screen changes by itself.
    pub fn deadline(&self, window: &Window) -> Option<Instant> {
        let own = self.chat.queue.wait_deadline(window.now);
        own.into_iter()
            .chain(self.layers.deadline(&self.chat, window))
            .min()
    }

    /// Gives the place of the cursor.
    pub fn draw(&mut self, buffer: &mut Buffer, window: &mut Window) -> Option<Position> {
        window.size = Size {
            rows: buffer.area.height,
            cols: buffer.area.width,
        };
        // Whether the pane opens depends on the size.
        self.chat.followed = self.layers.followed(&self.chat, window);
        self.with_layers(window, |layers, cx| layers.draw(buffer, cx))
    }
}
