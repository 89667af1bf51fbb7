//! Finding what people have written for an agent, where perch and other agents keep it.

mod agents;
mod front_matter;
mod instructions;
mod prompts;
mod reader;

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::config::{MachineSettings, Paths, Project};
use crate::os;
use crate::protocol::guidance::{Author, Guidance, Wanted};
use crate::protocol::machine::MachineInfo;
use crate::protocol::sandbox::Profile;
use crate::sandbox::profile;
use reader::{Bounds, Reader};

/// A workspace on this machine.
pub struct Site<'a> {
    pub paths: &'a Paths,
    pub workspace: &'a Path,
    /// Says what no file may lead to.
    pub guard: &'a Profile,
}

impl Site<'_> {
    /// What the first request needs.
    pub fn survey(&self, shell: &str) -> MachineInfo {
        let mut reader = self.reader(Author::Repository);
        let folders = self.folders();
        for folder in &folders {
            reader.instructions_in(folder);
        }
        // The home folder's are the person's own.
        for folder in folders.iter().rev().filter(|one| **one != self.paths.home) {
            let (claude, codex) = (folder.join(".claude"), folder.join(".codex"));
            reader.agents_in(&claude.join("agents"));
            reader.toml_agents_in(&codex.join("agents"));
            reader.name_settings(&claude, &codex);
        }
        let skills = reader.skills_for_model(&self.skill_collections());

        let mut guidance = reader.finish();
        let always = guidance.documents.extract_if(.., |one| one.scope.is_none());
        MachineInfo {
            knows_changes: true,
            knows_hunks: true,
            instructions: always.map(|one| (one.file, one.text)).collect(),
            skills,
            warnings: guidance.warnings().collect(),
            guidance: Some(guidance),
            workspace: self.workspace.to_owned(),
            home: self.paths.home.clone(),
            os: std::env::consts::OS.to_owned(),
            shell: shell.to_owned(),
            binary: os::process::own_binary(),
            env: os::process::own_env(),
        }
    }

    pub fn gather(&self, wanted: Wanted) -> Guidance {
        let mut reader = match wanted {
            Wanted::Files { by, .. } => self.reader(by),
            _ => self.reader(Author::Repository),
        };
        match wanted {
            Wanted::Prompts => {
                reader.skills_for_person(&self.skill_collections());
                for folder in self.folders().iter().rev() {
                    reader.commands_in(&folder.join(".claude/commands"));
                    reader.commands_in(&folder.join(".codex/prompts"));
                }
            }
            Wanted::InstructionsFor { paths } => {
                for folder in self.further_folders(&paths) {
                    reader.instructions_in(&folder);
                }
            }
            Wanted::Files { paths, .. } => {
                for file in paths.iter().filter(|file| file.is_file()) {
                    reader.attach(file);
                }
            }
        }
        reader.finish()
    }

    fn reader(&self, author: Author) -> Reader<'_> {
        let bounds = (author == Author::Repository).then(|| Bounds {
            root: os::resolve(self.root()),
            trusted: Project::of(self.paths, self.workspace)
                .map(|project| project.trusted_imports())
                .unwrap_or_default(),
        });
        Reader::new(self.guard, bounds)
    }

    /// Outside a repository, the workspace.
    fn root(&self) -> &Path {
        os::repository_root(self.workspace).unwrap_or(self.workspace)
    }

    /// From the root down to the workspace.
    fn folders(&self) -> Vec<&Path> {
        down_to(self.root(), self.workspace)
    }

    /// The other folders of the repository on the way to these paths, the outer ones first.
    fn further_folders(&self, paths: &[PathBuf]) -> Vec<PathBuf> {
        let root = self.root();
        let mut folders = Vec::new();
        for path in paths.iter().filter(|path| path.starts_with(root)) {
            let on_the_way = down_to(root, path).into_iter();
            folders.extend(on_the_way.take_while(|folder| is_own_folder(root, folder)));
        }
        folders.retain(|folder| !self.workspace.starts_with(folder));
        folders.sort();
        folders.dedup();
        folders.into_iter().map(Path::to_owned).collect()
    }

    /// The person's come first, so that no repository can take the name of one.
    fn skill_collections(&self) -> Vec<(PathBuf, Author)> {
        let paths = self.paths;
        let own = [
            paths.config_dir.clone(),
            paths.home.join(".agents"),
            paths.claude(),
            paths.codex(),
        ];
        let mut collections = Vec::from(own.map(|folder| (folder.join("skills"), Author::Person)));
        for folder in self.folders().iter().rev() {
            let names = [".agents/skills", ".claude/skills", ".codex/skills"];
            collections.extend(names.map(|name| (folder.join(name), Author::Repository)));
        }
        collections
    }
}

/// The person's own files, which are on their machine wherever the workspace is.
pub struct Personal {
    paths: Paths,
    guard: Profile,
}

impl Personal {
    pub fn new(paths: &Paths, settings: &MachineSettings, workspace: &Path) -> Result<Self> {
        Ok(Self {
            guard: profile::for_reading(settings, paths, workspace)?,
            paths: paths.clone(),
        })
    }

    /// Instructions and agents.
    pub fn survey(&self) -> Guidance {
        let mut reader = Reader::new(&self.guard, None);
        reader.personal_instructions(&self.paths);
        for folder in [&self.paths.config_dir, &self.paths.claude()] {
            reader.agents_in(&folder.join("agents"));
        }
        reader.toml_agents_in(&self.paths.codex().join("agents"));
        reader.name_settings(&self.paths.claude(), &self.paths.codex());
        reader.finish()
    }

    pub fn commands(&self) -> Guidance {
        let mut reader = Reader::new(&self.guard, None);
        reader.commands_in(&self.paths.config_dir.join("commands"));
        reader.commands_in(&self.paths.claude().join("commands"));
        reader.commands_in(&self.paths.codex().join("prompts"));
        reader.finish()
    }
}

fn down_to<'a>(root: &Path, path: &'a Path) -> Vec<&'a Path> {
    let inside = path.ancestors().take_while(|one| one.starts_with(root));
    let mut folders: Vec<&Path> = inside.collect();
    folders.reverse();
    folders
}

/// What a dependency says of itself is not the person's instruction, nor is what a link leads out to.
fn is_own_folder(root: &Path, folder: &Path) -> bool {
    const NOT_OWN: [&str; 4] = ["node_modules", "site-packages", ".git", ".claude"];
    let is_named_so = NOT_OWN.iter().any(|name| folder.ends_with(name));
    folder == root || (!is_named_so && folder.is_dir() && os::resolve(folder).starts_with(root))
}

#[cfg(any(test, fuzzing))]
pub fn fuzz(content: &str) {
    let (front, body) = front_matter::FrontMatter::split(content);
    assert!(content.trim_end().ends_with(body));
    for key in ["name", "description", "paths"] {
        assert!(!front.text(key).is_some_and(|text| text.contains('\n')));
        front.flag(key);
        front.list(key);
    }
}
