//! Gives each operation an id and exactly one response, whatever the host's version. No I/O.
//!
//! A host of version 1 sends no responses, but it performs operations in order. So each is followed
//! by a marker: the revoking of a permission that can't exist, which that host refuses by number.
//! An error that comes before the marker's is the operation's own.

use std::collections::VecDeque;

use serde_json::json;

use crate::protocol::event::Level;
use crate::protocol::host::{Live, Op, OpId, Outcome, Request, Response, Terms, ToClient};
use crate::tools;

const FIRST_VERSION_WITH_RESPONSES: u32 = 2;
/// The number in a marker. Real permissions count from 1.
const MARKER: i64 = i64::MIN;

const HOST_STOPPED: &str = "the conversation's host stopped before it answered";
const NO_TERMS: &str = "the conversation's host is of an earlier release, which can't limit a turn \
    or hold it to a schema; close its windows and stop its sessions, then try again";

pub struct Exchange {
    host_responds: bool,
    last_id: u64,
    /// The oldest first.
    unanswered: VecDeque<Unanswered>,
}

struct Unanswered {
    op_id: OpId,
    /// For a host of version 1: what its next error means.
    next_error: NextError,
    /// For a host of version 1: the outcome if its marker comes next.
    outcome: Outcome,
}

#[derive(Clone, Copy)]
enum NextError {
    Unrelated,
    Refusal,
    /// The host knows what terms are. The earliest hosts pass over them in silence.
    ProbeRefused,
}

impl Exchange {
    pub fn new(host_version: u32) -> Self {
        Self {
            host_responds: host_version >= FIRST_VERSION_WITH_RESPONSES,
            last_id: 0,
            unanswered: VecDeque::new(),
        }
    }

    pub fn host_responds(&self) -> bool {
        self.host_responds
    }

    /// Gives the operation's id, and what to send for it.
    pub fn start(&mut self, op: Op) -> (OpId, Vec<Request>) {
        self.last_id += 1;
        let op_id = OpId(self.last_id);
        let next_error = NextError::after(&op);
        let needs_probe = matches!(next_error, NextError::ProbeRefused);
        self.unanswered.push_back(Unanswered {
            op_id,
            next_error,
            outcome: if needs_probe {
                Outcome::refused(NO_TERMS)
            } else {
                Outcome::Done
            },
        });

        let request = Request {
            op_id: Some(op_id),
            op,
        };
        let requests = if self.host_responds {
            vec![request]
        } else if needs_probe {
            vec![probe(), request, marker()]
        } else {
            vec![request, marker()]
        };
        (op_id, requests)
    }

    /// Gives what the client is to see of a message, if anything.
    pub fn receive(&mut self, message: ToClient) -> Option<ToClient> {
        match message {
            ToClient::Response(response) => {
                let is_answered = |sent: &Unanswered| sent.op_id == response.op_id;
                let index = self.unanswered.iter().position(is_answered)?;
                self.unanswered.remove(index);
                Some(ToClient::Response(response))
            }
            ToClient::Live(Live::Reply {
                level: Level::Error,
                text,
            }) if !self.host_responds => self.interpret_error(text),
            ToClient::Record(mut record) => {
                tools::describe_old(&mut record);
                Some(ToClient::Record(record))
            }
            other => Some(other),
        }
    }

    /// Once the host has gone: refuses the oldest operation that it did not answer.
    pub fn give_up_on_next(&mut self) -> Option<ToClient> {
        let Unanswered { op_id, .. } = self.unanswered.pop_front()?;
        let outcome = Outcome::refused(HOST_STOPPED);
        Some(ToClient::Response(Response { op_id, outcome }))
    }

    fn interpret_error(&mut self, text: String) -> Option<ToClient> {
        if text.starts_with(&format!("There is no permission {MARKER};")) {
            let Unanswered { op_id, outcome, .. } = self.unanswered.pop_front()?;
            return Some(ToClient::Response(Response { op_id, outcome }));
        }

        if let Some(oldest) = self.unanswered.front_mut() {
            match oldest.next_error {
                NextError::Unrelated => {}
                NextError::Refusal => {
                    oldest.next_error = NextError::Unrelated;
                    oldest.outcome = Outcome::refused(text);
                    return None;
                }
                NextError::ProbeRefused => {
                    oldest.next_error = NextError::Refusal;
                    oldest.outcome = Outcome::Done;
                    return None;
                }
            }
        }
        let level = Level::Error;
        Some(ToClient::Live(Live::Reply { level, text }))
    }
}

impl NextError {
    fn after(op: &Op) -> Self {
        match op {
            Op::Terms(terms) if *terms != Terms::default() => Self::ProbeRefused,
            Op::Configure { .. }
            | Op::ConfigureForNow { .. }
            | Op::Submit(_)
            | Op::Revoke { .. }
            | Op::Retry
            | Op::Compact
            | Op::Undo => Self::Refusal,
            // These are never refused, or only after their marker.
            _ => Self::Unrelated,
        }
    }
}

fn marker() -> Request {
    Request {
        op_id: None,
        op: Op::Revoke { number: MARKER },
    }
}

/// Terms that any host which reads them refuses.
fn probe() -> Request {
    Request {
        op_id: None,
        op: Op::Terms(Terms {
            output_schema: Some(json!({"type": 0})),
            ..Terms::default()
        }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MARKED: &str = "There is no permission -9223372036854775808; /permissions lists them";

    fn error(text: &str) -> ToClient {
        ToClient::Live(Live::Reply {
            level: Level::Error,
            text: text.to_owned(),
        })
    }

    fn response(id: u64, outcome: Outcome) -> ToClient {
        let op_id = OpId(id);
        ToClient::Response(Response { op_id, outcome })
    }

    #[test]
    fn the_errors_of_a_version_1_host_become_one_response() {
        let configure = || Op::Configure { overrides: vec![] };
        let limit = || {
            Op::Terms(Terms {
                max_steps: Some(1),
                ..Terms::default()
            })
        };
        let done = || response(1, Outcome::Done);
        let refused = |reason| response(1, Outcome::refused(reason));
        let cases = [
            (configure(), vec![MARKED], vec![done()]),
            (configure(), vec!["Bad", MARKED], vec![refused("Bad")]),
            (
                configure(),
                vec![MARKED, "Late"],
                vec![done(), error("Late")],
            ),
            (
                Op::Diff,
                vec!["Other", MARKED],
                vec![error("Other"), done()],
            ),
            (Op::Terms(Terms::default()), vec![MARKED], vec![done()]),
            (limit(), vec!["Probe", MARKED], vec![done()]),
            (limit(), vec!["Probe", "Bad", MARKED], vec![refused("Bad")]),
            (limit(), vec![MARKED], vec![refused(NO_TERMS)]),
        ];
        for (op, errors, expected) in cases {
            let mut exchange = Exchange::new(1);
            exchange.start(op);

            let seen = errors
                .iter()
                .filter_map(|text| exchange.receive(error(text)));
            assert_eq!(seen.collect::<Vec<_>>(), expected, "{errors:?}");
            assert_eq!(exchange.give_up_on_next(), None);
        }
    }

    #[test]
    fn each_operation_is_answered_once_even_if_the_host_stops() {
        let mut exchange = Exchange::new(2);
        assert_eq!(exchange.start(Op::Diff).1.len(), 1);
        exchange.start(Op::Interrupt);

        let second = response(2, Outcome::Done);
        assert_eq!(exchange.receive(second.clone()), Some(second.clone()));
        assert_eq!(exchange.receive(second), None);

        let first = response(1, Outcome::refused(HOST_STOPPED));
        assert_eq!(exchange.give_up_on_next(), Some(first));
        assert_eq!(exchange.give_up_on_next(), None);
    }
}
