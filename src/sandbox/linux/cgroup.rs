//! A cgroup for one session, where the user has been given a part of the tree, as systemd does.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::fs::{AtFlags, Mode, OFlags};

use super::meter::{Limit, Limits};
use crate::os::{file, process};

const ROOT: &str = "/sys/fs/cgroup";
const PREFIX: &str = "perch-";

pub struct Cgroup {
    parent: File,
    name: String,
}

impl Cgroup {
    /// It is made beside the keeper's own, since a cgroup with processes in it can't limit those below.
    pub fn create(limits: Limits, may_swap: bool) -> Option<Self> {
        let membership = std::fs::read_to_string("/proc/self/cgroup").ok()?;
        let own = Path::new(ROOT).join(
            membership
                .lines()
                .find_map(|line| line.strip_prefix("0::/"))?,
        );
        let parent = own.parent().filter(|parent| parent.starts_with(ROOT))?;
        // Leaving must not lift a limit that the person has put on perch.
        let is_no_tighter = |name, limit| {
            let text = std::fs::read_to_string(own.join(name)).unwrap_or_default();
            text.trim() == "max" || text.trim().parse().is_ok_and(|own: u64| own >= limit)
        };
        let has_cpu_limit =
            std::fs::read_to_string(own.join("cpu.max")).is_ok_and(|text| !text.starts_with("max"));
        if !is_no_tighter("memory.max", limits.bytes)
            || !is_no_tighter("pids.max", limits.processes)
            || has_cpu_limit
        {
            return None;
        }

        remove_abandoned(parent);
        let cgroup = Self {
            parent: File::open(parent).ok()?,
            name: format!("{PREFIX}{}", std::process::id()),
        };
        rustix::fs::mkdirat(&cgroup.parent, &cgroup.name, Mode::RWXU).ok()?;
        cgroup.set("memory.max", limits.bytes)?;
        cgroup.set("memory.oom.group", 1)?;
        cgroup.set("pids.max", limits.processes)?;
        if !may_swap {
            cgroup.set("memory.swap.max", 0);
        }
        Some(cgroup)
    }

    pub fn folder(&self) -> Option<OwnedFd> {
        self.open("", OFlags::PATH).map(OwnedFd::from)
    }

    pub fn reached(&self) -> Option<Limit> {
        let has_happened = |name, event: &str| {
            let mut text = String::new();
            self.open(name, OFlags::RDONLY)
                .and_then(|mut file| file.read_to_string(&mut text).ok());
            text.lines()
                .any(|line| line.strip_prefix(event).is_some_and(|count| count != "0"))
        };
        let memory = has_happened("memory.events", "oom ").then_some(Limit::Memory);
        memory.or_else(|| has_happened("pids.events", "max ").then_some(Limit::Processes))
    }

    pub fn kill(&self) {
        self.set("cgroup.kill", 1);
    }

    fn set(&self, name: &str, value: u64) -> Option<()> {
        self.open(name, OFlags::WRONLY)?
            .write_all(value.to_string().as_bytes())
            .ok()
    }

    fn open(&self, name: &str, flags: OFlags) -> Option<File> {
        let path = format!("{}/{name}", self.name);
        rustix::fs::openat(&self.parent, path, flags | OFlags::CLOEXEC, Mode::empty())
            .ok()
            .map(File::from)
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        let _ = rustix::fs::unlinkat(&self.parent, &self.name, AtFlags::REMOVEDIR);
    }
}

/// Those of keepers that were killed. The kernel removes only one that is empty.
fn remove_abandoned(parent: &Path) {
    for folder in file::list(parent) {
        let keeper = folder
            .file_name()
            .and_then(|name| name.to_str()?.strip_prefix(PREFIX)?.parse().ok());
        if keeper.is_some_and(|keeper| !process::can_signal(keeper)) {
            let _ = std::fs::remove_dir(folder);
        }
    }
}
