//! What a conversation's settings are made from: the files, and the overrides on top of them.

use std::cell::RefCell;
use std::path::PathBuf;

use anyhow::Result;

use super::blocking;
use crate::config::{Config, Files, Offer, Overrides, Paths, Project};
use crate::protocol::Workspace;
use crate::store::Conversation;

pub struct Settings {
    paths: Paths,
    workspace: Workspace,
    applied: RefCell<Sources>,
}

#[derive(Clone)]
struct Sources {
    files: Files,
    stored: Overrides,
    /// They may hold secrets, so they last only as long as the host.
    temporary: Overrides,
}

pub enum Change {
    FilesOnly,
    Add(Overrides),
    ReplaceTemporary(Overrides),
}

/// Settings that are valid, and not yet in force.
pub struct Proposal(Sources);

impl Settings {
    pub fn open(paths: &Paths, conversation: &Conversation) -> Result<(Self, Config)> {
        let sources = Sources {
            files: Files::read(paths, conversation.workspace.local_folder())?,
            stored: conversation.overrides.clone().into(),
            temporary: Overrides::default(),
        };
        let config = sources.parse()?;
        let settings = Self {
            paths: paths.clone(),
            workspace: conversation.workspace.clone(),
            applied: RefCell::new(sources),
        };
        Ok((settings, config))
    }

    pub async fn read_files(&self) -> Result<Files> {
        let paths = self.paths.clone();
        let workspace = self.workspace.clone();
        let read = move || Files::read(&paths, workspace.local_folder());
        blocking::run("reading the settings", read).await
    }

    /// As they were when they were last applied.
    pub fn files(&self) -> Files {
        self.applied.borrow().files.clone()
    }

    pub fn are_made_from(&self, files: &Files) -> bool {
        self.applied.borrow().files == *files
    }

    /// Changes nothing: the rest of the host may still refuse the result.
    pub fn propose(
        &self,
        files: Files,
        change: Change,
        current: &Config,
    ) -> Result<(Proposal, Config)> {
        let mut sources = self.applied.borrow().clone();
        sources.files = files;
        let mut keeps_window = false;
        match change {
            Change::FilesOnly => {}
            Change::Add(added) => {
                keeps_window = added.sets(Overrides::CONTEXT_WINDOW);
                sources.temporary.give_way_to(&added);
                sources.stored.add(added);
            }
            Change::ReplaceTemporary(temporary) => sources.temporary = temporary,
        }

        let mut config = sources.parse()?;
        let has_same_model =
            config.chosen_provider() == current.chosen_provider() && config.model == current.model;
        if !has_same_model && !keeps_window {
            // It was the window of the model that is being left.
            sources.stored.remove(Overrides::CONTEXT_WINDOW);
            config = sources.parse()?;
        }
        Ok((Proposal(sources), config))
    }

    /// Gives the overrides to store, if they have changed.
    pub fn accept(&self, Proposal(sources): Proposal) -> Option<Overrides> {
        let stored = sources.stored.clone();
        let earlier = self.applied.replace(sources);
        (earlier.stored != stored).then_some(stored)
    }

    /// What the repository has that is not what was trusted. It has named the files `outside`.
    pub async fn untrusted(&self, outside: Vec<PathBuf>) -> Result<Vec<Offer>> {
        let Some(project) = self.project() else {
            return Ok(Vec::new());
        };
        let read = move || project.untrusted(&outside);
        blocking::run("reading the repository's settings", read).await
    }

    /// `None` for a workspace on another machine.
    pub fn project(&self) -> Option<Project> {
        Project::of(&self.paths, self.workspace.local_folder()?)
    }
}

impl Sources {
    fn parse(&self) -> Result<Config> {
        let overrides = [self.stored.as_slice(), self.temporary.as_slice()].concat();
        self.files.parse(&overrides)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn overrides(assignments: &[&str]) -> Overrides {
        Vec::from_iter(assignments.iter().map(|text| text.to_string())).into()
    }

    /// Gives what is to be stored.
    fn apply(stored: &[&str], change: Change) -> Result<Option<Overrides>> {
        let sources = Sources {
            files: Files::default(),
            stored: overrides(stored),
            temporary: Overrides::default(),
        };
        let current = sources.parse()?;
        let settings = Settings {
            paths: Paths {
                home: PathBuf::new(),
                config_dir: PathBuf::new(),
                state: PathBuf::new(),
                worktrees: PathBuf::new(),
                user_runtime: None,
            },
            workspace: Workspace::Local("/work".into()),
            applied: RefCell::new(sources),
        };
        let (proposal, _) = settings.propose(Files::default(), change, &current)?;
        Ok(settings.accept(proposal))
    }

    #[test]
    fn a_window_stays_with_the_model_that_it_was_set_for() {
        let stored = ["model=a", "context_window=9000"];
        let cases: [(&[&str], &[&str]); 3] = [
            (
                &["max_steps=1"],
                &["model=a", "context_window=9000", "max_steps=1"],
            ),
            (&["model=b"], &["model=b"]),
            (
                &["model=b", "context_window=5"],
                &["model=b", "context_window=5"],
            ),
        ];
        for (added, expected) in cases {
            let to_store = apply(&stored, Change::Add(overrides(added))).unwrap();
            assert_eq!(to_store, Some(overrides(expected)));
        }
    }

    #[test]
    fn temporary_and_invalid_overrides_are_never_stored() {
        let secret = Change::ReplaceTemporary(overrides(&["env.TOKEN=secret"]));
        assert_eq!(apply(&[], secret).unwrap(), None);

        let partly_valid = Change::Add(overrides(&["model=b", "sandbox_mode=maybe"]));
        assert!(apply(&[], partly_valid).is_err());
    }
}
