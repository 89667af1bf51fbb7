//! From the settings and the disk to a profile.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::config::{MachineSettings, Paths, SandboxMode};
use crate::os::{absolute, resolve, text_file};
use crate::protocol::receipt::Grant;
use crate::protocol::sandbox::{Access, Confinement, Profile};

/// The part of every command's profile that the settings fix. Links are followed here, once, so
/// that a command can't redirect a root for the next one. `None` is no sandbox.
pub fn from_settings(
    config: &MachineSettings,
    paths: &Paths,
    workspace: &Path,
) -> Result<Option<Profile>> {
    let settings = &config.sandbox;
    if config.sandbox_mode == SandboxMode::DangerFullAccess {
        ensure!(
            settings.deny_read.is_empty(),
            "deny_read can't be enforced with sandbox_mode = \"danger-full-access\"; \
             remove one of them"
        );
        return Ok(None);
    }

    let mut profile = Profile {
        zones: Vec::new(),
        allow_hosts: settings.allow_hosts.clone(),
        on_denial: settings.on_denial,
        home: paths.home.clone(),
    };
    if config.sandbox_mode == SandboxMode::WorkspaceWrite {
        profile.add_zone(workspace, Access::Writable);
        profile.add_zone(resolve(Path::new("/tmp")), Access::Writable);
        for root in &settings.writable_roots {
            let root = absolute(workspace, paths.expand(root, workspace));
            // One inside the workspace adds nothing, and could have been replaced by a link.
            if !root.starts_with(workspace) {
                profile.add_zone(resolve(&root), Access::Writable);
            }
        }
    }
    for path in &settings.deny_read {
        let path = denied_path(&paths.expand(path, workspace), workspace)?;
        profile.add_zone(path, Access::DenyRead);
    }

    profile.add_zone(&paths.config_dir, Access::Settings);
    // It can hold keys, in headers and in [env].
    profile.add_zone(resolve(&paths.config_file()), Access::State);
    profile.add_zone(&paths.state, Access::State);
    if let Some(runtime) = &paths.user_runtime
        && !workspace.starts_with(runtime)
    {
        profile.add_zone(runtime, Access::Runtime);
    }

    drop_zones_inside_hidden(&mut profile);
    Ok(Some(profile))
}

/// Resolves an entry of `deny_read`, and fails for one that can't be enforced.
fn denied_path(path: &Path, workspace: &Path) -> Result<PathBuf> {
    let is_pattern = !path.exists() && path.to_string_lossy().contains(['*', '?']);
    ensure!(
        !is_pattern,
        "deny_read can't enforce the pattern {}; name each file or folder",
        path.display()
    );
    let path = resolve(path);
    ensure!(
        !workspace.starts_with(&path),
        "deny_read covers the whole workspace ({})",
        path.display()
    );
    Ok(path)
}

/// A path inside a hidden folder is hidden already, and could not be reached to hide it again.
fn drop_zones_inside_hidden(profile: &mut Profile) {
    let zones = profile.zones.clone();
    let is_inside_hidden = |path: &Path| {
        zones.iter().any(|zone| {
            zone.access.is_hidden() && zone.path != path && path.starts_with(&zone.path)
        })
    };
    profile.zones.retain(|zone| !is_inside_hidden(&zone.path));
}

/// Fails when the confinement that this machine offers can't enforce the profile.
pub fn check(profile: &Profile, confinement: Confinement) -> Result<()> {
    super::native::fit(&mut profile.clone(), confinement)
}

/// Completes a profile for one command, with the git folders that exist now.
pub fn for_command(base: &Profile, workspace: &Path, grants: &[Grant]) -> Profile {
    let mut profile = base.clone();
    for grant in grants {
        profile.add_grant(grant);
    }

    let repository = workspace
        .ancestors()
        .find(|folder| folder.join(".git").exists());
    let roots: Vec<PathBuf> = profile
        .paths(Access::Writable)
        .chain(repository)
        .map(Path::to_owned)
        .collect();
    for root in roots {
        protect_git(&mut profile, &root);
    }
    profile
}

/// Protects the `.git` in `root`, and the real git folder that it may point to.
pub(super) fn protect_git(profile: &mut Profile, root: &Path) {
    let Ok(dot_git) = root.join(".git").canonicalize() else {
        return;
    };
    let real = follow_pointer(&dot_git, "gitdir:");
    // A linked worktree's own folder is inside the common one, so one grant covers both.
    let common = real
        .as_ref()
        .and_then(|real| follow_pointer(&real.join("commondir"), ""));
    let real = real.filter(|real| {
        !common
            .as_ref()
            .is_some_and(|common| real.starts_with(common))
    });
    // A command can write such a pointer, so what it names must look like a git folder.
    let is_git = |folder: &PathBuf| folder.ends_with(".git") || folder.join("HEAD").is_file();
    for folder in [Some(dot_git), real, common]
        .into_iter()
        .flatten()
        .filter(is_git)
    {
        if profile.check_read(&folder).is_ok() && folder.to_str().is_some() {
            profile.add_zone(folder, Access::Git);
        }
    }
}

/// The folder that one of git's one-line files names after `label`.
fn follow_pointer(file: &Path, label: &str) -> Option<PathBuf> {
    let text = text_file::read(file, 4096).ok()?;
    let target = text.strip_prefix(label)?.trim();
    file.parent()?.join(target).canonicalize().ok()
}
