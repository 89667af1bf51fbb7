//! What a profile allows at a resolved path.

use std::path::{Path, PathBuf};

use crate::os::is_within;
use crate::protocol::receipt::{Grant, Rule, SSH_AGENT};
use crate::protocol::sandbox::{Access, Profile, Zone};

/// Whether a path means something else inside the sandbox than outside.
pub fn is_kernel_folder(path: &Path) -> bool {
    ["/dev", "/proc", "/sys"]
        .iter()
        .any(|folder| is_within(path, Path::new(folder)))
}

impl Profile {
    /// The zone that decides: a hidden one at any depth, and otherwise the deepest.
    pub fn zone_of(&self, path: &Path) -> Option<&Zone> {
        let holds = |zone: &&Zone| match zone.access {
            Access::WritableFile => path == zone.path,
            _ => is_within(path, &zone.path),
        };
        let rank = |zone: &&Zone| {
            (
                zone.access.is_hidden(),
                zone.path.as_os_str().len(),
                zone.access,
            )
        };
        self.zones.iter().filter(holds).max_by_key(rank)
    }

    pub fn check_write(&self, path: &Path) -> Result<(), Rule> {
        if self.matches_hidden_pattern(path) {
            return Err(Rule::DenyRead);
        }
        match self.zone_of(path).map(|zone| zone.access) {
            Some(Access::Writable | Access::WritableFile) => Ok(()),
            Some(Access::Git) => Err(Rule::GitFolder),
            Some(Access::Settings | Access::State) => Err(Rule::PerchState),
            Some(Access::Runtime) => Err(Rule::OutsideSocket),
            Some(Access::DenyRead) => Err(Rule::DenyRead),
            None => Err(Rule::OutsideWritableRoots),
        }
    }

    /// As [`check_write`](Self::check_write), for a rename, which takes along all that is below.
    pub fn check_move(&self, path: &Path) -> Result<(), Rule> {
        self.check_write(path)?;
        if self
            .credentials
            .iter()
            .any(|credential| credential.starts_with(path))
        {
            return Err(Rule::Credential);
        }
        let below = self.zones.iter().filter(|zone| zone.path.starts_with(path));
        below
            .map(|zone| self.check_write(&zone.path))
            .find(Result::is_err)
            .unwrap_or(Ok(()))
    }

    pub fn check_read(&self, path: &Path) -> Result<(), Rule> {
        match self.zone_of(path) {
            Some(zone) if zone.access.is_hidden() => self.check_write(path),
            _ if self.matches_hidden_pattern(path) => Err(Rule::DenyRead),
            _ if self.credential_at(path).is_some() => Err(Rule::Credential),
            _ => Ok(()),
        }
    }

    fn matches_hidden_pattern(&self, path: &Path) -> bool {
        let patterns = &self.hidden_patterns;
        !patterns.is_empty() && path.ancestors().any(|start| patterns.matches(start))
    }

    pub fn credential_at(&self, path: &Path) -> Option<&Path> {
        let mut all = self.credentials.iter().map(PathBuf::as_path);
        all.find(|credential| is_within(path, credential))
    }

    /// Whether there is a credential at `path`, above it or below it.
    pub fn touches_credential(&self, path: &Path) -> bool {
        self.credentials
            .iter()
            .any(|credential| credential.starts_with(path) || path.starts_with(credential))
    }

    /// All that can't be read.
    pub fn hidden(&self) -> impl Iterator<Item = &Path> {
        let zones = self.zones.iter().filter(|zone| zone.access.is_hidden());
        zones
            .map(|zone| &zone.path)
            .chain(&self.credentials)
            .map(PathBuf::as_path)
    }

    pub fn has_deny_read(&self) -> bool {
        self.paths(Access::DenyRead).next().is_some() || !self.hidden_patterns.is_empty()
    }

    pub fn paths(&self, access: Access) -> impl Iterator<Item = &Path> {
        self.zones
            .iter()
            .filter(move |zone| zone.access == access)
            .map(|zone| zone.path.as_path())
    }

    pub fn add_zone(&mut self, path: impl AsRef<Path>, access: Access) {
        let zone = Zone {
            path: path.as_ref().to_owned(),
            access,
        };
        if !self.zones.contains(&zone) {
            self.zones.push(zone);
        }
    }

    /// Adds a grant, unless it is for something that can't be granted.
    pub fn add_grant(&mut self, grant: &Grant) {
        let (path, access) = match grant {
            Grant::Host(host) => return self.allow_hosts.push(host.clone()),
            Grant::BeyondUndo => return self.may_go_beyond_undo = true,
            Grant::SharedWith(other) => return self.shared_with.push(other.clone()),
            Grant::Git(folder) => return self.committable.push(folder.clone()),
            Grant::Read(path) => return self.credentials.retain(|hidden| hidden != path),
            Grant::Socket(name) if name == SSH_AGENT => {
                return self.allow_sockets.extend(self.ssh_agent.clone());
            }
            Grant::Socket(path) => {
                let is_grantable = self.socket_grant(path).is_some();
                return self
                    .allow_sockets
                    .extend(is_grantable.then(|| path.clone()));
            }
            Grant::Folder(path) => (path, Access::Writable),
            Grant::File(path) => (path, Access::WritableFile),
        };
        if matches!(
            self.check_write(path),
            Ok(()) | Err(Rule::GitFolder | Rule::OutsideWritableRoots)
        ) {
            self.add_zone(path, access);
        }
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    pub fn profile() -> Profile {
        let zones = [
            ("/home/me/work", Access::Writable),
            ("/home/me/work/.git", Access::Git),
            ("/home/me/work/secret/env", Access::DenyRead),
            ("/home/me/.config/perch", Access::Settings),
            ("/home/me/.local/state/perch", Access::State),
        ];
        let zones = zones
            .map(|(path, access)| Zone {
                path: path.into(),
                access,
            })
            .into();
        Profile {
            zones,
            home: "/home/me".into(),
            workspace: Some("/home/me/work".into()),
            ..Profile::default()
        }
    }

    #[test]
    fn the_deepest_zone_decides_by_whole_names() {
        let write = |path: &str| profile().check_write(Path::new(path));
        assert_eq!(write("/home/me/work/.gitignore"), Ok(()));
        assert_eq!(write("/home/me/work/.git/config"), Err(Rule::GitFolder));
        assert_eq!(write("/home/me/work2/a"), Err(Rule::OutsideWritableRoots));
        assert_eq!(
            profile().check_move(Path::new("/home/me/work/secret")),
            Err(Rule::DenyRead)
        );
    }

    #[test]
    fn no_grant_opens_perchs_own_files() {
        let mut profile = profile();
        for folder in [
            ".config",
            ".config/perch/skills",
            ".local",
            ".local/state/perch/run",
            "work/.git",
        ] {
            profile.add_grant(&Grant::Folder(Path::new("/home/me").join(folder)));
        }
        let write = |path: &str| profile.check_write(&Path::new("/home/me").join(path));
        assert_eq!(
            (write(".config/git/config"), write("work/.git/index")),
            (Ok(()), Ok(()))
        );
        for own in [
            ".config/perch/config.toml",
            ".config/perch/skills/a",
            ".local/state/perch/run/a",
        ] {
            assert_eq!(write(own), Err(Rule::PerchState));
        }
    }
}
