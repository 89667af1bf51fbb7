//! Whether a command that the sandbox denied is run again without it.

use crate::config::ApprovalPolicy;
use crate::protocol::receipt::{Certainty, Gate};

/// A command that fails within this time has had little chance to do anything else.
pub const EARLY_WINDOW_MS: u64 = 150;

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
    pub backend_runs_unsandboxed: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    FailedEarly,
    Succeeded,
    /// Still running when the early window closed.
    Late,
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

pub fn decide(attempt: Attempt) -> Decision {
    let gates = [
        (attempt.ending == Ending::Late, Gate::Late),
        (attempt.ending == Ending::Succeeded, Gate::Succeeded),
        (attempt.was_asked, Gate::AlreadyAsked),
        (!attempt.tool_escalates, Gate::ToolDoesNotEscalate),
        // Ahead of the policy, whose advice to ask for an escalation would lead nowhere.
        (attempt.has_deny_read, Gate::DenyRead),
        (
            attempt.policy == ApprovalPolicy::OnRequest,
            Gate::PolicyOnRequest,
        ),
        (attempt.policy == ApprovalPolicy::Never, Gate::PolicyNever),
        (!attempt.backend_runs_unsandboxed, Gate::BackendCannot),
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
            backend_runs_unsandboxed: true,
        };
        let table = [
            (open, Retry),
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
                    backend_runs_unsandboxed: false,
                    ..open
                },
                Stop(Gate::BackendCannot),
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
