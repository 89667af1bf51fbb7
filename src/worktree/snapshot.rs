//! A checkout's files as a git tree, committed or not. Its own index is left alone.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::Result;
use tempfile::TempDir;

use super::git::{Git, Id};
use crate::config::Paths;
use crate::os::file;
use crate::protocol::sandbox::Profile;

const SUBMODULE_MODE: &[u8] = b"160000 ";

pub struct Snapshot {
    pub tree: Id,
    /// Repositories inside it, whose files are not in the tree.
    pub nested: Vec<PathBuf>,
    git: Git,
    _index_folder: TempDir,
}

/// Which of the files that git does not track are taken.
#[derive(Clone, Copy)]
pub enum Untracked<'a> {
    NotIgnored,
    Only(&'a [PathBuf]),
}

impl Snapshot {
    /// A command can read git's objects, so nothing that `guard` hides is made into one.
    pub fn take(git: &Git, untracked: Untracked, guard: &Profile, paths: &Paths) -> Result<Self> {
        let index_folder = tempfile::tempdir_in(paths.run())?;
        let index = index_folder.path().join("index");
        let own = git.text(&["rev-parse", "--git-path", "index"])?;
        copy_index(&git.folder().join(own), &index)?;
        let git = git.clone().with_index(&index);
        let top = git.folder();

        // `git add` would run git in each submodule, under that one's settings.
        let mut changed = git.paths(&["ls-files", "-z", "--modified"], &[])?;
        let is_file = |path: &PathBuf| {
            let found = top.join(path).symlink_metadata();
            found.is_ok_and(|found| !found.is_dir())
        };
        let others = match untracked {
            Untracked::Only(named) => named.to_vec(),
            Untracked::NotIgnored => {
                git.paths(&["ls-files", "-z", "--others", "--exclude-standard"], &[])?
            }
        };
        let (files, mut nested): (Vec<_>, Vec<_>) = others.into_iter().partition(is_file);
        changed.extend(files);
        changed.retain(|path| guard.check_read(&top.join(path)).is_ok());
        let update = [
            "update-index",
            "--add",
            "--remove",
            "--replace",
            "-z",
            "--stdin",
        ];
        git.run(&update, &changed)?;

        nested.extend(submodules(&git)?);
        nested.retain(|path| top.join(path).join(".git").exists());
        Ok(Self {
            tree: git.text(&["write-tree"])?,
            nested,
            git,
            _index_folder: index_folder,
        })
    }

    /// Makes the files those of `tree`. Git changes none if one of them has been changed since.
    pub fn become_tree(self, tree: &str) -> Result<()> {
        let refresh = ["update-index", "-q", "--ignore-submodules", "--refresh"];
        self.git.attempt(&refresh, &[])?;
        self.git
            .text(&["read-tree", "-m", "-u", &self.tree, tree])?;
        Ok(())
    }
}

/// Git looks again at a file that is as new as the index, so the copy must not be any newer.
fn copy_index(from: &Path, to: &Path) -> Result<()> {
    let modified = from.metadata()?.modified()?;
    std::fs::copy(from, to)?;
    Ok(File::options()
        .write(true)
        .open(to)?
        .set_modified(modified)?)
}

fn submodules(git: &Git) -> Result<Vec<PathBuf>> {
    let entries = git.run(&["ls-files", "-z", "--stage"], &[])?;
    let names = entries.split(|byte| *byte == 0).filter_map(|entry| {
        let rest = entry.strip_prefix(SUBMODULE_MODE)?;
        Some(file::path_from_bytes(&rest[memchr::memchr(b'\t', rest)? + 1..]).to_owned())
    });
    Ok(names.collect())
}
