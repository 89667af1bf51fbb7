//! Running git outside the sandbox, on files that a command may have written.
//!
//! So it runs no hook and no monitor, fetches nothing, and is never asked to look into a submodule.

use std::ffi::OsStr;
use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use anyhow::{Context, Result, ensure};

use crate::os::file;
use crate::os::scratch::Scratch;

/// Those with which a caller, such as a hook, could point git at another repository.
const PLACES: [&str; 4] = [
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
];
const WELL_KNOWN_FILTERS: [&str; 2] = ["git-lfs", "git-crypt"];
const SETTINGS: [(&str, &str); 5] = [
    ("core.hooksPath", "/dev/null"),
    ("core.fsmonitor", "false"),
    ("core.quotePath", "false"),
    ("core.safecrlf", "false"),
    ("submodule.recurse", "false"),
];

/// The id of a commit or a tree.
pub type Id = String;

#[derive(Clone)]
pub struct Git {
    folder: PathBuf,
    variables: Vec<(&'static str, PathBuf)>,
    settings: Vec<(String, &'static str)>,
}

/// A filter is a program, and may be a script of the repository's that a command has changed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Filters {
    All,
    /// Those that run nothing of the repository's.
    WellKnown,
    None,
}

impl Git {
    /// Git does not get to look for either: a setting could lead it to other files.
    pub fn new(folder: &Path, git_dir: &Path, filters: Filters) -> Result<Self> {
        let mut git = Self {
            folder: folder.to_owned(),
            variables: vec![
                ("GIT_DIR", git_dir.into()),
                ("GIT_WORK_TREE", folder.into()),
            ],
            settings: SETTINGS.map(|(key, value)| (key.to_owned(), value)).into(),
        };
        if filters == Filters::All {
            return Ok(git);
        }

        let listed = git.run(&["config", "--list", "-z"], &[])?;
        for setting in listed
            .split(|byte| *byte == 0)
            .filter(|it| it.starts_with(b"filter."))
        {
            let setting = str::from_utf8(setting).context("a git filter is not in UTF-8")?;
            let (key, command) = setting.split_once('\n').unwrap_or((setting, ""));
            let program = command
                .split(' ')
                .next()
                .unwrap_or_default()
                .trim_matches('"');
            if filters == Filters::None || !WELL_KNOWN_FILTERS.contains(&program) {
                git.settings.push((key.to_owned(), ""));
            }
        }
        Ok(git)
    }

    pub fn with_index(mut self, index: &Path) -> Self {
        self.variables.push(("GIT_INDEX_FILE", index.to_owned()));
        self
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// `input` goes to it with a NUL after each.
    pub fn attempt(&self, arguments: &[impl AsRef<OsStr>], input: &[PathBuf]) -> Result<Output> {
        let mut command = Command::new("git");
        command.args(arguments).current_dir(&self.folder);
        for name in PLACES {
            command.env_remove(name);
        }
        command.envs(self.variables.iter().cloned());
        command.env("GIT_ALLOW_PROTOCOL", "");
        for role in ["AUTHOR", "COMMITTER"] {
            command.env(format!("GIT_{role}_NAME"), "perch");
            command.env(format!("GIT_{role}_EMAIL"), "perch@localhost");
        }

        let inherited = std::env::var("GIT_CONFIG_COUNT").unwrap_or_default();
        let first = usize::from(inherited.parse::<u16>().unwrap_or(0));
        for (number, (key, value)) in (first..).zip(&self.settings) {
            command.env(format!("GIT_CONFIG_KEY_{number}"), key);
            command.env(format!("GIT_CONFIG_VALUE_{number}"), value);
        }
        command.env(
            "GIT_CONFIG_COUNT",
            (first + self.settings.len()).to_string(),
        );

        let output = command.stdin(as_input(input)?).output();
        output.with_context(|| format!("can't run git in {}", self.folder.display()))
    }

    pub fn run(&self, arguments: &[impl AsRef<OsStr>], input: &[PathBuf]) -> Result<Vec<u8>> {
        let output = self.attempt(arguments, input)?;
        ensure!(
            output.status.success(),
            "git says: {}",
            String::from_utf8_lossy(&output.stderr).trim()
        );
        Ok(output.stdout)
    }

    pub fn text(&self, arguments: &[&str]) -> Result<String> {
        let output = self.run(arguments, &[])?;
        let text = String::from_utf8_lossy(&output);
        Ok(text.strip_suffix('\n').unwrap_or(&text).to_owned())
    }

    /// For output with a NUL after each item.
    pub fn paths(&self, arguments: &[&str], input: &[PathBuf]) -> Result<Vec<PathBuf>> {
        Ok(split(&self.run(arguments, input)?))
    }

    pub fn succeeds(&self, arguments: &[&str]) -> Result<bool> {
        Ok(self.attempt(arguments, &[])?.status.success())
    }

    pub fn head(&self) -> Result<Id> {
        self.text(&["rev-parse", "--verify", "HEAD^{commit}"])
    }

    /// It is on no branch.
    pub fn commit<'a>(&self, tree: &str, parents: impl IntoIterator<Item = &'a Id>) -> Result<Id> {
        let mut arguments = vec!["commit-tree", "--no-gpg-sign", "-m", "A snapshot", tree];
        for parent in parents {
            if !arguments.contains(&parent.as_str()) {
                arguments.extend(["-p", parent]);
            }
        }
        self.text(&arguments)
    }

    pub fn changed(&self, from: &str, to: &str) -> Result<Vec<PathBuf>> {
        self.changed_how("AMDT", from, to)
    }

    /// `kinds` are git's letters, such as A for added.
    pub fn changed_how(&self, kinds: &str, from: &str, to: &str) -> Result<Vec<PathBuf>> {
        let kinds = format!("--diff-filter={kinds}");
        self.paths(
            &["diff-tree", "-r", "-z", "--name-only", &kinds, from, to],
            &[],
        )
    }

    /// `tree`, but with the files `names` as `other` has them.
    pub fn mix(&self, tree: &str, other: &str, names: &[String], scratch: &Path) -> Result<Id> {
        if names.is_empty() {
            return Ok(tree.to_owned());
        }
        let folder = Scratch::new(scratch)?;
        let git = self.clone().with_index(&folder.path().join("index"));
        git.text(&["read-tree", tree])?;
        let reset = ["--literal-pathspecs", "reset", "-q", "--no-refresh", other];
        let from_input = ["--pathspec-from-file=-", "--pathspec-file-nul"];
        let names = Vec::from_iter(names.iter().map(PathBuf::from));
        git.run(&[&reset[..], &from_input].concat(), &names)?;
        git.text(&["write-tree"])
    }

    /// Gives the merged tree, and the files that have conflicts in it. It changes no file.
    pub fn merge(&self, ours: &str, theirs: &str) -> Result<(Id, Vec<String>)> {
        let options = ["--write-tree", "--name-only", "--no-messages", "-z"];
        let output = self.attempt(
            &[&["merge-tree"], &options[..], &[ours, theirs]].concat(),
            &[],
        )?;
        let printed = String::from_utf8_lossy(&output.stdout);
        let mut items = printed.split_terminator('\0').map(String::from);
        let tree = items.next().with_context(|| {
            let said = String::from_utf8_lossy(&output.stderr);
            let said = said.lines().next().unwrap_or_default();
            format!("can't merge, which needs git 2.38 or later. git says: {said}")
        })?;

        let mut conflicts = Vec::from_iter(items.filter(|name| !name.is_empty()));
        if conflicts.is_empty() && !output.status.success() {
            conflicts.push("a folder that was renamed".to_owned());
        }
        Ok((tree, conflicts))
    }
}

pub fn split(output: &[u8]) -> Vec<PathBuf> {
    let items = output.split(|byte| *byte == 0);
    let items = items.filter(|item| !item.is_empty());
    items
        .map(|item| file::path_from_bytes(item).into())
        .collect()
}

fn as_input(paths: &[PathBuf]) -> Result<Stdio> {
    if paths.is_empty() {
        return Ok(Stdio::null());
    }
    let items = paths.iter().flat_map(|it| [file::path_to_bytes(it), b"\0"]);
    let mut input = tempfile::tempfile()?;
    input.write_all(&Vec::from_iter(items).concat())?;
    input.rewind()?;
    Ok(input.into())
}
