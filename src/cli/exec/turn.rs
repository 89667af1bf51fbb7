//! Which of a conversation's events are the script's own. No I/O.

use crate::protocol::SessionId;
use crate::protocol::event::{Event, Record, TurnOutcome};
use crate::protocol::model::Message;

#[derive(Debug, Clone, PartialEq)]
pub enum Stage {
    /// The host has not recorded the message yet.
    Unrecorded,
    /// It waits for the next step of a running turn.
    Queued,
    /// The person took back the waiting messages.
    TakenBack,
    /// The model has been given the message.
    Begun,
    Ended(TurnOutcome),
}

/// The turn that takes the script's message.
pub struct Turn {
    message: Message,
    stage: Stage,
    /// The turn was started for this message, and has been given no other.
    is_own: bool,
    own_sessions: Vec<SessionId>,
    answer: String,
}

impl Turn {
    pub fn new(message: Message) -> Self {
        Self {
            message,
            stage: Stage::Unrecorded,
            is_own: false,
            own_sessions: Vec::new(),
            answer: String::new(),
        }
    }

    pub fn message(&self) -> &Message {
        &self.message
    }

    pub fn stage(&self) -> &Stage {
        &self.stage
    }

    /// Not the person's `!` commands, nor what the model started once the person had a part in it.
    pub fn own_sessions(&self) -> &[SessionId] {
        &self.own_sessions
    }

    pub fn answer(&self) -> &str {
        &self.answer
    }

    pub fn follow(&mut self, record: &Record) {
        if let Event::SessionStarted { session, call_id } = &record.event
            && call_id.is_some()
            && self.is_own
        {
            self.own_sessions.push(session.id);
        }
        if record.agent.is_none() {
            self.follow_main_agent(&record.event);
        }
    }

    fn follow_main_agent(&mut self, event: &Event) {
        match (&self.stage, event) {
            (Stage::Unrecorded, Event::Queued(message)) if message.came_as(&self.message) => {
                self.stage = Stage::Queued;
            }
            (Stage::Unrecorded | Stage::Queued, Event::UserMessage(message))
                if message.came_as(&self.message) =>
            {
                self.stage = Stage::Begun;
            }
            (_, Event::UserMessage(_)) => self.is_own = false,
            (Stage::Queued | Stage::Begun, Event::TurnStarted) => self.is_own = true,
            (Stage::Queued, Event::QueueEmptied) => self.stage = Stage::TakenBack,
            (Stage::Begun, Event::Assistant(reply)) if reply.calls.is_empty() => {
                self.answer.clone_from(&reply.text);
            }
            (Stage::Begun, Event::TurnEnded { outcome }) => {
                self.stage = Stage::Ended(outcome.clone());
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// One word for each event. A digit is a session that the model starts, and `!` the person's.
    fn after(events: &str) -> Turn {
        let session = |id: u32| {
            json!({"id": id, "command": "", "state": "running", "tty": false, "conversation": "c",
                "cwd": "/", "sandboxed": false, "exit": null, "started_ms": 0})
        };
        let mut turn = Turn::new("mine".to_owned().into());
        for word in events.split(' ') {
            let event = match word {
                "mine" | "theirs" => json!({"type": "user_message", "text": word}),
                "queued" => json!({"type": "queued", "text": "mine"}),
                "emptied" => json!({"type": "queue_emptied"}),
                "start" => json!({"type": "turn_started"}),
                "end" => json!({"type": "turn_ended", "outcome": {"status": "completed"}}),
                "!" => json!({"type": "session_started", "session": session(9)}),
                id => {
                    let session = session(id.parse().unwrap());
                    json!({"type": "session_started", "session": session, "call_id": "call"})
                }
            };
            turn.follow(&Record {
                seq: 0,
                time_ms: 0,
                agent: None,
                event: serde_json::from_value(event).unwrap(),
            });
        }
        turn
    }

    #[test]
    fn a_script_owns_only_what_was_started_for_its_message_alone() {
        const ENDED: Stage = Stage::Ended(TurnOutcome::Completed);
        let cases: [(&str, Stage, &[u32]); 6] = [
            ("mine start 1 ! 2 end", ENDED, &[1, 2]),
            ("mine start 1 theirs emptied 2 end", ENDED, &[1]),
            ("theirs start 1 queued mine emptied 2 end", ENDED, &[]),
            ("queued 1 end start mine emptied 2", Stage::Begun, &[2]),
            ("queued end start theirs mine emptied 1", Stage::Begun, &[]),
            ("queued emptied end", Stage::TakenBack, &[]),
        ];
        for (events, stage, sessions) in cases {
            let turn = after(events);
            let own: Vec<u32> = turn.own_sessions().iter().map(|id| id.0).collect();
            assert_eq!(own, sessions, "{events}");
            assert_eq!(*turn.stage(), stage, "{events}");
        }
    }
}
