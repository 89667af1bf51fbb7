//! What a keeper does for its peers.

use std::time::{Duration, Instant};

use serde::de::IgnoredAny;

use super::Keeper;
use super::pace::Probing;
use super::peer::Pending;
use crate::os::signal::Signal;
use crate::protocol::changes::Actor;
use crate::protocol::keeper::ToKeeper;
use crate::protocol::session::{Input, State};
use crate::sandbox::Jail;

/// How long after their last key a person still has the keyboard.
const TYPING_PAUSE: Duration = Duration::from_secs(3);
const INTERRUPT_KEY: u8 = 3;
/// Enter, Ctrl+C and Ctrl+D.
const PROMPT_ENDINGS: &[u8] = b"\r\n\x03\x04";
const UNKNOWN_REQUEST: &str = "A request was not carried out, since the release of perch that \
    started this session can't read it; start the session again to use this one.";
/// A terminal sends these by itself, when its window gains or loses the focus.
const FOCUS_REPORTS: [&[u8]; 2] = [b"\x1b[I", b"\x1b[O"];

impl Keeper {
    pub(super) fn serve_peer(&mut self, index: usize) {
        self.peers[index].channel.transfer();
        while let Some(request) = self.peers[index].channel.pop_or() {
            let peer = &mut self.peers[index];
            match request {
                Ok(ToKeeper::Resume { stream, handled }) => {
                    peer.stream = Some(stream);
                    peer.handled = handled;
                }
                Ok(request) => {
                    peer.count_request(request.is_answered());
                    if request.holds_for_connection() || self.is_first_arrival(index) {
                        self.carry_out(index, request);
                    }
                }
                // It is counted too, or a later release would wait for ever to see it handled.
                Err(IgnoredAny) => {
                    peer.count_request(true);
                    self.note_problem(UNKNOWN_REQUEST.to_owned());
                }
            }
        }
    }

    /// False for a peer's latest request if that was carried out before its link broke.
    fn is_first_arrival(&mut self, index: usize) -> bool {
        let peer = &self.peers[index];
        let Some(stream) = &peer.stream else {
            return true;
        };
        let last = self.carried_out.entry(stream.clone()).or_default();
        let is_new = peer.handled > *last;
        *last = peer.handled.max(*last);
        is_new
    }

    fn carry_out(&mut self, index: usize, request: ToKeeper) {
        let peer = &mut self.peers[index];
        match request {
            ToKeeper::Resume { .. } | ToKeeper::Abandon => {}
            // Each status names this keeper's version, and it is the later release that adapts.
            ToKeeper::Subscribe { .. } => peer.is_subscribed = true,
            ToKeeper::Watch { on } => {
                peer.is_watching = on;
                if on {
                    self.probe_again_soon();
                }
            }
            ToKeeper::Attach { size, .. } => {
                peer.viewer.get_or_insert_default().forget();
                peer.size = Some(size);
                self.fit_screen();
            }
            ToKeeper::Observe => _ = peer.viewer.get_or_insert_default(),
            ToKeeper::Write { mut bytes } => {
                if let Some(emulator) = self.streams.emulator() {
                    emulator.adapt_cursor_keys(&mut bytes);
                }
                self.note_input(Actor::Agent);
                self.type_in(&bytes);
            }
            ToKeeper::Keys { bytes } => {
                if !FOCUS_REPORTS.contains(&&bytes[..]) {
                    self.note_person_typing();
                    self.note_input(Actor::Person);
                }
                self.type_in(&bytes);
            }
            ToKeeper::Turn { turn } => {
                if let Some(recording) = self.jail.as_mut().and_then(Jail::recording) {
                    recording.follow_turn(turn);
                }
            }
            ToKeeper::CloseStdin => {
                self.streams.close_input();
                self.probe_again_soon();
            }
            ToKeeper::Signal { number } => self.signal(number),
            ToKeeper::Kill => self.end(State::Killed),
            ToKeeper::AnswerHold { hold, allow } => {
                if let Some(jail) = &mut self.jail {
                    jail.answer(hold, allow);
                }
                self.announce(Pending::News);
                self.probe_again_soon();
            }
        }
    }

    fn note_input(&mut self, from: Actor) {
        if let Some(recording) = self.jail.as_mut().and_then(Jail::recording) {
            recording.on_input(from);
        }
    }

    fn note_person_typing(&mut self) {
        self.status.person_inputs += 1;
        if self.typing_until.is_none() {
            self.announce(Pending::News);
        }
        self.typing_until = Some(Instant::now() + TYPING_PAUSE);
    }

    pub(super) fn drop_closed_peers(&mut self) {
        let closed: Vec<_> = self
            .peers
            .extract_if(.., |peer| !peer.channel.is_open())
            .collect();
        if closed.iter().any(|peer| peer.size.is_some()) {
            self.fit_screen();
            self.typing_until = None;
            self.announce(Pending::News);
        }
    }

    /// Whatever was known about the wish for input is out of date.
    pub(super) fn probe_again_soon(&mut self) {
        if self.streams.input().is_some() {
            self.probing = Some(if self.typing_until.is_some() {
                Probing::after_echo()
            } else {
                Probing::soon()
            });
        }
        // A flag that stays up until the next probe does not flicker with every key.
        if self.status.input != Input::Password {
            self.status.input = Input::NotWanted;
        }
    }

    fn type_in(&mut self, bytes: &[u8]) {
        if self.streams.terminal.is_some() && bytes.contains(&INTERRUPT_KEY) {
            self.decline_holds();
        }
        if self.status.input == Input::Password
            && bytes.iter().any(|byte| PROMPT_ENDINGS.contains(byte))
        {
            self.status.input = Input::NotWanted;
            self.announce(Pending::News);
        }
        self.streams.write(bytes);
        self.note_dropped_input();
        self.probe_again_soon();
    }

    fn signal(&mut self, number: i32) {
        let Some(signal) = Signal::from_number(number) else {
            return;
        };
        self.deliver(signal);
        if signal != Signal::WINCH {
            self.decline_holds();
        }
        self.status.input = Input::NotWanted;
        self.probe_again_soon();
    }

    pub(super) fn decline_holds(&mut self) {
        if let Some(jail) = self.jail.as_mut().filter(|jail| jail.is_holding()) {
            jail.decline_all();
            self.announce(Pending::News);
        }
    }
}
