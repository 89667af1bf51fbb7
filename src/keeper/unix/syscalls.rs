//! What a thread is doing, told from the system call that it sleeps in. Linux only.

use rustix::fs::Stat;
use rustix::process::Pid;

use super::probe::Activity;
use crate::keeper::terminal::Terminal;
use crate::os::process;
use crate::os::unix::procfs::Proc;

/// A program that watches more than this is a server, not a prompt.
const MAX_WATCHED_FDS: usize = 1024;
#[cfg(target_arch = "x86_64")]
const OLD_CALLS: [i64; 3] = [libc::SYS_select, libc::SYS_poll, libc::SYS_epoll_wait];
#[cfg(not(target_arch = "x86_64"))]
const OLD_CALLS: [i64; 3] = [-2, -3, -4];
const SELECT: i64 = OLD_CALLS[0];
const POLL: i64 = OLD_CALLS[1];
const EPOLL_WAIT: i64 = OLD_CALLS[2];

/// What each thread of the process is doing.
pub fn activities(
    proc: &Proc,
    pid: Pid,
    stdin: &Stat,
    terminal: Option<&Terminal>,
) -> Vec<Activity> {
    let inspector = Inspector {
        proc,
        pid,
        stdin,
        has_terminal: terminal.is_some(),
    };
    proc.numbered(&format!("{pid}/task"))
        .into_iter()
        .map(|(thread, _)| inspector.activity(thread))
        .collect()
}

struct Inspector<'a> {
    proc: &'a Proc,
    pid: Pid,
    stdin: &'a Stat,
    has_terminal: bool,
}

impl Inspector<'_> {
    fn activity(&self, thread: Pid) -> Activity {
        let Some(line) = self
            .proc
            .read(&format!("{}/task/{thread}/syscall", self.pid))
        else {
            return Activity::Hidden;
        };
        let mut fields = line.split_whitespace();
        // "running", or -1 for a thread that waits for a page of memory.
        let Some(call @ 0..) = fields.next().and_then(|call| call.parse::<i64>().ok()) else {
            return Activity::Running;
        };
        let [first, second, third, fourth, fifth] = std::array::from_fn(|_| {
            fields
                .next()
                .and_then(|hex| u64::from_str_radix(hex.trim_start_matches("0x"), 16).ok())
                .unwrap_or(0)
        });
        let (fds, has_timeout) = match call {
            libc::SYS_nanosleep | libc::SYS_clock_nanosleep => return Activity::Sleeps,
            libc::SYS_read | libc::SYS_readv | libc::SYS_splice => (vec![first], false),
            SELECT | libc::SYS_pselect6 => (self.selected(first, second), fifth != 0),
            POLL => (self.polled(first, second), third as i32 >= 0),
            libc::SYS_ppoll => (self.polled(first, second), third != 0),
            EPOLL_WAIT | libc::SYS_epoll_pwait => (self.registered(first), fourth as i32 >= 0),
            libc::SYS_epoll_pwait2 => (self.registered(first), fourth != 0),
            _ => return Activity::Other,
        };
        match fds.iter().filter(|fd| self.is_stdin(**fd)).count() {
            0 => Activity::Other,
            count if count == fds.len() && !has_timeout => Activity::AwaitsInput,
            _ => Activity::WatchesInput,
        }
    }

    fn is_stdin(&self, fd: u64) -> bool {
        self.proc
            .stat(&format!("{}/fd/{fd}", self.pid))
            .is_some_and(|stat| {
                let is_dev_tty = self.has_terminal && stat.st_rdev == rustix::fs::makedev(5, 0);
                is_dev_tty || (stat.st_dev, stat.st_ino) == (self.stdin.st_dev, self.stdin.st_ino)
            })
    }

    fn memory(&self, address: u64, length: usize) -> Vec<u8> {
        let mut bytes = vec![0; length];
        let count = process::read_memory(self.pid, address, &mut bytes).unwrap_or(0);
        bytes.truncate(count);
        bytes
    }

    fn selected(&self, count: u64, read_set: u64) -> Vec<u64> {
        let count = (count as usize).min(MAX_WATCHED_FDS);
        let bits = self.memory(read_set, count.div_ceil(8));
        (0..count)
            .filter(|fd| {
                bits.get(fd / 8)
                    .is_some_and(|byte| byte >> (fd % 8) & 1 == 1)
            })
            .map(|fd| fd as u64)
            .collect()
    }

    fn polled(&self, entries: u64, count: u64) -> Vec<u64> {
        let entries = self.memory(entries, (count as usize).min(MAX_WATCHED_FDS) * 8);
        let reading = |entry: &[u8; 8]| {
            let fd = i32::from_ne_bytes([entry[0], entry[1], entry[2], entry[3]]);
            let events = i16::from_ne_bytes([entry[4], entry[5]]);
            u64::try_from(fd)
                .ok()
                .filter(|_| events & libc::POLLIN != 0)
        };
        entries.as_chunks().0.iter().filter_map(reading).collect()
    }

    fn registered(&self, epoll: u64) -> Vec<u64> {
        let info = self
            .proc
            .read(&format!("{}/fdinfo/{epoll}", self.pid))
            .unwrap_or_default();
        let reading = |line: &str| {
            let mut fields = line.strip_prefix("tfd:")?.split_whitespace();
            let fd = fields.next()?.parse().ok()?;
            let events = u32::from_str_radix(fields.nth(1)?, 16).ok()?;
            (events & libc::EPOLLIN as u32 != 0).then_some(fd)
        };
        info.lines()
            .filter_map(reading)
            .take(MAX_WATCHED_FDS)
            .collect()
    }
}
