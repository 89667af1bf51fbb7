//! Instruction files, their `@path` imports, and rules.

use std::path::{Path, PathBuf};

use super::reader::{Reader, find};
use crate::config::Paths;
use crate::os;
use crate::protocol::event::Level;
use crate::protocol::guidance::{Document, PassedOver, Scope};
use crate::protocol::mention;

const MAX_IMPORT_DEPTH: usize = 5;
/// A folder's first of these is used.
const ALTERNATIVES: [&str; 3] = ["AGENTS.override.md", "AGENTS.md", "CLAUDE.md"];

impl Reader<'_> {
    pub fn instructions_in(&mut self, folder: &Path) {
        let claude = folder.join(".claude");
        self.first_of(alternatives_in(folder));
        // The home folder's is the person's own.
        if folder != self.home() {
            self.first_of(find(&claude, "CLAUDE.md"));
            self.rules_in(&claude, Some(folder));
        }
        self.first_of(find(folder, "CLAUDE.local.md"));
    }

    pub fn personal_instructions(&mut self, paths: &Paths) {
        let own = alternatives_in(&paths.config_dir);
        let of_codex = alternatives_in(&paths.codex());
        self.first_of(
            own.chain(of_codex)
                .chain(find(&paths.claude(), "CLAUDE.md")),
        );
        self.rules_in(&paths.claude(), None);
    }

    /// A later one is used as well if it imports the first, since it was written to add to that.
    fn first_of(&mut self, files: impl IntoIterator<Item = PathBuf>) {
        let mut first: Option<PathBuf> = None;
        for file in files {
            let Some(text) = self.read(&file).filter(|text| !text.trim().is_empty()) else {
                continue;
            };
            let imports = |other: &Path| {
                let mut imports = self.imports_of(&file, &text).into_iter();
                imports.any(|(_, import)| os::resolve(&import) == os::resolve(other))
            };
            match &first {
                Some(first) if !imports(first) => {
                    let passed = PassedOver::shadowed(file, first);
                    self.found.passed_over.push(passed);
                }
                _ => {
                    self.add(&file, &text, None, 0);
                    first.get_or_insert(file);
                }
            }
        }
    }

    fn rules_in(&mut self, claude: &Path, base: Option<&Path>) {
        for file in self.files_in(&claude.join("rules"), "md") {
            let Some(content) = self.read_named(&file) else {
                continue;
            };
            let (front, body) = self.split(&file, &content);
            let patterns = front.list("paths").filter(|patterns| !patterns.is_empty());
            let scope = patterns.map(|patterns| Scope {
                base: base.map(Path::to_owned),
                patterns,
            });
            self.add(&file, body, scope.as_ref(), 0);
        }
    }

    fn add(&mut self, file: &Path, text: &str, scope: Option<&Scope>, depth: usize) {
        if text.trim().is_empty() {
            return;
        }
        self.found.documents.push(Document {
            file: file.to_owned(),
            text: text.trim().to_owned(),
            scope: scope.cloned(),
        });

        for (name, import) in self.imports_of(file, text) {
            if !import.is_file() {
                // Otherwise it is a package or somebody's handle.
                if name.starts_with(['.', '~', '/']) || name.ends_with(".md") {
                    let fate = format!("imports {name}, which is no file");
                    self.pass_over(file, Level::Info, fate);
                }
            } else if depth == MAX_IMPORT_DEPTH {
                let fate = format!("is not used: imports go only {MAX_IMPORT_DEPTH} deep");
                self.pass_over(&import, Level::Warning, fate);
            } else if !mention::is_image_name(name)
                && let Some(text) = self.read_named(&import)
            {
                self.add(&import, &text, scope, depth + 1);
            }
        }
    }

    /// Each as it is written, and where that leads.
    fn imports_of<'t>(&self, file: &Path, text: &'t str) -> Vec<(&'t str, PathBuf)> {
        let real = os::resolve(file);
        let folder = real.parent().unwrap_or(&real);
        let locate = |name: &'t str| {
            let name = name.split('#').next().unwrap_or(name);
            let path = os::expand(Path::new(name), self.home(), folder);
            (name, os::absolute(folder, path))
        };
        let names = mention::names_outside_code(text);
        names.into_iter().map(locate).collect()
    }
}

fn alternatives_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let files = ALTERNATIVES.map(|name| find(folder, name));
    files.into_iter().flatten()
}
