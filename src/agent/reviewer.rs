//! A second model that answers cards. It sees the person's messages and the request, and nothing
//! that the agent read or wrote on its way there.

use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::json;

use crate::config::presets::Endpoint;
use crate::orchestrator::Reviewer;
use crate::protocol::approval::{Answer, Decider, Question, Verdict};
use crate::protocol::event::Event;
use crate::protocol::model::{Errand, Usage};
use crate::protocol::text;
use crate::provider::{Ending, Item, Prompt, Provider};
use crate::session::LocalFuture;
use crate::store::Journal;

const INSTRUCTIONS: &str = include_str!("../../assets/review-prompt.md");
const TIME_LIMIT: Duration = Duration::from_secs(60);
const RECENT_MESSAGES: usize = 10;
const MESSAGE_BYTES: usize = 4000;
/// A request is never cut, since what is cut could be the harm. A longer one goes to the person.
const MAX_SUBJECT_BYTES: usize = 48 << 10;

pub struct ModelReviewer {
    provider: Provider,
    journal: Rc<Journal>,
}

#[derive(Deserialize)]
struct Opinion {
    allow: bool,
    #[serde(default)]
    reason: String,
}

impl ModelReviewer {
    pub fn new(mut endpoint: Endpoint, model: Option<String>, journal: Rc<Journal>) -> Self {
        endpoint.model = model.or(endpoint.model);
        Self {
            provider: Provider::new(endpoint),
            journal,
        }
    }

    fn brief(&self, question: &Question) -> String {
        let records = self.journal.records();
        // A sub-agent's task was written by the agent.
        let own = records.iter().filter(|record| record.agent.is_none());
        let messages: Vec<&str> = own
            .filter_map(|record| {
                if let Event::UserMessage(message) = &record.event {
                    Some(text::head(&message.text, MESSAGE_BYTES))
                } else {
                    None
                }
            })
            .collect();
        let Question {
            title,
            subject,
            cwd,
            reason,
            warnings,
            choices,
            ..
        } = question;
        let request = json!({"question": title, "subject": subject, "folder": cwd, "stated_reason": reason, "warnings": warnings, "a_yes_would": choices.first().map(|choice| &choice.effect)});
        json!({"messages_from_the_person": messages[messages.len().saturating_sub(RECENT_MESSAGES)..], "request": request}).to_string()
    }
}

impl Reviewer for ModelReviewer {
    fn review<'a>(&'a self, question: &'a Question) -> LocalFuture<'a, Result<Verdict>> {
        Box::pin(async move {
            ensure!(
                question.subject.len() <= MAX_SUBJECT_BYTES,
                "the request is too long to review"
            );
            let items = [Item::User(self.brief(question).into())];
            let prompt = Prompt {
                system: INSTRUCTIONS,
                items: &items,
                cache_key: "review",
                ..Prompt::default()
            };
            let completion =
                tokio::time::timeout(TIME_LIMIT, self.provider.complete(&prompt, &mut |_| {}))
                    .await
                    .context("it took too long")??;
            if let Some(usage) = completion.usage {
                self.journal.record(
                    None,
                    Event::Usage(Usage {
                        errand: Some(Errand::Review),
                        ..usage
                    }),
                );
            }
            ensure!(
                completion.ending == Ending::Complete,
                "its reply was refused or cut off"
            );
            let reply = completion.reply.text;
            let object = reply
                .find('{')
                .zip(reply.rfind('}'))
                .and_then(|(start, end)| reply.get(start..=end));
            let Opinion { allow, reason } = object
                .and_then(|json| serde_json::from_str(json).ok())
                .context("its reply was not a verdict")?;
            Ok(Verdict {
                answer: if allow { Answer::Once } else { Answer::No },
                by: Decider::Reviewer,
                message: Some(text::one_line(&reason, 400)),
            })
        })
    }
}
