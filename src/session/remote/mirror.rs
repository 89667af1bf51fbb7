//! A far session's folder on this machine.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::Result;
use tokio::task::AbortHandle;

use crate::keeper::log;
use crate::os::socket::{AsyncListener, AsyncStream};
use crate::os::{self, lock};
use crate::protocol::keeper::files;
use crate::protocol::session::{LogPosition, Status};

pub struct Mirror {
    folder: PathBuf,
    log: log::Writer,
    pub latest: Status,
    accepting: AbortHandle,
    _alive: File,
}

impl Mirror {
    /// `admit` gets each connection to the folder's socket.
    pub fn open(folder: &Path, admit: impl Fn(AsyncStream) + 'static) -> Result<Self> {
        let listener = AsyncListener::bind(&folder.join(files::SOCKET))?;
        let log = log::Writer::reopen(folder)?;
        let alive = lock::create_held(&folder.join(files::LOCK))?;

        let accepting = tokio::task::spawn_local(async move {
            while let Ok(stream) = listener.accept().await {
                admit(stream);
            }
        });
        Ok(Self {
            folder: folder.to_owned(),
            latest: Status {
                logged: log.position,
                ..Status::default()
            },
            log,
            accepting: accepting.abort_handle(),
            _alive: alive,
        })
    }

    /// How much of the output has arrived.
    pub fn logged(&self) -> LogPosition {
        self.log.position
    }

    pub fn append(&mut self, after_gap: Option<LogPosition>, bytes: &[u8]) {
        if let Some(position) = after_gap {
            self.log.skip_to(position);
        }
        if let Err(error) = self.log.append(bytes) {
            tracing::warn!("could not save a far session's output: {error}");
        }
    }

    /// Leaves the folder as a keeper would.
    pub fn close(self, last: &Status) {
        self.accepting.abort();
        let _ = std::fs::remove_file(self.folder.join(files::SOCKET));
        // A session that could not start has no folder any more, and gets none.
        if self.folder.exists() {
            let json = serde_json::to_vec(last).unwrap_or_default();
            let _ = os::write_private_file(&self.folder.join(files::ENDED), &json);
        }
    }
}
