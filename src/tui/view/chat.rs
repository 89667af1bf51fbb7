//! What the interface knows of one conversation.

use super::comment::Comment;
use super::draft::Draft;
use super::pane::Pane;
use super::queue::{Queue, TakeBack};
use crate::protocol::approval::Card;
use crate::protocol::changes::Selection;
use crate::protocol::event::{Event, Level, Record};
use crate::protocol::host::{Live, LiveSession, Op, Overview};
use crate::protocol::session::Input;
use crate::protocol::{CardId, SessionId, text};
use crate::tui::effect::Effect;
use crate::tui::layers::Followed;
use crate::tui::peek::Peek;
use crate::tui::theme::Theme;
use crate::tui::transcript::{Stream, Transcript};
use crate::tui::viewport::Viewport;
use crate::tui::window::Window;

/// Where the terminal does not report its focus, a turn this long has probably lost the person.
const LONG_TURN_MS: u64 = 20_000;

pub struct Chat {
    pub transcript: Transcript,
    /// The part of the transcript that is shown.
    pub viewport: Viewport,
    pub draft: Draft,
    pub queue: Queue,
    pub pane: Pane,
    /// The session that a layer shows, and its screen.
    pub followed: Option<Followed>,
    pub peek: Peek,
    /// On lines of the diff, and not sent yet.
    pub comments: Vec<Comment>,
    /// What the last `/diff` was about.
    pub reviewed: Selection,
    /// The name of the one that it is in.
    pub worktree: Option<String>,
    /// What the settings name, until the host has said which it is.
    pub expected_model: Option<String>,
    overview: Option<Overview>,
    sessions: Vec<LiveSession>,
    /// These still wait for their answers.
    cards_put_aside: Vec<CardId>,
    auto_attach: Option<AutoAttach>,
    retry_at_ms: u64,
    effects: Vec<Effect>,
}

/// What is attached to as soon as it wants the keyboard.
enum AutoAttach {
    /// A `!` command of this client, whose session is not known yet.
    Command(String),
    Session(SessionId),
}

impl Chat {
    pub(super) fn new(theme: Theme) -> Self {
        Self {
            transcript: Transcript::new(theme),
            viewport: Viewport::default(),
            draft: Draft::default(),
            queue: Queue::default(),
            pane: Pane::default(),
            followed: None,
            peek: Peek::default(),
            comments: Vec::new(),
            reviewed: Selection::default(),
            worktree: None,
            expected_model: None,
            overview: None,
            sessions: Vec::new(),
            cards_put_aside: Vec::new(),
            auto_attach: None,
            retry_at_ms: 0,
            effects: Vec::new(),
        }
    }

    pub fn request(&mut self, effect: Effect) {
        self.effects.push(effect);
    }

    pub(super) fn take_effects(&mut self) -> Vec<Effect> {
        std::mem::take(&mut self.effects)
    }

    pub fn say(&mut self, level: Level, text: impl Into<String>) {
        self.transcript.notice(level, text);
        self.viewport.go_to_end();
    }

    pub fn report(&mut self, error: &anyhow::Error) {
        self.say(Level::Error, text::capitalized(&format!("{error:#}")));
    }

    /// `None` until the earlier events have all come.
    pub fn overview(&self) -> Option<&Overview> {
        self.overview.as_ref()
    }

    pub fn is_working(&self) -> bool {
        self.transcript.turn_started_ms.is_some()
    }

    /// When the model's server is next tried.
    pub fn retry_at_ms(&self) -> u64 {
        self.retry_at_ms
    }

    pub(super) fn on_live(&mut self, live: Live, window: &Window) {
        match live {
            Live::Overview(overview) => self.overview = Some(overview),
            Live::TextDelta { text } => *self.transcript.streamed(Stream::Text) += &text,
            Live::ReasoningDelta { text } => *self.transcript.streamed(Stream::Reasoning) += &text,
            Live::Restarted => self.transcript.void_stream(),
            Live::Waiting { until_ms } => self.retry_at_ms = until_ms,
            Live::Progress { session, output } => self.transcript.show_progress(session, output),
            Live::Sessions { sessions } => self.on_sessions(sessions, window),
            Live::Reply { level, text } => self.transcript.notice(level, text),
            // The connection and the view take the rest.
            _ => {}
        }
    }

    pub(super) fn on_record(&mut self, record: Record, window: &mut Window) {
        match &record.event {
            Event::TurnStarted => self.retry_at_ms = 0,
            Event::TurnEnded { .. } if self.is_person_away(record.time_ms, window) => {
                self.request(Effect::Notify("the turn has ended"));
            }
            Event::SessionStarted {
                session,
                call_id: None,
            } => {
                if let Some(AutoAttach::Command(command)) = &self.auto_attach
                    && *command == session.command
                {
                    self.auto_attach = Some(AutoAttach::Session(session.id));
                }
            }
            Event::ApprovalSettled { card, .. } => self.cards_put_aside.retain(|id| id != card),
            _ => {}
        }

        match self.queue.on_record(&record) {
            Some(TakeBack::Done(messages)) => self.draft.put_in_front(messages),
            Some(TakeBack::TooLate) => window.flash("That message has just been sent"),
            None => {}
        }
        self.transcript.apply(record);
    }

    fn is_person_away(&self, now_ms: u64, window: &Window) -> bool {
        let started_ms = self.transcript.turn_started_ms.unwrap_or(now_ms);
        let was_long = now_ms.saturating_sub(started_ms) > LONG_TURN_MS;
        let is_replay = self.overview.is_none();
        !is_replay && window.has_focus.map_or(was_long, |has_focus| !has_focus)
    }

    fn on_sessions(&mut self, sessions: Vec<LiveSession>, window: &Window) {
        if password_prompts(&sessions) > password_prompts(&self.sessions) {
            self.request(Effect::Notify("a session needs a password"));
        }

        let before = self.pane_session(window);
        self.sessions = sessions;
        let session = before.and_then(|id| self.session(id));
        let can_type =
            self.pane_session(window) == before && session.is_some_and(|session| !session.is_held);
        if self.pane.has_keyboard() && !can_type {
            self.pane.lose_keyboard();
        }
    }

    pub(super) fn update(&mut self, window: &Window, has_dialog: bool) {
        if self.transcript.theme != window.theme {
            self.transcript.set_theme(window.theme);
        }

        if let Some(AutoAttach::Session(id)) = self.auto_attach
            && self.session(id).is_some_and(wants_keyboard)
            && self.card().is_none()
        {
            self.auto_attach = None;
            if self.draft.editor().is_empty() && !has_dialog {
                self.request(Effect::Attach(id));
            }
        }
    }

    /// The card that is up.
    pub fn card(&self) -> Option<&Card> {
        let mut cards = self.transcript.cards.iter();
        cards.find(|card| !self.cards_put_aside.contains(&card.id))
    }

    /// Hides the cards that wait now, and answers none of them.
    pub fn put_cards_aside(&mut self) {
        self.cards_put_aside = self.transcript.cards.iter().map(|card| card.id).collect();
    }

    pub fn open_cards(&mut self) {
        self.cards_put_aside.clear();
    }

    /// The person had to leave a session to answer for it, and goes back once that is done.
    pub fn return_after_card(&mut self, id: SessionId) {
        self.auto_attach = Some(AutoAttach::Session(id));
        self.open_cards();
    }

    /// Attaches to the person's command if it comes to want the keyboard.
    pub fn expect_command(&mut self, command: String) {
        self.auto_attach = Some(AutoAttach::Command(command));
    }

    pub fn take_back_queued(&mut self, window: &Window) {
        self.queue.ask_back(window.now);
        self.request(Effect::Send(Op::Unqueue));
    }

    pub fn sessions(&self) -> &[LiveSession] {
        &self.sessions
    }

    pub fn session(&self, id: SessionId) -> Option<&LiveSession> {
        self.sessions.iter().find(|session| session.info.id == id)
    }

    /// The one that the person chose, else the one that needs them, else the one that was used last.
    pub fn current_session(&self) -> Option<&LiveSession> {
        let all = || self.sessions.iter();
        let chosen = self.pane.chosen().and_then(|id| self.session(id));
        let asking = all().find(|session| session.input == Input::Password);
        let latest = self
            .transcript
            .latest_session
            .and_then(|id| self.session(id));
        let newest = all().max_by_key(|session| (session.info.tty, session.info.id));
        chosen
            .or(asking)
            .or(latest.filter(|session| session.info.tty))
            .or(newest)
    }

    /// `None` while the pane is closed.
    pub fn pane_session(&self, window: &Window) -> Option<SessionId> {
        let session = self.current_session()?;
        self.pane
            .is_open_for(session, window.size)
            .then_some(session.info.id)
    }
}

fn password_prompts(sessions: &[LiveSession]) -> usize {
    sessions
        .iter()
        .filter(|session| session.input == Input::Password)
        .count()
}

fn wants_keyboard(session: &LiveSession) -> bool {
    let is_reading = matches!(session.input, Input::Blocked | Input::Password);
    !session.is_held && (session.is_full_screen || is_reading)
}
