//! What is shown while a long conversation is read: its end, and what is being typed.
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
use crate::os::poll::{self, Source};
use crate::store::{Conversation, Store};
use crate::tui::input::Input;
use crate::tui::keymap::Stroke;
use crate::tui::view::View;
use crate::tui::window::Window;

/// Fewer events than this are read in the time that a host takes to start.
const LONG_CONVERSATION: u64 = 1000;
/// Enough to fill a screen.
const SHOWN_EVENTS: u64 = 150;
const CONNECTION_CHECK: Duration = Duration::from_millis(5);
/// A host that is silent for longer is left to the wait that can report it.
const REPLAY_PATIENCE: Duration = Duration::from_secs(1);

struct Lobby<'a> {
    terminal: &'a mut Terminal,
    keyboard: &'a mut Keyboard,
    view: View,
    /// How many of the inputs have been echoed, or need no echo.
    echoed: usize,
}

/// As [`Tab::open`], which it is for a short conversation.
pub fn open_tab(
    paths: &Paths,
    store: &Store,
    conversation: Conversation,
    terminal: &mut Terminal,
    keyboard: &mut Keyboard,
    window: &mut Window,
) -> Result<Tab> {
    let count = store.last_seq(&conversation.id)?;
    if count < LONG_CONVERSATION {
        return Tab::open(paths, conversation, window);
    }
    let mut view = View::new(window);
    for mut record in store.records_after(&conversation.id, count - SHOWN_EVENTS)? {
        client::describe_old(&mut record);
        view.chat.transcript.apply(record);
    }
    // None can be answered yet.
    view.chat.transcript.cards.clear();
    terminal.take_over();
    let mut lobby = Lobby {
        terminal,
        keyboard,
        view,
        echoed: 0,
    };
    lobby.draw(window);

    let (own_paths, id) = (paths.clone(), conversation.id.clone());
    let connecting = std::thread::spawn(move || Host::connect(&own_paths, &id));
    while !connecting.is_finished() && lobby.wait(None, CONNECTION_CHECK, window).is_some() {}
    let host = connecting.join();
    let host = host.map_err(|_| anyhow!("connecting to the conversation's host failed"))??;

    let mut tab = Tab::new(paths, conversation, host, window);
    while tab.view.chat.overview().is_none()
        && let Some(source) = tab.host.source()
        && lobby.wait(Some(source), REPLAY_PATIENCE, window) == Some(true)
    {
        tab.host.take_in(&mut tab.view, window);
    }
    tab.host.replay(&mut tab.view, window)?;
    Ok(tab)
}

impl Lobby<'_> {
    /// Tells whether anything came within `limit`. `None` once the terminal has gone.
    fn wait(&mut self, host: Option<Source>, limit: Duration, window: &mut Window) -> Option<bool> {
        let [has_input, from_host] =
            poll::wait([Some(os::terminal::input()), host], Some(limit)).ok()?;
        if has_input {
            // An Esc that has waited its time is a key, and no start of this one.
            self.keyboard.decode(&[], Instant::now());
            self.keyboard.decode(&self.terminal.read()?, Instant::now());
            self.echo(window);
        }
        Some(has_input || from_host)
    }

    /// Stops at the first key that may do more than add to the draft.
    fn echo(&mut self, window: &mut Window) {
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
        self.draw(window);
    }

    fn draw(&mut self, window: &mut Window) {
        // The shell finds out that the terminal has gone.
        let _ = self.terminal.draw(|buffer| self.view.draw(buffer, window));
    }
}
