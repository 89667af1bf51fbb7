//! What can be carried over from the settings of Claude Code and Codex. It only reads.

mod claude;
mod codex;
mod hooks;

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::Value;
use toml::Table;

use super::load::{self, names_server};
use super::{Config, Paths, Project, SandboxMode, nested, project, servers};
use crate::os::{self, text_file};

/// `~/.claude.json` also holds that agent's caches and history.
const MAX_FILE_BYTES: u64 = 64 << 20;

/// One of perch's files, and what is to be added to it.
pub struct Destination {
    pub file: PathBuf,
    pub added: Table,
    /// With the additions.
    all: Table,
}

pub struct Import {
    pub for_person: Destination,
    pub for_project: Option<Destination>,
    pub left_behind: Vec<LeftBehind>,
    has_sandbox: bool,
    /// In the repository's `.mcp.json`.
    repository_servers: BTreeSet<String>,
    workspace: PathBuf,
    allowed_tools: Vec<claude::AllowedTool>,
    /// Those with an ask or deny rule that is not carried over.
    guarded_servers: BTreeSet<String>,
}

pub struct LeftBehind {
    pub file: PathBuf,
    pub why: String,
    pub what: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Scope {
    Person,
    Project,
}

/// One of the other agents' files, while it is read.
struct Source<'a> {
    import: &'a mut Import,
    file: &'a Path,
    scope: Scope,
}

impl Import {
    pub fn find(paths: &Paths, workspace: &Path, config: &Config) -> Result<Self> {
        let project = Project::of(paths, workspace);
        let mcp_json = project.as_ref().and_then(|project| project.servers().ok()?);
        let repository_servers = servers::in_mcp_json(&mcp_json.unwrap_or_default());
        let mut import = Self {
            for_person: Destination::at(paths.config_file())?,
            for_project: project
                .map(|project| Destination::at(project.imported_file()))
                .transpose()?,
            left_behind: Vec::new(),
            workspace: workspace.to_owned(),
            allowed_tools: Vec::new(),
            guarded_servers: BTreeSet::new(),
            has_sandbox: config.sandbox_mode != SandboxMode::DangerFullAccess,
            repository_servers: repository_servers
                .into_iter()
                .flatten()
                .map(|(name, _)| name)
                .collect(),
        };

        let root = os::repository_root(workspace).unwrap_or(workspace);
        claude::read_servers(&mut import, paths, &[workspace, root]);
        codex::read_folder(&mut import, &paths.codex(), Scope::Person);
        claude::read_folder(&mut import, &paths.claude(), Scope::Person);
        for folder in BTreeSet::from([root, workspace]) {
            if folder != paths.home && import.for_project.is_some() {
                codex::read_folder(&mut import, &folder.join(".codex"), Scope::Project);
                claude::read_folder(&mut import, &folder.join(".claude"), Scope::Project);
            }
        }
        claude::allow_tools(&mut import);
        Ok(import)
    }

    pub fn destinations(&self) -> impl Iterator<Item = &Destination> {
        let all = [&self.for_person].into_iter().chain(&self.for_project);
        all.filter(|destination| !destination.added.is_empty())
    }

    /// A file that is not there is passed over, and one that can't be read is named.
    fn read(
        &mut self,
        file: &Path,
        scope: Scope,
        take: impl FnOnce(&mut Source, &str) -> Result<()>,
    ) {
        let mut source = Source {
            import: self,
            file,
            scope,
        };
        let taken = match text_file::read(file, MAX_FILE_BYTES) {
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                return;
            }
            Err(error) => Err(error.into()),
            Ok(text) if text.trim().is_empty() => return,
            Ok(text) => take(&mut source, &text),
        };
        if let Err(error) = taken {
            source.leave("all of it", &format!("{error:#}"));
        }
    }
}

impl Destination {
    fn at(file: PathBuf) -> Result<Self> {
        let text = project::read(&file)?.unwrap_or_default();
        Ok(Self {
            all: load::check(&text, &file.to_string_lossy())?,
            added: Table::new(),
            file,
        })
    }

    fn get(&self, keys: &[&str]) -> Option<&toml::Value> {
        let (first, rest) = keys.split_first()?;
        rest.iter()
            .try_fold(self.all.get(*first)?, |value, key| value.get(key))
    }
}

impl Source<'_> {
    /// Those whose settings hold where this file's did.
    fn destinations(&self) -> impl Iterator<Item = &Destination> {
        let project = self
            .import
            .for_project
            .iter()
            .filter(|_| self.scope == Scope::Project);
        project.chain([&self.import.for_person])
    }

    fn set(&mut self, keys: &[&str], value: impl Into<toml::Value>) {
        let value = value.into();
        if self.destinations().any(|one| one.get(keys) == Some(&value)) {
            return;
        }
        self.add(nested(keys, value));
    }

    /// Unless the list has it.
    fn push(&mut self, keys: &[&str], value: impl Into<toml::Value>) {
        let value = value.into();
        let mut lists = self
            .destinations()
            .filter_map(|one| one.get(keys)?.as_array());
        let is_there = lists.any(|list| list.contains(&value));
        drop(lists);
        if !is_there {
            self.add(nested(keys, vec![value]));
        }
    }

    fn add(&mut self, settings: Table) {
        let destination = match (self.scope, &mut self.import.for_project) {
            (Scope::Project, Some(project)) => project,
            _ => &mut self.import.for_person,
        };
        load::merge(&mut destination.all, settings.clone());
        load::merge(&mut destination.added, settings);
    }

    fn leave(&mut self, what: &str, why: &str) {
        let all = &mut self.import.left_behind;
        match all
            .iter_mut()
            .rev()
            .take(50)
            .find(|left| left.file == self.file && left.why == why)
        {
            Some(left) => left.what.push(what.to_owned()),
            None => all.push(LeftBehind {
                file: self.file.to_owned(),
                why: why.to_owned(),
                what: vec![what.to_owned()],
            }),
        }
    }

    /// For a key at the top of the file. Only its name is shown.
    fn leave_setting(&mut self, key: &str) {
        self.leave(key, "perch has its own settings for that, or none");
    }

    fn server(&self, name: &str) -> Option<&toml::Value> {
        let entries = self
            .destinations()
            .filter_map(|one| one.get(&["mcp_servers", name]));
        entries.into_iter().find(|entry| names_server(entry))
    }

    fn has_server(&self, name: &str) -> bool {
        self.server(name).is_some()
            || (self.scope == Scope::Project && self.import.repository_servers.contains(name))
    }

    fn take_servers(&mut self, entries: &Value) {
        for (name, entry) in entries.as_object().into_iter().flatten() {
            let what = format!("the server {name}");
            let mut server = match servers::translate(entry) {
                Ok(server) => server,
                Err(error) => {
                    self.leave(&what, &format!("{error:#}"));
                    continue;
                }
            };
            server.table.remove("type");
            let start =
                |entry: &Table| ["command", "args", "url"].map(|key| entry.get(key).cloned());
            let known = self.server(name).and_then(toml::Value::as_table).map(start);

            if entry["type"] == "sse" || entry["type"] == "ws" {
                self.leave(&what, "perch has only stdio and streamable HTTP");
            } else if known
                .as_ref()
                .is_some_and(|known| *known != start(&server.table))
            {
                self.leave(&what, "perch has another server of that name");
            } else if known.is_none() {
                self.set(&["mcp_servers", name], server.table);
                for key in server.left_out {
                    self.leave(&format!("{key} of {what}"), "perch has no such setting");
                }
            }
        }
    }
}

/// As each of the other agents' files. What it comes to must be settings that perch can load.
#[cfg(any(test, fuzzing))]
pub fn fuzz(text: &str) {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let mut import = Import {
        for_person: Destination::at(folder.join("perch.toml")).unwrap(),
        for_project: None,
        left_behind: Vec::new(),
        has_sandbox: true,
        repository_servers: BTreeSet::new(),
        workspace: folder.to_owned(),
        allowed_tools: Vec::new(),
        guarded_servers: BTreeSet::new(),
    };
    std::fs::create_dir(folder.join("rules")).unwrap();
    for name in ["config.toml", "settings.json", "rules/a.rules"] {
        std::fs::write(folder.join(name), text).unwrap();
    }
    codex::read_folder(&mut import, folder, Scope::Person);
    claude::read_folder(&mut import, folder, Scope::Person);
    claude::allow_tools(&mut import);
    load::check(&import.for_person.added.to_string(), "the import").unwrap();
}
