//! The wording of every question. A card says exactly what each answer allows.

use std::path::Path;

use crate::policy::grants;
use crate::protocol::SessionId;
use crate::protocol::approval::{Answer, Choice, CommandMatch, Kind, Permission, Question};
use crate::protocol::receipt::{Certainty, Denial, Grant, Receipt};
use crate::protocol::session::{Changes, SessionInfo};
use crate::sandbox::warden::link::Unavailable;

const OUTSIDE: &str =
    "Outside the sandbox it can read and change all that you can, and use the network.";

/// What a command would run as, and where.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub text: &'a str,
    pub cwd: &'a Path,
    pub session: Option<SessionId>,
}

/// How a command that is being approved will be confined.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Confined {
    Always,
    UnlessRefusedAtOnce,
    Never,
}

impl<'a> From<&'a SessionInfo> for Subject<'a> {
    fn from(info: &'a SessionInfo) -> Self {
        Self {
            text: &info.command,
            cwd: &info.cwd,
            session: Some(info.id),
        }
    }
}

fn question(
    kind: Kind,
    title: &str,
    subject: Subject,
    once: &str,
    remembered: Option<String>,
    no: &str,
) -> Question {
    let mut choices = vec![(Answer::Once, once.to_owned())];
    if let Some(what) = remembered {
        choices.push((
            Answer::Conversation,
            format!("allow {what} in this conversation"),
        ));
        choices.push((
            Answer::Project,
            format!("always allow {what} in this project"),
        ));
    }
    choices.push((Answer::No, no.to_owned()));
    Question {
        kind,
        title: title.to_owned(),
        subject: subject.text.to_owned(),
        cwd: subject.cwd.to_owned(),
        session: subject.session,
        reason: None,
        warnings: Vec::new(),
        choices: choices
            .into_iter()
            .map(|(answer, effect)| Choice { answer, effect })
            .collect(),
    }
}

fn listed(matches: &[CommandMatch]) -> Option<String> {
    (!matches.is_empty()).then(|| {
        matches
            .iter()
            .map(CommandMatch::to_string)
            .collect::<Vec<_>>()
            .join(" and ")
    })
}

pub fn command(
    subject: Subject,
    confined: Confined,
    unknown: &[CommandMatch],
    reason: Option<String>,
) -> Question {
    let once = if confined == Confined::Never {
        "run it once, with no sandbox"
    } else {
        "run it in the sandbox"
    };
    let retry = "If the sandbox refuses it at once, before it has changed anything, a yes also lets it run once more outside the sandbox.";
    Question {
        reason: reason.or_else(|| Some(format!("No rule allows {}.", listed(unknown)?))),
        warnings: (confined == Confined::UnlessRefusedAtOnce)
            .then(|| retry.to_owned())
            .into_iter()
            .collect(),
        ..question(
            Kind::Command,
            "Run this command?",
            subject,
            once,
            listed(unknown),
            "don't run it",
        )
    }
}

pub fn escalation(subject: Subject, unknown: &[CommandMatch], reason: Option<String>) -> Question {
    let remembered = listed(unknown).map(|commands| format!("{commands} outside the sandbox"));
    Question {
        reason,
        warnings: vec![OUTSIDE.to_owned()],
        ..question(
            Kind::Escalation,
            "Run this outside the sandbox?",
            subject,
            "run it once outside the sandbox",
            remembered,
            "don't run it",
        )
    }
}

pub fn hold(subject: Subject, denial: &Denial, grant: &Grant, home: &Path) -> Question {
    let once = format!("allow {grant} until this command ends");
    let program = denial.program.as_deref().unwrap_or("The command");
    Question {
        reason: Some(format!(
            "{program} is paused: {}. A yes lets it carry on; nothing runs twice.",
            denial.rule
        )),
        warnings: grants::stakes(home, grant, denial.rule),
        ..question(
            Kind::Hold,
            &format!(
                "Let it {}?",
                denial.action().replacen("connect", "connect to", 1)
            ),
            subject,
            &once,
            Some(grant.to_string()),
            "fail this call; the command goes on",
        )
    }
}

/// With no grant, the second run is outside the sandbox.
pub fn rerun(
    subject: Subject,
    receipt: &Receipt,
    grant: Option<&Grant>,
    changes: &Changes,
    home: &Path,
) -> Question {
    let effects = match changes.paths.as_slice() {
        _ if !changes.witnessed => Some(
            "What the first attempt changed is not known. It is not undone, and may happen twice."
                .to_owned(),
        ),
        [] => None,
        paths => Some(format!(
            "The first attempt already changed {}. That is not undone, and may happen twice.",
            paths.join(", ")
        )),
    };
    let guess = (receipt.certainty == Certainty::Inferred)
        .then(|| "The denial is only inferred from the output.".to_owned());
    let (title, once, stakes) = match grant {
        Some(grant) => (
            "Run it again with a grant?",
            format!("run it again from the start, {grant}"),
            grants::stakes(home, grant, receipt.denial.rule),
        ),
        None => (
            "Run it again outside the sandbox?",
            "run it again from the start, outside the sandbox".to_owned(),
            vec![OUTSIDE.to_owned()],
        ),
    };
    let unreachable = grant.map(|_| {
        "With no witness, a grant can't reach a command that is already running.".to_owned()
    });
    Question {
        reason: receipt.lines().into_iter().next(),
        warnings: [unreachable, effects, guess]
            .into_iter()
            .flatten()
            .chain(stakes)
            .collect(),
        ..question(
            Kind::Rerun,
            title,
            subject,
            &once,
            grant.map(Grant::to_string),
            "leave it as it ended",
        )
    }
}

pub fn input(session: &SessionInfo, text: &str) -> Question {
    let subject = Subject {
        text,
        ..session.into()
    };
    let mut card = question(
        Kind::Input,
        "Send this to a session outside the sandbox?",
        subject,
        "send it",
        None,
        "don't send it",
    );
    card.choices.insert(
        1,
        Choice {
            answer: Answer::Conversation,
            effect: format!("allow all input to session {}", session.id),
        },
    );
    Question {
        reason: Some(format!("Session {} is not sandboxed.", session.label())),
        ..card
    }
}

pub fn edit(diff: &str, cwd: &Path) -> Question {
    let subject = Subject {
        text: diff,
        cwd,
        session: None,
    };
    question(
        Kind::Edit,
        "Make this change?",
        subject,
        "make it",
        Some("all edits that the sandbox permits".to_owned()),
        "don't make it",
    )
}

pub fn tool(tool: &Permission, arguments: &str, cwd: &Path) -> Question {
    let subject = Subject {
        text: arguments,
        cwd,
        session: None,
    };
    let card = question(
        Kind::Tool,
        &format!("Call {tool}?"),
        subject,
        "call it once",
        Some("this tool with any arguments".to_owned()),
        "don't call it",
    );
    Question {
        warnings: vec!["An MCP server runs outside the sandbox.".to_owned()],
        ..card
    }
}

pub fn trust(settings: &str, cwd: &Path) -> Question {
    let subject = Subject {
        text: settings,
        cwd,
        session: None,
    };
    let card = question(
        Kind::Trust,
        "Use this repository's settings?",
        subject,
        "use exactly these in this project; a change is asked about again",
        None,
        "don't use them",
    );
    Question { warnings: vec!["Settings can run programs outside the sandbox, turn it off, and send your keys and code to another server.".to_owned()], ..card }
}

pub fn no_sandbox(unavailable: &Unavailable, cwd: &Path) -> Question {
    let subject = Subject {
        text: &unavailable.0,
        cwd,
        session: None,
    };
    let mut card = question(
        Kind::NoSandbox,
        "No sandbox works on this machine. Go on without one?",
        subject,
        "",
        Some("commands with no sandbox".to_owned()),
        "run no commands",
    );
    // A yes for one command would bring this question back with each.
    card.choices.remove(0);
    Question {
        reason: Some("`perch doctor` says how to get one.".to_owned()),
        warnings: vec![OUTSIDE.replace("it can", "a command can")],
        ..card
    }
}

pub fn undo(plan: &str, warnings: Vec<String>, cwd: &Path) -> Question {
    let subject = Subject {
        text: plan,
        cwd,
        session: None,
    };
    Question {
        warnings,
        ..question(
            Kind::Undo,
            "Take back the last turn's changes?",
            subject,
            "make these changes",
            None,
            "leave the files as they are",
        )
    }
}
