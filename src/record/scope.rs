//! Which paths the record covers.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

use super::state::State;
use crate::os::entry::{Entry, Root, Stat};
use crate::os::{file, is_within};

const REBUILT_NAMES: [&str; 2] = ["node_modules", "__pycache__"];
const CACHE_MARK: &str = "CACHEDIR.TAG";
const VENV_MARK: &str = "pyvenv.cfg";
/// People also make a Python environment in the folder that has their code.
const VENV_NAMES: &str = "bin etc include lib lib64 man share .gitignore .lock";

pub struct Scope {
    pub(super) root: Root,
    pub(super) workspace: PathBuf,
    unrecorded_inside: Vec<PathBuf>,
    unrecorded_outside: Vec<PathBuf>,
    /// For each folder that was asked about, the outermost rebuilt one that is it or holds it.
    /// The answer is kept, since removing such a folder takes its mark at any moment.
    rebuilt: foldhash::HashMap<PathBuf, Option<PathBuf>>,
    /// For an undo, which goes by what the record says is rebuilt, and not by marks.
    given: Option<HashSet<PathBuf>>,
}

pub(super) enum Coverage {
    None,
    /// It is somewhere inside this folder.
    Rebuilt(PathBuf),
    Full,
}

/// What is at a path, with the means to read it.
pub(super) struct Sight<'a> {
    pub state: State,
    pub found: Option<(Entry<'a>, Stat)>,
}

impl Scope {
    /// A workspace inside one of the `unrecorded` folders is covered all the same.
    pub fn new(root: Root, workspace: &Path, unrecorded: Vec<PathBuf>) -> Self {
        let is_inside = |folder: &PathBuf| folder.starts_with(workspace) && folder != workspace;
        let (unrecorded_inside, unrecorded_outside) = unrecorded.into_iter().partition(is_inside);
        Self {
            root,
            workspace: workspace.to_owned(),
            unrecorded_inside,
            unrecorded_outside,
            rebuilt: foldhash::HashMap::default(),
            given: None,
        }
    }

    /// It covers every path.
    pub fn for_undo(workspace: &Path, rebuilt: HashSet<PathBuf>) -> Self {
        Self {
            given: Some(rebuilt),
            ..Self::new(Root::default(), workspace, Vec::new())
        }
    }

    pub(super) fn coverage(&mut self, path: &Path) -> Coverage {
        let unrecorded = match is_within(path, &self.workspace) {
            true => &self.unrecorded_inside,
            false => &self.unrecorded_outside,
        };
        if unrecorded.iter().any(|folder| is_within(path, folder)) {
            return Coverage::None;
        }
        let parent = path.parent().filter(|_| self.given.is_none());
        let above = parent.and_then(|parent| self.rebuilt_at(parent));
        above.map_or(Coverage::Full, Coverage::Rebuilt)
    }

    pub(super) fn look<'a>(&mut self, path: &'a Path) -> io::Result<Sight<'a>> {
        let found = self.root.find(path)?;
        self.sight_of(path, found)
    }

    pub(super) fn sight_of<'a>(
        &mut self,
        path: &Path,
        found: Option<(Entry<'a>, Stat)>,
    ) -> io::Result<Sight<'a>> {
        let state = match &found {
            None => State::Absent,
            Some((entry, stat)) => match State::of(entry, stat)? {
                State::Folder(_) if self.rebuilt_at(path).is_some() => State::Rebuilt(stat.inode),
                state => state,
            },
        };
        Ok(Sight { state, found })
    }

    /// The folder that a new file at `path` would mark as rebuilt.
    pub(super) fn marked_by<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        let folder = path.parent().filter(|_| self.given.is_none())?;
        let name = path.file_name()?;
        let is_mark = name == CACHE_MARK || name == VENV_MARK && self.is_only_venv(folder);
        (is_mark && !self.workspace.starts_with(folder)).then_some(folder)
    }

    pub(super) fn take_as_rebuilt(&mut self, folder: &Path) {
        self.forget(folder);
        self.rebuilt
            .insert(folder.to_owned(), Some(folder.to_owned()));
    }

    /// What is known of the folders at or below `top`.
    pub(super) fn forget(&mut self, top: &Path) {
        if self.rebuilt.contains_key(top) {
            self.rebuilt.retain(|folder, _| !folder.starts_with(top));
        }
    }

    fn rebuilt_at(&mut self, folder: &Path) -> Option<PathBuf> {
        if let Some(given) = &self.given {
            return given.get(folder).cloned();
        }
        if let Some(known) = self.rebuilt.get(folder) {
            return known.clone();
        }
        let found = if self.workspace.starts_with(folder) {
            None
        } else {
            let above = self.rebuilt_at(folder.parent()?);
            above.or_else(|| self.is_marked(folder).then(|| folder.to_owned()))
        };
        self.rebuilt.insert(folder.to_owned(), found.clone());
        found
    }

    fn is_marked(&self, folder: &Path) -> bool {
        let has = |mark| matches!(self.root.find(&folder.join(mark)), Ok(Some(_)));
        let is_named = REBUILT_NAMES.iter().any(|name| folder.ends_with(name));
        is_named
            || match has(VENV_MARK) {
                true => self.is_only_venv(folder),
                false => has(CACHE_MARK),
            }
    }

    fn is_only_venv(&self, folder: &Path) -> bool {
        let names = || VENV_NAMES.split(' ').chain([VENV_MARK, CACHE_MARK]);
        file::list(&self.root.reach(folder)).all(|path| names().any(|name| path.ends_with(name)))
    }
}
