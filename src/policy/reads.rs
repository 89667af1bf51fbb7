//! Whether the witness looks at a command's reads. That slows each by microseconds.

use std::path::{Path, PathBuf};

use super::caches::Tool;
use super::credentials::{FOR_REGISTRIES, READERS};
use crate::protocol::role;
use crate::protocol::sandbox::{Access, Confinement, Profile};
use crate::protocol::session::{Io, Spec};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reads {
    Watched,
    Unwatched,
}

impl Reads {
    /// The kernel refuses the same either way. Watching gives a receipt, or a card.
    pub fn of(
        spec: &Spec,
        profile: &Profile,
        confinement: Confinement,
        exists: impl Fn(&Path) -> bool,
    ) -> Self {
        let is_needed = profile.has_deny_read()
            || names_credential(spec, profile)
            || confinement == Confinement::Landlock
                && may_meet_closed_folder(spec, profile, exists);
        if is_needed {
            Self::Watched
        } else {
            Self::Unwatched
        }
    }
}

/// A stand-in can't hold a call that refuses to wait, as those of grep and the file tools do.
fn names_credential(spec: &Spec, profile: &Profile) -> bool {
    let is_named = |credential: &PathBuf| {
        let top = credential
            .strip_prefix(&profile.home)
            .ok()
            .and_then(|name| name.iter().next()?.to_str());
        spec.argv
            .iter()
            .any(|word| word == role::FILES || top.is_some_and(|top| word.contains(top)))
    };
    profile.credentials.iter().any(is_named)
}

/// Landlock hides a path by opening all that is beside it, once, at the start. Only the witness
/// can open the path after a yes, or what has been made beside it since.
fn may_meet_closed_folder(spec: &Spec, profile: &Profile, exists: impl Fn(&Path) -> bool) -> bool {
    let mut text = spec.argv.get(1..).unwrap_or_default().join(" ");
    if let Some(workspace) = &profile.workspace {
        text = text.replace(&*workspace.to_string_lossy(), "");
    }
    let programs = spec
        .argv
        .iter()
        .flat_map(|word| word.split(|c: char| !c.is_alphanumeric() && c != '-'));
    let has_credentials = !profile.credentials.is_empty();
    let has_registry_token = profile
        .credentials
        .iter()
        .any(|path| FOR_REGISTRIES.iter().any(|name| path.ends_with(name)));
    let is_made_in_closed_folder = |path: &Path| {
        let above = path.ancestors().find(|folder| exists(folder));
        above.is_some_and(|above| {
            above != path && profile.hidden().any(|hidden| hidden.starts_with(above))
        })
    };
    let needs_home = |program: &str| {
        let tool = Tool::named(program);
        let mut caches = tool
            .into_iter()
            .flat_map(|tool| tool.folders(&profile.home));
        caches.any(|cache| is_made_in_closed_folder(&cache))
            || has_credentials && READERS.contains(&program)
            || has_registry_token && tool.is_some()
    };

    text == role::FILES
        || ["~", "HOME", &profile.home.to_string_lossy()]
            .iter()
            .any(|name| text.contains(name))
        || has_credentials && matches!(spec.io, Io::Pty(_))
        || programs.into_iter().any(needs_home)
        || profile
            .paths(Access::Writable)
            .any(|root| profile.touches_credential(root) || is_made_in_closed_folder(root))
}
