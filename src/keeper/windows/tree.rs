//! Starting a command's process tree, and ending it.

use std::os::windows::io::{AsHandle, OwnedHandle};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use crate::keeper::events::Exited;
use crate::keeper::handover::Handover;
use crate::keeper::streams::Streams;
use crate::os::channel::Channel;
use crate::os::signal::{Signal, Signals};
use crate::os::windows::console;
use crate::os::windows::job::Job;
use crate::os::windows::spawn::{self, Child, Restraint, Start};
use crate::protocol::session::{Exit, Spec};

/// Nothing reliable announces that a job has emptied, so it is looked at, ever less often.
const FIRST_LOOK: Duration = Duration::from_millis(1);
const SLOWEST_LOOK: Duration = Duration::from_millis(250);

pub struct Tree {
    /// To a thread that stands for the reaper. Closes when the last process has gone.
    pub reaper: Channel,
    job: Arc<Job>,
    processor_time: i64,
    /// Set once the tree is being ended.
    pub next_kill: Option<Instant>,
    /// A command on pipes shares the keeper's console, and so its Ctrl+C.
    _outlived: Signals,
}

impl Tree {
    pub fn start(
        spec: &Spec,
        streams: &Streams,
        stdio: Option<[OwnedHandle; 3]>,
        handover: &Handover,
        restraint: Option<&Restraint>,
    ) -> Result<Self> {
        let outlived = Signals::catch(&[Signal::INT, Signal::QUIT])?;
        console::heed_interrupts();
        let console = streams
            .terminal
            .as_ref()
            .and_then(|terminal| terminal.pty.console.as_ref());
        let files = handover
            .files()
            .map(|(number, file)| (number, file.as_handle()));
        let streams = match stdio {
            Some(stdio) => spawn::Streams::Handles(stdio, files.collect()),
            None => spawn::Streams::Console(console.context("it has no console")?),
        };

        let job = Arc::new(Job::new()?);
        let start = Start {
            argv: &spec.argv,
            cwd: &spec.cwd,
            env: &spec.env,
            streams,
            restraint,
            job: &job,
        };
        let program = spec.argv.first().context("the command is empty")?;
        let command = start.spawn().with_context(|| program.clone())?;

        let (reaper, keeper) = Channel::pair()?;
        let watched = Arc::clone(&job);
        std::thread::spawn(move || reap(command, &watched, keeper));
        Ok(Self {
            reaper,
            job,
            processor_time: 0,
            next_kill: None,
            _outlived: outlived,
        })
    }

    pub fn names(&mut self) -> Vec<String> {
        self.job.names()
    }

    /// Whether none of it has computed since this was last asked.
    pub fn is_idle(&mut self) -> bool {
        let now = self.job.processor_time();
        std::mem::replace(&mut self.processor_time, now) == now
    }

    /// Windows has no way to ask a program to end, so there is no grace.
    pub fn begin_ending(&mut self, _has_terminal: bool) {
        self.next_kill.get_or_insert_with(Instant::now);
    }

    pub fn kill_if_due(&mut self, now: Instant) {
        if self.next_kill.is_some_and(|due| due <= now) {
            self.job.terminate();
            self.next_kill = Some(now + SLOWEST_LOOK);
        }
    }
}

fn reap(command: Child, job: &Job, mut keeper: Channel) {
    if let Ok(code) = command.wait() {
        let (exit, alone) = (Exit::Code(code), job.is_empty());
        let _ = keeper.send(&Exited { exit, alone });
    }
    let mut pause = FIRST_LOOK;
    while !job.is_empty() {
        std::thread::sleep(pause);
        pause = SLOWEST_LOOK.min(pause * 2);
    }
}
