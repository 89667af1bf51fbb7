//! Who can answer a card. It follows from who is connected and who asked for the work.

use std::collections::BTreeMap;

use crate::protocol::SessionId;
use crate::protocol::host::Role;
use crate::session::Origin;

/// Where a card comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Source {
    /// The person's own command, such as `!make` or `/undo`.
    Person,
    /// The turn or call that is running.
    Work,
    /// A held call in a session, which may have outlived the turn that started it.
    Session(SessionId),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Answerer {
    PersonNow,
    PersonOnReturn,
    Nobody,
}

pub struct Attendance {
    people_connected: usize,
    working_for: Role,
    /// A session that is not listed was started by the work that is running.
    started_for: BTreeMap<SessionId, Role>,
}

impl Source {
    pub fn of(origin: Origin, held_session: Option<SessionId>) -> Self {
        match (origin, held_session) {
            (Origin::Person, _) => Self::Person,
            (_, Some(session)) => Self::Session(session),
            (_, None) => Self::Work,
        }
    }
}

impl Default for Attendance {
    /// Sessions that are adopted from an earlier host count as the person's.
    fn default() -> Self {
        Self {
            people_connected: 0,
            working_for: Role::Person,
            started_for: BTreeMap::new(),
        }
    }
}

impl Attendance {
    pub fn answerer(&self, source: Source) -> Answerer {
        let asked_by = match source {
            Source::Person => Role::Person,
            Source::Work => self.working_for,
            Source::Session(id) => self.role_behind(id),
        };
        match (self.people_connected, asked_by) {
            (1.., _) => Answerer::PersonNow,
            (0, Role::Person) => Answerer::PersonOnReturn,
            (0, Role::Script) => Answerer::Nobody,
        }
    }

    pub fn update(&mut self, people_connected: usize, working_for: Role, live: &[SessionId]) {
        self.started_for = live.iter().map(|id| (*id, self.role_behind(*id))).collect();
        self.people_connected = people_connected;
        self.working_for = working_for;
    }

    fn role_behind(&self, session: SessionId) -> Role {
        let known = self.started_for.get(&session).copied();
        known.unwrap_or(self.working_for)
    }
}

#[cfg(test)]
mod tests {
    use super::Answerer::{Nobody, PersonNow, PersonOnReturn};
    use super::*;

    #[test]
    fn a_card_goes_to_a_person_who_is_there_or_who_asked_for_the_work() {
        let persons = SessionId(1);
        let scripts = SessionId(2);
        let newest = SessionId(3);
        let cases = [
            (1, Role::Person, Source::Work, PersonNow),
            (2, Role::Script, Source::Work, PersonNow),
            (1, Role::Script, Source::Session(scripts), PersonNow),
            (0, Role::Person, Source::Work, PersonOnReturn),
            (0, Role::Script, Source::Work, Nobody),
            (0, Role::Script, Source::Person, PersonOnReturn),
            (0, Role::Script, Source::Session(persons), PersonOnReturn),
            (0, Role::Person, Source::Session(scripts), Nobody),
            (0, Role::Person, Source::Session(newest), PersonOnReturn),
            (0, Role::Script, Source::Session(newest), Nobody),
        ];
        for (people, working_for, source, expected) in cases {
            let mut attendance = Attendance::default();
            attendance.update(0, Role::Script, &[persons]);
            attendance.update(people, working_for, &[persons, scripts]);

            let case = format!("{people} {working_for:?} {source:?}");
            assert_eq!(attendance.answerer(source), expected, "{case}");
        }
    }
}
