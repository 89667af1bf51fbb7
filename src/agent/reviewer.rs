//! A second model that answers cards. It sees the person's messages and the request, and nothing
//! that the agent read or wrote on its way there.

use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::json;
use tokio::time::timeout;

use super::memory::Memory;
use crate::config::presets::Endpoint;
use crate::orchestrator::Reviewer;
use crate::protocol::approval::{Answer, Decider, Kind, Question, Verdict};
use crate::protocol::event::Event;
use crate::protocol::model::{Errand, Usage};
use crate::protocol::text;
use crate::provider::{Ending, Item, Prompt, Provider};
use crate::session::LocalFuture;
use crate::store::Journal;

const INSTRUCTIONS: &str = include_str!("../../assets/review-prompt.md");
const TIME_LIMIT: Duration = Duration::from_secs(60);
/// A request is never cut, since what is cut could be the harm. A longer one goes to the person.
const MAX_SUBJECT_BYTES: usize = 48 << 10;

pub struct ModelReviewer {
    provider: Provider,
    journal: Rc<Journal>,
    memory: Rc<Memory>,
}

#[derive(Deserialize)]
struct Opinion {
    allow: bool,
    #[serde(default)]
    reason: String,
}

impl ModelReviewer {
    pub fn new(endpoint: Endpoint, journal: &Rc<Journal>, memory: &Rc<Memory>) -> Self {
        Self {
            provider: Provider::new(endpoint),
            journal: Rc::clone(journal),
            memory: Rc::clone(memory),
        }
    }

    fn brief(&self, question: &Question) -> String {
        // On a hold's card perch itself says what a yes opens.
        let (stated_reason, opens) = match question.kind {
            Kind::Hold => (None, question.reason.as_ref()),
            _ => (question.reason.as_ref(), None),
        };
        let brief = json!({
            "messages_from_the_person": self.memory.dialogue().recent_messages(),
            "request": {
                "question": question.title,
                "subject": question.subject,
                "folder": question.cwd,
                "stated_reason": stated_reason,
                "a_yes_also_means": opens,
                "changed_lines": question.change,
                "warnings": question.warnings,
                "a_yes_would": question.choices.first().map(|choice| &choice.effect),
            },
        });
        brief.to_string()
    }

    async fn ask(&self, question: &Question) -> Result<Verdict> {
        ensure!(
            question.subject.len() <= MAX_SUBJECT_BYTES,
            "the request is too long to review"
        );
        let prompt = Prompt {
            system: INSTRUCTIONS,
            items: &[Item::User(self.brief(question).into())],
            cache_key: "review",
            ..Prompt::default()
        };
        let completion = timeout(TIME_LIMIT, self.provider.complete(&prompt, &mut |_| {}))
            .await
            .context("it took too long")??;

        if let Some(usage) = completion.usage {
            let errand = Some(Errand::Review);
            let usage = Usage { errand, ..usage };
            self.journal.record(None, Event::Usage(usage));
        }
        ensure!(
            completion.ending == Ending::Complete,
            "its reply was refused or cut off"
        );
        verdict(&completion.reply.text).context("its reply was not a verdict")
    }
}

impl Reviewer for ModelReviewer {
    fn review<'a>(&'a self, question: &'a Question) -> LocalFuture<'a, Result<Verdict>> {
        Box::pin(self.ask(question))
    }
}

/// Models put words or a code fence around the object.
fn verdict(reply: &str) -> Option<Verdict> {
    let object = reply.get(reply.find('{')?..=reply.rfind('}')?)?;
    let Opinion { allow, reason } = serde_json::from_str(object).ok()?;
    Some(Verdict {
        answer: if allow { Answer::Once } else { Answer::No },
        by: Decider::Reviewer,
        message: Some(text::one_line(&reason, 400)),
    })
}
