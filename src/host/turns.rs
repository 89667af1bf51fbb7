//! Whose turn is running, and who goes next. No I/O.

use std::cell::{Cell, RefCell};

use tokio::sync::Notify;
use tokio::sync::futures::Notified;
use tokio_util::sync::CancellationToken;

use super::clients::{Client, ClientId};
use crate::protocol::event::TurnOutcome;
use crate::protocol::host::Role;

/// How many turns the exits of sessions may start before the person speaks again.
const MAX_WAKE_UPS: u8 = 3;

/// Who asked for a turn. A person is the same in every window, and scripts are told apart.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Owner {
    Person,
    Script(ClientId),
}

#[derive(Default)]
pub struct Turns {
    running: RefCell<Option<Turn>>,
    /// Who sent the messages that wait for the turn's next step.
    queued_by: RefCell<Vec<Owner>>,
    /// A turn has one answer, so it serves one script at most.
    script: Cell<Option<ScriptPlace>>,
    wake_ups_left: Cell<u8>,
    freed: Notify,
}

struct Turn {
    owner: Owner,
    cancel: CancellationToken,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum ScriptPlace {
    /// Until the script sends its message, or goes.
    Reserved(ClientId),
    /// Until the turn that takes the message has ended, whether or not the script stays.
    InUse(ClientId),
}

impl Owner {
    pub fn of(client: &Client) -> Self {
        match client.role() {
            Role::Script if !client.is_detached() => Self::Script(client.id()),
            Role::Person | Role::Script => Self::Person,
        }
    }
}

impl Turns {
    pub fn is_running(&self) -> bool {
        self.running.borrow().is_some()
    }

    pub fn owner(&self) -> Option<Owner> {
        self.running.borrow().as_ref().map(|turn| turn.owner)
    }

    pub fn running_for(&self) -> Option<Role> {
        self.owner().map(|owner| match owner {
            Owner::Person => Role::Person,
            Owner::Script(_) => Role::Script,
        })
    }

    /// Fails while another script has the place.
    pub fn reserve(&self, script: ClientId) -> bool {
        match self.script.get() {
            Some(ScriptPlace::Reserved(holder) | ScriptPlace::InUse(holder)) => holder == script,
            None => {
                self.script.set(Some(ScriptPlace::Reserved(script)));
                true
            }
        }
    }

    pub fn cancel_reservation(&self, script: ClientId) {
        if self.script.get() == Some(ScriptPlace::Reserved(script)) {
            self.script.set(None);
            self.freed.notify_waiters();
        }
    }

    /// Returns when a turn ends, or a script gives up its place.
    pub fn freed(&self) -> Notified<'_> {
        self.freed.notified()
    }

    /// Notes a request for the model's work. A turn that the person steers becomes theirs.
    pub fn note_request(&self, from: Owner) {
        let mut running = self.running.borrow_mut();
        match from {
            Owner::Person => {
                self.wake_ups_left.set(MAX_WAKE_UPS);
                if let Some(turn) = running.as_mut() {
                    turn.owner = Owner::Person;
                }
            }
            Owner::Script(script) => {
                self.script.set(Some(ScriptPlace::InUse(script)));
                if running.is_none() {
                    self.wake_ups_left.set(0);
                }
            }
        }
    }

    pub fn note_queued(&self, from: Owner) {
        self.queued_by.borrow_mut().push(from);
    }

    pub fn note_queue_emptied(&self) {
        self.queued_by.borrow_mut().clear();
    }

    /// Who sent the waiting messages, if that is one sender.
    pub fn sole_queuer(&self) -> Option<Owner> {
        let queued_by = self.queued_by.borrow();
        let first = *queued_by.first()?;
        queued_by.iter().all(|from| *from == first).then_some(first)
    }

    pub fn start(&self, owner: Owner) -> CancellationToken {
        let cancel = CancellationToken::new();
        self.running.replace(Some(Turn {
            owner,
            cancel: cancel.clone(),
        }));
        cancel
    }

    pub fn interrupt(&self) {
        if let Some(turn) = &*self.running.borrow() {
            turn.cancel.cancel();
        }
    }

    pub fn end(&self, outcome: &TurnOutcome) {
        self.running.take();
        if *outcome != TurnOutcome::Completed {
            self.wake_ups_left.set(0);
        }
        if let Some(ScriptPlace::InUse(script)) = self.script.get()
            && !self.queued_by.borrow().contains(&Owner::Script(script))
        {
            self.script.set(None);
        }
        self.freed.notify_waiters();
    }

    /// Whether a session's exit may start a turn.
    pub fn may_wake(&self) -> bool {
        !self.is_running() && self.wake_ups_left.get() > 0
    }

    pub fn note_wake_up(&self) {
        self.wake_ups_left.update(|left| left.saturating_sub(1));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FIRST: ClientId = ClientId(1);
    const SECOND: ClientId = ClientId(2);

    fn running_for(owner: Owner) -> Turns {
        let turns = Turns::default();
        turns.note_request(owner);
        turns.start(owner);
        turns
    }

    #[test]
    fn a_turn_is_the_persons_once_they_have_had_a_part_in_it() {
        let script = Owner::Script(FIRST);
        for (starter, joiner) in [(Owner::Person, script), (script, Owner::Person)] {
            let turns = running_for(starter);
            assert_eq!(turns.owner(), Some(starter));

            turns.note_request(joiner);
            assert_eq!(turns.owner(), Some(Owner::Person));
        }
    }

    #[test]
    fn a_script_that_goes_gives_up_its_place_unless_its_turn_runs() {
        let turns = Turns::default();
        assert!(turns.reserve(FIRST) && !turns.reserve(SECOND));
        turns.cancel_reservation(FIRST);
        assert!(turns.reserve(SECOND));

        let turns = running_for(Owner::Script(FIRST));
        turns.cancel_reservation(FIRST);
        assert!(!turns.reserve(SECOND));
        turns.end(&TurnOutcome::Completed);
        assert!(turns.reserve(SECOND));
    }

    #[test]
    fn a_script_keeps_its_place_while_its_message_waits() {
        let script = Owner::Script(FIRST);
        let turns = running_for(Owner::Person);
        turns.note_request(script);
        turns.note_queued(script);
        turns.end(&TurnOutcome::Completed);
        assert!(!turns.reserve(SECOND));
        assert_eq!(turns.sole_queuer(), Some(script));

        turns.note_queued(Owner::Person);
        assert_eq!(turns.sole_queuer(), None);
    }

    #[test]
    fn only_a_persons_completed_turn_is_followed_by_a_few_wake_ups() {
        let cases = [
            (Owner::Person, TurnOutcome::Completed, MAX_WAKE_UPS),
            (Owner::Person, TurnOutcome::Interrupted, 0),
            (Owner::Script(FIRST), TurnOutcome::Completed, 0),
        ];
        for (owner, outcome, wake_ups) in cases {
            let turns = running_for(owner);
            assert!(!turns.may_wake());
            turns.end(&outcome);

            for _ in 0..wake_ups {
                assert!(turns.may_wake());
                turns.note_wake_up();
            }
            assert!(!turns.may_wake());
        }
    }
}
