//! What a list of edits would make of each file, worked out before any is touched.

use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::document::Document;
use super::{
    Change, Edit, MAX_FILE_BYTES, MAX_PREVIEW_BYTES, Seen, Stage, abridged, commit, diff, digest,
    locate,
};
use crate::os::{self, text_file};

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
    pub mode: Option<u32>,
}

impl Plan {
    pub fn of(edits: &[Edit], seen: &Seen) -> Result<Self> {
        let mut plan = Self::default();
        for edit in edits {
            let (Edit::Write { path, .. }
            | Edit::Replace { path, .. }
            | Edit::Update { path, .. }
            | Edit::Delete { path }) = edit;
            plan.add(edit, seen)
                .with_context(|| format!("nothing was changed: {}", path.display()))?;
        }
        plan.files.retain(|_, file| file.before != file.after);
        Ok(plan)
    }

    fn add(&mut self, edit: &Edit, seen: &Seen) -> Result<()> {
        match edit {
            Edit::Write { path, text } => {
                let file = self.file_to_overwrite(os::resolve(path), seen)?;
                // The file keeps its encoding and its line endings.
                let document = file
                    .after
                    .as_deref()
                    .filter(|bytes| !bytes.is_empty())
                    .and_then(|bytes| Document::decode(bytes).ok());
                let whole = |document: Document| {
                    document.spliced(&[(0..document.text.len(), text.replace("\r\n", "\n"))])
                };
                file.after = Some(document.map_or_else(|| Ok(text.clone().into_bytes()), whole)?);
            }
            Edit::Replace {
                path,
                old,
                new,
                everywhere,
            } => {
                let (file, document) = self.document(path)?;
                file.after = Some(document.spliced(&locate::replacement(
                    &document.text,
                    old,
                    new,
                    *everywhere,
                )?)?);
            }
            Edit::Update {
                path,
                move_to,
                hunks,
            } => {
                let (file, document) = self.document(path)?;
                let (edited, mode) = (
                    document.spliced(&locate::hunks(&document.text, hunks)?)?,
                    file.mode,
                );
                match move_to
                    .as_deref()
                    .map(os::resolve)
                    .filter(|target| *target != os::resolve(path))
                {
                    None => file.after = Some(edited),
                    Some(target) => {
                        self.file(entry(path))?.after = None;
                        self.moved_from.insert(entry(path));
                        self.moved_to.insert(target.clone());
                        let moved = self
                            .file_to_overwrite(target, seen)
                            .context("the file that it would replace")?;
                        (moved.after, moved.mode) = (Some(edited), moved.mode.or(mode));
                    }
                }
            }
            Edit::Delete { path } => {
                let path = entry(path);
                let file = self.file(path.clone())?;
                seen.check_is_current(&path, file.before.as_deref().map(digest))?;
                file.after.take().context("there is no such file")?;
            }
        }
        Ok(())
    }

    fn file(&mut self, path: PathBuf) -> Result<&mut File> {
        if !self.files.contains_key(&path) {
            let before = match text_file::read_bounded(&path, MAX_FILE_BYTES) {
                Err(error) if error.kind() == ErrorKind::NotFound => None,
                read => Some(read?),
            };
            let mode = path
                .metadata()
                .ok()
                .map(|metadata| metadata.permissions().mode() & 0o777);
            self.files.insert(
                path.clone(),
                File {
                    after: before.clone(),
                    before,
                    mode,
                },
            );
        }
        self.files
            .get_mut(&path)
            .context("the file is not in the plan")
    }

    fn file_to_overwrite(&mut self, path: PathBuf, seen: &Seen) -> Result<&mut File> {
        let is_saved_elsewhere = self.moved_from.contains(&path);
        let file = self.file(path.clone())?;
        ensure!(
            file.after.is_none() || file.after == file.before,
            "an earlier part of the patch changes it, and would be lost"
        );
        if let Some(bytes) = file
            .before
            .as_ref()
            .filter(|bytes| !bytes.is_empty() && !is_saved_elsewhere)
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
        let (cwd, is_preview) = (std::env::current_dir()?, matches!(stage, Stage::Preview));
        let change = |(path, file): (&PathBuf, &File)| {
            let (before, after, name) = (
                file.before.as_deref(),
                file.after.as_deref(),
                path.strip_prefix(&cwd).unwrap_or(path),
            );
            let diff = diff(&name.to_string_lossy(), before, after);
            // A yes must cover nothing unseen. Of a deletion, the header says it all.
            let must_be_whole = is_preview && after.is_some();
            Change {
                path: path.clone(),
                before: before.map(digest),
                after: after.map(digest),
                diff: if must_be_whole { diff } else { abridged(&diff) },
                is_moved_here: self.moved_to.contains(path),
            }
        };
        let changes: Vec<Change> = self.files.iter().map(change).collect();
        ensure!(
            !is_preview
                || changes
                    .iter()
                    .map(|change| change.diff.len())
                    .sum::<usize>()
                    <= MAX_PREVIEW_BYTES,
            "nothing was changed: this needs approval, and its diff is past the limit of 2 MiB for a card; make it in smaller steps"
        );
        if let Stage::Apply { previewed } = stage {
            let facts = |changes: &[Change]| {
                changes
                    .iter()
                    .map(|change| (change.path.clone(), change.before, change.after))
                    .collect::<Vec<_>>()
            };
            ensure!(
                previewed.is_none_or(|previewed| facts(&previewed) == facts(&changes)),
                "nothing was changed: the files changed while the edit waited for approval; read them again"
            );
            commit::commit(&self.files)?;
        }
        Ok(changes)
    }
}

/// The name itself, which for a link is not its target.
fn entry(path: &Path) -> PathBuf {
    path.parent().zip(path.file_name()).map_or_else(
        || os::resolve(path),
        |(folder, name)| os::resolve(folder).join(name),
    )
}
