//! Whether the pane is open, which session is in it, and who has the keyboard.

use std::time::{Duration, Instant};

use crate::protocol::SessionId;
use crate::protocol::host::LiveSession;
use crate::protocol::session::{Input, Size};

/// Narrower than this, a pane would leave too little for the transcript to open by itself.
pub const WIDE_COLUMNS: u16 = 120;
const TYPING_PAUSE: Duration = Duration::from_millis(1500);

#[derive(Default)]
pub struct Pane {
    /// `None` leaves it to the width of the window.
    is_wanted: Option<bool>,
    chosen: Option<SessionId>,
    has_keyboard: bool,
    /// Of its inside, when it was last drawn.
    size: Option<Size>,
    /// When the person last typed, in a session, a line that they have not ended.
    last_session_key: Option<Instant>,
    drops_keys_until: Option<Instant>,
}

impl Pane {
    pub fn is_open_for(&self, session: &LiveSession, window: Size) -> bool {
        let is_interactive = session.is_full_screen || session.input != Input::NotWanted;
        let was_open = self.size.is_some();
        let opens_by_itself =
            window.cols >= WIDE_COLUMNS && session.info.tty && (is_interactive || was_open);
        self.is_wanted.unwrap_or(opens_by_itself)
    }

    pub fn set_wanted(&mut self, is_wanted: bool) {
        self.is_wanted = Some(is_wanted);
    }

    pub fn chosen(&self) -> Option<SessionId> {
        self.chosen
    }

    pub fn show(&mut self, id: SessionId) {
        self.is_wanted = Some(true);
        self.chosen = Some(id);
    }

    pub fn size(&self) -> Option<Size> {
        self.size
    }

    pub fn set_size(&mut self, size: Option<Size>) {
        self.size = size;
    }

    pub fn has_keyboard(&self) -> bool {
        self.has_keyboard
    }

    pub fn take_keyboard(&mut self, id: SessionId) {
        self.show(id);
        self.has_keyboard = true;
    }

    pub fn release_keyboard(&mut self) {
        self.has_keyboard = false;
    }

    /// Call with all that is typed in a session, in the pane or on the full screen.
    pub fn note_session_keys(&mut self, bytes: &[u8], now: Instant) {
        let is_mid_line = bytes.last().is_some_and(|byte| !byte.is_ascii_control());
        self.last_session_key = is_mid_line.then_some(now);
    }

    /// What the person is still typing was meant for a session, and may be a password.
    pub fn lose_keyboard(&mut self) {
        self.has_keyboard = false;
        self.drop_keys_after(self.last_session_key);
    }

    /// Keys are dropped until a pause that follows `last_key`.
    pub fn drop_keys_after(&mut self, last_key: Option<Instant>) {
        self.drops_keys_until = last_key.map(|last| last + TYPING_PAUSE);
    }

    pub fn drops_keys(&self, now: Instant) -> bool {
        self.drops_keys_until.is_some_and(|until| now < until)
    }
}
