//! What a host knows of a session and its keeper does not.
//!
//! The notes are one JSON object in the session's row of the ledger, so that a new host neither
//! repeats nor skips anything.

mod bounds;
mod control;
mod denials;
mod heard;
mod recorded;

use std::cell::RefCell;

use serde::{Deserialize, Serialize};

pub use bounds::Bounds;
pub use control::{Control, Origin};
pub use denials::Denials;
pub use heard::Heard;
pub use recorded::{Recorded, Recount};

use crate::policy::limits::Limits;
use crate::protocol::session::Status;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Notes {
    #[serde(flatten)]
    pub control: RefCell<Control>,
    #[serde(flatten)]
    pub heard: RefCell<Heard>,
    #[serde(flatten)]
    pub recorded: RefCell<Recorded>,
    #[serde(flatten)]
    pub denials: RefCell<Denials>,
    #[serde(flatten)]
    pub bounds: RefCell<Bounds>,
}

impl Notes {
    pub fn of_new(origin: Origin, limits: Limits) -> Self {
        Self {
            control: Control::new(origin).into(),
            heard: Heard::nothing(origin).into(),
            bounds: Bounds::new(limits).into(),
            ..Self::default()
        }
    }

    /// For a session that has ended and has nothing left to tell, whose notes are no longer kept.
    pub fn of_finished(status: &Status) -> Self {
        Self {
            heard: Heard::everything(status).into(),
            recorded: Recorded::everything(status).into(),
            ..Self::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json, to_value};

    use super::*;
    use crate::policy::limits::tests::limits;
    use crate::protocol::receipt::Outcome;
    use crate::protocol::receipt::tests::receipt;

    #[test]
    fn a_row_of_the_first_release_is_read_whole_and_written_back_alike() {
        let screen = json!({
            "text": "top",
            "size": {"rows": 40, "cols": 120},
            "cursor": [1, 2],
            "highlighted": [[1, "top"]],
        });
        let stored = json!({
            "origin": {"sub_agent": 3},
            "mark": {"at": {"bytes": 9, "lines": 2}, "seen": "$ ", "was_painted": true},
            "screen": screen,
            "exit": true,
            "end": true,
            "person_inputs": 4,
            "dropped_input": {"past_limit": 1, "past_line_limit": 2, "never_read": 3},
            "receipts": [5],
            "retry": {"not_retried": "late"},
            "inferred": receipt(Outcome::Refused),
            "recorded": [1],
            "ports": [{"number": 8000, "published": true}],
            "warnings": ["a warning"],
            "remarks": ["a remark"],
            "is_unannounced": true,
            "stopped_by_person": true,
        });
        let notes: Notes = serde_json::from_str(&stored.to_string()).unwrap();
        assert_eq!(to_value(notes).unwrap(), stored);
    }

    #[test]
    fn what_is_missing_from_a_row_has_its_default() {
        let notes: Notes = serde_json::from_str("{}").unwrap();
        assert_eq!(
            to_value(notes).unwrap(),
            to_value(Notes::default()).unwrap()
        );
    }

    #[test]
    fn a_sessions_limits_reach_the_next_host() {
        let stored = to_value(Notes::of_new(Origin::Person, limits(""))).unwrap();
        assert_ne!(stored["limits"], Value::Null);
        let notes: Notes = serde_json::from_value(stored.clone()).unwrap();
        assert_eq!(to_value(notes).unwrap(), stored);
    }
}
