//! Reaching a session from any terminal, with no host in between.

use std::io::{self, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::{Connection, Role};
use crate::config::Paths;
use crate::keeper::{self, log::Log};
use crate::os::channel::Channel;
use crate::os::lock::{self, Holder};
use crate::os::socket::Stream;
use crate::protocol::keeper::{FromKeeper, ToKeeper, files};
use crate::protocol::session::Status;
use crate::protocol::{SessionId, VERSION, role};
use crate::screen::plain;
use crate::session::remote::Marker;

const PIECE_BYTES: u64 = 1 << 20;
/// For a keeper that holds its lock and does not listen yet.
const START_LIMIT: Duration = Duration::from_secs(2);
/// For a keeper to say how it is, or to end. One on another machine may have to be reached first.
const ANSWER_LIMIT: Duration = Duration::from_secs(60);
const PAUSE: Duration = Duration::from_millis(1);

/// Subscribed to the status. `None` when the session has ended.
pub fn connect(paths: &Paths, id: SessionId) -> Option<Channel> {
    let folder = paths.session(id);
    // A session on another machine is reached through its host, which lives on while it does.
    let _host = Marker::of_live(&folder)
        .map(|marker| Connection::open(paths, &marker.conversation, None, Role::Script));

    let started = Instant::now();
    loop {
        if let Ok(stream) = Stream::connect(&folder.join(files::SOCKET)) {
            let mut keeper = Channel::new(stream);
            keeper
                .send(&ToKeeper::Subscribe { version: VERSION })
                .ok()?;
            return Some(keeper);
        }
        if !is_alive(paths, id).ok()? || started.elapsed() > START_LIMIT {
            return None;
        }
        std::thread::sleep(PAUSE);
    }
}

/// As it is now, or as it ended.
pub fn status(paths: &Paths, id: SessionId) -> Option<Status> {
    let deadline = Instant::now() + ANSWER_LIMIT;
    connect(paths, id)
        .and_then(|mut keeper| next_status(&mut keeper, deadline))
        .or_else(|| keeper::final_status(&paths.session(id)))
}

/// Ends the sessions' trees, all at once, and waits until they have gone.
pub fn kill(paths: &Paths, ids: &[SessionId]) -> Result<()> {
    let mut asked = Vec::new();
    for &id in ids {
        let mut keeper = connect(paths, id);
        if let Some(keeper) = &mut keeper {
            keeper.post(&ToKeeper::Kill);
        }
        asked.push((id, keeper));
    }

    let deadline = Instant::now() + ANSWER_LIMIT;
    for (id, keeper) in asked {
        if let Some(keeper) = keeper {
            wait_for_end(paths, id, keeper, deadline)?;
        }
        ensure!(
            !is_alive(paths, id)?,
            "session {id} does not answer; {}",
            role::how_to_find(role::KEEPER)
        );
    }
    Ok(())
}

/// Marks a session on a machine that can't be reached as lost. It may still be running there.
pub fn abandon(paths: &Paths, id: SessionId) -> Result<()> {
    ensure!(
        Marker::of_live(&paths.session(id)).is_some(),
        "session {id} is not running on another machine"
    );
    let Some(mut keeper) = connect(paths, id) else {
        return Ok(());
    };
    keeper.send(&ToKeeper::Abandon)?;

    let deadline = Instant::now() + ANSWER_LIMIT;
    while next_status(&mut keeper, deadline).is_some() {}
    ensure!(
        !keeper.is_open(),
        "the host of session {id} does not answer; {}",
        role::how_to_find(role::HOST)
    );
    Ok(())
}

/// Returns at the deadline too.
fn wait_for_end(
    paths: &Paths,
    id: SessionId,
    mut keeper: Channel,
    deadline: Instant,
) -> Result<()> {
    while let Some(status) = next_status(&mut keeper, deadline) {
        ensure!(
            !status.is_unreachable,
            "the machine of session {id} can't be reached; try later, \
             or give it up with `perch kill --abandon {id}`"
        );
    }
    while is_alive(paths, id)? && Instant::now() < deadline {
        std::thread::sleep(PAUSE);
    }
    Ok(())
}

fn next_status(keeper: &mut Channel, deadline: Instant) -> Option<Status> {
    loop {
        if let FromKeeper::Status { status, .. } = keeper.recv_by(deadline).ok()?? {
            return Some(*status);
        }
    }
}

fn is_alive(paths: &Paths, id: SessionId) -> io::Result<bool> {
    let holder = lock::holder(&paths.session(id).join(files::LOCK))?;
    Ok(holder == Holder::Alive)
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
