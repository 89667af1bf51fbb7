//! What a repository ships that needs trust. What applies is a copy that the person has trusted,
//! kept outside the workspace, so neither a checkout nor a command can change it.

use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::load::{self, MAX_CONFIG_BYTES};
use super::{Paths, servers};
use crate::os::{self, text_file};

pub struct Project {
    workspace: PathBuf,
    /// Holds the copies.
    kept: PathBuf,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Settings,
    Servers,
    /// Files outside the repository that its instructions name, one to a line.
    Imports,
}

/// A part as it is now, which is not what was trusted.
pub struct Offer {
    pub part: Part,
    pub text: String,
}

impl Part {
    const ALL: [Self; 3] = [Self::Settings, Self::Servers, Self::Imports];

    pub fn name(self) -> &'static str {
        match self {
            Self::Settings => ".perch/config.toml",
            Self::Servers => ".mcp.json",
            Self::Imports => "Files outside the repository that go to the model",
        }
    }
}

impl Offer {
    /// As the person is shown them.
    pub fn show(offers: &[Self]) -> String {
        let show = |offer: &Self| format!("# {}\n{}", offer.part.name(), offer.text.trim_end());
        Vec::from_iter(offers.iter().map(show)).join("\n\n")
    }
}

impl Project {
    /// `None` where the project's settings are the person's own.
    pub fn of(paths: &Paths, workspace: &Path) -> Option<Self> {
        let workspace = &paths.project_folder(workspace);
        let kept = paths.trusted().join(as_relative(workspace)?);
        let is_own = workspace.join(Part::Settings.name()) == paths.config_file();
        (!is_own).then(|| Self {
            workspace: workspace.to_owned(),
            kept,
        })
    }

    /// The person's own settings for this project alone, from `perch import` and `perch mcp add`.
    pub fn imported_file(&self) -> PathBuf {
        self.kept.join(".imported.toml")
    }

    pub fn trusted(&self, part: Part) -> Result<Option<String>> {
        read(&self.copy(part))
    }

    pub fn trusted_imports(&self) -> Vec<PathBuf> {
        let list = self.trusted(Part::Imports).ok().flatten();
        list.unwrap_or_default()
            .lines()
            .map(PathBuf::from)
            .collect()
    }

    /// `outside` are the files that the repository has been found to name, and may not yet.
    pub fn untrusted(&self, outside: &[PathBuf]) -> Result<Vec<Offer>> {
        let mut offers = Vec::new();
        for part in Part::ALL {
            let text = match part {
                Part::Settings => read(&self.workspace.join(part.name()))?,
                Part::Servers => self.servers()?,
                Part::Imports => self.imports_with(outside),
            };
            let trusted = self.trusted(part)?;
            let text = text.filter(|text| Some(text) != trusted.as_ref());
            offers.extend(text.map(|text| Offer { part, text }));
        }
        Ok(offers)
    }

    /// The workspace's `.mcp.json`, or else the one at the repository's root.
    pub fn servers(&self) -> Result<Option<String>> {
        let name = Part::Servers.name();
        match (
            read(&self.workspace.join(name))?,
            os::repository_root(&self.workspace),
        ) {
            (None, Some(root)) => read(&root.join(name)),
            (own, _) => Ok(own),
        }
    }

    fn imports_with(&self, outside: &[PathBuf]) -> Option<String> {
        let mut all = self.trusted_imports();
        all.extend_from_slice(outside);
        all.sort();
        all.dedup();
        let lines = all.iter().map(|file| format!("{}\n", file.display()));
        (!outside.is_empty()).then(|| lines.collect())
    }

    /// They are what the person was shown, whatever the files hold by now. All are trusted, or none.
    pub fn trust(&self, offers: &[Offer]) -> Result<()> {
        for Offer { part, text } in offers {
            match part {
                Part::Settings => _ = load::check(text, part.name())?,
                Part::Servers => _ = servers::in_mcp_json(text)?,
                Part::Imports => {}
            }
        }
        for Offer { part, text } in offers {
            os::write_private_file(&self.copy(*part), text.as_bytes())?;
        }
        Ok(())
    }

    pub fn revoke(&self) -> Result<()> {
        let mut files = Vec::from(Part::ALL.map(|part| self.copy(part)));
        files.push(self.imported_file());
        files.retain(|file| file.exists());
        ensure!(!files.is_empty(), "no settings of this project are trusted");
        Ok(files.iter().try_for_each(std::fs::remove_file)?)
    }

    fn copy(&self, part: Part) -> PathBuf {
        self.kept.join(match part {
            Part::Settings => ".trusted.toml",
            Part::Servers => ".trusted-mcp.json",
            Part::Imports => ".trusted-imports",
        })
    }
}

/// A place for an absolute path under another folder. A drive or a share is spelled in hexadecimal,
/// since its own name has marks that no folder's can.
fn as_relative(path: &Path) -> Option<PathBuf> {
    let names = path.components().filter_map(|component| match component {
        Component::Prefix(drive) => Some(os::hex(drive.as_os_str().as_encoded_bytes()).into()),
        Component::RootDir => None,
        name => Some(name.as_os_str().to_owned()),
    });
    path.has_root().then(|| names.collect())
}

/// `None` for a file that is not there.
pub fn read(file: &Path) -> Result<Option<String>> {
    match text_file::read(file, MAX_CONFIG_BYTES) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(None)
        }
        read => read
            .map(Some)
            .with_context(|| format!("can't read {}", file.display())),
    }
}
