//! Settings that a repository ships. What applies is a copy that the person has trusted, kept
//! outside the workspace, so neither a checkout nor a command can change them.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::Paths;
use super::load::{self, MAX_CONFIG_BYTES};
use crate::os::{self, text_file};

pub struct Project {
    pub file: PathBuf,
    copy: PathBuf,
}

impl Project {
    /// `None` where the project's file is the person's own.
    pub fn of(paths: &Paths, workspace: &Path) -> Option<Self> {
        let file = workspace.join(".perch/config.toml");
        let below_root = workspace.strip_prefix("/").ok()?;
        let copy = paths.trusted().join(below_root).join(".trusted.toml");
        (file != paths.config_file()).then_some(Self { file, copy })
    }

    pub fn trusted(&self) -> Result<Option<String>> {
        read(&self.copy)
    }

    /// What the repository has now, unless that is what was trusted.
    pub fn untrusted(&self) -> Result<Option<String>> {
        let trusted = self.trusted()?;
        Ok(read(&self.file)?.filter(|text| Some(text) != trusted.as_ref()))
    }

    /// `text` is what the person was shown, whatever the file holds by now.
    pub fn trust(&self, text: &str) -> Result<()> {
        load::check(text, &self.file.to_string_lossy())?;
        Ok(os::write_private_file(&self.copy, text.as_bytes())?)
    }

    pub fn revoke(&self) -> Result<()> {
        ensure!(
            self.copy.exists(),
            "no settings of this project are trusted"
        );
        Ok(std::fs::remove_file(&self.copy)?)
    }
}

pub(super) fn read(file: &Path) -> Result<Option<String>> {
    match text_file::read(file, MAX_CONFIG_BYTES) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(None)
        }
        read => read
            .map(Some)
            .with_context(|| format!("can't read {}", file.display())),
    }
}
