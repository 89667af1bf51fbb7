//! Which rebuilt folders an undo may remove. It keeps no copy of them, so they must hold nothing of anyone's.

use std::collections::HashSet;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use crate::os::entry::Entry;
use crate::record::change::Change;
use crate::record::log;
use crate::undo::history::Take;

/// The kernel stamps files with a clock that lags by up to a tick.
const TICK_MS: u64 = 10;

/// Those that the steps made, along with the folder above, and that nobody has changed since.
pub fn removable(steps: &[(&Take, Vec<Change>)]) -> HashSet<PathBuf> {
    let changes = steps.iter().flat_map(|(_, changes)| changes);
    let made = changes.filter(|change| !change.before.exists());
    let folders = made.clone().filter(|change| change.after.is_folder());
    let folders: HashSet<&Path> = folders.map(|change| change.path.as_path()).collect();
    let is_in_new_folder = |path: &&PathBuf| path.parent().is_some_and(|it| folders.contains(it));

    let times: Vec<_> = steps.iter().filter_map(|(take, _)| span_ms(take)).collect();
    let is_untouched = |folder: &&PathBuf| {
        let mut walk = ignore::WalkBuilder::new(folder);
        walk.standard_filters(false).build().all(|entry| {
            let changed = entry.ok().and_then(|entry| changed_ms(entry.path()));
            changed.is_some_and(|changed| times.iter().any(|span| span.contains(&changed)))
        })
    };
    let rebuilt = made.filter(|change| change.is_rebuilt()).map(|it| &it.path);
    let removable = rebuilt.filter(is_in_new_folder).filter(is_untouched);
    removable.cloned().collect()
}

fn span_ms(take: &Take) -> Option<RangeInclusive<u64>> {
    let ended = changed_ms(&take.folder.as_ref()?.join(log::FILE_NAME))?;
    Some(take.id.started_ms().saturating_sub(TICK_MS)..=ended)
}

fn changed_ms(path: &Path) -> Option<u64> {
    let stat = Entry::at(path).and_then(|entry| entry.stat()).ok()?;
    u64::try_from(stat.changed_ns / 1_000_000).ok()
}
