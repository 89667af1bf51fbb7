//! Which parts of a git folder hold only data, and which can make git run a program.
//!
//! What is not known to be data is taken for the other kind.

mod settings;

use std::path::{Path, PathBuf};

use crate::protocol::sandbox::{Access, Profile};

const DATA_FOLDERS: [&str; 9] = [
    "objects",
    "refs",
    "logs",
    "reftable",
    "rr-cache",
    "lfs",
    "info",
    "rebase-apply",
    "branches",
];
/// Git takes a folder without these for no repository, and looks for one in the work tree.
const ESSENTIAL_FOLDERS: [&str; 2] = ["objects", "refs"];
/// Beginnings of names. The last three are an editor's, and the probes of vim and libgit2.
const DATA_FILES: [&str; 11] = [
    "index",
    "sharedindex",
    "next-index",
    "packed-refs",
    "shallow",
    "gc.",
    "description",
    "addp-hunk-edit",
    ".",
    "4913",
    "_git2_",
];
/// These lock the index only to freshen it, and do without.
const LOOKING: [&str; 6] = [
    "status", "diff", "describe", "blame", "ls-files", "difftool",
];
/// With these a person means to change settings.
const CONFIGURING: [&str; 8] = [
    "config",
    "remote",
    "branch",
    "init",
    "clone",
    "submodule",
    "worktree",
    "sparse-checkout",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Data,
    /// It may be replaced whole, by text that has been looked at.
    Vetted(Format),
    Control,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Head,
    Settings,
    /// What a rebase or a cherry-pick has left to do.
    Steps,
}

pub struct GitFolder {
    pub path: PathBuf,
    pub guard: Guard,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Guard {
    /// A zone, whose data needs a grant too.
    Whole,
    /// Inside the workspace. Its data is open, and it can be made and removed.
    Nested,
}

/// The outermost `.git` that is `path` or holds it.
pub fn outermost_git(path: &Path) -> Option<&Path> {
    let above = mentions_git(path).then(|| path.ancestors())?;
    above.filter(|folder| folder.ends_with(".git")).last()
}

/// Rules out most paths, far sooner than going through their names.
fn mentions_git(path: &Path) -> bool {
    let bytes = path.as_os_str().as_encoded_bytes();
    memchr::memchr_iter(b'.', bytes).any(|dot| bytes[dot..].starts_with(b".git"))
}

impl Profile {
    /// The guarded git folder that `path` is, or is in.
    pub fn git_folder(&self, path: &Path) -> Option<GitFolder> {
        // A grant of one file in it leaves the folder guarded.
        let zone = self
            .zone_of(path)
            .filter(|zone| zone.access != Access::WritableFile);
        let zone = zone.or_else(|| self.zone_of(path.parent()?))?;
        let (folder, guard) = match zone.access {
            Access::Git => (zone.path.as_path(), Guard::Whole),
            Access::Writable => {
                let folder = outermost_git(path)?;
                let is_granted = zone.path.starts_with(folder);
                let is_nested = folder.starts_with(self.workspace.as_ref()?) && !is_granted;
                (is_nested.then_some(folder)?, Guard::Nested)
            }
            _ => return None,
        };
        let path = folder.to_owned();
        Some(GitFolder { path, guard })
    }
}

impl GitFolder {
    /// `is_module` tells whether a folder below `modules` is a submodule's git folder.
    pub fn part(&self, path: &Path, is_module: impl Fn(&Path) -> bool) -> Part {
        let mut top = self.path.clone();
        loop {
            let Ok(inside) = path.strip_prefix(&top) else {
                return Part::Control;
            };
            let mut folders = path.ancestors().skip(1).take_while(|folder| *folder != top);
            let inner = if inside.starts_with("modules") {
                folders.filter(|folder| is_module(folder)).last()
            } else if inside.starts_with("worktrees") {
                folders.find(|folder| folder.parent() == Some(&top.join("worktrees")))
            } else {
                let names = inside.iter().map(|name| name.to_str().unwrap_or_default());
                return own_part(&names.collect::<Vec<_>>());
            };
            match inner {
                Some(inner) => top = inner.to_owned(),
                None => return Part::Control,
            }
        }
    }

    /// The lines of a change that could make git run a program, each after a `-` or a `+`.
    pub fn risky_lines(&self, format: Format, old: &str, new: &str) -> Vec<String> {
        // A remote that is there must not be pointed at other hooks.
        let guard = if old.contains("url = ") {
            Guard::Whole
        } else {
            self.guard
        };
        let risky = |text: &str| match format {
            Format::Head => Vec::from_iter((!is_head(text)).then(|| text.to_owned())),
            Format::Settings => settings::risky(text, guard),
            Format::Steps => text
                .lines()
                .filter(|line| runs_program(line))
                .map(String::from)
                .collect(),
        };
        let (before, after) = (risky(old), risky(new));
        let marked = |mark: char, lines: &[String], others: &[String]| -> Vec<String> {
            let others: std::collections::HashSet<&String> = others.iter().collect();
            let own = lines.iter().filter(|line| !others.contains(line));
            own.map(|line| format!("{mark}{line}")).collect()
        };

        let added = marked('+', &after, &before);
        if format != Format::Settings || before == after {
            return added;
        }
        // Of two settings the later one wins, so their order counts too.
        let changed = [marked('-', &before, &after), added].concat();
        if changed.is_empty() {
            marked('+', &after, &[])
        } else {
            changed
        }
    }
}

fn own_part(names: &[&str]) -> Part {
    match *names {
        [.., name] if name.ends_with(".lock") && names[0] != "hooks" => Part::Data,
        ["HEAD"] => Part::Vetted(Format::Head),
        ["config" | "config.worktree"] | ["sequencer", "opts"] => Part::Vetted(Format::Settings),
        ["rebase-merge", "git-rebase-todo"] | ["sequencer", "todo"] => Part::Vetted(Format::Steps),
        ["rebase-merge", "strategy"] | ["branches", _, ..] => Part::Control,
        ["rebase-merge" | "sequencer", ..] => Part::Data,
        ["hooks", name] if name.ends_with(".sample") => Part::Data,
        [name] if ESSENTIAL_FOLDERS.contains(&name) => Part::Control,
        [folder, ..] if DATA_FOLDERS.contains(&folder) => Part::Data,
        [name] if is_data_file(name) => Part::Data,
        _ => Part::Control,
    }
}

fn is_data_file(name: &str) -> bool {
    // Such as ORIG_HEAD and COMMIT_EDITMSG. Where case is folded, one without `_` could be `config`.
    let is_state = name.contains('_') && name.starts_with(|c: char| c.is_ascii_uppercase());
    // `git init` tries whether links work, under a random name.
    let is_probe = name.len() == 7 && name.starts_with('t');
    is_state || is_probe || DATA_FILES.iter().any(|start| name.starts_with(start))
}

fn is_head(text: &str) -> bool {
    let line = text.strip_suffix('\n').unwrap_or(text);
    let is_commit =
        [40, 64].contains(&line.len()) && line.bytes().all(|byte| byte.is_ascii_hexdigit());
    line.starts_with("ref: refs/") || is_commit
}

fn runs_program(step: &str) -> bool {
    let verb = step.trim_start_matches([' ', '\t', '\r']);
    verb.starts_with('x') || verb.starts_with("exec")
}

/// What follows git's own options. `words` starts with the program.
fn subcommand(words: &[String]) -> Option<&str> {
    let mut words = words.iter().map(String::as_str);
    words
        .next()
        .filter(|program| Path::new(program).ends_with("git"))?;
    loop {
        match words.next()? {
            "-C" | "-c" | "--git-dir" | "--work-tree" | "--namespace" => _ = words.next(),
            word if !word.starts_with('-') => return Some(word),
            _ => {}
        }
    }
}

pub fn only_looks(words: &[String]) -> bool {
    subcommand(words).is_some_and(|name| LOOKING.contains(&name))
}

pub fn is_git(words: &[String]) -> bool {
    subcommand(words).is_some() && words[0] == "git"
}

pub fn configures(words: &[String]) -> bool {
    let runs_others = words.iter().any(|word| word == "foreach");
    is_git(words)
        && !runs_others
        && subcommand(words).is_some_and(|name| CONFIGURING.contains(&name))
}

/// Whether a change here, under a grant of the whole folder, is worth a warning.
pub fn is_hook_or_setting(path: &Path) -> bool {
    if !mentions_git(path) {
        return false;
    }
    let mut inside = path
        .iter()
        .skip_while(|name| !name.as_encoded_bytes().ends_with(b".git"))
        .skip(1)
        .peekable();
    let is_data = inside
        .peek()
        .is_some_and(|first| DATA_FOLDERS.iter().any(|name| first == name));
    let is_sample = path
        .extension()
        .is_some_and(|extension| extension == "sample");
    let controls = ["config", "config.worktree", "commondir", "hooks"];
    !is_data && !is_sample && inside.any(|name| controls.iter().any(|control| name == *control))
}

#[cfg(test)]
mod tests {
    use super::Format::*;
    use super::Part::*;
    use super::*;

    pub fn folder() -> GitFolder {
        GitFolder {
            path: "/w/.git".into(),
            guard: Guard::Whole,
        }
    }

    #[test]
    fn only_what_is_known_to_be_data_is_open() {
        let table = [
            ("index.lock", Data),
            ("COMMIT_EDITMSG", Data),
            ("refs/heads/config", Data),
            ("worktrees/x/index", Data),
            ("modules/lib/refs/objects/ab", Data),
            ("worktrees/x/HEAD", Vetted(Head)),
            ("modules/lib/refs/config", Vetted(Settings)),
            ("rebase-merge/git-rebase-todo", Vetted(Steps)),
            ("", Control),
            ("objects", Control),
            ("CONFIG", Control),
            ("commondir", Control),
            ("hooks/pre-commit", Control),
            ("worktrees/x/commondir", Control),
            ("modules/lib/refs/hooks/pre-commit", Control),
            ("modules/new/index", Control),
        ];
        let is_module = |folder: &Path| folder.ends_with("modules/lib/refs");
        for (name, part) in table {
            assert_eq!(
                folder().part(&folder().path.join(name), is_module),
                part,
                "{name}"
            );
        }
    }

    #[test]
    fn a_step_that_was_there_may_stay_or_go() {
        let risky = |old, new| folder().risky_lines(Steps, old, new);
        assert_eq!(risky("pick a\n", "pick a\n x make\n"), ["+ x make"]);
        assert_eq!(risky("exec a\nexec b\n", "exec b\n"), [""; 0]);
    }

    #[test]
    fn a_branch_named_config_is_no_setting() {
        assert!(is_hook_or_setting(Path::new("/w/.git/hooks/pre-commit")));
        assert!(is_hook_or_setting(Path::new(
            "/w/.git/worktrees/x/commondir"
        )));
        assert!(!is_hook_or_setting(Path::new("/w/.git/refs/heads/config")));
        assert!(!is_hook_or_setting(Path::new("/w/config")));
    }
}
