//! One thread and one `poll`, around a view that does no I/O.

mod attach;
mod clipboard;
mod effects;
mod host;
mod providers;
mod tab;
mod terminal;
mod watcher;

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use anyhow::Result;

pub use attach::{Parting, attach};

use super::effect::Effect;
use super::input::{Decoder, Input};
use super::layers::Event;
use super::theme::Theme;
use super::view::Context;
use super::window::Window;
use super::{Departure, Leaving, Opening, dialogs};
use crate::config::Paths;
use crate::os::{self, poll};
use crate::store::{Conversation, Store};
use attach::Attachment;
use tab::Tab;
use terminal::Terminal;

/// Streamed text is drawn no more often than this. A key is drawn at once.
const FRAME_INTERVAL: Duration = Duration::from_millis(16);
/// Until they have sent this many, a person counts as new.
const NEWCOMERS_MESSAGES: usize = 20;

struct Shell<'a> {
    paths: &'a Paths,
    store: &'a Store,
    terminal: Terminal,
    decoder: Decoder,
    /// Each with its bytes. They stay here only while the view waits for its host.
    inputs: VecDeque<(Input, Vec<u8>)>,
    window: Window,
    tab: Tab,
    /// A session that has the whole terminal.
    attachment: Option<Attachment>,
    pasted: clipboard::Pasted,
    leaving: Option<Leaving>,
}

/// `overrides` are settings that the conversation does not have yet.
pub fn run(
    paths: &Paths,
    store: &Store,
    conversation: Conversation,
    overrides: Vec<String>,
    opening: Opening,
) -> Result<Departure> {
    let config = conversation.config(paths, &overrides)?;
    let mut terminal = Terminal::open(config.tui.mouse != Some(false))?;
    let theme = Theme::choose(config.tui.theme, None);
    let mut window = Window::new(config, theme, paths.home.clone(), terminal.size());

    let mut tab = Tab::open(paths, conversation, &mut window)?;
    if !overrides.is_empty() {
        tab.host.configure(overrides, None);
    }
    let is_new = tab.conversation.title.is_empty();
    tab.view.with(&mut window, |cx| begin(opening, is_new, cx));

    terminal.take_over();
    terminal.ask_about_keys_and_colours();
    let mut shell = Shell {
        paths,
        store,
        terminal,
        decoder: Decoder::default(),
        inputs: VecDeque::new(),
        window,
        tab,
        attachment: None,
        pasted: Default::default(),
        leaving: None,
    };
    let how = shell.run()?;

    let chat = &shell.tab.view.chat;
    Ok(Departure {
        how,
        is_turn_running: chat.is_working(),
        is_empty: chat.transcript.last_seq == 0,
        conversation: shell.tab.conversation,
    })
}

fn begin(opening: Opening, is_new: bool, cx: &mut Context) {
    let has_provider = cx.window.config.chosen_provider().is_some();
    match opening {
        Opening::Message(text) if has_provider => cx.request(Effect::Submit(text)),
        Opening::Message(text) => cx.chat.draft.set(&text),
        Opening::ResumePicker => cx.request(Effect::ChooseConversationToResume),
        Opening::Plain => {}
    }
    if is_new && !has_provider {
        dialogs::choose_provider(cx);
    }
}

impl Shell<'_> {
    fn run(&mut self) -> Result<Leaving> {
        self.catch_up();
        self.draw();
        let mut last_frame = Instant::now();
        let mut next_frame = None;

        // After the first frame, which must not wait for it.
        match self.store.recent_messages() {
            Ok(messages) => self.window.older_messages = messages,
            Err(error) => self.tab.view.chat.report(&error),
        }
        self.window.is_switching = self.window.older_messages.len() < NEWCOMERS_MESSAGES
            && (self.paths.claude().exists() || self.paths.codex().exists());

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
        if self.attachment.is_some() || self.leaving.is_some() {
            return;
        }
        let drawn = self
            .terminal
            .draw(|buffer| self.tab.view.draw(buffer, &mut self.window));
        if drawn.is_err() {
            self.leaving = Some(Leaving::CutOff);
        }

        // The pane's size is known only now. The clock stays, so that nothing changes unseen.
        self.tab.view.update(&mut self.window);
        self.match_view();
    }

    /// Waits for anything to happen, and takes it in. Tells whether the person is waiting to see it.
    fn wait(&mut self, next_frame: Option<Instant>) -> Result<bool> {
        let keeper = match &self.attachment {
            Some(attachment) => Some(attachment.source()),
            None => self.tab.keeper_source(),
        };
        let sources = [
            Some(os::terminal::input()),
            Some(self.terminal.resized.source()),
            Some(self.terminal.ending.source()),
            Some(self.terminal.stopping.source()),
            Some(self.tab.host.source()),
            keeper,
        ];
        let before = Instant::now();
        let deadline = self.deadline().into_iter().chain(next_frame).min();
        let timeout = deadline.map(|deadline| deadline.saturating_duration_since(before));
        let [
            has_input,
            is_resized,
            is_ending,
            is_stopping,
            from_host,
            from_keeper,
        ] = poll::wait(sources, timeout)?;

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
            self.tab.view.chat.request(Effect::Suspend);
        }
        if from_keeper {
            self.on_keeper();
        }
        if from_host {
            self.tab.on_host(self.paths, &mut self.window)?;
        }
        self.tab.take_listing();

        let is_echo = from_keeper && self.tab.view.chat.pane.has_keyboard();
        Ok(has_input || is_resized || is_echo)
    }

    fn deadline(&self) -> Option<Instant> {
        let own = self
            .tab
            .deadline(&self.window)
            .filter(|_| self.attachment.is_none());
        own.into_iter().chain(self.decoder.deadline()).min()
    }

    fn read_terminal(&mut self) {
        let Some(bytes) = self.terminal.read() else {
            self.leaving = Some(Leaving::CutOff);
            return;
        };
        let Some(attachment) = &mut self.attachment else {
            return self.decode(&bytes, Instant::now());
        };

        self.tab
            .view
            .chat
            .pane
            .note_session_keys(&bytes, self.window.now);
        if attachment.on_input(&bytes, &self.terminal).is_some() {
            self.reclaim_screen();
        }
    }

    fn on_silence(&mut self, until: Instant) {
        self.decode(&[], until);
        if self.inputs.is_empty() {
            self.tab.view.offer(Event::Silence(until), &mut self.window);
        }
    }

    fn decode(&mut self, bytes: &[u8], now: Instant) {
        self.inputs.extend(self.decoder.push(bytes, now));
        self.offer_inputs();
    }

    fn offer_inputs(&mut self) {
        while !self.tab.view.is_waiting_for_host(&self.window)
            && let Some((input, bytes)) = self.inputs.pop_front()
        {
            self.tab.view.on_input(input, bytes, &mut self.window);
            // What one key does decides where the next one goes.
            self.catch_up();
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
            return self.tab.on_keeper();
        };
        let has_ended = attachment.on_keeper(&self.terminal).is_some();

        let chat = &mut self.tab.view.chat;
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
        self.tab.view.update(&mut self.window);
    }

    /// Carries out the effects, and those that they lead to.
    fn catch_up(&mut self) {
        loop {
            self.update_view();
            let effects = self.tab.view.take_effects();
            if effects.is_empty() {
                break;
            }
            for effect in effects {
                if let Err(error) = self.perform(effect) {
                    self.tab.view.chat.report(&error);
                }
            }
        }
        self.match_view();
    }

    /// Sets the terminal's keys and the followed session as the view needs them.
    fn match_view(&mut self) {
        let chat = &self.tab.view.chat;
        let is_attached = self.attachment.is_some();
        self.terminal
            .set_plain_keys(is_attached || chat.pane.has_keyboard());
        self.tab
            .follow(chat.followed.filter(|_| !is_attached), self.paths);
    }

    /// After a session or another program has had the terminal.
    fn reclaim_screen(&mut self) {
        self.attachment = None;
        self.terminal.take_over();
        self.tab.view.offer(Event::MissedKeys, &mut self.window);
    }

    fn with_view<T>(&mut self, act: impl FnOnce(&mut Context) -> T) -> T {
        self.tab.view.with(&mut self.window, act)
    }
}
