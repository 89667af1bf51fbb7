//! What a host asks of the machine that its commands run on, and the stream to one that is far away.

use std::path::PathBuf;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::changes::{Done, Job};
use super::guidance::{Guidance, Wanted};
use super::keeper::{FromKeeper, ToKeeper};
use super::receipt::Grant;
use super::sandbox::{Abilities, Profile};
use super::session::{Env, LogPosition, Spec, Status};
use super::{TunnelId, base64_bytes};

/// Each can be asked again, and then does nothing twice.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Query {
    #[serde(rename = "site")]
    Info,
    Sandbox {
        grants: Vec<Grant>,
    },
    LoginShell,
    Look {
        paths: Vec<PathBuf>,
    },
    Files,
    Changes {
        job: Job,
    },
    Guidance {
        wanted: Wanted,
    },
}

/// To the [`Query`] of the same name. It has no tag on the wire, so no two may have the same form.
#[derive(Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Answer {
    Info(Box<MachineInfo>),
    Sandbox(Readiness),
    LoginShell(Option<ShellState>),
    Look(Vec<Found>),
    Files {
        files: Vec<String>,
    },
    Changes(Done),
    Guidance {
        guidance: Guidance,
    },
    /// From a later release. Were it skipped, the asker would go on waiting.
    #[serde(skip_serializing)]
    Unreadable(IgnoredAny),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct MachineInfo {
    pub workspace: PathBuf,
    pub home: PathBuf,
    pub os: String,
    pub shell: String,
    /// What runs perch itself there.
    pub binary: String,
    pub env: Env,
    /// The project's instruction files, from the repository's root down.
    pub instructions: Vec<(PathBuf, String)>,
    /// Those that the model may use by itself.
    pub skills: Vec<Skill>,
    pub warnings: Vec<String>,
    /// False for an earlier release, which would pass over those queries in silence.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub knows_changes: bool,
    /// It gives net diffs, and takes back hunks.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub knows_hunks: bool,
    /// The rest of what was found. `None` from an earlier release, which takes no query for more.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub guidance: Option<Guidance>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Skill {
    pub name: String,
    pub description: String,
    pub file: PathBuf,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Readiness {
    NotWanted,
    /// Holds the reasons.
    Unavailable(String),
    Ready(Box<Ready>),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Ready {
    pub abilities: Abilities,
    /// For a command that starts now.
    pub profile: Profile,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct ShellState {
    pub cwd: PathBuf,
    pub env: Env,
    /// Restores the functions and aliases.
    pub script: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Found {
    /// With links followed.
    pub path: PathBuf,
    pub is_folder: bool,
    pub is_file: bool,
}

/// What follows the opening. A channel is one connection to one keeper.
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum ToServer {
    Ask {
        id: u64,
        query: Query,
    },
    /// With a spec, starts the session unless it has been started. `mirrored` bytes of its
    /// output have arrived.
    Join {
        channel: u64,
        session: String,
        spec: Option<Box<Spec>>,
        mirrored: u64,
    },
    Send {
        channel: u64,
        message: ToKeeper,
    },
    Close {
        channel: u64,
    },
    /// All of an ended session has arrived.
    Forget {
        session: String,
    },
    Ping,
    /// Opens a tunnel to a port of the server's loopback, at which a session is published.
    Connect {
        tunnel: TunnelId,
        port: u16,
    },
    Flow {
        tunnel: TunnelId,
        flow: Flow,
    },
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum FromServer {
    Hello {
        version: u32,
        release: String,
        /// False for an earlier release, which would pass over a `Connect` in silence.
        #[serde(default)]
        forwards_ports: bool,
    },
    Refused {
        reason: String,
    },
    Answer {
        id: u64,
        answer: Result<Answer, String>,
    },
    /// A status comes after all the output that it counts.
    Message {
        channel: u64,
        message: FromKeeper,
    },
    /// `after_gap` is where it starts, when what came before is no longer kept.
    Output {
        session: String,
        after_gap: Option<LogPosition>,
        #[serde(with = "base64_bytes")]
        bytes: Vec<u8>,
    },
    Ended {
        session: String,
        status: Box<Status>,
    },
    Pong,
    Flow {
        tunnel: TunnelId,
        flow: Flow,
    },
}

/// What passes through a tunnel, either way.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Flow {
    Data {
        #[serde(with = "base64_bytes")]
        bytes: Vec<u8>,
    },
    /// One `Data` has left the link.
    Arrived,
    /// One `Data` has been written to the program that it was for.
    Taken,
    /// No more `Data` comes this way.
    End,
    /// The connection was refused, or has broken.
    Reset,
}

/// From `perch acp`, to the helper that stands for a command in the editor's terminal.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FromEditor {
    Output(String),
    Exit(u8),
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_answer_is_told_by_its_form_and_written_as_it_was_read() {
        let found = json!({"path": "/a", "is_folder": true, "is_file": false});
        let info = json!({
            "workspace": "/w", "home": "/h", "os": "linux", "shell": "sh", "binary": "perch",
            "env": {}, "instructions": [], "skills": [], "warnings": [],
        });
        let cases = [
            (info, "Info"),
            (json!("not_wanted"), "Sandbox"),
            (json!({"unavailable": "no namespaces"}), "Sandbox"),
            (json!(null), "LoginShell"),
            (json!({"cwd": "/", "env": {}, "script": ""}), "LoginShell"),
            (json!([]), "Look"),
            (json!([found, found, found]), "Look"),
            (json!({"files": ["a"]}), "Files"),
            (json!({"guidance": Guidance::default()}), "Guidance"),
            (json!({"diff": ""}), "Changes"),
            (json!({"checkpointed": null}), "Changes"),
        ];
        for (wire, kind) in cases {
            let answer = Answer::deserialize(&wire).unwrap();
            assert!(format!("{answer:?}").starts_with(kind), "{answer:?}");
            assert_eq!(serde_json::to_value(answer).unwrap(), wire);
        }

        let unknown = Answer::deserialize(json!({"ready": "in a later form"}));
        assert!(matches!(unknown, Ok(Answer::Unreadable(_))));
    }
}
