//! What a layer or a command is given to work with.

use super::Chat;
use crate::config::string_override;
use crate::protocol::event::Level;
use crate::protocol::host::Op;
use crate::protocol::text;
use crate::tui::effect::Effect;
use crate::tui::layers::Layer;
use crate::tui::window::Window;

pub struct Context<'a> {
    pub window: &'a mut Window,
    pub chat: &'a mut Chat,
    opened: Vec<Box<dyn Layer>>,
}

impl<'a> Context<'a> {
    pub(super) fn new(window: &'a mut Window, chat: &'a mut Chat) -> Self {
        Self {
            window,
            chat,
            opened: Vec::new(),
        }
    }

    pub(super) fn into_opened(self) -> Vec<Box<dyn Layer>> {
        self.opened
    }

    /// Puts a layer on the stack.
    pub fn push(&mut self, layer: impl Layer) {
        self.opened.push(Box::new(layer));
    }

    pub fn request(&mut self, effect: Effect) {
        self.chat.request(effect);
    }

    /// To the conversation's host.
    pub fn send(&mut self, op: Op) {
        self.request(Effect::Send(op));
    }

    /// Changes a setting for this conversation. The host says so if it refuses.
    pub fn set(&mut self, key: &str, value: &str) {
        self.request(Effect::Configure {
            overrides: vec![string_override(key, value)],
            then: None,
        });
    }

    /// Adds a line to the transcript. It is not stored.
    pub fn say(&mut self, level: Level, text: impl Into<String>) {
        self.chat.say(level, text);
    }

    pub fn copy(&mut self, copied: &str) {
        let size = text::count(copied.chars().count(), "character");
        self.window.flash(format!("Copied {size}"));
        // A control code could end the paste early, and have a shell run the rest.
        self.request(Effect::Copy(text::visible(copied)));
    }
}
