//! The end of a session: the command's exit, the tree's, and what is left on disk.

use std::io::Write;
use std::time::{Duration, Instant};

use super::peer::{Peer, Pending};
use super::{Keeper, handover};
use crate::protocol::keeper::files;
use crate::protocol::session::{Exit, Input, State, Status};
use crate::screen::Emulator;

const MAX_NAMED_LEFTOVERS: usize = 8;
/// How long a stopped peer, or a writer outside the tree, can delay the keeper's own exit.
const EXIT_DELAY_LIMIT: Duration = Duration::from_secs(1);

impl Keeper {
    pub(super) fn end(&mut self, state: State) {
        if self.final_state == State::Exited {
            self.final_state = state;
        }
        self.tree.begin_ending(self.streams.terminal.is_some());
        self.decline_holds();
    }

    /// With no time to clean up, in which it would go on growing.
    pub(super) fn end_at_once(&mut self) {
        self.tree.next_kill = Some(Instant::now());
        self.end(State::Killed);
    }

    pub(super) fn report_exit(&mut self, exit: Exit) {
        self.status.exit = Some(exit);
        self.draining = None;
        self.status.carried = self.carry.take().and_then(handover::read_back);
        if self.tree.reaper.is_open() {
            self.status.left_running = self.tree.names();
            self.status.left_running.truncate(MAX_NAMED_LEFTOVERS);
        }
        let has_failed = exit != Exit::Code(0);
        if self
            .jail
            .as_mut()
            .is_some_and(|jail| jail.on_command_ended(has_failed))
        {
            self.end_at_once();
        }
        self.announce(Pending::News);
    }

    pub(super) fn finish(mut self) {
        self.save_last_output();
        self.make_last_status();
        if let Err(error) = self.save_status() {
            let problem = format!("The session's exit could not be saved: {error}");
            self.status.problems.push(problem);
        }
        let _ = self.folder.entry(files::SOCKET).remove_file();
        self.send_last_status();
    }

    fn save_last_output(&mut self) {
        // Bounded, since a program outside the tree may have been handed the stream.
        let until = Instant::now() + EXIT_DELAY_LIMIT;
        self.streams.hang_up(until);
        while self.read_output() && Instant::now() < until {}

        if let Some(lines) = self.streams.emulator().map(Emulator::lines)
            && !lines.is_empty()
        {
            self.record(format!("{lines}\n").as_bytes());
        }
    }

    fn make_last_status(&mut self) {
        if let Some(jail) = &mut self.jail {
            jail.on_warden();
            jail.on_tree_ended();
            if !jail.warden().is_open() {
                self.final_state = State::Lost;
            }
        }
        match self.draining {
            Some((exit, _)) => self.report_exit(exit),
            // Something killed the reaper, so how the command ended can't be known.
            None if self.status.exit.is_none() => self.final_state = State::Lost,
            None => {}
        }

        self.streams.give_up_input();
        self.note_dropped_input();
        self.refresh_status();
        self.status = Status {
            state: self.final_state,
            left_running: Vec::new(),
            unlogged: String::new(),
            full_screen: None,
            painted: None,
            input: Input::NotWanted,
            stdin_open: false,
            person_is_typing: false,
            ..self.status.clone()
        };
    }

    fn send_last_status(&mut self) {
        for peer in &mut self.peers {
            // A quick command can end before its starter has asked to hear of it.
            peer.is_subscribed = true;
            peer.note(Pending::News);
            peer.update(&self.status, self.streams.emulator());
        }

        let until = Instant::now() + EXIT_DELAY_LIMIT;
        for Peer { channel, .. } in &mut self.peers {
            channel.flush_by(until);
        }
    }

    fn save_status(&self) -> std::io::Result<()> {
        const UNFINISHED: &str = "ending";
        // A carried environment can hold secrets, and is of use only to a host that is there now.
        let status = Status {
            carried: None,
            ..self.status.clone()
        };
        let unfinished = self.folder.entry(UNFINISHED);
        let bytes = serde_json::to_vec(&status)?;
        unfinished.open_or_create()?.write_all(&bytes)?;
        unfinished.rename_to(&self.folder.entry(files::ENDED))
    }
}
