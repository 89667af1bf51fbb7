//! What `/proc` says about other processes.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use rustix::fs::{AtFlags, Dir, Mode, OFlags, Stat};
use rustix::process::Pid;

use super::Process;

/// Never, since each orphan is adopted and its exit is signalled.
pub const ORPHAN_CHECK: Option<std::time::Duration> = None;

/// Makes this process the parent of every orphan below it.
pub fn adopt_orphans() -> io::Result<()> {
    Ok(rustix::process::set_child_subreaper(Some(
        rustix::process::getpid(),
    ))?)
}

pub fn has_unadopted_orphans() -> bool {
    false
}

/// This process's id and those above it, up to the first that an older process has. There is such
/// a one once the ids have wrapped round.
pub fn ids_from_now_on() -> Range<i32> {
    let own = rustix::process::getpid().as_raw_pid();
    let first_older = || {
        let proc = Proc::open().ok()?;
        let ids = proc.numbered(".").into_iter();
        let newest: i32 = proc
            .read("loadavg")?
            .split_whitespace()
            .last()?
            .parse()
            .ok()?;
        ids.map(|(id, _)| id.as_raw_pid())
            .filter(|id| *id > own.max(newest))
            .min()
    };
    own..first_older().unwrap_or(i32::MAX)
}

/// The value of a line `NAME: VALUE`.
pub fn field_of<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    let value = text
        .lines()
        .find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))?;
    Some(value.trim())
}

/// A handle on `/proc` that keeps its view after the holder enters a sandbox.
pub struct Proc(OwnedFd);

/// A TCP socket that accepts connections.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TcpListening {
    pub port: u16,
    pub inode: u64,
    pub is_v6: bool,
}

impl Proc {
    pub fn open() -> io::Result<Self> {
        Ok(Self(File::open("/proc")?.into()))
    }

    pub fn open_path(&self, path: &str, flags: OFlags) -> rustix::io::Result<OwnedFd> {
        rustix::fs::openat(&self.0, path, flags | OFlags::CLOEXEC, Mode::empty())
    }

    pub fn read(&self, path: &str) -> Option<String> {
        let mut bytes = Vec::with_capacity(512);
        File::from(self.open_path(path, OFlags::RDONLY).ok()?)
            .read_to_end(&mut bytes)
            .ok()?;
        Some(String::from_utf8_lossy(&bytes).into_owned())
    }

    pub fn stat(&self, path: &str) -> Option<Stat> {
        rustix::fs::statat(&self.0, path, AtFlags::empty()).ok()
    }

    /// Where one of this process's own descriptors points.
    pub fn path_of(&self, fd: impl AsFd) -> Option<PathBuf> {
        let link = format!("self/fd/{}", fd.as_fd().as_raw_fd());
        let target = rustix::fs::readlinkat(&self.0, link, Vec::new()).ok()?;
        Some(OsString::from_vec(target.into_bytes()).into())
    }

    /// The numbered entries of a folder, each with its inode number.
    pub fn numbered(&self, path: &str) -> Vec<(Pid, u64)> {
        let Ok(entries) = self.open_path(path, OFlags::DIRECTORY).and_then(Dir::new) else {
            return Vec::new();
        };
        let pid = |name: &std::ffi::CStr| Pid::from_raw(name.to_str().ok()?.parse().ok()?);
        entries
            .flatten()
            .filter_map(|entry| Some((pid(entry.file_name())?, entry.ino())))
            .collect()
    }

    pub fn process(&self, pid: Pid) -> Option<Process> {
        let stat = self.read(&format!("{pid}/stat"))?;
        let (name, rest) = stat.split_once('(')?.1.rsplit_once(") ")?;
        let mut fields = rest.split(' ');
        let is_zombie = fields.next()? == "Z";
        let mut number = || fields.next()?.parse().ok();
        Some(Process {
            pid,
            name: name.to_owned(),
            is_zombie,
            parent: number()?,
            group: number()?,
        })
    }

    /// One line of a thread's `status`, such as `Tgid`.
    pub fn status_field(&self, thread: Pid, field: &str) -> Option<String> {
        field_of(&self.read(&format!("{thread}/status"))?, field).map(String::from)
    }

    pub fn arguments(&self, thread: Pid) -> Vec<String> {
        let line = self.read(&format!("{thread}/cmdline")).unwrap_or_default();
        line.split_terminator('\0').map(String::from).collect()
    }

    /// The process that a thread belongs to.
    pub fn leader_of(&self, thread: Pid) -> Option<Pid> {
        Pid::from_raw(self.status_field(thread, "Tgid")?.parse().ok()?)
    }

    /// The listeners in the network namespace of `pid`.
    pub fn tcp_listeners(&self, pid: Pid) -> Vec<TcpListening> {
        let sockets = self.sockets(pid, "tcp").into_iter();
        sockets
            .filter_map(|(socket, state)| (state == "0A").then_some(socket))
            .collect()
    }

    /// The inodes of the UDP sockets that have `port`, in the network namespace of `pid`.
    pub fn udp_sockets(&self, pid: Pid, port: u16) -> Vec<u64> {
        let sockets = self.sockets(pid, "udp").into_iter();
        sockets
            .filter_map(|(socket, _)| (socket.port == port).then_some(socket.inode))
            .collect()
    }

    /// Each with its state.
    fn sockets(&self, pid: Pid, protocol: &str) -> Vec<(TcpListening, String)> {
        let mut sockets = Vec::new();
        for (suffix, is_v6) in [("", false), ("6", true)] {
            let text = self
                .read(&format!("{pid}/net/{protocol}{suffix}"))
                .unwrap_or_default();
            sockets.extend(text.lines().filter_map(|line| {
                let fields: Vec<&str> = line.split_whitespace().collect();
                let port = u16::from_str_radix(fields.get(1)?.split_once(':')?.1, 16).ok()?;
                let inode = fields.get(9)?.parse().ok()?;
                Some((TcpListening { port, inode, is_v6 }, fields[3].to_owned()))
            }));
        }
        sockets
    }
}

impl AsFd for Proc {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Finds the processes below one root, again and again.
pub struct Descendants {
    root: Pid,
    /// A stranger never becomes a descendant, so it is read only once. The inode number tells a
    /// reused pid from the process that had it before.
    strangers: HashMap<i32, u64>,
}

impl Descendants {
    pub fn of(root: Pid) -> Self {
        Self {
            root,
            strangers: HashMap::new(),
        }
    }

    pub fn list(&mut self, proc: &Proc) -> Vec<Process> {
        let known = std::mem::take(&mut self.strangers);
        let mut children: HashMap<i32, Vec<(Process, u64)>> = HashMap::new();
        for (pid, inode) in proc.numbered(".") {
            if known.get(&pid.as_raw_pid()) == Some(&inode) {
                self.strangers.insert(pid.as_raw_pid(), inode);
            } else if let Some(process) = proc.process(pid) {
                children
                    .entry(process.parent)
                    .or_default()
                    .push((process, inode));
            }
        }
        let mut found = Vec::new();
        let mut parents = vec![self.root.as_raw_pid()];
        while let Some(parent) = parents.pop() {
            for (process, _) in children.remove(&parent).unwrap_or_default() {
                parents.push(process.pid.as_raw_pid());
                found.push(process);
            }
        }
        // Only a line that reaches the top is sure: a parent may have exited during the scan.
        let mut parents: Vec<i32> = self.strangers.keys().copied().chain([0]).collect();
        while let Some(parent) = parents.pop() {
            for (process, inode) in children.remove(&parent).unwrap_or_default() {
                parents.push(process.pid.as_raw_pid());
                self.strangers.insert(process.pid.as_raw_pid(), inode);
            }
        }
        found
    }
}
