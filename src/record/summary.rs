//! Many changes in few words.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use super::change::{self, Change};
use crate::policy::git::outermost_git;
use crate::protocol::changes::Kind;
use crate::protocol::text;

const MAX_NAMES_OF_A_KIND: usize = 3;
const MAX_NAME_CHARS: usize = 60;

/// A change, which for a folder that came, went or moved stands for all that is in it.
pub struct Item<'a> {
    pub kind: Kind,
    pub path: &'a Path,
    pub from: Option<&'a Path>,
    pub is_folder: bool,
    pub is_rebuilt: bool,
    pub files_inside: usize,
}

/// Leaves out a mere refresh, and what a move implies: its source, and what it took along.
pub fn without_implied(changes: &[Change]) -> impl Iterator<Item = &Change> {
    let sources: HashSet<&Path> = changes
        .iter()
        .filter_map(|change| change.from.as_deref())
        .collect();
    let is_taken_along = |change: &Change| {
        let from = change.from.as_ref()?;
        let parent = change::find(changes, change.path.parent()?)?;
        let old_path = parent.from.as_ref()?.join(change.path.file_name()?);
        let source = change::find(changes, &old_path)?;
        Some(*from == old_path && source.before == change.after)
    };
    changes.iter().filter(move |change| {
        !sources.contains(change.path.as_path())
            && !change.is_refresh()
            && is_taken_along(change) != Some(true)
    })
}

/// `changes` are sorted by path. All that changed in a git folder is one item.
pub fn items<'a>(changes: &'a [Change], workspace: &Path) -> Vec<Item<'a>> {
    let mut items: Vec<Item> = Vec::new();
    for change in without_implied(changes).filter(|change| change.path != workspace) {
        let is_folder = change.before.is_folder() || change.after.is_folder();
        let git = outermost_git(&change.path);
        let holds = |item: &&mut Item| {
            let is_whole = item.kind == change.kind() && item.kind != Kind::Modified;
            git == Some(item.path) || is_whole && change.path.starts_with(item.path)
        };
        if let Some(item) = items.last_mut().filter(holds) {
            item.files_inside += usize::from(!is_folder);
            continue;
        }

        let git = git.filter(|git| *git != change.path);
        items.push(Item {
            kind: git.map_or(change.kind(), |_| Kind::Modified),
            path: git.unwrap_or(&change.path),
            from: change.from.as_deref().filter(|_| git.is_none()),
            is_folder: is_folder || git.is_some() || change.is_rebuilt(),
            is_rebuilt: change.is_rebuilt(),
            files_inside: usize::from(git.is_some() && !is_folder),
        });
    }
    items
}

impl Item<'_> {
    /// "old → new", "src/ (12 files)".
    pub fn label(&self, workspace: &Path, max_chars: usize) -> String {
        let slash = if self.is_folder { "/" } else { "" };
        let name = |path| text::one_line(&name(path, workspace), max_chars) + slash;
        let from = self.from.map(|from| format!("{} → ", name(from)));
        let mut label = from.unwrap_or_default() + &name(self.path);
        if self.files_inside > 0 {
            label += &format!(" ({})", text::count(self.files_inside, "file"));
        }
        label
    }
}

/// As a person would type it in the workspace.
pub fn name(path: &Path, workspace: &Path) -> String {
    match path.strip_prefix(workspace) {
        Ok(inside) if inside == "" => ".".to_owned(),
        inside => inside.unwrap_or(path).display().to_string(),
    }
}

/// "a, b and 3 more".
pub fn first_of(names: impl IntoIterator<Item = String>, limit: usize) -> String {
    let mut names = names.into_iter();
    let shown: Vec<String> = names.by_ref().take(limit).collect();
    match names.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// "Files: deleted .env; modified a.rs, b.rs; rebuilt target/."
pub fn line(changes: &[Change], lost: &[PathBuf], workspace: &Path) -> Option<String> {
    let mut groups: BTreeMap<(bool, Kind), Vec<String>> = BTreeMap::new();
    for item in items(changes, workspace) {
        let kind = match item.kind {
            Kind::Created if item.is_rebuilt => Kind::Modified,
            kind => kind,
        };
        let label = item.label(workspace, MAX_NAME_CHARS);
        let group = groups.entry((item.is_rebuilt, kind)).or_default();
        group.push(label);
    }

    let group = |((is_rebuilt, kind), labels): ((bool, Kind), Vec<String>)| {
        let verb = match kind {
            Kind::Deleted if is_rebuilt => "cleared",
            _ if is_rebuilt => "rebuilt",
            kind => kind.name(),
        };
        format!("{verb} {}", first_of(labels, MAX_NAMES_OF_A_KIND))
    };
    let mut parts: Vec<String> = groups.into_iter().map(group).collect();
    if !lost.is_empty() {
        let mut seen = HashSet::new();
        let names = lost.iter().filter(|path| seen.insert(*path));
        let names = names.map(|path| text::one_line(&name(path, workspace), MAX_NAME_CHARS));
        let names = first_of(names, MAX_NAMES_OF_A_KIND);
        parts.push(format!("beyond undo: {names}"));
    }
    (!parts.is_empty()).then(|| format!("Files: {}.", parts.join("; ")))
}
