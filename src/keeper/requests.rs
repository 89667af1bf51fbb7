//! What a keeper does for its peers.

use std::time::{Duration, Instant};

use rustix::process::Signal;

use super::Keeper;
use super::pace::Probing;
use super::peer::Owed;
use crate::protocol::keeper::ToKeeper;
use crate::protocol::session::{Input, State};

/// How long after their last key a person still has the keyboard.
const TYPING_PAUSE: Duration = Duration::from_secs(3);
const INTERRUPT_KEY: u8 = 3;
/// A terminal sends these by itself, when its window gains or loses the focus.
const FOCUS_REPORTS: [&[u8]; 2] = [b"\x1b[I", b"\x1b[O"];

impl Keeper {
    pub(super) fn serve_peer(&mut self, index: usize) {
        self.peers[index].channel.flush();
        self.peers[index].channel.fill();
        while let Some(request) = self.peers[index].channel.pop() {
            let peer = &mut self.peers[index];
            if let ToKeeper::Resume { stream, handled } = request {
                (peer.stream, peer.handled) = (Some(stream), handled);
                continue;
            }
            peer.handled += 1;
            peer.hurry();
            if !matches!(
                request,
                ToKeeper::Keys { .. } | ToKeeper::Watch { on: false }
            ) {
                peer.owe(Owed::News);
            }
            if let Some(stream) = peer
                .stream
                .as_ref()
                .filter(|_| !request.holds_for_connection())
            {
                let last = self.carried_out.entry(stream.clone()).or_default();
                if std::mem::replace(last, peer.handled.max(*last)) >= peer.handled {
                    continue;
                }
            }
            match request {
                ToKeeper::Resume { .. } | ToKeeper::Abandon => {}
                ToKeeper::Subscribe { .. } => peer.is_subscribed = true,
                ToKeeper::Watch { on } => {
                    peer.is_watching = on;
                    if on {
                        self.stir();
                    }
                }
                ToKeeper::Attach { size, .. } => {
                    peer.viewer.get_or_insert_default().forget();
                    peer.size = Some(size);
                    self.fit_screen();
                }
                ToKeeper::Observe => _ = peer.viewer.get_or_insert_default(),
                ToKeeper::Write { mut bytes } => {
                    self.streams
                        .terminal
                        .iter()
                        .for_each(|terminal| terminal.emulator.adapt_cursor_keys(&mut bytes));
                    self.type_in(&bytes);
                }
                ToKeeper::Keys { bytes } => {
                    if !FOCUS_REPORTS.contains(&&bytes[..]) {
                        self.status.person_inputs += 1;
                        if self
                            .typing_until
                            .replace(Instant::now() + TYPING_PAUSE)
                            .is_none()
                        {
                            self.announce(Owed::News);
                        }
                    }
                    self.type_in(&bytes);
                }
                ToKeeper::CloseStdin => {
                    self.streams.close_input();
                    self.stir();
                }
                ToKeeper::Signal { number } => self.signal(number),
                ToKeeper::Kill => self.end(State::Killed),
                ToKeeper::Settle { hold, allow } => {
                    self.jail
                        .iter_mut()
                        .for_each(|jail| jail.settle(hold, allow));
                    self.announce(Owed::News);
                    self.stir();
                }
            }
        }
    }

    pub(super) fn drop_closed_peers(&mut self) {
        let closed: Vec<_> = self
            .peers
            .extract_if(.., |peer| !peer.channel.is_open())
            .collect();
        if closed.iter().any(|peer| peer.size.is_some()) {
            self.fit_screen();
            self.typing_until = None;
            self.announce(Owed::News);
        }
    }

    /// Whatever was known about the wish for input is out of date.
    pub(super) fn stir(&mut self) {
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
            && bytes.iter().any(|byte| b"\r\n\x03\x04".contains(byte))
        {
            self.status.input = Input::NotWanted;
            self.announce(Owed::News);
        }
        self.streams.write(bytes);
        self.note_dropped_input();
        self.stir();
    }

    pub(super) fn note_dropped_input(&mut self) {
        let dropped = self.streams.dropped;
        let causes = [
            (
                dropped.past_limit,
                "the program has left the limit of 4 MiB unread",
            ),
            (
                dropped.past_line_limit,
                "a line was too long for the terminal",
            ),
            (
                dropped.never_read,
                "the program ended or closed its input before it had read all of it",
            ),
        ];
        for (_, cause) in causes.into_iter().filter(|(bytes, _)| *bytes > 0) {
            self.note_problem(format!("Input was dropped: {cause}."));
        }
    }

    fn signal(&mut self, number: i32) {
        let Some(signal) = Signal::from_named_raw(number) else {
            return;
        };
        let group = self
            .streams
            .terminal
            .as_ref()
            .and_then(|terminal| terminal.foreground_group());
        self.tree.signal(&[signal], group);
        if signal != Signal::WINCH {
            self.decline_holds();
        }
        self.status.input = Input::NotWanted;
        self.stir();
    }

    pub(super) fn decline_holds(&mut self) {
        if let Some(jail) = self.jail.as_mut().filter(|jail| jail.is_holding()) {
            jail.decline_all();
            self.announce(Owed::News);
        }
    }
}
