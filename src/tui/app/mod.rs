//! The interface's state. Input and the host's messages go in; effects come out, and nothing here does I/O.

mod completion;
mod dialog;
mod draw;
mod keys;
mod slash;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::time::{Duration, Instant};

pub use dialog::ConversationMenu;

use super::card::{CardView, MESSAGE_KEY};
use super::editor::Editor;
use super::pager::{Format, Pager};
use super::peek::Peek;
use super::theme::Theme;
use super::transcript::{Stream, Transcript};
use super::viewport::Viewport;
use crate::config::{Action, Choice, Config, Key};
use crate::protocol::approval::Answer;
use crate::protocol::event::{Event, Level, Record};
use crate::protocol::host::{FromHost, Live, LiveSession, Op, Overview};
use crate::protocol::session::{Input, Size};
use crate::protocol::{ConversationId, SessionId};
use completion::Completion;
use dialog::Dialog;

const FLASH_TIME: Duration = Duration::from_secs(2);
const TYPING_PAUSE: Duration = Duration::from_millis(1500);
const SPINNER_STEP: Duration = Duration::from_millis(120);
/// Where the terminal does not report its focus, a turn this long has probably lost the person.
const LONG_TURN_MS: u64 = 20_000;
/// Narrower than this, a pane would leave too little for the transcript to open by itself.
const WIDE_COLUMNS: u16 = 120;

pub enum Effect {
    Send(Op),
    /// Its images are still to be read.
    Submit(String),
    Attach(SessionId),
    OpenLog(SessionId),
    InterruptSession(SessionId),
    /// For the pane's session.
    Keys(Vec<u8>),
    Copy(String),
    Notify(&'static str),
    EditDraft,
    Redraw,
    Suspend,
    LoadFiles,
    LoadHistory,
    ListConversations(ConversationMenu),
    ListTurns,
    /// A new conversation, with no id.
    Open(Option<ConversationId>),
    Fork(Option<usize>),
    Delete(ConversationId),
    Export(Option<PathBuf>),
    /// Switches to it, or first asks for its key.
    UseProvider(String),
    SaveChoice(Choice),
    Quit,
    Tour,
}

pub struct App {
    pub config: Config,
    pub transcript: Transcript,
    pub overview: Option<Overview>,
    pub sessions: Vec<LiveSession>,
    pub draft: Editor,
    pub pager: Option<Pager>,
    pub peek: Peek,
    pub effects: Vec<Effect>,
    /// As paths that are shown.
    pub home: PathBuf,
    pub size: Size,
    keymap: Vec<(Key, Action)>,
    view: Viewport,
    dialog: Option<Dialog>,
    card: Option<CardView>,
    completion: Completion,
    pane: Pane,
    /// Messages of other conversations, once they have been asked for.
    older_messages: Option<Vec<String>>,
    /// How far back in the history the draft is from, and what it was before.
    recalled: Option<(usize, String)>,
    auto_attach: Option<AutoAttach>,
    flash: Option<(String, Instant)>,
    /// When the model's server is next tried.
    retry_at_ms: u64,
    /// When the person last typed, in a session, a line that they have not ended.
    last_session_key: Option<Instant>,
    deaf_until: Option<Instant>,
    has_focus: Option<bool>,
    has_rich_keys: bool,
    now: Instant,
    now_ms: u64,
}

/// What is attached to as soon as it wants the keyboard.
enum AutoAttach {
    /// A `!` command of this client, whose session is not known yet.
    Command(String),
    Session(SessionId),
}

#[derive(Default)]
struct Pane {
    /// `None` leaves it to the width of the window.
    is_wanted: Option<bool>,
    chosen: Option<SessionId>,
    has_keyboard: bool,
    /// Of its inside, when it was last drawn.
    size: Option<Size>,
}

impl App {
    pub fn new(config: Config, theme: Theme, home: PathBuf, size: Size) -> Self {
        let keymap = Action::TABLE
            .iter()
            .flat_map(|(action, ..)| {
                config
                    .keys
                    .of(*action)
                    .into_iter()
                    .map(|key| (key, *action))
            })
            .collect();
        Self {
            transcript: Transcript::new(theme),
            overview: None,
            sessions: Vec::new(),
            draft: Editor::default(),
            pager: None,
            peek: Peek::default(),
            effects: Vec::new(),
            view: Viewport::default(),
            dialog: None,
            card: None,
            completion: Completion::default(),
            pane: Pane::default(),
            older_messages: None,
            recalled: None,
            auto_attach: None,
            flash: None,
            retry_at_ms: 0,
            last_session_key: None,
            deaf_until: None,
            has_focus: None,
            has_rich_keys: false,
            now: Instant::now(),
            now_ms: crate::os::now_ms(),
            config,
            keymap,
            home,
            size,
        }
    }

    /// Forgets one conversation, to show another.
    pub fn reset(&mut self) {
        self.transcript = Transcript::new(self.transcript.theme);
        (
            self.overview,
            self.sessions,
            self.view,
            self.pane,
            self.card,
            self.pager,
        ) = Default::default();
        self.retry_at_ms = 0;
    }

    pub fn on_host(&mut self, message: FromHost) {
        let live = match message {
            FromHost::Record(record) => return self.on_record(record),
            FromHost::Live(live) => live,
        };
        match live {
            Live::Overview(overview) => self.overview = Some(overview),
            Live::TextDelta { text } => *self.transcript.streamed(Stream::Text) += &text,
            Live::ReasoningDelta { text } => *self.transcript.streamed(Stream::Reasoning) += &text,
            Live::Restarted => self.transcript.void_stream(),
            Live::Waiting { until_ms } => self.retry_at_ms = until_ms,
            Live::Progress { session, output } => self.transcript.show_progress(session, output),
            Live::Sessions { sessions } => self.on_sessions(sessions),
            Live::Reply { level, text } => self.transcript.notice(level, text),
            Live::Models { names } => self.choose_model(names),
            Live::Diff { text } if text.is_empty() => {
                self.say(Level::Info, "The agent has changed no file.")
            }
            Live::Diff { text } => {
                self.pager = Some(Pager::of_text(
                    "What the agent changed",
                    Format::Diff,
                    text,
                    self.transcript.theme,
                ))
            }
            Live::Welcome { .. } | Live::Refused { .. } => {}
        }
    }

    fn on_record(&mut self, record: Record) {
        let is_live = self.overview.is_some();
        let was_long = self
            .transcript
            .turn_started_ms
            .is_some_and(|started| record.time_ms.saturating_sub(started) > LONG_TURN_MS);
        match (&record.event, &self.auto_attach) {
            (Event::TurnEnded { .. }, _)
                if is_live && self.has_focus.map_or(was_long, |has_focus| !has_focus) =>
            {
                self.effects.push(Effect::Notify("the turn has ended"))
            }
            (
                Event::SessionStarted {
                    session,
                    call_id: None,
                },
                Some(AutoAttach::Command(command)),
            ) if *command == session.command => {
                self.auto_attach = Some(AutoAttach::Session(session.id))
            }
            _ => {}
        }
        if record.event == Event::TurnStarted {
            self.retry_at_ms = 0;
        }
        self.transcript.apply(record);
    }

    fn on_sessions(&mut self, sessions: Vec<LiveSession>) {
        let asks_for_password = |sessions: &[LiveSession]| {
            sessions
                .iter()
                .filter(|session| session.input == Input::Password)
                .count()
        };
        if asks_for_password(&sessions) > asks_for_password(&self.sessions) {
            self.effects
                .push(Effect::Notify("a session needs a password"));
        }
        let pane = self.pane_session();
        self.sessions = sessions;
        if self.pane.has_keyboard
            && (self.pane_session() != pane
                || self.session(pane).is_none_or(|session| session.is_held))
        {
            self.pane.has_keyboard = false;
            self.on_keyboard_lost();
        }
        self.refresh_session_menu();
    }

    /// Call before and after every batch of input, and when `deadline` has passed.
    pub fn tick(&mut self, now: Instant, now_ms: u64) {
        (self.now, self.now_ms) = (now, now_ms);
        self.flash.take_if(|(_, until)| *until <= now);
        let first = self.transcript.cards.first().map(|card| card.id);
        if self.card.as_ref().map(|card| card.id) != first {
            self.card = first.map(|id| CardView::new(id, now, !self.draft.text().is_empty()));
            self.effects
                .extend(first.map(|_| Effect::Notify("a card is waiting")));
        }
        self.card.iter_mut().for_each(|card| card.tick(now));
        let own = match self.auto_attach {
            Some(AutoAttach::Session(id)) => self.session(Some(id)),
            _ => None,
        };
        let wanting = own.filter(|session| {
            !session.is_held
                && (session.is_full_screen
                    || matches!(session.input, Input::Blocked | Input::Password))
        });
        if let Some(id) = wanting
            .map(|session| session.info.id)
            .filter(|_| self.card.is_none())
        {
            self.auto_attach = None;
            self.effects.extend(
                (self.draft.text().is_empty() && self.dialog.is_none())
                    .then_some(Effect::Attach(id)),
            );
        }
    }

    /// No key was waiting to be read at `until`. The clock alone can't show a pause, since this process
    /// may have been the one that paused.
    pub fn on_silence(&mut self, until: Instant) {
        match self.card.as_mut().and_then(|card| card.on_silence(until)) {
            Some(MESSAGE_KEY) => self
                .card
                .iter_mut()
                .for_each(|card| card.message = Some(Editor::default())),
            Some(key) => [
                Answer::Once,
                Answer::Conversation,
                Answer::Project,
                Answer::No,
            ]
            .into_iter()
            .filter(|answer| answer.key() == key)
            .for_each(|answer| self.answer(answer, None)),
            None => {}
        }
    }

    pub fn deadline(&self) -> Option<Instant> {
        let spinner = self
            .transcript
            .turn_started_ms
            .filter(|_| self.card.is_none())
            .map(|_| self.now + SPINNER_STEP);
        [
            spinner,
            self.flash.as_ref().map(|(_, until)| *until),
            self.card.as_ref().and_then(CardView::deadline),
        ]
        .into_iter()
        .flatten()
        .min()
    }

    pub fn note_session_keys(&mut self, bytes: &[u8]) {
        self.last_session_key = bytes
            .last()
            .filter(|byte| !byte.is_ascii_control())
            .map(|_| self.now);
    }

    /// The person had to leave a session to answer for it, and goes back once that is done.
    pub fn return_after_card(&mut self, id: SessionId) {
        self.auto_attach = Some(AutoAttach::Session(id));
        self.disarm_card();
    }

    /// What the person is still typing was meant for a session, and may be a password.
    pub fn on_keyboard_lost(&mut self) {
        self.deaf_until = self.last_session_key.map(|last| last + TYPING_PAUSE);
    }

    pub fn disarm_card(&mut self) {
        let is_drafting = !self.draft.text().is_empty();
        if let Some(key) = self
            .card
            .as_mut()
            .and_then(|card| card.disarm(self.now, is_drafting))
        {
            self.draft.insert(&key.to_string());
        }
    }

    fn answer(&mut self, answer: Answer, message: Option<String>) {
        self.effects.extend(self.card.as_ref().map(|card| {
            Effect::Send(Op::Answer {
                card: card.id,
                answer,
                message,
            })
        }));
    }

    /// The session that is to be followed, and the size to give it while it has the keyboard.
    pub fn watched(&self) -> Option<(SessionId, Option<Size>)> {
        match (&self.pager, self.previewed_session()) {
            (Some(pager), _) => Some((pager.session?, None)),
            (None, Some(id)) => Some((id, None)),
            (None, None) => Some((
                self.pane_session()?,
                self.pane.size.filter(|_| self.pane.has_keyboard),
            )),
        }
    }

    pub fn has_keyboard_in_pane(&self) -> bool {
        self.pane.has_keyboard
    }

    fn session(&self, id: Option<SessionId>) -> Option<&LiveSession> {
        self.sessions
            .iter()
            .find(|session| Some(session.info.id) == id)
    }

    /// The one that the person chose, else the one that needs them, else the one that was used last.
    fn current_session(&self) -> Option<&LiveSession> {
        let latest = self
            .session(self.transcript.latest_session)
            .filter(|session| session.info.tty);
        let any = || {
            self.sessions
                .iter()
                .max_by_key(|session| (session.info.tty, session.info.id))
        };
        self.session(self.pane.chosen)
            .or(self
                .sessions
                .iter()
                .find(|session| session.input == Input::Password))
            .or(latest)
            .or_else(any)
    }

    fn pane_session(&self) -> Option<SessionId> {
        let session = self.current_session()?;
        let is_interactive =
            session.is_full_screen || (session.info.tty && session.input != Input::NotWanted);
        let opens_by_itself = self.size.cols >= WIDE_COLUMNS
            && session.info.tty
            && (is_interactive || self.pane.size.is_some());
        self.pane
            .is_wanted
            .unwrap_or(opens_by_itself)
            .then_some(session.info.id)
    }

    pub fn say(&mut self, level: Level, text: impl Into<String>) {
        self.transcript.notice(level, text);
        self.view.go_to_end();
    }

    /// What was known about the old text goes with it.
    pub fn set_draft(&mut self, text: &str) {
        self.draft.set(text);
        (self.recalled, self.completion.offer) = (None, None);
    }

    pub fn flash(&mut self, text: impl Into<String>) {
        self.flash = Some((text.into(), self.now + FLASH_TIME));
    }

    pub fn set_older_messages(&mut self, messages: Vec<String>) {
        self.older_messages = Some(messages);
    }

    /// The latest first, each once.
    fn history(&self) -> Vec<&str> {
        let mut seen = std::collections::HashSet::new();
        self.older_messages
            .iter()
            .flatten()
            .chain(&self.transcript.typed)
            .rev()
            .map(String::as_str)
            .filter(|text| seen.insert(*text))
            .collect()
    }
}
