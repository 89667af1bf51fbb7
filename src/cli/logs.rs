//! `perch logs`.

use std::io::Write;

use anyhow::{Result, ensure};

use super::Setting;
use crate::client::keepers;
use crate::os::channel::Channel;
use crate::os::poll::{self, Source};
use crate::os::terminal;
use crate::protocol::SessionId;
use crate::protocol::keeper::{FromKeeper, ToKeeper};

pub fn run(setting: &Setting, id: SessionId, follow: bool) -> Result<()> {
    setting.store.session(id)?;
    let folder = setting.paths.session(id);
    ensure!(
        folder.exists(),
        "the output of session {id} is no longer kept"
    );
    if follow && let Some(keeper) = keepers::connect(&setting.paths, id) {
        return follow_until(setting, id, keeper, &[], None).map(drop);
    }

    let status = keepers::status(&setting.paths, id).unwrap_or_default();
    let mut out = std::io::stdout();
    keepers::copy_output(&folder, 0, true, &mut out)?;

    let full_screen = status.full_screen.map(|screen| screen.text);
    for still_on_screen in [status.unlogged, full_screen.unwrap_or_default()] {
        if !still_on_screen.is_empty() {
            writeln!(out, "{still_on_screen}")?;
        }
    }
    Ok(())
}

/// Prints output as it comes, until the session ends, one of `stop_keys` is typed or one of
/// `stop_signals` arrives. Tells whether the session has ended.
pub fn follow_until(
    setting: &Setting,
    id: SessionId,
    mut keeper: Channel,
    stop_keys: &[u8],
    stop_signals: Option<Source>,
) -> Result<bool> {
    let folder = setting.paths.session(id);
    let mut out = std::io::stdout();
    let mut offset = 0;

    keeper.send(&ToKeeper::Watch { on: true })?;
    while keeper.is_open() {
        offset = keepers::copy_output(&folder, offset, false, &mut out)?;
        out.flush()?;

        let keys = (!stop_keys.is_empty()).then(terminal::input);
        let sources = [Some(keeper.source()), keys, stop_signals];
        let [_, has_keys, has_signal] = poll::wait(sources, None)?;
        if has_signal || (has_keys && is_stop_typed(stop_keys)) {
            return Ok(false);
        }

        // A status only tells that there may be more output.
        keeper.fill();
        while keeper.pop::<FromKeeper>().is_some() {}
    }
    keepers::copy_output(&folder, offset, true, &mut out)?;
    Ok(true)
}

/// A terminal that has gone counts too.
fn is_stop_typed(stop_keys: &[u8]) -> bool {
    let mut buffer = [0; 256];
    terminal::read(&mut buffer).is_none_or(|typed| typed.iter().any(|key| stop_keys.contains(key)))
}
