//! A checkout's files as a git tree, committed or not. Its own index is left alone.

use std::collections::HashSet;
use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::git::{Git, Id};
use crate::config::Paths;
use crate::os::file;
use crate::os::scratch::Scratch;
use crate::protocol::sandbox::Profile;

const SUBMODULE_MODE: &[u8] = b"160000 ";

pub struct Snapshot {
    pub tree: Id,
    /// Repositories inside it, and changed files that are hidden.
    pub left_out: Vec<PathBuf>,
    git: Git,
    _index_folder: Scratch,
}

/// Which of the files that git does not watch are taken.
#[derive(Clone, Copy)]
pub enum Untracked<'a> {
    NotIgnored,
    /// They are sorted.
    Only(&'a [PathBuf]),
}

/// A path in the index.
struct Tracked {
    path: PathBuf,
    is_submodule: bool,
    /// Git has been told not to look at it.
    is_assumed: bool,
}

impl Snapshot {
    /// A command can read git's objects, so nothing that `guard` hides is made into one.
    pub fn take(git: &Git, untracked: Untracked, guard: &Profile, paths: &Paths) -> Result<Self> {
        let index_folder = Scratch::new(&paths.run())?;
        let index = index_folder.path().join("index");
        let own = git.text(&["rev-parse", "--git-path", "index"])?;
        copy_index(&git.folder().join(own), &index)?;
        let git = git.clone().with_index(&index);
        let top = git.folder();

        let tracked = tracked(&git)?;
        let is_wanted = |path: &PathBuf| match untracked {
            Untracked::Only(named) => named.binary_search(path).is_ok(),
            Untracked::NotIgnored => true,
        };
        let assumed = tracked
            .iter()
            .filter(|it| it.is_assumed && is_wanted(&it.path));
        let assumed = assumed.map(|it| it.path.clone());
        let assumed = Vec::from_iter(assumed.filter(|path| is_file(&top.join(path))));
        for flag in ["--no-assume-unchanged", "--no-skip-worktree"] {
            if !assumed.is_empty() {
                git.run(&["update-index", flag, "-z", "--stdin"], &assumed)?;
            }
        }

        // `git add` would run git in each submodule, under that one's settings.
        let mut changed = git.paths(&["ls-files", "-z", "--modified"], &[])?;
        let others = match untracked {
            Untracked::Only(named) => named.to_vec(),
            Untracked::NotIgnored => not_ignored(&git)?,
        };
        let (files, mut left_out): (Vec<_>, Vec<_>) = others
            .into_iter()
            .partition(|path| is_file(&top.join(path)));
        changed.extend(files);
        left_out.extend(
            tracked
                .into_iter()
                .filter(|it| it.is_submodule)
                .map(|it| it.path),
        );
        left_out.retain(|path| top.join(path).join(".git").exists());
        left_out.extend(changed.extract_if(.., |path| guard.check_read(&top.join(path)).is_err()));

        let update = [
            "update-index",
            "--add",
            "--remove",
            "--replace",
            "-z",
            "--stdin",
        ];
        git.run(&update, &changed)?;
        Ok(Self {
            tree: git.text(&["write-tree"])?,
            left_out,
            git,
            _index_folder: index_folder,
        })
    }

    /// The new files of `tree` that would take the place of what is not in this one. Git would
    /// remove that if it is ignored, however much it holds.
    pub fn obstacles_to(&self, tree: &str) -> Result<Vec<PathBuf>> {
        let top = self.git.folder();
        let going = self.git.changed_how("D", &self.tree, tree)?;
        let going = HashSet::<PathBuf>::from_iter(going.iter().map(|path| top.join(path)));
        let stays = |path: &Path| is_file(path) && !going.contains(path);

        let mut added = self.git.changed_how("A", &self.tree, tree)?;
        added.retain(|name| {
            let mut on_the_way = Vec::from_iter(name.ancestors().map(|above| top.join(above)));
            on_the_way.reverse();
            match on_the_way.iter().find(|path| is_file(path)) {
                Some(file) => stays(file),
                None => {
                    let mut inside = ignore::WalkBuilder::new(top.join(name));
                    let mut inside = inside.standard_filters(false).build().flatten();
                    inside.any(|entry| stays(entry.path()))
                }
            }
        });
        Ok(added)
    }

    /// Makes the files those of `tree`. Git changes none if one of them has been changed since.
    pub fn become_tree(self, tree: &str) -> Result<()> {
        if let Some(path) = self.obstacles_to(tree)?.first() {
            let path = self.git.folder().join(path);
            bail!(
                "ignored files are in the way of {}; move them",
                path.display()
            );
        }
        let refresh = ["update-index", "-q", "--ignore-submodules", "--refresh"];
        self.git.attempt(&refresh, &[])?;
        self.git
            .text(&["read-tree", "-m", "-u", &self.tree, tree])?;
        Ok(())
    }
}

/// The files that git does not track yet. A repository among them is one item.
pub fn not_ignored(git: &Git) -> Result<Vec<PathBuf>> {
    git.paths(&["ls-files", "-z", "--others", "--exclude-standard"], &[])
}

/// Or a link.
fn is_file(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|found| !found.is_dir())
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

fn tracked(git: &Git) -> Result<Vec<Tracked>> {
    let entries = git.run(&["ls-files", "-z", "--stage", "-v"], &[])?;
    let all = entries.split(|byte| *byte == 0).filter_map(|entry| {
        let [tag, _, rest @ ..] = entry else {
            return None;
        };
        Some(Tracked {
            path: file::path_from_bytes(&rest[memchr::memchr(b'\t', rest)? + 1..]).to_owned(),
            is_submodule: rest.starts_with(SUBMODULE_MODE),
            is_assumed: *tag == b'S' || tag.is_ascii_lowercase(),
        })
    });
    Ok(all.collect())
}
