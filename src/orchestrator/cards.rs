//! The wording of every question. A card says exactly what each answer allows.

mod changes;
mod hold;

use std::path::Path;

pub use changes::{apply, hand_back, overlap, undo};
pub(super) use hold::hold;

use crate::policy::grants;
use crate::policy::limits::Excess;
use crate::protocol::SessionId;
use crate::protocol::approval::{Answer, Choice, CommandMatch, Kind, Permission, Question};
use crate::protocol::receipt::{Certainty, Grant, Receipt};
use crate::protocol::session::{Changes, SessionInfo};
use crate::sandbox::warden::link::Unavailable;

const OUTSIDE: &str = "It can then read and change all that you can, and use the network.";

/// What a command would run as, and where.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub(super) text: &'a str,
    pub(super) cwd: &'a Path,
    pub(super) session: Option<SessionId>,
}

/// How a command that is being approved will be confined.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Confined {
    Always,
    UnlessRefusedAtOnce,
    Never,
}

impl<'a> Subject<'a> {
    pub fn outside_session(text: &'a str, cwd: &'a Path) -> Self {
        Self {
            text,
            cwd,
            session: None,
        }
    }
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

/// A card that is being written. Its answers are offered in the order in which they are added.
struct Draft(Question);

impl Draft {
    fn new(kind: Kind, title: &str, subject: Subject) -> Self {
        Self(Question {
            kind,
            title: title.to_owned(),
            subject: subject.text.to_owned(),
            cwd: subject.cwd.to_owned(),
            session: subject.session,
            reason: None,
            change: None,
            warnings: Vec::new(),
            choices: Vec::new(),
            options: Vec::new(),
        })
    }

    fn reason(mut self, reason: impl Into<Option<String>>) -> Self {
        self.0.reason = reason.into();
        self
    }

    fn warnings(mut self, warnings: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.0.warnings.extend(warnings.into_iter().map(Into::into));
        self
    }

    fn offer(mut self, answer: Answer, effect: impl Into<String>) -> Self {
        let effect = effect.into();
        self.0.choices.push(Choice { answer, effect });
        self
    }

    fn once(self, effect: impl Into<String>) -> Self {
        self.offer(Answer::Once, effect)
    }

    /// Offers to remember `what`, if there is anything that can be remembered.
    fn lasting(self, what: Option<impl std::fmt::Display>) -> Self {
        let Some(what) = what else { return self };
        self.offer(
            Answer::Conversation,
            format!("allow {what} in this conversation"),
        )
        .offer(Answer::Project, "always allow that in this project")
    }

    /// Every card can be refused.
    fn or_no(self, effect: &str) -> Question {
        self.offer(Answer::No, effect).0
    }
}

fn listed(matches: &[CommandMatch]) -> Option<String> {
    let names: Vec<String> = matches.iter().map(CommandMatch::to_string).collect();
    (!names.is_empty()).then(|| names.join(" and "))
}

pub fn command(
    subject: Subject,
    confined: Confined,
    unknown: &[CommandMatch],
    reason: Option<String>,
) -> Question {
    const RETRY: &str = "If the sandbox refuses it at once, before it has changed anything, \
        a yes also lets it run once more outside the sandbox.";
    let once = match confined {
        Confined::Never => "run it once, with no sandbox",
        Confined::Always | Confined::UnlessRefusedAtOnce => "run it in the sandbox",
    };

    Draft::new(Kind::Command, "Run this command?", subject)
        .reason(reason)
        .warnings((confined == Confined::UnlessRefusedAtOnce).then_some(RETRY))
        .once(once)
        .lasting(listed(unknown))
        .or_no("don't run it")
}

pub fn escalation(subject: Subject, unknown: &[CommandMatch], reason: Option<String>) -> Question {
    Draft::new(Kind::Escalation, "Run this outside the sandbox?", subject)
        .reason(reason)
        .warnings([OUTSIDE])
        .once("run it once")
        .lasting(listed(unknown).map(|commands| format!("{commands} outside the sandbox")))
        .or_no("don't run it")
}

/// With no grant, the second run is outside the sandbox.
pub fn rerun(
    subject: Subject,
    receipt: &Receipt,
    grant: Option<&Grant>,
    changes: &Changes,
    home: &Path,
) -> Question {
    const NO_WITNESS: &str = "The command could not be paused, so a yes means a second run.";
    const GUESS: &str = "The denial is only inferred from the output.";
    let guess = (receipt.certainty == Certainty::Inferred).then_some(GUESS);
    let doubts = first_runs_effects(changes)
        .into_iter()
        .chain(guess.map(String::from));

    let draft = match grant {
        Some(grant) => Draft::new(Kind::Rerun, "Run it again with a grant?", subject)
            .warnings([NO_WITNESS])
            .warnings(doubts)
            .warnings(grants::stakes(home, grant, receipt.denial.rule))
            .once(format!("run it again from the start, {grant}")),
        None => Draft::new(Kind::Rerun, "Run it again outside the sandbox?", subject)
            .warnings(doubts)
            .warnings([OUTSIDE])
            .once("run it again from the start, outside the sandbox"),
    };
    draft
        .reason(receipt.lines().into_iter().next())
        .lasting(grant)
        .or_no("leave it as it ended")
}

fn first_runs_effects(changes: &Changes) -> Option<String> {
    let effects = match changes.paths.as_slice() {
        _ if !changes.witnessed => "What the first attempt changed is not known. It".to_owned(),
        [] => return None,
        paths => format!(
            "The first attempt already changed {}. That",
            paths.join(", ")
        ),
    };
    Some(format!("{effects} is not undone, and may happen twice."))
}

pub fn input_to_unsandboxed(session: &SessionInfo, text: &str) -> Question {
    let title = "Send this to a session outside the sandbox?";
    let reason = format!("Session {} is not sandboxed.", session.label());
    input(title, reason, session, text)
}

pub fn input_to_older(session: &SessionInfo, text: &str, excess: &Excess) -> Question {
    let title = "Send this to a session in the earlier sandbox?";
    let label = session.label();
    let reason = format!("Session {label} started before you tightened the sandbox, and {excess}.");
    input(title, reason, session, text)
}

fn input(title: &str, reason: String, session: &SessionInfo, text: &str) -> Question {
    let mut subject = Subject::from(session);
    subject.text = text;
    let all_input = format!("allow all input to session {}", session.id);

    Draft::new(Kind::Input, title, subject)
        .reason(reason)
        .once("send it")
        .offer(Answer::Conversation, all_input)
        .or_no("don't send it")
}

pub fn edit(diff: &str, cwd: &Path) -> Question {
    let subject = Subject::outside_session(diff, cwd);
    Draft::new(Kind::Edit, "Make this change?", subject)
        .once("make it")
        .lasting(Some("all edits that the sandbox permits"))
        .or_no("don't make it")
}

pub fn tool(tool: &Permission, arguments: &str, cwd: &Path) -> Question {
    let subject = Subject::outside_session(arguments, cwd);
    Draft::new(Kind::Tool, &format!("Call {tool}?"), subject)
        .warnings(["An MCP server runs outside the sandbox."])
        .once("call it once")
        .lasting(Some("this tool with any arguments"))
        .or_no("don't call it")
}

pub fn for_hook(tool: &str, arguments: &str, why: String, cwd: &Path) -> Question {
    let title = format!("Your hook asks: call {tool}?");
    Draft::new(Kind::Tool, &title, Subject::outside_session(arguments, cwd))
        .reason(Some(why).filter(|why| !why.is_empty()))
        .once("call it once")
        .or_no("don't call it")
}

pub fn fetch(url: &str, cwd: &Path) -> Question {
    Draft::new(
        Kind::Tool,
        "Fetch this page?",
        Subject::outside_session(url, cwd),
    )
    .once("fetch it, and any page that it redirects to")
    .or_no("don't fetch it")
}

pub fn question(text: &str, options: Vec<String>, cwd: &Path) -> Question {
    let subject = Subject::outside_session(text, cwd);
    let mut draft = Draft::new(Kind::Question, "The model asks", subject);
    draft.0.options = options;
    draft.once("answer in your own words").or_no("don't answer")
}

pub fn plan(plan: &str, cwd: &Path) -> Question {
    Draft::new(
        Kind::Plan,
        "Go ahead with this plan?",
        Subject::outside_session(plan, cwd),
    )
    .once("yes, and leave plan mode")
    .or_no("no, stay in plan mode")
}

pub fn trust(settings: &str, cwd: &Path) -> Question {
    const STAKES: &str = "Settings can run programs outside the sandbox, turn it off, \
        and send your keys and code to another server.";
    let subject = Subject::outside_session(settings, cwd);
    Draft::new(Kind::Trust, "Use this repository's settings?", subject)
        .warnings([STAKES])
        .once("use exactly these in this project; a change is asked about again")
        .or_no("don't use them")
}

/// It offers no yes for one command, which would bring the question back with each.
pub fn no_sandbox(unavailable: &Unavailable, cwd: &Path) -> Question {
    let title = "No sandbox works on this machine. Go on without one?";
    let subject = Subject::outside_session(&unavailable.0, cwd);
    Draft::new(Kind::NoSandbox, title, subject)
        .reason("`perch doctor` says how to get one.".to_owned())
        .warnings([OUTSIDE.replace("It can", "A command can")])
        .lasting(Some("commands with no sandbox"))
        .or_no("run no commands")
}

pub fn copy_perch(environment: &str, plan: &str, cwd: &Path) -> Question {
    let title = format!("{environment} has no perch. Copy one there?");
    Draft::new(Kind::Copy, &title, Subject::outside_session(plan, cwd))
        .once("copy it, and run it there from now on")
        .or_no("don't copy it")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::receipt::Outcome;
    use crate::protocol::receipt::tests::{grant, receipt};

    #[test]
    fn a_card_offers_only_the_answers_that_make_sense() {
        let cwd = Path::new("/work");
        let subject = Subject::outside_session("make", cwd);
        let make = [CommandMatch::Prefix(vec!["make".to_owned()])];
        let refused = receipt(Outcome::Refused);
        let changes = Changes::default();
        let table = [
            (command(subject, Confined::Always, &make, None), "yapn"),
            (command(subject, Confined::Always, &[], None), "yn"),
            (escalation(subject, &[], None), "yn"),
            (
                rerun(subject, &refused, Some(&grant()), &changes, cwd),
                "yapn",
            ),
            (rerun(subject, &refused, None, &changes, cwd), "yn"),
            (no_sandbox(&Unavailable(String::new()), cwd), "apn"),
        ];
        for (card, expected) in table {
            let keys: String = card
                .choices
                .iter()
                .map(|choice| choice.answer.key())
                .collect();
            assert_eq!(keys, expected, "{}", card.title);
        }
    }

    #[test]
    fn a_yes_that_covers_a_retry_says_so() {
        let subject = Subject::outside_session("make", Path::new("/work"));
        let warnings = |confined| command(subject, confined, &[], None).warnings.concat();
        assert!(warnings(Confined::UnlessRefusedAtOnce).contains("once more outside the sandbox"));
        assert_eq!(warnings(Confined::Always), "");
    }
}
