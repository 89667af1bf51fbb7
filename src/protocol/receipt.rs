//! A receipt: what the sandbox refused, by which rule, and what happened next.

use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::ConversationId;
use super::text::one_line;

/// Longer than any real path, so only a hostile name is cut.
const MAX_SHOWN_CHARS: usize = 1024;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Receipt {
    #[serde(flatten)]
    pub denial: Denial,
    pub certainty: Certainty,
    pub outcome: Outcome,
    /// How many refusals this stands for; the target is the first of them.
    pub count: u64,
    pub retry: Option<Retry>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Denial {
    pub operation: Operation,
    /// A resolved path, or `host:port`.
    pub target: String,
    pub program: Option<String>,
    pub rule: Rule,
    /// The narrowest grant that would allow it, if any can.
    pub grant: Option<Grant>,
    /// The lines that a write to one of git's own files would add or remove.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub change: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Operation {
    Write,
    Create,
    Remove,
    Rename,
    /// Mode, owner, times or attributes.
    Change,
    Read,
    Connect,
    Signal,
    /// A device, memory or processes.
    Use,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Rule {
    OutsideWritableRoots,
    GitFolder,
    PerchState,
    DenyRead,
    HostNotAllowed,
    PrivateAddress,
    BypassesProxy,
    OutsideSocket,
    Credential,
    GitControl,
    Datagram,
    OutsideProcess,
    Device,
    Privilege,
    NestedSandbox,
    MemoryLimit,
    ProcessLimit,
    UndoLimit,
    NoCopy,
    OtherTurn,
    OutsideContainer,
    NoNetwork,
    NodePipe,
    PrivateFolder,
    NeedsFullToken,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Grant {
    Folder(PathBuf),
    File(PathBuf),
    /// In the form of an `allow_hosts` entry.
    Host(String),
    /// All of a git folder but what can make git run a program.
    Git(PathBuf),
    /// A path, or [`SSH_AGENT`].
    Socket(PathBuf),
    /// A key or a file of tokens.
    Read(PathBuf),
    /// Changing files of which no copy can be kept.
    BeyondUndo,
    /// Changing files that this conversation's running turn has changed.
    SharedWith(ConversationId),
}

impl Grant {
    /// It guards nothing but the person's work, so with no person to ask, the call goes on.
    pub fn is_courtesy(&self) -> bool {
        matches!(self, Self::BeyondUndo | Self::SharedWith(_))
    }
}

/// Stands for the socket of the person's ssh-agent, whose path changes with each login.
pub const SSH_AGENT: &str = "ssh-agent";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Certainty {
    /// The witness or the proxy saw the call.
    Confirmed,
    /// Guessed from the exit code and the output.
    Inferred,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// Failed with no answer from anybody.
    Refused,
    /// Held, and then failed on a no.
    Declined,
    /// Held, and then carried out on a yes.
    Granted,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Retry {
    Unsandboxed,
    WithGrant,
    NotRetried(Gate),
}

/// Why a denied command was not run again.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Gate {
    Late,
    Succeeded,
    AlreadyAsked,
    Unfinished,
    ToolDoesNotEscalate,
    PolicyOnRequest,
    PolicyNever,
    DenyRead,
    NotApproved,
    PlanMode,
}

impl Receipt {
    pub fn new(denial: Denial, certainty: Certainty, outcome: Outcome) -> Self {
        Self {
            denial,
            certainty,
            outcome,
            count: 1,
            retry: None,
        }
    }

    pub fn is_denial(&self) -> bool {
        self.outcome != Outcome::Granted
    }

    /// The first line, as what happened and the details after it.
    pub fn headline(&self) -> (String, String) {
        let verdict = if self.is_denial() { "denied" } else { "held" };
        let action = format!("Sandbox {verdict}: {}", self.denial.action());

        let by = match &self.denial.program {
            Some(name) => format!("by {}; ", one_line(name, 40)),
            None => String::new(),
        };
        let certainty = match self.certainty {
            Certainty::Confirmed => "confirmed",
            Certainty::Inferred => "inferred",
        };
        let mut details = format!(" ({by}{}; {certainty})", self.denial.rule);
        if self.count > 1 {
            details += &format!(", and {} more like it", self.count - 1);
        }
        (action, details)
    }

    /// The words that both the person and the model read. The first line stands alone.
    pub fn lines(&self) -> Vec<String> {
        let (action, details) = self.headline();
        let retry = self.retry.map(|retry| retry.to_string());
        let grant = self.denial.grant.as_ref().map(|grant| match self.outcome {
            Outcome::Refused => format!("Narrowest grant: {grant}"),
            Outcome::Declined => format!("Asked for {grant}, and the answer was no."),
            Outcome::Granted => format!("Granted {grant}; the same process carried on."),
        });

        let mut lines = vec![action + &details];
        if self.outcome == Outcome::Declined {
            // Plan mode says no without asking anyone.
            lines.extend(grant.filter(|_| self.retry != Some(Retry::NotRetried(Gate::PlanMode))));
            lines.extend(retry);
        } else {
            lines.extend(retry);
            lines.extend(grant);
        }
        lines
    }
}

impl Denial {
    pub fn new(operation: Operation, target: impl fmt::Display, rule: Rule) -> Self {
        Self {
            operation,
            target: target.to_string(),
            program: None,
            rule,
            grant: None,
            change: None,
        }
    }

    pub fn with_grant(mut self, grant: impl Into<Option<Grant>>) -> Self {
        self.grant = grant.into();
        self
    }

    /// "write /home/me/.bashrc".
    pub fn action(&self) -> String {
        let verb = match self.operation {
            Operation::Write => "write",
            Operation::Create => "create",
            Operation::Remove => "remove",
            Operation::Rename => "rename",
            Operation::Change => "change",
            Operation::Read => "read",
            Operation::Connect => "connect",
            Operation::Signal => "signal",
            Operation::Use => "use",
        };
        format!("{verb} {}", one_line(&self.target, MAX_SHOWN_CHARS))
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::OutsideWritableRoots => "outside the writable roots",
            Self::GitFolder => "the git folder is read-only",
            Self::PerchState => "perch's own files are out of reach",
            Self::DenyRead => "listed in deny_read",
            Self::HostNotAllowed => "not in allow_hosts",
            Self::PrivateAddress => "a loopback or private address needs its own grant",
            Self::BypassesProxy => "the only way out is the proxy in HTTP_PROXY",
            Self::OutsideSocket => "the socket belongs to a program outside the sandbox",
            Self::Credential => "keys and tokens are hidden",
            Self::GitControl => "it could make git run a program",
            Self::Datagram => "UDP does not leave the sandbox",
            Self::OutsideProcess => "the process is outside the sandbox",
            Self::Device => "not in devices",
            Self::Privilege => "root has no special powers in the sandbox",
            Self::NestedSandbox => "under Landlock a program can't have a sandbox of its own",
            Self::MemoryLimit => "memory_limit was reached, so the session was ended",
            Self::ProcessLimit => "process_limit was reached, so the session was ended",
            Self::UndoLimit => "undo_limit has no room for a copy",
            Self::NoCopy => "no copy could be made for undo",
            Self::OtherTurn => "another conversation's running turn has changed it",
            Self::OutsideContainer => "outside the AppContainer's folders and readable_roots",
            Self::NeedsFullToken => "it does not work in a Windows sandbox",
            Self::NoNetwork => "an AppContainer has no network",
            Self::NodePipe => {
                "in a Windows sandbox Node can capture a child's output only with a Sync call"
            }
            Self::PrivateFolder => {
                "a folder of mode 0o700 shuts the sandbox out; run Python without -I, -E and -S"
            }
        })
    }
}

impl fmt::Display for Grant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (access, target) = match self {
            Self::Folder(path) => ("writing in", path.to_string_lossy()),
            Self::File(path) => ("writing the file", path.to_string_lossy()),
            Self::Host(host) => ("connecting to", host.into()),
            Self::Git(path) => ("committing in", path.to_string_lossy()),
            Self::Socket(path) => ("using", path.to_string_lossy()),
            Self::Read(path) => ("reading", path.to_string_lossy()),
            Self::BeyondUndo => ("changing files", "beyond undo".into()),
            Self::SharedWith(other) => ("changing the files of conversation", (&other.0).into()),
        };
        write!(f, "{access} {}", one_line(&target, MAX_SHOWN_CHARS))
    }
}

impl fmt::Display for Retry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let gate = match self {
            Self::Unsandboxed => return f.write_str("Retried once without the sandbox."),
            Self::WithGrant => return f.write_str("Run again with the grant."),
            Self::NotRetried(gate) => gate,
        };
        let reason = match gate {
            Gate::Late => "the command had been running for a while.",
            Gate::Succeeded => "the command did not fail.",
            Gate::AlreadyAsked => "the question was already answered.",
            Gate::Unfinished => "the command had not ended by itself when the call returned.",
            Gate::ToolDoesNotEscalate => "this tool never leaves the sandbox.",
            Gate::PolicyOnRequest => {
                "the approval policy is on-request. Ask with sandbox_permissions if the task needs it."
            }
            Gate::PolicyNever => "the approval policy is never.",
            Gate::DenyRead => "deny_read is set, so nothing leaves the sandbox.",
            Gate::NotApproved => "no approval covers a second run.",
            Gate::PlanMode => "plan mode is on.",
        };
        write!(f, "Not retried: {reason}")
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;

    pub fn grant() -> Grant {
        Grant::Folder("/data".into())
    }

    pub fn receipt(outcome: Outcome) -> Receipt {
        let mut denial = Denial::new(Operation::Write, "/data/f", Rule::OutsideWritableRoots)
            .with_grant(grant());
        denial.program = Some("tee".to_owned());
        Receipt::new(denial, Certainty::Confirmed, outcome)
    }

    #[test]
    fn a_receipt_tells_what_happened_in_order() {
        let declined = Receipt {
            count: 3,
            retry: Some(Retry::NotRetried(Gate::AlreadyAsked)),
            ..receipt(Outcome::Declined)
        };
        let expected = [
            "Sandbox denied: write /data/f (by tee; outside the writable roots; confirmed), \
             and 2 more like it",
            "Asked for writing in /data, and the answer was no.",
            "Not retried: the question was already answered.",
        ];
        assert_eq!(declined.lines(), expected);
    }
}
