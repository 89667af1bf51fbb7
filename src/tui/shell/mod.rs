//! One thread and one `poll`, around a view that does no I/O.

mod attach;
mod board;
mod clipboard;
mod effects;
mod front;
mod host;
mod keyboard;
mod lobby;
mod opening;
mod others;
mod providers;
mod tab;
mod terminal;
mod watcher;

use std::time::{Duration, Instant};

use anyhow::Result;

pub use attach::{Parting, attach};
pub use opening::{run, run_board};
pub use terminal::ensure_terminal;

use super::Leaving;
use super::effect::Effect;
use super::input::Input;
use super::keymap::Stroke;
use super::layers::Event;
use super::view::{Context, Draft};
use super::window::Window;
use crate::client::roll::{Reach, Roll};
use crate::client::tasks::Origin;
use crate::config::{Action, Paths};
use crate::os::{self, poll};
use crate::store::Store;
use attach::Attachment;
use front::Front;
use keyboard::Keyboard;
use others::Starting;
use tab::Tab;
use terminal::Terminal;

/// Streamed text is drawn no more often than this. A key is drawn at once.
const FRAME_INTERVAL: Duration = Duration::from_millis(16);
/// Until they have sent this many, a person counts as new.
const NEWCOMERS_MESSAGES: usize = 20;
const MAX_OLDER_MESSAGES: usize = 20_000;
/// How often it looks whether work on another thread is done.
const THREAD_CHECK: Duration = Duration::from_millis(15);

struct Shell<'a> {
    paths: &'a Paths,
    store: &'a Store,
    terminal: Terminal,
    keyboard: Keyboard,
    has_read_older_messages: bool,
    window: Window,
    front: Front,
    /// Those that were left for the board, the latest last.
    hidden: Vec<Tab>,
    /// `None` until the first frame has been drawn.
    roll: Option<Roll<'a>>,
    /// What a task from the board starts from.
    origin: Origin,
    /// The board's, while that is not shown.
    task_draft: Draft,
    starting: Vec<Starting>,
    /// A session that has the whole terminal.
    attachment: Option<Attachment>,
    pasted: clipboard::Pasted,
    leaving: Option<Leaving>,
}

impl Shell<'_> {
    fn run(&mut self) -> Result<Leaving> {
        self.catch_up();
        self.offer_inputs();
        self.draw();
        let mut last_frame = Instant::now();
        let mut next_frame = None;

        // After the first frame, which must not wait for it.
        let is_new = |sent: Vec<String>| sent.len() < NEWCOMERS_MESSAGES;
        self.window.is_switching = (self.paths.claude().exists() || self.paths.codex().exists())
            && self
                .store
                .recent_messages(NEWCOMERS_MESSAGES)
                .is_ok_and(is_new);
        if self.roll.is_none()
            && let Err(error) = self.call_roll(Reach::Live)
        {
            let error = error.context("other conversations can't be watched");
            self.front.view().chat.report(&error);
        }

        loop {
            if let Some(how) = self.leaving {
                return Ok(how);
            }
            let is_awaited = self.wait(next_frame)?;
            self.catch_up();
            self.offer_inputs();

            let due = last_frame + FRAME_INTERVAL;
            next_frame = (!is_awaited && Instant::now() < due).then_some(due);
            if next_frame.is_none() {
                self.draw();
                last_frame = Instant::now();
            }
        }
    }

    fn draw(&mut self) {
        self.terminal.set_title(&self.title());
        if self.attachment.is_some() || self.leaving.is_some() {
            return;
        }
        let drawn = self
            .terminal
            .draw(|buffer| self.front.view().draw(buffer, &mut self.window));
        if drawn.is_err() {
            self.leaving = Some(Leaving::CutOff);
        }

        // The pane's size is known only now. The clock stays, so that nothing changes unseen.
        self.front.view().update(&mut self.window);
        self.match_view();
    }

    /// Waits for anything to happen, and takes it in. Tells whether the person is waiting to see it.
    fn wait(&mut self, next_frame: Option<Instant>) -> Result<bool> {
        let keeper = match &self.attachment {
            Some(attachment) => Some(attachment.source()),
            None => self.front.keeper_source(),
        };
        let sources = [
            Some(os::terminal::input()),
            Some(self.terminal.resized.source()),
            Some(self.terminal.ending.source()),
            Some(self.terminal.stopping.source()),
            self.front.host_source(),
            keeper,
        ];
        let hidden = self.hidden.iter().filter_map(|tab| tab.host.source());
        let others = self.roll.iter().flat_map(Roll::sources).chain(hidden);
        let roll_deadline = self.roll.as_ref().and_then(Roll::deadline);
        let before = Instant::now();
        let deadline = self
            .deadline()
            .into_iter()
            .chain(next_frame)
            .chain(roll_deadline)
            .min();
        let timeout = deadline.map(|deadline| deadline.saturating_duration_since(before));
        let (ready, from_others) = poll::wait_among(sources, others, timeout)?;
        let [
            has_input,
            is_resized,
            is_ending,
            is_stopping,
            from_host,
            from_keeper,
        ] = ready;

        self.update_view();
        if is_ending {
            self.leaving = Some(Leaving::CutOff);
        } else if has_input {
            self.read_terminal();
        } else {
            self.on_silence(before);
        }

        if is_resized && self.terminal.resized.take() {
            self.on_resize();
        }
        if is_stopping && self.terminal.stopping.take() {
            self.front.view().chat.request(Effect::Suspend);
        }
        if from_keeper {
            self.on_keeper();
        }
        match &mut self.front {
            Front::Conversation(tab) => {
                if from_host {
                    tab.on_host(self.paths, &mut self.window)?;
                }
                tab.take_listing();
            }
            Front::Board(board) => board.receive(&mut self.window),
        }
        if (from_others || roll_deadline.is_some_and(|due| due <= Instant::now()))
            && let Err(error) = self.hear_others()
        {
            self.front.view().chat.report(&error);
        }
        self.take_started();

        let is_echo = from_keeper && self.front.view().chat.pane.has_keyboard();
        Ok(has_input || is_resized || is_echo)
    }

    fn deadline(&self) -> Option<Instant> {
        let own = match &self.front {
            _ if self.attachment.is_some() => None,
            Front::Conversation(tab) => tab.deadline(&self.window),
            Front::Board(board) => board.view.deadline(&self.window),
        };
        let starting = (!self.starting.is_empty()).then(|| self.window.now + THREAD_CHECK);
        [own, starting, self.keyboard.decoder.deadline()]
            .into_iter()
            .flatten()
            .min()
    }

    fn read_terminal(&mut self) {
        let Some(bytes) = self.terminal.read() else {
            self.leaving = Some(Leaving::CutOff);
            return;
        };
        let Some(attachment) = &mut self.attachment else {
            return self.decode(&bytes, Instant::now());
        };

        self.front
            .view()
            .chat
            .pane
            .note_session_keys(&bytes, self.window.now);
        if attachment.on_input(&bytes, &self.terminal).is_some() {
            self.reclaim_screen();
        }
    }

    fn on_silence(&mut self, until: Instant) {
        self.decode(&[], until);
        if self.keyboard.inputs.is_empty() {
            self.front
                .view()
                .offer(Event::Silence(until), &mut self.window);
        }
    }

    fn decode(&mut self, bytes: &[u8], now: Instant) {
        self.keyboard.decode(bytes, now);
        self.offer_inputs();
    }

    fn offer_inputs(&mut self) {
        while !self.front.view().is_waiting_for_host(&self.window)
            && let Some((input, bytes)) = self.keyboard.inputs.pop_front()
        {
            self.read_older_messages_for(&input);
            self.front.view().on_input(input, bytes, &mut self.window);
            // What one key does decides where the next one goes.
            self.catch_up();
        }
    }

    /// Not before a key may want them, since it searches thousands of events.
    fn read_older_messages_for(&mut self, input: &Input) {
        if let Input::Key(chord) = input
            && let Stroke::Action(Action::Up | Action::History) =
                self.window.keymap.stroke_of(*chord)
            && !std::mem::replace(&mut self.has_read_older_messages, true)
        {
            match self.store.recent_messages(MAX_OLDER_MESSAGES) {
                Ok(messages) => self.window.older_messages = messages,
                Err(error) => self.front.view().chat.report(&error),
            }
        }
    }

    fn on_resize(&mut self) {
        self.terminal.forget();
        if let Some(attachment) = &mut self.attachment {
            attachment.fit(&self.terminal);
        }
    }

    fn on_keeper(&mut self) {
        let Some(attachment) = &mut self.attachment else {
            return self.front.tab().map_or((), Tab::on_keeper);
        };
        let has_ended = attachment.on_keeper(&self.terminal).is_some();

        let chat = &mut self.front.view().chat;
        if attachment.is_held() && chat.session(attachment.id()).is_some() {
            chat.return_after_card(attachment.id());
            self.reclaim_screen();
        } else if has_ended {
            chat.pane.lose_keyboard();
            self.reclaim_screen();
        }
    }

    fn update_view(&mut self) {
        self.window.set_clock(Instant::now(), os::now_ms());
        self.front.view().update(&mut self.window);
    }

    /// Carries out the effects, and those that they lead to.
    fn catch_up(&mut self) {
        loop {
            self.update_view();
            let effects = self.front.view().take_effects();
            if effects.is_empty() {
                break;
            }
            for effect in effects {
                if let Err(error) = self.perform(effect) {
                    self.front.view().chat.report(&error);
                }
            }
        }
        self.match_view();
    }

    /// Sets the terminal's keys, and what is followed, as the view needs them.
    fn match_view(&mut self) {
        let is_attached = self.attachment.is_some();
        let has_keyboard = self.front.view().chat.pane.has_keyboard();
        self.terminal.set_plain_keys(is_attached || has_keyboard);
        match &mut self.front {
            Front::Conversation(tab) => {
                tab.follow(tab.view.chat.followed.filter(|_| !is_attached), self.paths);
            }
            Front::Board(board) => {
                match board.follow_selection(self.paths, self.store, &mut self.window) {
                    Ok(false) => {}
                    Ok(true) => {
                        let selected = self.window.roster.selected.as_ref();
                        self.roll.iter_mut().for_each(|roll| roll.ping(selected));
                    }
                    Err(error) => board.view.chat.report(&error),
                }
            }
        }
    }

    /// After a session or another program has had the terminal.
    fn reclaim_screen(&mut self) {
        self.attachment = None;
        self.terminal.take_over();
        self.front.view().offer(Event::MissedKeys, &mut self.window);
    }

    fn with_view<T>(&mut self, act: impl FnOnce(&mut Context) -> T) -> T {
        self.front.view().with(&mut self.window, act)
    }
}
