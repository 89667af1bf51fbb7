//! Holding one session to its limits of memory and processes.

use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use anyhow::Result;
use bytesize::ByteSize;
use rustix::process::{Pid, getpid};

use super::cgroup::Cgroup;
use crate::os::unix::procfs::{Descendants, Proc, field_of};
use crate::protocol::receipt::{Denial, Operation, Rule};
use crate::protocol::sandbox::Profile;

/// Half of the smallest range of process ids that systems have.
const DEFAULT_PROCESSES: u64 = 16_384;
/// The next look comes before a session that grows this fast, in a second, could reach its limit.
const FASTEST: Limits = Limits {
    bytes: 4 << 30,
    processes: 10_000,
};
const SOONEST: Duration = Duration::from_millis(50);
const LATEST: Duration = Duration::from_secs(2);
/// The keeper spends at most this part of its time on looking.
const REST_PER_LOOK: u32 = 20;

#[derive(Clone, Copy, Default)]
pub struct Limits {
    pub bytes: u64,
    /// Each thread counts.
    pub processes: u64,
}

#[derive(Clone, Copy)]
pub enum Limit {
    Memory,
    Processes,
}

pub struct Meter {
    limits: Limits,
    cgroup: Option<Cgroup>,
    proc: Proc,
    tree: Descendants,
    /// `None` once a limit has been reached.
    next_look: Option<Instant>,
}

impl Meter {
    /// Call before entering the sandbox.
    pub fn new(profile: &Profile) -> Result<Self> {
        let machine = rustix::system::sysinfo();
        let limits = Limits {
            bytes: profile
                .memory_limit
                .unwrap_or(machine.totalram / 10 * 9 * u64::from(machine.mem_unit)),
            processes: profile.process_limit.unwrap_or(DEFAULT_PROCESSES),
        };
        let mut meter = Self {
            limits,
            cgroup: Cgroup::create(limits, profile.memory_limit.is_none()),
            proc: Proc::open()?,
            tree: Descendants::of(getpid()),
            next_look: None,
        };
        meter.next_look = Some(Instant::now() + meter.time_to_reach(Limits::default()));
        Ok(meter)
    }

    pub(super) fn cgroup(&self) -> Option<OwnedFd> {
        self.cgroup.as_ref()?.folder()
    }

    pub fn next_look(&self) -> Option<Instant> {
        self.next_look
    }

    /// Gives the limit that was reached, once. The caller ends the session.
    pub fn look(&mut self) -> Option<Denial> {
        let started = self.next_look.map(|_| Instant::now())?;
        let used = self.usage();
        let reached = self
            .cgroup
            .as_ref()
            .and_then(Cgroup::reached)
            .or_else(|| self.passed_by(used));
        let Some(reached) = reached else {
            let rest = (started.elapsed() * REST_PER_LOOK).min(LATEST);
            self.next_look = Some(Instant::now() + self.time_to_reach(used).max(rest));
            return None;
        };

        self.next_look = None;
        self.cgroup.iter().for_each(Cgroup::kill);
        let (amount, rule) = match reached {
            Limit::Memory => (
                format!("{} of memory", ByteSize(self.limits.bytes)),
                Rule::MemoryLimit,
            ),
            Limit::Processes => (
                format!("{} processes", self.limits.processes),
                Rule::ProcessLimit,
            ),
        };
        Some(Denial::new(
            Operation::Use,
            format!("more than {amount}"),
            rule,
        ))
    }

    fn passed_by(&self, used: Limits) -> Option<Limit> {
        let memory = (used.bytes > self.limits.bytes).then_some(Limit::Memory);
        memory.or((used.processes > self.limits.processes).then_some(Limit::Processes))
    }

    fn time_to_reach(&self, used: Limits) -> Duration {
        let seconds =
            |limit: u64, used: u64, rate: u64| limit.saturating_sub(used) as f64 / rate as f64;
        let memory = seconds(self.limits.bytes, used.bytes, FASTEST.bytes);
        let processes = seconds(self.limits.processes, used.processes, FASTEST.processes);
        Duration::from_secs_f64(memory.min(processes)).clamp(SOONEST, LATEST)
    }

    /// No less than the session uses. Each measure is dearer than the last, and is taken only if
    /// that was over a limit.
    fn usage(&mut self) -> Limits {
        if let Some(machine) = self.machines_usage()
            && self.passed_by(machine).is_none()
        {
            return machine;
        }

        // The reaper is perch's own.
        let members = self.tree.list(&self.proc).into_iter();
        let members: Vec<Pid> = members
            .filter(|member| member.parent != getpid().as_raw_pid())
            .map(|member| member.pid)
            .collect();
        let mut used = Limits::default();
        let mut resident = Vec::new();
        for member in &members {
            let status = self
                .proc
                .read(&format!("{member}/status"))
                .unwrap_or_default();
            used.processes += number(&status, "Threads").unwrap_or_default();
            resident.push(bytes(&status, ["RssAnon", "RssShmem"]).unwrap_or_default());
        }
        used.bytes = resident.iter().sum();
        if used.bytes > self.limits.bytes {
            // Forked processes share most of their pages.
            let share = |member| {
                bytes(
                    &self.proc.read(&format!("{member}/smaps_rollup"))?,
                    ["Pss_Anon", "Pss_Shmem"],
                )
            };
            used.bytes = members
                .iter()
                .zip(resident)
                .map(|(member, whole)| share(member).unwrap_or(whole))
                .sum();
        }
        used
    }

    fn machines_usage(&self) -> Option<Limits> {
        let load = self.proc.read("loadavg")?;
        Some(Limits {
            bytes: bytes(&self.proc.read("meminfo")?, ["AnonPages", "Shmem"])?,
            processes: load.split(['/', ' ']).nth(4)?.parse().ok()?,
        })
    }
}

fn number(text: &str, name: &str) -> Option<u64> {
    field_of(text, name)?.trim_end_matches(" kB").parse().ok()
}

fn bytes(text: &str, names: [&str; 2]) -> Option<u64> {
    names
        .iter()
        .map(|name| Some(number(text, name)? << 10))
        .sum()
}
