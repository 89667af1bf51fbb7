//! `perch attach`.

use std::os::fd::AsFd;

use anyhow::{Result, bail};
use rustix::process::Signal;
use rustix::termios::{self, LocalModes, OptionalActions, SpecialCodeIndex};

use super::{Setting, logs, remark, say};
use crate::client::keepers;
use crate::config::{Action, Keys};
use crate::os::channel::Channel;
use crate::os::process;
use crate::protocol::SessionId;
use crate::tui::{self, Parting};

const INTERRUPT_KEY: u8 = 3;

pub fn run(setting: &Setting, id: SessionId) -> Result<()> {
    let (info, keys) = (setting.store.session(id)?, setting.config()?.keys);
    let Some(keeper) = keepers::connect(&setting.paths, id) else {
        bail!(
            "session {} has ended; `perch logs {id}` shows its output",
            info.label()
        )
    };
    let parting = if info.tty {
        tui::attach(id, keeper, &keys)?
    } else {
        follow(setting, id, keeper, &keys)?
    };
    let exit = keepers::status(&setting.paths, id)
        .and_then(|status| status.exit)
        .map(|exit| format!(" with code {}", exit.code()));
    let _ = say(&match parting {
        Parting::Detached => format!(
            "Detached from session {}, which keeps running.",
            info.label()
        ),
        Parting::Ended => format!(
            "Session {} has ended{}; `perch logs {id}` shows its output.",
            info.label(),
            exit.unwrap_or_default()
        ),
    });
    Ok(())
}

/// A pipe has no screen, so its output scrolls by in the terminal as it is.
fn follow(setting: &Setting, id: SessionId, keeper: Channel, keys: &Keys) -> Result<Parting> {
    let (stdin, stop_keys) = (
        rustix::stdio::stdin(),
        [keys.detach_bytes(), vec![INTERRUPT_KEY]].concat(),
    );
    let ending = process::signal_pipe(&[Signal::TERM, Signal::HUP, Signal::INT])?;
    let usual = termios::tcgetattr(stdin).ok();
    if let Some(mut modes) = usual.clone() {
        remark(&format!(
            "Following session {id}. {} detaches.",
            keys.name(Action::Detach)
        ));
        modes.local_modes -= LocalModes::ICANON | LocalModes::ECHO | LocalModes::ISIG;
        modes.special_codes[SpecialCodeIndex::VMIN] = 1;
        termios::tcsetattr(stdin, OptionalActions::Now, &modes)?;
    }
    let stops = logs::Stops {
        keys: usual.as_ref().map(|_| &stop_keys[..]),
        signals: Some(ending.as_fd()),
    };
    let has_ended = logs::follow(setting, id, keeper, stops);
    usual
        .iter()
        .for_each(|usual| _ = termios::tcsetattr(stdin, OptionalActions::Flush, usual));
    Ok(if has_ended? {
        Parting::Ended
    } else {
        Parting::Detached
    })
}
