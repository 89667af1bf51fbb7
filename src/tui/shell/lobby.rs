//! What is shown while a host starts and its events are read: the last of them, and what is typed.
//!
//! Keys are only echoed here. The shell gets all of them afterwards, as if they had just come.

use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};

use super::host::Host;
use super::keyboard::Keyboard;
use super::tab::Tab;
use super::terminal::Terminal;
use crate::client;
use crate::config::Paths;
use crate::os;
use crate::os::channel::Channel;
use crate::os::poll::{self, Source};
use crate::store::{Conversation, Store};
use crate::tui::input::Input;
use crate::tui::keymap::Stroke;
use crate::tui::view::View;
use crate::tui::window::Window;

/// Enough to fill a screen.
const SHOWN_EVENTS: u64 = 150;
/// A host that is silent for longer is left to the wait that can report it.
const REPLAY_PATIENCE: Duration = Duration::from_secs(1);

struct Lobby<'a> {
    terminal: &'a mut Terminal,
    keyboard: &'a mut Keyboard,
    view: View,
    /// How many of the inputs have been echoed, or need no echo.
    echoed: usize,
}

/// As [`Tab::open`].
pub fn open_tab(
    paths: &Paths,
    store: &Store,
    conversation: Conversation,
    terminal: &mut Terminal,
    keyboard: &mut Keyboard,
    window: &mut Window,
) -> Result<Tab> {
    let count = store.last_seq(&conversation.id)?;
    let mut view = View::new(window);
    for mut record in store.records_after(&conversation.id, count.saturating_sub(SHOWN_EVENTS))? {
        client::describe_old(&mut record);
        view.chat.transcript.apply(record);
    }
    // None can be answered yet.
    view.chat.transcript.cards.clear();
    view.chat.expected_model.clone_from(&window.config.model);
    let mut lobby = Lobby {
        terminal,
        keyboard,
        view,
        echoed: 0,
    };
    lobby.draw(window);

    let (own_paths, id) = (paths.clone(), conversation.id.clone());
    // It is readable once the thread has dropped the other end.
    let (is_done, busy) = Channel::pair()?;
    let connecting = std::thread::spawn(move || {
        let _busy = busy;
        Host::connect(&own_paths, &id)
    });
    lobby.wait_for(is_done.source(), None, window);
    let host = connecting.join();
    let host = host.map_err(|_| anyhow!("connecting to the conversation's host failed"))??;

    let mut tab = Tab::new(paths, conversation, host, window);
    // The whole replay may have come along with the welcome, so this looks before it waits.
    loop {
        tab.host.take_in(&mut tab.view, window);
        let awaited = tab
            .host
            .source()
            .filter(|_| tab.view.chat.overview().is_none());
        if !awaited.is_some_and(|host| lobby.wait_for(host, Some(REPLAY_PATIENCE), window)) {
            break;
        }
    }
    tab.host.replay(&mut tab.view, window)?;
    Ok(tab)
}

impl Lobby<'_> {
    /// False if nothing happens for all of `limit`, or the terminal has gone.
    fn wait_for(&mut self, source: Source, limit: Option<Duration>, window: &mut Window) -> bool {
        let sources = [Some(os::terminal::input()), Some(source)];
        while let Ok([has_input, is_ready]) = poll::wait(sources, limit) {
            let bytes = has_input.then(|| self.terminal.read()).flatten();
            if let Some(bytes) = &bytes {
                // An Esc that has waited its time is a key, and no start of this one.
                self.keyboard.decode(&[], Instant::now());
                self.keyboard.decode(bytes, Instant::now());
                self.echo(window);
            }
            if is_ready || bytes.is_none() {
                return is_ready;
            }
        }
        false
    }

    /// Stops at the first key that may do more than add to the draft.
    fn echo(&mut self, window: &mut Window) {
        let before = self.echoed;
        for (input, _) in self.keyboard.inputs.range(self.echoed..) {
            match input {
                Input::Key(chord) => match window.keymap.stroke_of(*chord) {
                    Stroke::Char(c) => self.view.chat.draft.insert(&c.to_string()),
                    _ => break,
                },
                Input::Paste(_) | Input::Mouse(..) => break,
                Input::Focus(_) | Input::HasRichKeys | Input::IsLight(_) => {}
            }
            self.echoed += 1;
        }
        if self.echoed > before {
            self.draw(window);
        }
    }

    fn draw(&mut self, window: &mut Window) {
        // The shell finds out that the terminal has gone.
        let _ = self.terminal.draw(|buffer| self.view.draw(buffer, window));
    }
}
