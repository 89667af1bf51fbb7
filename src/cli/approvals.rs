//! `perch approvals`, `perch approve` and `perch deny`.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;

use super::{Setting, remark, say, say_json};
use crate::client::Watch;
use crate::client::roll::{Health, Reach, Roll};
use crate::protocol::approval::{Answer, Kind, Question, TOO_LATE};
use crate::protocol::event::Event;
use crate::protocol::host::{Op, ToClient};
use crate::protocol::text::one_line;
use crate::protocol::{CardId, ConversationId};

const ANSWER_LIMIT: Duration = Duration::from_secs(10);

/// Names one card among those of all conversations, and never a later one.
#[derive(Clone)]
pub struct Address {
    conversation: String,
    card: CardId,
}

#[derive(clap::Args)]
pub struct Reply {
    /// As `perch approvals` lists it
    id: Address,
    /// With a no, tell the model why; to its question, the answer
    #[arg(long, value_name = "TEXT")]
    message: Option<String>,
}

#[derive(clap::Args)]
pub struct Approve {
    #[command(flatten)]
    reply: Reply,
    /// Remember the yes, if the card offers that
    #[arg(long = "for", value_enum)]
    scope: Option<Scope>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Scope {
    Conversation,
    Project,
    AllProjects,
}

#[derive(Serialize)]
struct Listed<'a> {
    id: String,
    conversation: &'a ConversationId,
    #[serde(flatten)]
    question: Question,
    #[serde(skip)]
    about: &'a str,
}

impl Address {
    pub fn new(conversation: &ConversationId, card: CardId) -> Self {
        let conversation = conversation.0.clone();
        Self { conversation, card }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.conversation, self.card)
    }
}

impl FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parsed = text
            .trim()
            .split_once('-')
            .and_then(|(conversation, card)| {
                let (conversation, card) = (conversation.to_owned(), CardId(card.parse().ok()?));
                Some(Self { conversation, card })
            });
        parsed.ok_or("that is no card's id; `perch approvals` lists them")
    }
}

pub fn list(setting: &Setting, json: bool) -> Result<()> {
    let mut roll = Roll::open(&setting.paths, &setting.store, Reach::All)?;
    roll.settle(None, Duration::MAX)?;

    let mut cards = Vec::new();
    for entry in roll.entries() {
        let conversation = &entry.conversation.id;
        let trouble = match entry.host {
            Health::Stuck => "does not answer",
            Health::OfEarlierRelease => "is of an earlier release",
            Health::Gone if entry.standing.sessions.is_empty() => continue,
            Health::Gone => "has died",
            Health::Answers => {
                for (card, _) in &entry.standing.cards {
                    cards.push(Listed {
                        id: Address::new(conversation, *card).to_string(),
                        question: question(setting, conversation, *card)?,
                        about: &entry.standing.title,
                        conversation,
                    });
                }
                continue;
            }
        };
        remark(&format!(
            "perch: the host of {conversation} {trouble}, so its cards are left out; \
             `perch resume {conversation}` opens it"
        ));
    }

    if json {
        return say_json(&cards);
    }
    cards.iter().try_for_each(print)?;
    say(match cards.is_empty() {
        true => "No card is waiting.",
        false => "`perch approve ID` says yes, and `perch deny ID` says no.",
    })
}

/// All that the card has. What a model wrote is behind a bar, so that it can't pass for another card.
fn print(
    Listed {
        id,
        question,
        about,
        ..
    }: &Listed,
) -> Result<()> {
    say(&format!("{id}  {}", one_line(&question.title, usize::MAX)))?;
    let folder = one_line(&question.cwd.to_string_lossy(), usize::MAX);
    say(&format!("  For \"{}\", in {folder}", one_line(about, 60)))?;

    let texts = [&question.subject].into_iter().chain(&question.change);
    for line in texts.chain(&question.options).flat_map(|text| text.lines()) {
        say(&format!("  │ {line}"))?;
    }
    if let Some(reason) = &question.reason {
        let label = if question.kind == Kind::Escalation {
            "Its reason: "
        } else {
            ""
        };
        say(&format!("  {label}{}", one_line(reason, usize::MAX)))?;
    }
    for warning in &question.warnings {
        say(&format!("  ! {}", one_line(warning, usize::MAX)))?;
    }
    for choice in &question.choices {
        say(&format!(
            "  {}: {}",
            spelled(choice.answer),
            one_line(&choice.effect, usize::MAX)
        ))?;
    }
    say("")
}

fn spelled(answer: Answer) -> &'static str {
    match answer {
        Answer::Once => "approve",
        Answer::Conversation => "approve --for conversation",
        Answer::Project => "approve --for project",
        Answer::AllProjects => "approve --for all-projects",
        Answer::No => "deny",
    }
}

fn question(setting: &Setting, conversation: &ConversationId, card: CardId) -> Result<Question> {
    let record = setting.store.record(conversation, card.0)?;
    match record.map(|record| record.event) {
        Some(Event::ApprovalRequested { card }) => Ok(card.question),
        _ => bail!("there is no card {conversation}-{card}; `perch approvals` lists them"),
    }
}

pub fn approve(setting: &Setting, Approve { reply, scope }: Approve) -> Result<()> {
    let answer = match scope {
        None => Answer::Once,
        Some(Scope::Conversation) => Answer::Conversation,
        Some(Scope::Project) => Answer::Project,
        Some(Scope::AllProjects) => Answer::AllProjects,
    };
    give(setting, reply, answer)
}

pub fn deny(setting: &Setting, reply: Reply) -> Result<()> {
    give(setting, reply, Answer::No)
}

fn give(setting: &Setting, Reply { id, message }: Reply, answer: Answer) -> Result<()> {
    let (conversation, card) = (setting.store.conversation(&id.conversation)?.id, id.card);
    let question = question(setting, &conversation, card)?;
    let offered = Vec::from_iter(question.choices.iter().map(|choice| spelled(choice.answer)));
    ensure!(
        offered.contains(&spelled(answer)),
        "that card takes only: {}",
        offered.join(", ")
    );
    match (answer.allows(), question.kind, &message) {
        (true, Kind::Question, None) => bail!("that is a question; give the answer with --message"),
        (true, Kind::Question, _) | (true, _, None) | (false, ..) => {}
        (true, _, Some(_)) => {
            bail!("--message goes with `perch deny`, or with the model's question")
        }
    }

    // A host that is leaving would take the connection, and say nothing.
    ensure!(!setting.store.is_settled(&conversation, card)?, TOO_LATE);
    let mut host = Watch::open(&setting.paths, &conversation, None).context(TOO_LATE)?;
    host.send(Op::Answer {
        card,
        answer,
        message,
    });
    while let Some(message) = host.recv(Some(ANSWER_LIMIT)) {
        if let ToClient::Response(response) = message {
            response.outcome.into_result()?;
            let verb = if answer.allows() {
                "Allowed"
            } else {
                "Refused"
            };
            return say(&format!(
                "{verb}: {}",
                one_line(&question.title, usize::MAX)
            ));
        }
    }
    bail!(
        "the host of {conversation} has not confirmed that; `perch approvals` shows what still waits"
    )
}
