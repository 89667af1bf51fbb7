//! Reading those files. That happens outside the sandbox, so nothing may lead to what it hides.

use std::collections::HashSet;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::front_matter::FrontMatter;
use crate::os::{self, file, text_file};
use crate::protocol::event::Level;
use crate::protocol::guidance::{Author, Document, Guidance, PassedOver};
use crate::protocol::sandbox::Profile;

const MAX_FILE_BYTES: u64 = 128 << 10;
/// Of all that one reader takes in.
const MAX_TOTAL_BYTES: usize = 16 << 20;
const MAX_FOLDER_DEPTH: usize = 5;
const MAX_FOLDER_ENTRIES: usize = 2000;

pub struct Reader<'a> {
    guard: &'a Profile,
    /// `None` for the person's own files.
    bounds: Option<Bounds>,
    /// With links followed.
    seen: HashSet<PathBuf>,
    total_bytes: usize,
    pub(super) found: Guidance,
}

/// What a repository may name.
pub struct Bounds {
    pub root: PathBuf,
    pub trusted: Vec<PathBuf>,
}

impl<'a> Reader<'a> {
    pub fn new(guard: &'a Profile, bounds: Option<Bounds>) -> Self {
        Self {
            guard,
            bounds,
            seen: HashSet::new(),
            total_bytes: 0,
            found: Guidance::default(),
        }
    }

    pub fn finish(self) -> Guidance {
        self.found
    }

    pub fn author(&self) -> Author {
        match self.bounds {
            Some(_) => Author::Repository,
            None => Author::Person,
        }
    }

    pub fn home(&self) -> &Path {
        &self.guard.home
    }

    /// `None` also for a file that has been read already, under any name.
    pub fn read(&mut self, file: &Path) -> Option<String> {
        let resolved = os::resolve(file);
        // Neither JSON nor a model could be given its name.
        file.to_str().and(resolved.to_str())?;
        if !self.seen.insert(resolved.clone()) {
            return None;
        }
        let cause = match self.read_if_allowed(&resolved) {
            Ok(text) => {
                self.total_bytes += text.len();
                return Some(text);
            }
            Err(error) if error.kind() == ErrorKind::NotFound => "it is a broken link".to_owned(),
            Err(error) => error.to_string(),
        };
        self.pass_over(file, Level::Warning, format!("is not used: {cause}"));
        None
    }

    /// For a file that another names, which a repository's may not do outside the repository.
    pub fn read_named(&mut self, file: &Path) -> Option<String> {
        let resolved = os::resolve(file);
        let is_out_of_bounds = self.bounds.as_ref().is_some_and(|bounds| {
            !resolved.starts_with(&bounds.root) && !bounds.trusted.contains(&resolved)
        });
        // What is hidden is refused for that reason, which trust does not change.
        if !is_out_of_bounds || self.check_guard(&resolved).is_err() {
            return self.read(file);
        }

        resolved.to_str().filter(|name| !name.contains('\n'))?;
        if self.seen.insert(resolved.clone()) {
            let fate = "is not used: the repository names it, and it is outside. \
                        /trust or `perch trust` allows that";
            self.pass_over(&resolved, Level::Warning, fate);
            self.found.outside.push(resolved);
        }
        None
    }

    pub fn attach(&mut self, file: &Path) {
        if let Some(text) = self.read_named(file) {
            self.found.documents.push(Document {
                file: file.to_owned(),
                text,
                scope: None,
            });
        }
    }

    /// One whose front matter is faulty is still used, with what could be read of it.
    pub fn split<'t>(&mut self, file: &Path, content: &'t str) -> (FrontMatter, &'t str) {
        let (front, body) = FrontMatter::split(content);
        if let Some(fault) = &front.fault {
            let fate = format!(
                "has front matter that is not valid YAML ({fault}), so some of that may be missing"
            );
            self.pass_over(file, Level::Warning, fate);
        }
        (front, body)
    }

    pub fn pass_over(&mut self, file: &Path, level: Level, fate: impl Into<String>) {
        self.found.passed_over.push(PassedOver {
            file: file.to_string_lossy().into_owned().into(),
            fate: fate.into(),
            level,
        });
    }

    /// `claude` and `codex` are those agents' folders.
    pub fn name_settings(&mut self, claude: &Path, codex: &Path) {
        let of_claude = ["settings.json", "settings.local.json"].map(|name| claude.join(name));
        let of_codex = ["config.toml", "hooks.json", "rules"].map(|name| codex.join(name));
        for file in of_claude
            .iter()
            .chain(&of_codex)
            .filter(|file| file.exists())
        {
            self.pass_over(file, Level::Info, "is read only by `perch import`");
        }
    }

    /// In it and below it, by name.
    pub fn files_in(&mut self, folder: &Path, extension: &str) -> Vec<PathBuf> {
        let mut files = Vec::new();
        let mut pending = vec![(folder.to_owned(), 0)];
        let mut entries = 0;
        while let Some((inner, depth)) = pending.pop() {
            for entry in file::list(&inner) {
                entries += 1;
                if entries > MAX_FOLDER_ENTRIES {
                    let fate =
                        format!("is used only in part: it has over {MAX_FOLDER_ENTRIES} files");
                    self.pass_over(folder, Level::Warning, fate);
                    pending.clear();
                    break;
                }
                if entry.is_dir() && depth < MAX_FOLDER_DEPTH {
                    pending.push((entry, depth + 1));
                } else if entry
                    .extension()
                    .is_some_and(|end| end.eq_ignore_ascii_case(extension))
                {
                    files.push(entry);
                }
            }
        }
        files.sort();
        files
    }

    fn check_guard(&self, resolved: &Path) -> io::Result<()> {
        if let Err(rule) = self.guard.check_read(resolved) {
            return Err(io::Error::other(rule.to_string()));
        }
        if resolved.starts_with("/proc") {
            return Err(io::Error::other("it leads into /proc"));
        }
        Ok(())
    }

    fn read_if_allowed(&self, resolved: &Path) -> io::Result<String> {
        self.check_guard(resolved)?;
        let text = text_file::read_lossy(resolved, MAX_FILE_BYTES)?;
        if self.total_bytes + text.len() > MAX_TOTAL_BYTES {
            let limit = MAX_TOTAL_BYTES >> 20;
            let cause = format!("with the files before it, it is past the limit of {limit} MiB");
            return Err(io::Error::other(cause));
        }
        Ok(text)
    }
}

/// The entry of that name, in any letter case, if there is one. A broken link counts.
pub fn find(folder: &Path, name: &str) -> Option<PathBuf> {
    let exact = folder.join(name);
    if exact.symlink_metadata().is_ok() {
        return Some(exact);
    }
    let is_it = |entry: &PathBuf| {
        entry
            .file_name()
            .is_some_and(|own| own.eq_ignore_ascii_case(name))
    };
    file::list(folder).take(MAX_FOLDER_ENTRIES).find(is_it)
}
