//! Outcomes for results that an earlier release stored without one, so that they can be trimmed too.

use std::collections::HashMap;

use crate::protocol::event::Event;
use crate::protocol::model::ToolResult;
use crate::protocol::tool::Outcome;
use crate::protocol::{CallId, SessionId};

/// What other events have shown of the calls that are open.
#[derive(Default)]
pub struct OldResults(HashMap<CallId, Source>);

enum Source {
    File,
    Session { session: SessionId, is_screen: bool },
}

impl OldResults {
    pub fn take(&mut self, event: &Event) {
        match event {
            Event::Assistant(reply) => {
                for call in reply.calls.iter().filter(|call| call.name == "read_file") {
                    self.0.insert(call.id.clone(), Source::File);
                }
            }
            Event::SessionReport { session, report } => {
                if let Some(call) = &report.call_id {
                    let source = Source::Session {
                        session: *session,
                        is_screen: report.is_screen,
                    };
                    self.0.insert(call.clone(), source);
                }
            }
            _ => {}
        }
    }

    pub fn complete(&mut self, result: &ToolResult) -> ToolResult {
        let mut result = result.clone();
        let source = self.0.remove(&result.call_id);
        if result.outcome.is_none() {
            result.outcome = source.map(|source| source.outcome(&result.text));
        }
        result
    }
}

impl Source {
    fn outcome(self, text: &str) -> Outcome {
        let Self::Session { session, is_screen } = self else {
            return Outcome::File;
        };
        let (facts, _) = text.split_once("Output:\n").unwrap_or_default();
        Outcome::Session {
            session,
            facts: facts.lines().map(String::from).collect(),
            is_screen,
        }
    }
}
