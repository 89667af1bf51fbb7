//! `perch logs`.

use std::io::Write;
use std::os::fd::{AsFd, BorrowedFd};

use anyhow::{Result, ensure};
use rustix::event::{PollFd, PollFlags};

use super::Setting;
use crate::client::keepers;
use crate::os;
use crate::os::channel::Channel;
use crate::protocol::SessionId;
use crate::protocol::keeper::{FromKeeper, ToKeeper};

pub fn run(setting: &Setting, id: SessionId, follow: bool) -> Result<()> {
    setting.store.session(id)?;
    let (folder, mut out) = (setting.paths.session(id), std::io::stdout());
    ensure!(
        folder.exists(),
        "the output of session {id} is no longer kept"
    );
    if let Some(keeper) = keepers::connect(&setting.paths, id).filter(|_| follow) {
        return self::follow(setting, id, keeper, Stops::default()).map(drop);
    }
    let status = keepers::status(&setting.paths, id).unwrap_or_default();
    keepers::copy_output(&folder, 0, true, &mut out)?;
    for rest in [
        Some(status.unlogged),
        status.full_screen.map(|screen| screen.text),
    ]
    .into_iter()
    .flatten()
    .filter(|rest| !rest.is_empty())
    {
        writeln!(out, "{rest}")?;
    }
    Ok(())
}

/// What ends the following before the session does.
#[derive(Default)]
pub struct Stops<'a> {
    pub keys: Option<&'a [u8]>,
    pub signals: Option<BorrowedFd<'a>>,
}

/// Prints output as it comes. Tells whether the session has ended.
pub fn follow(setting: &Setting, id: SessionId, mut keeper: Channel, stops: Stops) -> Result<bool> {
    let (folder, stdin, out, mut offset) = (
        setting.paths.session(id),
        rustix::stdio::stdin(),
        &mut std::io::stdout(),
        0,
    );
    keeper.send(&ToKeeper::Watch { on: true })?;
    while keeper.is_open() {
        offset = keepers::copy_output(&folder, offset, false, out)?;
        out.flush()?;
        let sources = [
            Some(keeper.as_fd()),
            stops.keys.map(|_| stdin),
            stops.signals,
        ]
        .into_iter()
        .flatten();
        let mut fds: Vec<PollFd> = sources
            .map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN))
            .collect();
        os::poll(&mut fds, None)?;
        if stops.signals.is_some_and(os::process::drain) {
            return Ok(false);
        } else if let Some(stop_keys) = stops.keys.filter(|_| !fds[1].revents().is_empty()) {
            let mut typed = [0; 256];
            if rustix::io::read(stdin, &mut typed).map_or(true, |count| {
                count == 0 || typed[..count].iter().any(|key| stop_keys.contains(key))
            }) {
                return Ok(false);
            }
        }
        keeper.fill();
        while keeper.pop::<FromKeeper>().is_some() {}
    }
    keepers::copy_output(&folder, offset, true, out)?;
    Ok(true)
}
