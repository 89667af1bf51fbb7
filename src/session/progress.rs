//! A session's latest output, for the person to watch.

use std::time::Duration;

use super::{Mark, Session};
use crate::protocol::host::Live;
use crate::protocol::session::Status;
use crate::protocol::text;
use crate::store::Journal;

/// Also how long a command runs before any is sent, so that a quick one costs nothing.
pub const INTERVAL: Duration = Duration::from_millis(60);
const SHOWN_BYTES: usize = 4096;
/// More than is shown, since escape codes and redrawn lines shrink when they are cleaned.
const READ_BYTES: u64 = 16 << 10;

impl Session {
    /// Keeps the transcript's entry live, for a command that no call waits on.
    pub async fn show_progress(&self, journal: &Journal) {
        let handle = self.handle();
        let _watching = handle.watch();
        let mut status = handle.until(|_| true).await;
        while !status.has_ended() {
            journal.live(self.progress(&status, &Mark::default()));
            tokio::time::sleep(INTERVAL).await;
            status = handle.after(&status).await;
        }
    }

    pub(super) fn progress(&self, status: &Status, start: &Mark) -> Live {
        Live::Progress {
            session: self.info().id,
            output: self.recent_output(status, start),
        }
    }

    /// The end of what came after `start`.
    pub fn recent_output(&self, status: &Status, start: &Mark) -> String {
        if let Some(screen) = status.screen() {
            return screen.text.clone();
        }
        let mut from = start.clone();
        let recent = status.logged.bytes.saturating_sub(READ_BYTES);
        if recent > from.at.bytes {
            from.at.bytes = recent;
            from.seen.clear();
        }
        let output = from.text_since(&self.handle().folder, status);
        text::tail(&output, SHOWN_BYTES).to_owned()
    }
}
