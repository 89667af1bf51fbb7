//! Who started a session, and who stopped it.

use serde::{Deserialize, Serialize};

use crate::protocol::AgentId;

/// Who started a session.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    #[default]
    MainAgent,
    SubAgent(AgentId),
    Person,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Control {
    origin: Origin,
    stopped_by_person: bool,
}

impl Origin {
    pub fn agent(self) -> Option<AgentId> {
        match self {
            Self::SubAgent(agent) => Some(agent),
            Self::MainAgent | Self::Person => None,
        }
    }
}

impl Control {
    pub fn new(origin: Origin) -> Self {
        Self {
            origin,
            stopped_by_person: false,
        }
    }

    pub fn origin(&self) -> Origin {
        self.origin
    }

    pub fn stop_for_person(&mut self) {
        self.stopped_by_person = true;
    }

    pub fn was_stopped_by_person(&self) -> bool {
        self.stopped_by_person
    }
}
