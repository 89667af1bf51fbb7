//! Saving a session's output, and keeping its status and its peers up to date.

use std::time::Instant;

use super::Keeper;
use super::peer::{Peer, Pending};

impl Keeper {
    /// Tells whether there was any.
    pub(super) fn read_output(&mut self) -> bool {
        let mut written = Ok(());
        let had_output = self.streams.read(|bytes| written = self.log.append(bytes));
        self.note_log_failure(written);
        if had_output {
            self.announce(Pending::Output);
        }
        had_output
    }

    pub(super) fn record(&mut self, bytes: &[u8]) {
        let written = self.log.append(bytes);
        self.note_log_failure(written);
    }

    fn note_log_failure(&mut self, written: std::io::Result<()>) {
        if let Err(error) = written {
            self.note_problem(format!("Some output could not be saved: {error}"));
        }
    }

    pub(super) fn note_dropped_input(&mut self) {
        let dropped = self.streams.dropped;
        let mut note = |bytes: u64, cause: &str| {
            if bytes > 0 {
                self.note_problem(format!("Input was dropped: {cause}."));
            }
        };
        note(
            dropped.past_limit,
            "the program has left the limit of 4 MiB unread",
        );
        note(
            dropped.past_line_limit,
            "a line was too long for the terminal",
        );
        note(
            dropped.never_read,
            "the program ended or closed its input before it had read all of it",
        );
    }

    pub(super) fn note_problem(&mut self, problem: String) {
        if !self.status.problems.contains(&problem) {
            self.status.problems.push(problem);
            self.announce(Pending::News);
        }
    }

    pub(super) fn announce(&mut self, change: Pending) {
        for peer in &mut self.peers {
            peer.note(change);
        }
    }

    pub(super) fn update_peers(&mut self) {
        let now = Instant::now();
        let is_due = |peer: &Peer| peer.due(now).is_some_and(|due| due <= now);
        let needs_status = |peer: &Peer| is_due(peer) && peer.wants_status();
        if self.peers.iter().any(needs_status) {
            self.refresh_status();
        }
        for peer in &mut self.peers {
            if is_due(peer) {
                peer.update(&self.status, self.streams.emulator());
            }
        }
    }

    pub(super) fn refresh_status(&mut self) {
        let status = &mut self.status;
        if let Some(jail) = &mut self.jail {
            jail.report(status);
        }
        status.run_ms = self.stopwatch.elapsed().as_millis() as u64;
        status.logged = self.log.position;
        status.stdin_open = self.streams.takes_input();
        status.queued_input = self.streams.queued_bytes();
        status.dropped_input = self.streams.dropped;
        status.person_is_typing = self.typing_until.is_some();
        if let Some(terminal) = &self.streams.terminal {
            status.unlogged = terminal.emulator.lines();
            status.full_screen = terminal.emulator.full_screen();
            status.painted = terminal.emulator.painted(terminal.reading());
        }
    }
}
