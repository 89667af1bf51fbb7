//! Where a conversation's commands run.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// It is stored, sent and shown as a path, or as `NAME:path` in another environment.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub enum Workspace {
    Local(PathBuf),
    Remote {
        environment: String,
        folder: PathBuf,
    },
}

impl Workspace {
    /// On whichever machine that is.
    pub fn folder(&self) -> &Path {
        match self {
            Self::Local(folder) | Self::Remote { folder, .. } => folder,
        }
    }

    pub fn local_folder(&self) -> Option<&Path> {
        match self {
            Self::Local(folder) => Some(folder),
            Self::Remote { .. } => None,
        }
    }

    /// Where the person's own files and programs are looked for.
    pub fn folder_here(&self) -> &Path {
        self.local_folder().unwrap_or(Path::new("."))
    }

    /// For a place that shows a folder, such as a card. It is not for opening.
    pub fn label(&self) -> PathBuf {
        self.to_string().into()
    }
}

impl From<String> for Workspace {
    fn from(stored: String) -> Self {
        match stored.split_once(':') {
            Some((environment, folder)) if !Path::new(&stored).has_root() => Self::Remote {
                environment: environment.to_owned(),
                folder: folder.into(),
            },
            _ => Self::Local(stored.into()),
        }
    }
}

impl From<Workspace> for String {
    fn from(workspace: Workspace) -> Self {
        workspace.to_string()
    }
}

impl fmt::Display for Workspace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Self::Remote { environment, .. } = self {
            write!(f, "{environment}:")?;
        }
        write!(f, "{}", self.folder().display())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_name_before_the_first_colon_is_an_environment() {
        let cases = [
            ("/home/a:b", true, "/home/a:b"),
            ("box:/srv/a:b", false, "/srv/a:b"),
            ("box:~/work", false, "~/work"),
        ];
        for (stored, is_local, folder) in cases {
            let workspace = Workspace::from(stored.to_owned());
            assert_eq!(workspace.local_folder().is_some(), is_local);
            assert_eq!(workspace.folder(), Path::new(folder));
            assert_eq!(workspace.to_string(), stored);
        }
    }
}
