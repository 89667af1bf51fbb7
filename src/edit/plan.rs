//! What a list of edits would make of each file, worked out before any is touched.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::Permissions;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::document::Document;
use super::patch::Hunk;
use super::{
    Change, Edit, MAX_FILE_BYTES, MAX_PREVIEW_BYTES, Seen, Stage, abridged, commit, diff, digest,
    locate,
};
use crate::os::{self, text_file};
use crate::protocol::diff::Retraction;

#[derive(Default)]
pub struct Plan {
    files: BTreeMap<PathBuf, File>,
    moved_from: BTreeSet<PathBuf>,
    moved_to: BTreeSet<PathBuf>,
}

/// `None` where there is no file.
pub struct File {
    pub before: Option<Vec<u8>>,
    pub after: Option<Vec<u8>>,
    /// For a file that is made, or has to be put back.
    pub permissions: Option<Permissions>,
}

impl File {
    fn read(path: &Path) -> Result<Self> {
        let before = match text_file::read_bounded(path, MAX_FILE_BYTES) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            read => Some(read?),
        };
        Ok(Self {
            after: before.clone(),
            before,
            permissions: path.metadata().ok().map(|metadata| metadata.permissions()),
        })
    }
}

impl Plan {
    pub fn of(edits: &[Edit], seen: &Seen) -> Result<Self> {
        let mut plan = Self::default();
        for edit in edits {
            let (Edit::Write { path, .. }
            | Edit::Replace { path, .. }
            | Edit::Update { path, .. }
            | Edit::Retract { path, .. }
            | Edit::Delete { path }) = edit;
            plan.add(edit, seen)
                .with_context(|| format!("nothing was changed: {}", path.display()))?;
        }
        plan.files.retain(|_, file| file.before != file.after);
        Ok(plan)
    }

    fn add(&mut self, edit: &Edit, seen: &Seen) -> Result<()> {
        match edit {
            Edit::Write { path, text } => self.write(path, text, seen),
            Edit::Replace {
                path,
                old,
                new,
                everywhere,
            } => {
                let (file, document) = self.document(path)?;
                let splices = locate::replacement(&document.text, old, new, *everywhere)?;
                file.after = Some(document.spliced(&splices)?);
                Ok(())
            }
            Edit::Update {
                path,
                move_to,
                hunks,
            } => self.update(path, move_to.as_deref(), hunks, seen),
            Edit::Delete { path } => self.delete(path, seen),
            Edit::Retract { path, hunk } => self.retract(path, hunk),
        }
    }

    /// Of several places that have the hunk's lines, the nearest to where it was is meant.
    fn retract(&mut self, path: &Path, hunk: &Retraction) -> Result<()> {
        const CHANGED: &str = "those lines have been changed again since";
        ensure!(!path.is_symlink(), "it is a link; /undo takes that back");
        let (file, document) = self.document(path)?;
        let (text, present) = (&document.text, &hunk.present);
        let Some(former) = &hunk.former else {
            ensure!(text == present, CHANGED);
            file.after = None;
            return Ok(());
        };

        let breaks = text.match_indices('\n').map(|(index, _)| index + 1);
        let has_it = |(start, _): &(usize, usize)| match present.ends_with('\n') {
            true => text[*start..].starts_with(present),
            false => text[*start..] == *present && (*start == 0 || !present.is_empty()),
        };
        let mut starts = Vec::from_iter([0].into_iter().chain(breaks).zip(1..));
        starts.sort_by_key(|(_, line)| hunk.line.abs_diff(*line));
        let (start, _) = starts.into_iter().find(has_it).context(CHANGED)?;
        let splice = (start..start + present.len(), former.clone());
        file.after = Some(document.spliced(&[splice])?);
        Ok(())
    }

    fn write(&mut self, path: &Path, text: &str, seen: &Seen) -> Result<()> {
        let file = self.file_to_overwrite(os::resolve(path), seen)?;
        let present = file.after.as_deref().filter(|bytes| !bytes.is_empty());
        let bytes = match present.map(Document::decode) {
            // The file keeps its encoding and its line endings.
            Some(Ok(document)) => {
                let whole = 0..document.text.len();
                document.spliced(&[(whole, text.replace("\r\n", "\n"))])?
            }
            _ => text.as_bytes().to_vec(),
        };
        file.after = Some(bytes);
        Ok(())
    }

    fn update(
        &mut self,
        path: &Path,
        move_to: Option<&Path>,
        hunks: &[Hunk],
        seen: &Seen,
    ) -> Result<()> {
        let (file, document) = self.document(path)?;
        let edited = document.spliced(&locate::hunks(&document.text, hunks)?)?;
        let target = move_to.map(os::resolve);
        let Some(target) = target.filter(|target| *target != os::resolve(path)) else {
            file.after = Some(edited);
            return Ok(());
        };

        let permissions = file.permissions.clone();
        let source = resolve_parent(path);
        self.file(source.clone())?.after = None;
        self.moved_from.insert(source);
        self.moved_to.insert(target.clone());

        let moved = self
            .file_to_overwrite(target, seen)
            .context("the file that it would replace")?;
        moved.after = Some(edited);
        moved.permissions = moved.permissions.take().or(permissions);
        Ok(())
    }

    fn delete(&mut self, path: &Path, seen: &Seen) -> Result<()> {
        let path = resolve_parent(path);
        let file = self.file(path.clone())?;
        seen.check_is_current(&path, file.before.as_deref().map(digest))?;
        file.after.take().context("there is no such file")?;
        Ok(())
    }

    fn file(&mut self, path: PathBuf) -> Result<&mut File> {
        Ok(match self.files.entry(path) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let file = File::read(new.key())?;
                new.insert(file)
            }
        })
    }

    fn file_to_overwrite(&mut self, path: PathBuf, seen: &Seen) -> Result<&mut File> {
        let is_saved_elsewhere = self.moved_from.contains(&path);
        let file = self.file(path.clone())?;
        ensure!(
            file.after.is_none() || file.after == file.before,
            "an earlier part of the patch changes it, and would be lost"
        );
        if let Some(bytes) = &file.before
            && !bytes.is_empty()
            && !is_saved_elsewhere
        {
            seen.check_is_whole(&path, digest(bytes))?;
        }
        Ok(file)
    }

    fn document(&mut self, path: &Path) -> Result<(&mut File, Document)> {
        let file = self.file(os::resolve(path))?;
        let document = Document::decode(file.after.as_ref().context("there is no such file")?)?;
        Ok((file, document))
    }

    pub fn carry_out(self, stage: Stage) -> Result<Vec<Change>> {
        let changes = self.changes(&stage)?;
        match stage {
            Stage::Preview => {
                let bytes: usize = changes.iter().map(|change| change.diff.len()).sum();
                ensure!(
                    bytes <= MAX_PREVIEW_BYTES,
                    "nothing was changed: this needs approval, and its diff is past the limit of \
                     2 MiB for a card; make it in smaller steps"
                );
            }
            Stage::Apply { previewed } => {
                ensure!(
                    previewed.is_none_or(|previewed| have_same_effect(&previewed, &changes)),
                    "nothing was changed: the files changed while the edit waited for approval; \
                     read them again"
                );
                commit::commit(&self.files)?;
            }
        }
        Ok(changes)
    }

    fn changes(&self, stage: &Stage) -> Result<Vec<Change>> {
        let cwd = std::env::current_dir()?;
        let mut changes = Vec::new();
        for (path, file) in &self.files {
            let before = file.before.as_deref();
            let after = file.after.as_deref();
            let name = path.strip_prefix(&cwd).unwrap_or(path);
            let diff = diff(&name.to_string_lossy(), before, after);
            // A yes must cover nothing unseen. Of a deletion, the header says it all.
            let must_be_whole = matches!(stage, Stage::Preview) && after.is_some();
            changes.push(Change {
                path: path.clone(),
                before: before.map(digest),
                after: after.map(digest),
                diff: if must_be_whole { diff } else { abridged(&diff) },
                is_moved_here: self.moved_to.contains(path),
            });
        }
        Ok(changes)
    }
}

fn have_same_effect(some: &[Change], others: &[Change]) -> bool {
    let effect = |change: &Change| (change.path.clone(), change.before, change.after);
    some.iter().map(effect).eq(others.iter().map(effect))
}

/// Keeps the name itself, which for a link is not its target.
fn resolve_parent(path: &Path) -> PathBuf {
    match (path.parent(), path.file_name()) {
        (Some(folder), Some(name)) => os::resolve(folder).join(name),
        _ => os::resolve(path),
    }
}
