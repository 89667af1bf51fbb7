//! Instructions that arrive when the model first touches what they are about: a folder's own, and
//! rules for some files.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use globset::GlobBuilder;

use super::instructions::{Loaded, heading};
use super::worker::Worker;
use crate::protocol::event::Level;
use crate::protocol::guidance::{Document, Scope, Wanted};
use crate::protocol::machine::Found;
use crate::protocol::model::ToolCall;
use crate::protocol::text::short_path;
use crate::{os, tools};

impl Worker<'_> {
    /// The history says what the model has, so they come again after a compaction, and not after a resume.
    pub(super) async fn bring_instructions_for(&self, calls: &[ToolCall]) -> Result<()> {
        let touched = self.touched_by(calls).await?;
        let loaded = self.shared.instructions().loaded(self.shared).await?;
        let settings = self.shared.orchestrator().settings();
        let machine = settings.machine_info().await?;

        let mut documents = Vec::new();
        for folder in BTreeSet::from_iter(touched.iter().filter_map(folder_of)) {
            if !machine.workspace.starts_with(folder) {
                documents.extend(self.documents_for(folder, &loaded).await?);
            }
        }
        for document in documents.iter().chain(&loaded.scoped) {
            let paths = touched.iter().map(|one| one.path.as_path());
            let covers = |scope| covers(scope, paths, &machine.workspace);
            let heading = heading(&document.file);
            let is_known = || {
                loaded
                    .sections
                    .iter()
                    .any(|section| document.file == Path::new(&section.name))
                    || self.history.has_noted(&heading)
            };
            if document.scope.as_ref().is_none_or(covers) && !is_known() {
                self.note(format!(
                    "These hold for what you have just touched. {heading}{}",
                    document.text
                ));
                let name = document
                    .file
                    .strip_prefix(&machine.workspace)
                    .unwrap_or(&document.file);
                let news = format!("The model is given {}.", short_path(name, &machine.home));
                self.shared.journal().notice(Level::Info, news);
            }
        }
        Ok(())
    }

    async fn touched_by(&self, calls: &[ToolCall]) -> Result<Vec<Found>> {
        let settings = self.shared.orchestrator().settings();
        let home = &settings.machine_info().await?.home;
        let cwd = settings.current_dir().await?;

        let readings = calls.iter().filter_map(|call| tools::read(call).ok());
        let named = readings.flat_map(|reading| tools::touched(&reading));
        let paths: Vec<PathBuf> = named.map(|path| os::expand(&path, home, &cwd)).collect();
        match paths.is_empty() {
            true => Ok(Vec::new()),
            false => settings.look(paths).await,
        }
    }

    async fn documents_for(&self, folder: &Path, loaded: &Loaded) -> Result<Vec<Document>> {
        if let Some(known) = loaded.by_folder.borrow().get(folder) {
            return Ok(known.clone());
        }
        let orchestrator = self.shared.orchestrator();
        let paths = vec![folder.to_owned()];
        let found = orchestrator
            .settings()
            .guidance(Wanted::InstructionsFor { paths })
            .await?;
        self.shared.instructions().note(&found, orchestrator);
        loaded
            .by_folder
            .borrow_mut()
            .insert(folder.to_owned(), found.documents.clone());
        Ok(found.documents)
    }
}

fn folder_of(found: &Found) -> Option<&Path> {
    match found.is_folder {
        true => Some(&found.path),
        false => found.path.parent(),
    }
}

/// Any of the paths. A pattern that matches a folder covers all that is in it.
fn covers<'a>(scope: &Scope, paths: impl IntoIterator<Item = &'a Path>, workspace: &Path) -> bool {
    let base = scope.base.as_deref().unwrap_or(workspace);
    let inside = paths
        .into_iter()
        .filter_map(|path| path.strip_prefix(base).ok());
    let starts = BTreeSet::from_iter(inside.flat_map(Path::ancestors));
    let matches = |pattern: &String| {
        let pattern = pattern.trim_start_matches("./").trim_matches('/');
        // As in a .gitignore, one with no slash matches at any depth.
        let anywhere = if pattern.contains('/') { "" } else { "**/" };
        let glob = GlobBuilder::new(&format!("{anywhere}{pattern}"))
            .literal_separator(true)
            .build();
        let set = glob.and_then(|glob| globset::GlobSet::new([glob]));
        set.is_ok_and(|set| starts.iter().any(|start| set.is_match(start)))
    };
    !starts.is_empty() && scope.patterns.iter().any(matches)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_covers_what_its_patterns_match_below_its_base() {
        let cases = [
            ("src/**/*.{ts,tsx}", "/w/src/a/b.tsx", true),
            ("src/*.ts", "/w/src/a/b.ts", false),
            ("*.py", "/w/a/b.py", true),
            ("./docs/", "/w/docs/a/b.md", true),
            ("**", "/elsewhere/a", false),
            ("[", "/w/[", false),
        ];
        for (pattern, path, expected) in cases {
            let scope = Scope {
                base: None,
                patterns: vec![pattern.to_owned()],
            };
            assert_eq!(
                covers(&scope, [Path::new(path)], Path::new("/w")),
                expected,
                "{pattern}"
            );
        }
    }
}
