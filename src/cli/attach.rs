//! `perch attach`.

use anyhow::{Result, bail};

use super::{Setting, logs, remark, say};
use crate::client::keepers;
use crate::config::{Action, Keys};
use crate::os::channel::Channel;
use crate::os::signal::Signals;
use crate::os::terminal::SingleKeys;
use crate::protocol::SessionId;
use crate::tui::{self, Parting};

const INTERRUPT_KEY: u8 = 3;

pub fn run(setting: &Setting, id: SessionId) -> Result<()> {
    let info = setting.store.session(id)?;
    let keys = setting.config()?.keys;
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
    let termination = Signals::termination()?;
    let single_keys = SingleKeys::enable()?;
    let mut stop_keys = Vec::new();
    if single_keys.is_some() {
        stop_keys = keys.detach_bytes();
        stop_keys.push(INTERRUPT_KEY);
        let detach_key = keys.name(Action::Detach);
        remark(&format!("Following session {id}. {detach_key} detaches."));
    }

    let has_ended =
        logs::follow_until(setting, id, keeper, &stop_keys, Some(termination.source()))?;
    Ok(if has_ended {
        Parting::Ended
    } else {
        Parting::Detached
    })
}
