//! A keeper that is started while the model thinks, so that no command waits for perch to load.

use std::cell::RefCell;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::rc::Rc;
use std::time::Duration;

use tokio::process::Child;
use tokio::task::{spawn_blocking, spawn_local};

use crate::os::socket::Stream;
use crate::os::{self, lock, process};
use crate::protocol::keeper::files;
use crate::protocol::role;

/// Of a waiting keeper's lock, in the folder of sockets and locks.
pub const EXTENSION: &str = "spare";
/// The next one starts when such a command is over, and so does not slow it.
const SHORT_COMMAND: Duration = Duration::from_millis(20);

/// Keeps one keeper waiting, until it is dropped.
pub struct Spare {
    run: PathBuf,
    waiting: RefCell<Option<Waiting>>,
}

/// It exits when its stream closes.
struct Waiting {
    lock: tempfile::TempPath,
    stream: Stream,
    process: Child,
}

/// A keeper's command, and the stream on which it will wait for its launch.
pub fn keeper_command(lock: File) -> io::Result<(Command, Stream)> {
    let (stream, keepers_end) = Stream::pair()?;
    let mut command = process::role_command(role::KEEPER);
    process::as_service(&mut command)
        .stdin(keepers_end)
        .stdout(Stdio::null())
        .stderr(lock);
    Ok((command, stream))
}

impl Spare {
    pub(super) fn start(run: PathBuf) -> Rc<Self> {
        let waiting = RefCell::default();
        let spare = Rc::new(Self { run, waiting });
        spare.refill(Duration::ZERO);
        spare
    }

    /// Makes it the keeper of the session in `folder`. `None` if it is not ready, or has died.
    pub(super) fn take(self: &Rc<Self>, folder: &Path) -> Option<Stream> {
        let mut waiting = self.waiting.take()?;
        self.refill(SHORT_COMMAND);
        let None = waiting.process.try_wait().ok()? else {
            return None;
        };
        os::create_private_dir(folder).ok()?;
        std::fs::rename(&waiting.lock, folder.join(files::LOCK)).ok()?;
        Some(waiting.stream)
    }

    /// After a failure each command starts its own keeper, and so gets the error.
    fn refill(self: &Rc<Self>, after: Duration) {
        let (run, spare) = (self.run.clone(), Rc::downgrade(self));
        spawn_local(async move {
            tokio::time::sleep(after).await;
            if spare.strong_count() == 0 {
                return;
            }
            let started = spawn_blocking(move || Waiting::start(&run)).await;
            if let Some(spare) = spare.upgrade() {
                spare.waiting.replace(started.ok().flatten());
            }
        });
    }
}

impl Waiting {
    fn start(run: &Path) -> Option<Self> {
        let path = run.join(os::random_hex(8)).with_extension(EXTENSION);
        let lock = tempfile::TempPath::try_from_path(path).ok()?;
        let (command, stream) = keeper_command(lock::try_hold(&lock).ok()??).ok()?;
        let process = tokio::process::Command::from(command).spawn().ok()?;
        Some(Self {
            lock,
            stream,
            process,
        })
    }
}
