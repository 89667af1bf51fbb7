//! From the settings and the disk to a profile.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Context, Result, ensure};

use super::secrets::{self, Search};
use crate::config::{MachineSettings, Paths, Registration, SandboxMode};
use crate::os::locked;
use crate::os::{absolute, canonical, file, follow_pointer, repository_root, resolve};
use crate::policy::patterns::is_pattern;
use crate::protocol::receipt::{Grant, Rule, SSH_AGENT};
use crate::protocol::sandbox::{Access, Confinement, Profile};

/// Makes each command's profile.
pub struct Profiles {
    /// The part that the settings fix. Links are followed once, so that a command can't redirect
    /// a root for the next one.
    pub base: Profile,
    workspace: PathBuf,
    hidden: Mutex<Search>,
    paths: Paths,
    /// The entries of `deny_read`, as they would be in the person's own checkout.
    denied_in_project: Vec<PathBuf>,
}

impl Profiles {
    /// `None` is no sandbox.
    pub fn new(config: &MachineSettings, paths: &Paths, workspace: &Path) -> Result<Option<Self>> {
        let settings = &config.sandbox;
        if config.sandbox_mode == SandboxMode::DangerFullAccess {
            ensure!(
                settings.deny_read.is_empty(),
                "deny_read can't be enforced with sandbox_mode = \"danger-full-access\"; \
                 remove one of them"
            );
            return Ok(None);
        }

        let agent = std::env::var("SSH_AUTH_SOCK")
            .ok()
            .filter(|path| path.starts_with('/'));
        let mut profile = Profile {
            allow_hosts: settings.allow_hosts.clone(),
            on_denial: settings.on_denial,
            home: paths.home.clone(),
            workspace: Some(workspace.to_owned()),
            ssh_agent: agent.map(|path| resolve(path.as_ref())),
            devices: devices(&settings.devices)?,
            memory_limit: settings.memory_limit.map(|limit| limit.0),
            process_limit: settings.process_limit.map(u64::from),
            readable: settings
                .readable_roots
                .iter()
                .map(|root| resolve(&paths.expand(root, workspace)))
                .collect(),
            ..Profile::default()
        };
        if config.sandbox_mode == SandboxMode::WorkspaceWrite {
            profile.add_zone(workspace, Access::Writable);
            if let Some(temp) = file::shared_temp() {
                profile.add_zone(temp, Access::Writable);
            }
            for root in &settings.writable_roots {
                let root = absolute(workspace, paths.expand(root, workspace));
                // One inside the workspace adds nothing, and could have been replaced by a link.
                if !root.starts_with(workspace) {
                    profile.add_zone(resolve(&root), Access::Writable);
                }
            }
        }

        let mut denied: Vec<PathBuf> = settings
            .deny_read
            .iter()
            .map(|entry| paths.expand(entry, workspace))
            .collect();
        let in_project = |path: &PathBuf| paths.project_folder(path);
        let denied_in_project = Vec::from_iter(denied.iter().map(in_project));
        if let Some(own) = Registration::of(paths, workspace) {
            denied.extend(own.counterparts(&denied_in_project));
            denied.extend_from_slice(&denied_in_project);
            denied.sort();
            denied.dedup();
        }
        let hidden = Search::new(&denied).context("reading deny_read")?;
        denied.retain(|path| !is_pattern(path) || path.exists());
        profile.hidden_patterns = hidden.patterns.clone();
        for path in denied {
            profile.add_zone(resolve(&path), Access::DenyRead);
        }
        ensure!(
            profile.check_read(workspace).is_ok(),
            "deny_read covers the whole workspace ({})",
            workspace.display()
        );

        profile.add_zone(&paths.config_dir, Access::Settings);
        // Another machine's perch runs the copy that it has put there, outside any sandbox.
        let copies = resolve(&paths.home.join(Paths::COPIES));
        if copies.exists() {
            profile.add_zone(copies, Access::Settings);
        }
        // It can hold keys, in headers and in [env].
        profile.add_zone(resolve(&paths.config_file()), Access::State);
        profile.add_zone(&paths.state, Access::State);
        if let Some(runtime) = &paths.user_runtime
            && !workspace.starts_with(runtime)
        {
            profile.add_zone(runtime, Access::Runtime);
        }
        for entry in &settings.allow_sockets {
            allow_socket(&mut profile, entry, workspace)?;
        }

        Ok(Some(Self {
            base: profile,
            workspace: workspace.to_owned(),
            hidden: Mutex::new(hidden),
            paths: paths.clone(),
            denied_in_project,
        }))
    }

    /// With the secrets and the git folders that exist now.
    pub fn for_command(&self, grants: &[Grant]) -> Result<Profile> {
        let mut profile = self.base.clone();
        let found = locked(&self.hidden).find()?;
        for path in found.into_iter().chain(self.hidden_in_other_worktrees()?) {
            ensure!(
                !self.workspace.starts_with(&path) && path.to_str().is_some(),
                "a pattern in deny_read leads to {}, which can't be hidden: it holds the workspace, \
                 or its name is not UTF-8. Change the file or the pattern",
                path.display()
            );
            profile.add_zone(path, Access::DenyRead);
        }
        drop_zones_inside_hidden(&mut profile);
        hide_credentials(&mut profile, &self.workspace);
        for grant in grants {
            profile.add_grant(grant);
        }

        if let Some(repository) = repository_root(&self.workspace) {
            protect_git(&mut profile, repository);
        }
        profile.own_git = profile.paths(Access::Git).map(Path::to_owned).collect();
        let roots: Vec<PathBuf> = profile
            .paths(Access::Writable)
            .map(Path::to_owned)
            .collect();
        for root in roots {
            protect_git(&mut profile, &root);
        }
        Ok(profile)
    }

    fn hidden_in_other_worktrees(&self) -> Result<Vec<PathBuf>> {
        if self.denied_in_project.is_empty() {
            return Ok(Vec::new());
        }
        let all = Registration::all(&self.paths).into_iter();
        let others = all.filter(|other| !self.workspace.starts_with(&other.root));
        let entries = others.flat_map(|other| other.counterparts(&self.denied_in_project));
        let mut found = Search::expand(&Vec::from_iter(entries))?;
        found.retain(|path| path.exists());
        Ok(found.iter().map(|path| resolve(path)).collect())
    }
}

/// What a sandbox hides under these settings, or would if there were one.
pub fn for_reading(settings: &MachineSettings, paths: &Paths, workspace: &Path) -> Result<Profile> {
    let confined = MachineSettings {
        sandbox_mode: SandboxMode::ReadOnly,
        ..settings.clone()
    };
    let profiles = Profiles::new(&confined, paths, workspace)?;
    let mut profile = profiles.context("the settings give no sandbox")?.base;
    hide_credentials(&mut profile, workspace);
    Ok(profile)
}

fn hide_credentials(profile: &mut Profile, workspace: &Path) {
    let mut credentials = secrets::credentials(&profile.home);
    credentials.retain(|path| profile.check_read(path).is_ok() && !workspace.starts_with(path));
    profile.credentials = credentials;
}

/// An entry may start with `~` or a variable. One whose variable is not set allows nothing.
fn allow_socket(profile: &mut Profile, entry: &Path, workspace: &Path) -> Result<()> {
    let mut names = entry.iter();
    let variable = names
        .next()
        .and_then(|first| first.to_str()?.strip_prefix('$'));
    let socket = match variable.map(|name| std::env::var(name.trim_matches(['{', '}']))) {
        _ if entry == SSH_AGENT => profile.ssh_agent.clone(),
        Some(Ok(start)) => Some(Path::new(&start).iter().chain(names).collect()),
        Some(Err(_)) => None,
        None => Some(crate::os::expand(entry, &profile.home, workspace)),
    };
    let Some(socket) = socket else { return Ok(()) };

    // A command could put a link there, to any other socket.
    let socket = if socket.starts_with(workspace) {
        absolute(workspace, socket)
    } else {
        resolve(&socket)
    };
    ensure!(
        profile.check_read(&socket) != Err(Rule::PerchState),
        "allow_sockets can't open perch's own {}; remove it",
        socket.display()
    );
    profile.allow_sockets.push(socket);
    Ok(())
}

/// Those of the entries that this machine has.
fn devices(entries: &[PathBuf]) -> Result<Vec<PathBuf>> {
    for entry in entries {
        let is_own = ["/dev/pts", "/dev/shm"]
            .iter()
            .any(|own| entry.starts_with(own));
        ensure!(
            absolute(Path::new("/"), entry)
                .parent()
                .is_some_and(|folder| folder.starts_with("/dev"))
                && !is_own,
            "{} is not a device that can be lent; devices takes names such as \"/dev/kvm\"",
            entry.display()
        );
    }
    let found = Search::expand(entries).context("reading devices")?;
    let mut found: Vec<PathBuf> = found
        .iter()
        .filter_map(|device| device.canonicalize().ok())
        .collect();
    found.retain(|device| device.starts_with("/dev"));
    found.sort();
    Ok(found)
}

/// A path inside a hidden folder is hidden already, and could not be reached to hide it again.
fn drop_zones_inside_hidden(profile: &mut Profile) {
    let hidden = profile.zones.iter().filter(|zone| zone.access.is_hidden());
    let hidden: HashSet<PathBuf> = hidden.map(|zone| zone.path.clone()).collect();
    let is_inside_hidden =
        |path: &Path| path.ancestors().skip(1).any(|above| hidden.contains(above));
    profile.zones.retain(|zone| !is_inside_hidden(&zone.path));
}

/// Fails when the confinement that this machine offers can't enforce the profile.
pub fn check(profile: &Profile, confinement: Confinement) -> Result<()> {
    super::native::fit(&mut profile.clone(), confinement)
}

/// Protects the `.git` in `root`, and the real git folder that it may point to.
pub(super) fn protect_git(profile: &mut Profile, root: &Path) {
    let Ok(dot_git) = canonical(root.join(".git")) else {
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
