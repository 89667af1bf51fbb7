//! How a far session's ports reach the person, and the words for that.

use serde::{Deserialize, Serialize};

use super::session::Port;

/// How many ports one link can have open on the person's machine.
pub const MAX_FORWARDED: usize = 32;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Forwarding {
    /// Over the link.
    Carried,
    ServerTooOld,
}

impl Port {
    /// `outside` is the port on the person's loopback that leads to it.
    pub fn at(number: u16, outside: Option<u16>) -> Self {
        Self {
            number,
            published: outside == Some(number),
            moved_to: outside.filter(|outside| *outside != number),
        }
    }

    pub fn outside(self) -> Option<u16> {
        self.published.then_some(self.number).or(self.moved_to)
    }
}

impl Forwarding {
    /// For the model, whose commands run on the far machine.
    pub fn describe(self, port: Port) -> String {
        let number = port.number;
        match port.outside() {
            Some(outside) => format!(
                "Listening on port {number}, forwarded to localhost:{outside} on the person's \
                 machine. Your commands reach it at {number}."
            ),
            None => self.failure(port),
        }
    }

    pub fn failure(self, port: Port) -> String {
        let why = match self {
            Self::Carried => format!(
                "no port could be opened for it, and at most {MAX_FORWARDED} are. Stop another \
                 server, or use another port"
            ),
            Self::ServerTooOld => {
                "the perch on that machine is too old. Install this release there".to_owned()
            }
        };
        format!("Port {} is not forwarded: {why}.", port.number)
    }
}
