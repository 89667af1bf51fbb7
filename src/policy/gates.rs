//! Whether a command that the sandbox denied is run again without it.

use crate::config::{ApprovalPolicy, Config};
use crate::protocol::receipt::{Certainty, Gate, Outcome};
use crate::protocol::session::{Exit, State, Status};

/// A command that fails within this time has had little chance to do anything else.
const DEFAULT_WINDOW_MS: u64 = 150;

#[derive(Debug, Clone, Copy)]
pub struct Attempt {
    pub ending: Ending,
    pub certainty: Certainty,
    /// A call was held, and the question answered.
    pub was_asked: bool,
    pub may_have_changed_files: bool,
    pub tool_escalates: bool,
    pub policy: ApprovalPolicy,
    pub has_deny_read: bool,
    pub approval: Approval,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    FailedEarly,
    Succeeded,
    /// Still running when the window for a retry closed.
    Late,
    /// The window is open, but it is still running, or was killed.
    Unfinished,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Approval {
    /// Given on a card which said that a retry may follow.
    CoversRetry,
    /// A strict review, a rule, or a command that needed no approval.
    SandboxedOnly,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Decision {
    Retry,
    /// Retry on a fresh approval.
    Review,
    /// Retry if the person agrees, having been told that the first attempt may have had effects.
    AskPerson,
    Stop(Gate),
}

impl Ending {
    pub fn of(status: &Status, window_ms: u64) -> Self {
        match (status.exit, status.state) {
            _ if status.run_ms > window_ms => Self::Late,
            (Some(Exit::Code(0)), _) => Self::Succeeded,
            (Some(_), State::Exited) => Self::FailedEarly,
            _ => Self::Unfinished,
        }
    }
}

/// How long a command can have run, and still be retried.
pub fn window_ms(config: &Config) -> u64 {
    config.sandbox.retry_window_ms.unwrap_or(DEFAULT_WINDOW_MS)
}

/// Whether a call was held, and the question answered.
pub fn was_asked(status: &Status) -> bool {
    status
        .receipts
        .iter()
        .any(|receipt| receipt.outcome != Outcome::Refused)
}

/// Why a denial is not retried that comes to light after the command's own call has returned.
pub fn closed_after_call(status: &Status, window_ms: u64) -> Gate {
    if status.run_ms > window_ms {
        Gate::Late
    } else if was_asked(status) {
        Gate::AlreadyAsked
    } else {
        Gate::Unfinished
    }
}

pub fn decide(attempt: Attempt) -> Decision {
    let gates = [
        (attempt.ending == Ending::Late, Gate::Late),
        (attempt.ending == Ending::Succeeded, Gate::Succeeded),
        (attempt.was_asked, Gate::AlreadyAsked),
        (attempt.ending == Ending::Unfinished, Gate::Unfinished),
        (!attempt.tool_escalates, Gate::ToolDoesNotEscalate),
        // Ahead of the policy, whose advice to ask for an escalation would lead nowhere.
        (attempt.has_deny_read, Gate::DenyRead),
        (
            attempt.policy == ApprovalPolicy::OnRequest,
            Gate::PolicyOnRequest,
        ),
        (attempt.policy == ApprovalPolicy::Never, Gate::PolicyNever),
    ];
    if let Some((_, gate)) = gates.into_iter().find(|(closed, _)| *closed) {
        Decision::Stop(gate)
    } else if attempt.may_have_changed_files || attempt.certainty == Certainty::Inferred {
        Decision::AskPerson
    } else if attempt.approval == Approval::SandboxedOnly {
        Decision::Review
    } else {
        Decision::Retry
    }
}

#[cfg(test)]
mod tests {
    use super::Decision::*;
    use super::*;
    use crate::protocol::receipt::tests::receipt;

    #[test]
    fn only_a_command_that_outran_the_window_is_late() {
        let table = [
            (State::Exited, Some(Exit::Code(1)), 150, Ending::FailedEarly),
            (State::Exited, Some(Exit::Code(1)), 151, Ending::Late),
            (State::Exited, Some(Exit::Code(0)), 8, Ending::Succeeded),
            (State::Running, Some(Exit::Code(1)), 8, Ending::Unfinished),
            (State::Killed, Some(Exit::Signal(9)), 8, Ending::Unfinished),
            (State::Running, None, 8, Ending::Unfinished),
            (State::Running, None, 151, Ending::Late),
        ];
        for (state, exit, run_ms, ending) in table {
            let status = Status {
                state,
                exit,
                run_ms,
                ..Status::default()
            };
            assert_eq!(
                Ending::of(&status, 150),
                ending,
                "{state} after {run_ms} ms"
            );
        }
    }

    #[test]
    fn after_the_call_the_gate_that_is_named_is_a_true_one() {
        let table = [
            (8, Outcome::Declined, Gate::AlreadyAsked),
            (8, Outcome::Refused, Gate::Unfinished),
            (151, Outcome::Refused, Gate::Late),
        ];
        for (run_ms, outcome, gate) in table {
            let status = Status {
                run_ms,
                receipts: vec![receipt(outcome)],
                ..Status::default()
            };
            assert_eq!(closed_after_call(&status, 150), gate);
        }
    }

    #[test]
    fn each_gate_closes_by_itself() {
        let open = Attempt {
            ending: Ending::FailedEarly,
            certainty: Certainty::Confirmed,
            was_asked: false,
            may_have_changed_files: false,
            tool_escalates: true,
            policy: ApprovalPolicy::Untrusted,
            has_deny_read: false,
            approval: Approval::CoversRetry,
        };
        let table = [
            (open, Retry),
            (
                Attempt {
                    ending: Ending::Unfinished,
                    ..open
                },
                Stop(Gate::Unfinished),
            ),
            (
                Attempt {
                    ending: Ending::Late,
                    ..open
                },
                Stop(Gate::Late),
            ),
            (
                Attempt {
                    ending: Ending::Succeeded,
                    ..open
                },
                Stop(Gate::Succeeded),
            ),
            (
                Attempt {
                    was_asked: true,
                    ..open
                },
                Stop(Gate::AlreadyAsked),
            ),
            (
                Attempt {
                    tool_escalates: false,
                    ..open
                },
                Stop(Gate::ToolDoesNotEscalate),
            ),
            (
                Attempt {
                    policy: ApprovalPolicy::OnRequest,
                    ..open
                },
                Stop(Gate::PolicyOnRequest),
            ),
            (
                Attempt {
                    policy: ApprovalPolicy::Never,
                    ..open
                },
                Stop(Gate::PolicyNever),
            ),
            (
                Attempt {
                    has_deny_read: true,
                    ..open
                },
                Stop(Gate::DenyRead),
            ),
            (
                Attempt {
                    approval: Approval::SandboxedOnly,
                    ..open
                },
                Review,
            ),
            (
                Attempt {
                    may_have_changed_files: true,
                    ..open
                },
                AskPerson,
            ),
            (
                Attempt {
                    certainty: Certainty::Inferred,
                    ..open
                },
                AskPerson,
            ),
            (
                Attempt {
                    may_have_changed_files: true,
                    has_deny_read: true,
                    ..open
                },
                Stop(Gate::DenyRead),
            ),
            (
                Attempt {
                    may_have_changed_files: true,
                    approval: Approval::SandboxedOnly,
                    ..open
                },
                AskPerson,
            ),
        ];
        for (attempt, decision) in table {
            assert_eq!(decide(attempt), decision, "{attempt:?}");
        }
    }
}
