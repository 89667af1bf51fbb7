//! Changes as a unified diff, with a plain line for what a diff can't show.

use std::collections::HashSet;
use std::path::Path;

use bytesize::ByteSize;

use super::contents::Contents;
use crate::edit;
use crate::os::file;
use crate::policy::git::outermost_git;
use crate::protocol::diff::NOT_SHOWN;
use crate::protocol::text;
use crate::record::change::{self, Change};
use crate::record::state::{Stamp, State};
use crate::record::summary;

/// Past this, further files are only named.
const MAX_DIFF_BYTES: usize = 2 << 20;
/// Past this, nothing more is added.
const MAX_BYTES: usize = 4 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Secrets {
    Shown,
    /// For a card, which is stored with the conversation and goes along with its export.
    Hidden,
}

pub fn is_full(shown: &str) -> bool {
    shown.len() > MAX_BYTES
}

/// `changes` are sorted by path.
pub fn changes(
    shown: &mut String,
    changes: &[Change],
    contents: &Contents,
    workspace: &Path,
    secrets: Secrets,
) {
    let name = |path: &Path| text::one_line(&summary::name(path, workspace), usize::MAX);
    for item in summary::items(changes, workspace) {
        if outermost_git(item.path).is_some() {
            let label = item.label(workspace, usize::MAX);
            *shown += &format!("Git's own folder {label} is {}\n", item.kind.name());
        }
    }

    // A secret is one under any name that it was moved to.
    let stamps = |change: &Change| [change.before.stamp(), change.after.stamp()];
    let hidden = changes
        .iter()
        .filter(|it| secrets == Secrets::Hidden && looks_secret(it));
    let hidden: HashSet<Stamp> = hidden.flat_map(stamps).flatten().collect();

    for change in summary::without_implied(changes).filter(|it| outermost_git(&it.path).is_none()) {
        if is_full(shown) {
            return;
        }
        let name_now = name(&change.path);
        let source = change.from.as_ref();
        let source = source.and_then(|from| change::find(changes, from));
        if let Some(source) = source {
            *shown += &format!("{} is renamed to {name_now}\n", name(&source.path));
        }

        // What a move has replaced is the greater news.
        let source = source.filter(|_| !change.before.exists());
        let before = source.map_or(&change.before, |source| &source.before);
        let is_secret = stamps(change)
            .iter()
            .flatten()
            .any(|it| hidden.contains(it));
        let is_wanted = !is_secret && shown.len() < MAX_DIFF_BYTES;
        let contents = is_wanted.then_some(contents);
        describe(shown, &name_now, before, change, contents);
    }
}

/// With no `contents`, the file is only named.
fn describe(
    shown: &mut String,
    name: &str,
    before: &State,
    change: &Change,
    contents: Option<&Contents>,
) {
    let after = &change.after;
    let kind = change.kind().name();
    let has_bytes = |state: &State| matches!(state, State::File(_) | State::Link(_));
    if change.is_rebuilt() {
        *shown += &format!("{name}/, which tools rebuild, is {kind}\n");
    } else if !has_bytes(before) && !has_bytes(after) {
        let slash = if before.is_folder() || after.is_folder() {
            "/"
        } else {
            ""
        };
        if before.exists() != after.exists() {
            *shown += &format!("{name}{slash} is {kind}\n");
        }
    } else if before != after && (before.stamp().is_none() || before.stamp() != after.stamp()) {
        let read = |state| match contents {
            Some(contents) => bytes(state, contents).map_err(|why| format!("({why})")),
            None => Err(NOT_SHOWN.to_owned()),
        };
        match (read(before), read(after)) {
            (Ok(before), Ok(after)) => {
                *shown += &edit::abridged(&edit::diff(name, before.as_deref(), after.as_deref()));
            }
            (Err(why), _) | (_, Err(why)) => *shown += &format!("{name} is {kind} {why}\n"),
        }
    }

    if let Some((old, new)) = before.mode().zip(after.mode())
        && old != new
        && old.kind() == new.kind()
    {
        let (old, new) = (old.permissions(), new.permissions());
        *shown += &format!("{name}: mode {old:o} becomes {new:o}\n");
    }
}

/// The error says why there is nothing to show.
fn bytes(state: &State, contents: &Contents) -> Result<Option<Vec<u8>>, String> {
    match state {
        State::Link(target) => {
            let target = file::path_to_bytes(target.as_path());
            Ok(Some([b"link to ", target, b"\n"].concat()))
        }
        State::File(file) => contents.read(file.stamp).map(Some).ok_or_else(|| {
            if contents.has(file.stamp) {
                ByteSize(file.stamp.bytes).to_string()
            } else {
                "no copy of it as it was then".to_owned()
            }
        }),
        _ => Ok(None),
    }
}

fn looks_secret(change: &Change) -> bool {
    let name = change.path.file_name().unwrap_or_default();
    let modes = [&change.before, &change.after].map(|state| state.file().map(|file| file.mode));
    name.as_encoded_bytes().starts_with(b".env") || modes.iter().flatten().any(|it| it.is_private())
}
