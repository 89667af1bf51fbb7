//! The wording of a card about a paused call. Its title is the intent, and it says each thing once.

use std::path::Path;

use super::{Draft, Subject};
use crate::orchestrator::intent::{Intent, Purpose};
use crate::policy::sockets::Service;
use crate::policy::{caches, grants};
use crate::protocol::approval::{Answer, Kind, Question};
use crate::protocol::receipt::{Denial, Grant, Operation, Rule};
use crate::protocol::sandbox::Profile;
use crate::protocol::text::{one_line, short_path};
use crate::store::Conversation;

const MAX_TITLE_CHARS: usize = 60;
const MAX_PROGRAM_CHARS: usize = 20;
/// Longer than any real path, so only a hostile name is cut.
const MAX_PATH_CHARS: usize = 1024;

struct Wording<'a> {
    denial: &'a Denial,
    intent: &'a Intent,
    profile: &'a Profile,
    /// The conversation that has changed the file.
    neighbour: Option<&'a Conversation>,
}

pub(in crate::orchestrator) fn hold(
    subject: Subject,
    denial: &Denial,
    intent: &Intent,
    profile: &Profile,
    neighbour: Option<&Conversation>,
) -> Question {
    let wording = Wording {
        denial,
        intent,
        profile,
        neighbour,
    };
    let stakes = intent
        .grants
        .iter()
        .filter_map(|grant| grants::stakes(&profile.home, grant, denial.rule));
    let actor = match (intent.purpose, &denial.program) {
        (Purpose::Building(tool), _) => tool.name.to_owned(),
        // A file tool runs as perch's own binary.
        _ if subject.session.is_none() => "the agent".to_owned(),
        (_, Some(program)) => one_line(program, MAX_PROGRAM_CHARS),
        (_, None) => "it".to_owned(),
    };

    let title = format!("Let {actor} {}?", wording.wish());
    let mut draft = Draft::new(Kind::Hold, &title, subject)
        .reason(wording.reach())
        .warnings(stakes)
        .warnings(
            intent
                .steps
                .as_ref()
                .map(|_| "It can edit the steps of this rebase, and a step can run a program."),
        )
        .once("yes, for this command")
        .offer(Answer::Conversation, "yes, for this conversation");
    if denial.rule != Rule::OtherTurn {
        draft = draft.offer(Answer::Project, "yes, always in this project");
    }
    if wording.suits_all_projects() {
        draft = draft.offer(Answer::AllProjects, "yes, always in all projects");
    }
    draft.0.change.clone_from(&denial.change);
    draft.or_no("no; it gets an error")
}

impl Wording<'_> {
    fn wish(&self) -> String {
        let has = |is_kind: fn(&Grant) -> bool| self.intent.grants.iter().any(is_kind);
        let target = self.short(Path::new(&self.denial.target));
        match (self.intent.purpose, self.denial.grant.as_ref()) {
            (Purpose::Building(_), _) if has(|grant| matches!(grant, Grant::Host(_))) => {
                "download packages".to_owned()
            }
            (Purpose::Building(_), _) => "use its cache".to_owned(),
            // No commit begins with a removal, and `rm -rf .git` must not read as one.
            (_, Some(Grant::Git(_))) if self.is_removal() => format!("remove {target}"),
            (_, Some(Grant::Git(folder))) if self.profile.own_git.contains(folder) => {
                "commit in this project".to_owned()
            }
            (_, Some(Grant::Git(folder))) => format!("commit in {}", self.short(folder)),
            (Purpose::LoggingIn, _) => format!("log in to {}", target.trim_end_matches(":22")),
            (_, Some(Grant::Host(host))) => format!("connect to {host}"),
            (_, Some(Grant::Socket(socket))) => format!("use {}", self.socket(socket)),
            (_, Some(Grant::Read(credential))) => format!("read {}", self.short(credential)),
            _ => {
                let verb = match self.denial.operation {
                    Operation::Remove => "remove",
                    Operation::Create => "create",
                    Operation::Write => "write",
                    _ => "change",
                };
                let neighbour = self.neighbour.map(|Conversation { id, title, .. }| {
                    format!(
                        ", which \"{}\" ({id}) is working on",
                        one_line(title, MAX_TITLE_CHARS)
                    )
                });
                format!("{verb} {target}{}", neighbour.unwrap_or_default())
            }
        }
    }

    fn is_removal(&self) -> bool {
        self.denial.operation == Operation::Remove
    }

    /// What a yes allows that the title does not say.
    fn reach(&self) -> Option<String> {
        let grants = &self.intent.grants;
        let others = || listed(grants.iter().skip(1).map(|grant| self.name(grant)));
        Some(match (self.intent.purpose, grants.first()?) {
            (Purpose::Building(_), _) => {
                format!(
                    "A yes opens {}.",
                    listed(grants.iter().map(|grant| self.name(grant)))?
                )
            }
            (Purpose::LoggingIn, _) => format!("A yes also opens {}.", others()?),
            (_, Grant::BeyondUndo) => format!(
                "That can't be undone: {}. A yes covers all such changes.",
                self.denial.rule
            ),
            (_, Grant::SharedWith(_)) => {
                "That conversation's running turn has changed the file. A yes covers all that it changes.".to_owned()
            }
            (_, Grant::Git(_)) => {
                let signing = others().map(|agent| format!(", and sign with {agent}"));
                let powers = if self.is_removal() {
                    "change all of git's data"
                } else {
                    "switch and stash"
                };
                format!(
                    "It can also {powers}{}. Hooks stay closed.",
                    signing.unwrap_or_default()
                )
            }
            (_, Grant::Folder(_)) if self.denial.rule == Rule::GitControl => {
                "A yes opens all of that git folder.".to_owned()
            }
            (_, Grant::Folder(folder)) if folder == Path::new(&self.denial.target) => {
                "That is outside the project. A yes opens all of the folder.".to_owned()
            }
            (_, Grant::Folder(folder))
                if Path::new(&self.denial.target).parent() == Some(folder) =>
            {
                "A yes opens the folder that it is in.".to_owned()
            }
            (_, Grant::Folder(folder)) => format!("A yes opens all of {}.", self.short(folder)),
            (_, Grant::Host(_)) if self.denial.rule == Rule::PrivateAddress => {
                match self.denial.target.split_once(" at ") {
                    Some((name, _)) => {
                        format!("{name} leads there, to this machine or its own network.")
                    }
                    None => "That is on this machine or its own network.".to_owned(),
                }
            }
            _ => return None,
        })
    }

    /// What does not depend on the project, and shows no secret.
    fn suits_all_projects(&self) -> bool {
        self.intent.grants.iter().all(|grant| match grant {
            Grant::Folder(folder) => caches::is_cache(&self.profile.home, folder),
            Grant::Host(_) => true,
            Grant::Socket(socket) => Service::at(socket).name().is_some(),
            Grant::File(_) => self.intent.purpose == Purpose::LoggingIn,
            Grant::Git(_) | Grant::Read(_) | Grant::BeyondUndo | Grant::SharedWith(_) => false,
        })
    }

    fn name(&self, grant: &Grant) -> String {
        match grant {
            Grant::Host(host) => host.clone(),
            Grant::BeyondUndo | Grant::SharedWith(_) => grant.to_string(),
            Grant::Socket(socket) => self.socket(socket),
            Grant::Folder(path) | Grant::File(path) | Grant::Git(path) | Grant::Read(path) => {
                self.short(path)
            }
        }
    }

    fn socket(&self, socket: &Path) -> String {
        Service::at(socket)
            .name()
            .map_or_else(|| self.short(socket), String::from)
    }

    fn short(&self, path: &Path) -> String {
        let workspace = self.profile.workspace.as_deref();
        let inside = workspace.and_then(|workspace| path.strip_prefix(workspace).ok());
        let path = inside.filter(|rest| *rest != "").unwrap_or(path);
        one_line(&short_path(path, &self.profile.home), MAX_PATH_CHARS)
    }
}

/// "a, b and c".
fn listed(names: impl Iterator<Item = String>) -> Option<String> {
    let mut names: Vec<String> = names.collect();
    let last = names.pop()?;
    if names.is_empty() {
        return Some(last);
    }
    Some(format!("{} and {last}", names.join(", ")))
}
