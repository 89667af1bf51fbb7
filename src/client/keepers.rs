//! Reaching a session from any terminal, with no host in between.

use std::io::{self, Write};
use std::path::Path;

use anyhow::{Result, bail, ensure};

use crate::config::Paths;
use crate::keeper::{self, log::Log};
use crate::os::channel::Channel;
use crate::os::lock::{self, Holder};
use crate::os::socket;
use crate::protocol::keeper::{FromKeeper, ToKeeper, files};
use crate::protocol::session::Status;
use crate::protocol::{SessionId, VERSION};
use crate::screen::plain;
use crate::session::remote::Marker;

const PIECE_BYTES: u64 = 1 << 20;
const STARTING_PAUSE: std::time::Duration = std::time::Duration::from_millis(2);
const STARTING_TRIES: usize = 1000;

/// Subscribed to the status. `None` when the session has ended.
pub fn connect(paths: &Paths, id: SessionId) -> Option<Channel> {
    let folder = paths.session(id);
    // A session on another machine is reached through its host, which lives on while the session does.
    let _host = Marker::of_live(&folder)
        .map(|marker| super::connect(paths, &marker.conversation, None, false));
    for _ in 0..STARTING_TRIES {
        if let Ok(stream) = socket::connect(&folder.join(files::SOCKET)) {
            let mut channel = Channel::new(stream);
            return channel
                .send(&ToKeeper::Subscribe { version: VERSION })
                .ok()
                .map(|()| channel);
        } else if lock::holder(&folder.join(files::LOCK)).ok()? != Holder::Alive {
            break;
        }
        std::thread::sleep(STARTING_PAUSE);
    }
    None
}

pub fn next_status(keeper: &mut Channel) -> Option<Status> {
    loop {
        if let FromKeeper::Status { status, .. } = keeper.recv()? {
            return Some(*status);
        }
    }
}

/// As it is now, or as it ended.
pub fn status(paths: &Paths, id: SessionId) -> Option<Status> {
    connect(paths, id)
        .and_then(|mut keeper| next_status(&mut keeper))
        .or_else(|| keeper::final_status(&paths.session(id)))
}

/// Ends the sessions' trees, all at once, and waits until they have gone.
pub fn kill(paths: &Paths, ids: &[SessionId]) -> Result<()> {
    let asked: Vec<_> = ids
        .iter()
        .map(|id| connect(paths, *id).map(|mut keeper| (keeper.send(&ToKeeper::Kill), keeper)))
        .collect();
    for (id, asked) in ids.iter().zip(asked) {
        let lock = paths.session(*id).join(files::LOCK);
        if let Some((_, mut keeper)) = asked {
            while let Some(status) = next_status(&mut keeper) {
                ensure!(
                    !status.is_unreachable,
                    "the machine of session {id} can't be reached; try later, or give it up with `perch kill --abandon {id}`"
                );
            }
            let _ = lock::await_release(&lock);
        } else if lock::holder(&lock)? == Holder::Alive {
            bail!("session {id} does not answer; look for its perch-keeper process with ps");
        }
    }
    Ok(())
}

/// Marks a session on a machine that can't be reached as lost. It may still be running there.
pub fn abandon(paths: &Paths, id: SessionId) -> Result<()> {
    ensure!(
        Marker::of_live(&paths.session(id)).is_some(),
        "session {id} is not running on another machine"
    );
    if let Some(mut keeper) = connect(paths, id) {
        keeper.send(&ToKeeper::Abandon)?;
        while next_status(&mut keeper).is_some() {}
    }
    Ok(())
}

/// Writes the output from `offset` on as plain text. Gives the offset to go on from.
///
/// Unless `to_the_end`, a last line that is not finished is left for later.
pub fn copy_output(
    folder: &Path,
    mut offset: u64,
    to_the_end: bool,
    out: &mut dyn Write,
) -> io::Result<u64> {
    let log = Log::open(folder);
    while offset < log.end() {
        let kept = log.kept_from(offset);
        if kept.start > offset {
            out.write_all(&log.read(offset..kept.start))?;
        }
        let mut piece = log.read(kept.start..kept.end.min(kept.start + PIECE_BYTES));
        let is_last = kept.start + piece.len() as u64 >= log.end();
        match memchr::memrchr(b'\n', &piece) {
            _ if is_last && to_the_end => {}
            Some(index) => piece.truncate(index + 1),
            None if is_last => return Ok(kept.start),
            None => {}
        }
        out.write_all(plain::clean(&piece).as_bytes())?;
        offset = kept.start + piece.len().max(1) as u64;
    }
    Ok(offset)
}
