//! The terminal interface: one thread and one `poll`, around a state that does no I/O.

mod app;
mod attach;
mod card;
mod commands;
mod editor;
mod effects;
mod input;
mod pager;
mod peek;
mod picker;
mod terminal;
mod text;
mod theme;
mod transcript;
mod viewport;
mod watcher;

use std::os::fd::AsFd;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::event::{PollFd, PollFlags};

pub use attach::{Parting, attach};

use crate::client;
use crate::config::Paths;
use crate::os::channel::Channel;
use crate::os::{self, process};
use crate::protocol::event::Level;
use crate::protocol::host::Op;
use crate::protocol::text::capitalized;
use crate::store::{Conversation, Store};
use app::{App, ConversationMenu, Effect};
use attach::Attachment;
use input::Decoder;
use terminal::Terminal;
use theme::Theme;
use watcher::{Watcher, Wish};

/// Streamed text is drawn no more often than this. A key is drawn at once.
const FRAME_INTERVAL: Duration = Duration::from_millis(16);
const LISTING_CHECK: Duration = Duration::from_millis(15);
/// A host that dies this often in a minute will not get better.
const MAX_RECONNECTIONS: usize = 20;

pub enum Opening {
    Plain,
    Message(String),
    ResumePicker,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Leaving {
    Quit,
    ForTour,
    /// By a signal, or because the terminal has gone.
    CutOff,
}

pub struct Departure {
    pub how: Leaving,
    pub conversation: Conversation,
    pub is_turn_running: bool,
    pub is_empty: bool,
}

struct Driver<'a> {
    paths: &'a Paths,
    store: &'a Store,
    conversation: Conversation,
    app: App,
    terminal: Terminal,
    decoder: Decoder,
    host: Channel,
    reconnections: Vec<Instant>,
    watcher: Option<Watcher>,
    attachment: Option<Attachment>,
    listing: Option<JoinHandle<Vec<String>>>,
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
    let mut host = client::connect(paths, &conversation.id, Some(0), true)?;
    if !overrides.is_empty() {
        host.post(&Op::Configure { overrides });
    }
    terminal.take_over();
    terminal.ask_about_keys_and_colours();
    let (theme, has_provider) = (
        Theme::choose(config.tui.theme, None),
        config.chosen_provider().is_some(),
    );
    let mut app = App::new(config, theme, paths.home.clone(), terminal.size());
    match opening {
        Opening::Message(text) if has_provider => app.effects.push(Effect::Submit(text)),
        Opening::Message(text) => app.set_draft(&text),
        Opening::ResumePicker => app
            .effects
            .push(Effect::ListConversations(ConversationMenu::Resume)),
        Opening::Plain => {}
    }
    if !has_provider && conversation.title.is_empty() {
        app.choose_provider();
    }
    let (decoder, reconnections) = Default::default();
    let mut driver = Driver {
        paths,
        store,
        conversation,
        app,
        terminal,
        decoder,
        host,
        reconnections,
        watcher: None,
        attachment: None,
        listing: None,
        leaving: None,
    };
    let how = driver.run()?;
    let transcript = &driver.app.transcript;
    Ok(Departure {
        how,
        is_turn_running: transcript.turn_started_ms.is_some(),
        is_empty: transcript.last_seq == 0,
        conversation: driver.conversation,
    })
}

impl Driver<'_> {
    fn run(&mut self) -> Result<Leaving> {
        self.take_replay();
        let (mut next_frame, mut is_first) = (Some(Instant::now()), true);
        let mut last_frame = Instant::now();
        loop {
            self.settle();
            if let Some(how) = self.leaving {
                return Ok(how);
            }
            if next_frame.take_if(|due| *due <= Instant::now()).is_some()
                && self.attachment.is_none()
            {
                if self.terminal.draw(|buffer| self.app.draw(buffer)).is_err() {
                    return Ok(Leaving::CutOff);
                }
                last_frame = Instant::now();
                self.app
                    .effects
                    .extend(std::mem::take(&mut is_first).then_some(Effect::LoadHistory));
                // The pane's size is known only now.
                self.settle();
            }
            let is_urgent = self.wait(next_frame)?;
            next_frame = next_frame
                .into_iter()
                .chain([if is_urgent {
                    last_frame
                } else {
                    last_frame + FRAME_INTERVAL
                }])
                .min();
        }
    }

    /// Waits for anything to happen, and takes it in. Tells whether the person is waiting to see it.
    fn wait(&mut self, next_frame: Option<Instant>) -> Result<bool> {
        let keeper = self
            .attachment
            .as_ref()
            .map(|attachment| &attachment.keeper)
            .or(self
                .watcher
                .as_ref()
                .and_then(|watcher| watcher.keeper.as_ref()));
        let own = [
            self.terminal.input(),
            self.terminal.resized.as_fd(),
            self.terminal.ending.as_fd(),
            self.terminal.stopping.as_fd(),
        ];
        let channels = [Some(&self.host), keeper]
            .into_iter()
            .flatten()
            .map(|channel| PollFd::new(channel, channel.interest()));
        let mut fds: Vec<PollFd> = own
            .into_iter()
            .map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN))
            .chain(channels)
            .collect();
        let now = Instant::now();
        let clocks = [
            next_frame,
            self.app.deadline().filter(|_| self.attachment.is_none()),
            self.decoder.deadline,
            self.listing.as_ref().map(|_| now + LISTING_CHECK),
        ];
        os::poll(
            &mut fds,
            clocks
                .into_iter()
                .flatten()
                .min()
                .map(|next| next.saturating_duration_since(now)),
        )?;
        let [
            has_input,
            is_resized,
            is_ending,
            is_stopping,
            from_host,
            from_keeper,
        ] = std::array::from_fn(|index| fds.get(index).is_some_and(|fd| !fd.revents().is_empty()));
        self.app.tick(Instant::now(), os::now_ms());
        let bytes = if has_input {
            self.terminal.read()
        } else {
            Some(Vec::new())
        };
        match bytes.filter(|_| !is_ending) {
            Some(bytes) if has_input => self.on_input(&bytes, Instant::now()),
            Some(_) => {
                self.on_input(&[], now);
                self.app.on_silence(now);
            }
            None => self.leaving = Some(Leaving::CutOff),
        }
        if is_resized && process::drain(self.terminal.resized.as_fd()) {
            self.terminal.forget();
            self.attachment
                .iter_mut()
                .for_each(|attachment| attachment.fit(&self.terminal));
        }
        self.app.effects.extend(
            (is_stopping && process::drain(self.terminal.stopping.as_fd()))
                .then_some(Effect::Suspend),
        );
        if from_keeper {
            self.on_keeper();
        }
        if from_host {
            self.on_host()?;
        }
        if let Some(listing) = self.listing.take_if(|listing| listing.is_finished()) {
            self.app.set_files(listing.join().unwrap_or_default());
        }
        Ok(has_input || is_resized || (from_keeper && self.app.has_keyboard_in_pane()))
    }

    fn on_input(&mut self, bytes: &[u8], now: Instant) {
        match &mut self.attachment {
            Some(attachment) => {
                if !bytes.is_empty() {
                    self.app.note_session_keys(bytes);
                }
                attachment
                    .on_input(bytes, &self.terminal)
                    .into_iter()
                    .for_each(|_| self.detach())
            }
            None => {
                for (input, bytes) in self.decoder.push(bytes, now) {
                    self.app.on_input(input, bytes);
                    // What one key does decides where the next one goes.
                    self.settle();
                }
            }
        }
    }

    fn on_keeper(&mut self) {
        let Some(attachment) = &mut self.attachment else {
            return self
                .watcher
                .iter_mut()
                .for_each(|watcher| watcher.on_keeper(&mut self.app));
        };
        let has_ended = attachment.on_keeper(&self.terminal).is_some();
        if attachment.is_held
            && self
                .app
                .sessions
                .iter()
                .any(|session| session.info.id == attachment.id)
        {
            self.app.return_after_card(attachment.id);
            self.detach();
        } else if has_ended {
            self.app.on_keyboard_lost();
            self.detach();
        }
    }

    fn on_host(&mut self) -> Result<()> {
        self.host.flush();
        self.host.fill();
        std::iter::from_fn(|| self.host.pop()).for_each(|message| self.app.on_host(message));
        if !self.host.is_open() {
            self.reconnections
                .retain(|earlier| earlier.elapsed() < Duration::from_secs(60));
            self.reconnections.push(Instant::now());
            ensure!(
                self.reconnections.len() <= MAX_RECONNECTIONS,
                "the conversation's host keeps stopping; see the log in {}",
                self.paths.logs().display()
            );
            self.host = client::connect(
                self.paths,
                &self.conversation.id,
                Some(self.app.transcript.last_seq),
                true,
            )
            .context("the conversation's host stopped")?;
            self.app.transcript.void_stream();
            self.app.say(
                Level::Warning,
                "The conversation's host stopped, and a new one has taken over its sessions.",
            );
        }
        Ok(())
    }

    /// The earlier events come before the overview, and none of them is drawn by itself.
    fn take_replay(&mut self) {
        while self.app.overview.is_none()
            && let Some(message) = self.host.recv()
        {
            self.app.on_host(message);
        }
        std::iter::from_fn(|| self.host.pop()).for_each(|message| self.app.on_host(message));
    }

    fn switch_to(&mut self, conversation: Conversation) -> Result<()> {
        self.host = client::connect(self.paths, &conversation.id, Some(0), true)?;
        self.conversation = conversation;
        self.app.reset();
        self.take_replay();
        Ok(())
    }

    /// Carries out the effects, and makes the connections match the state.
    fn settle(&mut self) {
        self.app.tick(Instant::now(), os::now_ms());
        while !self.app.effects.is_empty() {
            for effect in std::mem::take(&mut self.app.effects) {
                if let Err(error) = self.perform(effect) {
                    self.app
                        .say(Level::Error, capitalized(&format!("{error:#}")));
                }
            }
        }
        let wish = Wish::of(&self.app).filter(|_| self.attachment.is_none());
        if self.watcher.as_ref().map(|watcher| watcher.wish) != wish {
            self.watcher = wish.map(|wish| Watcher::start(wish, self.paths, &mut self.app));
        }
        self.terminal
            .set_plain_keys(self.attachment.is_some() || self.app.has_keyboard_in_pane());
    }

    fn detach(&mut self) {
        self.attachment = None;
        self.reclaim_screen();
    }

    fn reclaim_screen(&mut self) {
        self.attachment = None;
        self.terminal.take_over();
        self.app.disarm_card();
    }
}

/// The bytes as keys, and as a model's Markdown.
#[cfg(any(test, fuzzing))]
pub fn fuzz(bytes: &[u8]) {
    let (mut decoder, now, theme) = (
        Decoder::default(),
        Instant::now(),
        Theme::of(crate::config::ThemeChoice::Dark),
    );
    let mut app = App::new(
        Default::default(),
        theme,
        "/".into(),
        crate::protocol::session::Size { rows: 9, cols: 20 },
    );
    *app.transcript.streamed(transcript::Stream::Text) =
        String::from_utf8_lossy(bytes).into_owned();
    for chunk in bytes.chunks(24) {
        for (input, bytes) in decoder.push(chunk, now) {
            app.on_input(input, bytes);
            // A few keys can make a draft that is within the limit, and too long to draw quickly.
            if app.draft.text().len() > 4096 {
                return;
            }
        }
        let mut buffer = ratatui::buffer::Buffer::empty(ratatui::layout::Rect::new(
            0,
            0,
            1 + u16::from(chunk[0] % 30),
            9,
        ));
        app.draw(&mut buffer);
        assert!(
            buffer
                .content
                .iter()
                .all(|cell| !cell.symbol().contains(char::is_control))
        );
    }
}
