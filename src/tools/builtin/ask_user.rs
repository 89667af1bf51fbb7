use anyhow::{Result, bail, ensure};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::orchestrator::cards;
use crate::protocol::approval::Decider;
use crate::protocol::text;
use crate::protocol::tool::{Action, Fields, Heading, Outcome, Reading};
use crate::provider::ToolSpec;
use crate::tools::context::Context;
use crate::tools::tool::{Answer, Situation, Tool, Trait};

/// Each has a digit for its key.
const MAX_CHOICES: usize = 9;
const MAX_CHOICE_CHARS: usize = 300;

pub struct AskUser;

#[derive(Deserialize, JsonSchema)]
pub struct Arguments {
    question: String,
    /// The likeliest first. The person can also write their own.
    choices: Option<Vec<String>>,
}

/// The card in the transcript shows the same.
pub struct Answered(pub String);

impl Tool for AskUser {
    const NAME: &str = "ask_user";
    const DESCRIPTION: &str = "Asks the person one question that only they can answer, and waits.";
    const TRAITS: &[Trait] = &[Trait::MainAgentOnly];
    const OTHER_NAMES: &[(&str, &[&str])] = &[("choices", &["options"])];

    type Arguments = Arguments;
    type Answer = Answered;

    /// Models that learned other tools give each choice a label and a description.
    fn correct(mut fields: Fields) -> Result<Reading> {
        let choices = fields.get_mut("choices").and_then(Value::as_array_mut);
        for choice in choices.into_iter().flatten() {
            if let Some(parts) = choice.as_object() {
                let parts: Vec<&str> = parts.values().filter_map(Value::as_str).collect();
                *choice = parts.join(": ").into();
            } else if !choice.is_string() {
                *choice = choice.to_string().into();
            }
        }
        Ok(Reading::new(Self::NAME, fields))
    }

    fn offer(spec: ToolSpec, situation: &Situation) -> Option<ToolSpec> {
        situation.orchestrator.has_person().then_some(spec)
    }

    fn heading(arguments: &Arguments) -> Heading {
        Heading::new(
            Action::Other,
            "Ask",
            text::one_line(&arguments.question, 200),
        )
    }

    async fn run(arguments: Arguments, context: &Context) -> Result<Answered> {
        let choices = arguments.choices.unwrap_or_default();
        ensure!(
            choices.len() <= MAX_CHOICES,
            "give at most {MAX_CHOICES} choices"
        );
        let choices = choices
            .iter()
            .map(|choice| text::one_line(choice, MAX_CHOICE_CHARS));

        let orchestrator = context.orchestrator();
        let cwd = orchestrator.workspace().label();
        let card = cards::question(&arguments.question, choices.collect(), &cwd);
        let verdict = orchestrator
            .approvals()
            .ask_person(card, context.call())
            .await;
        Ok(Answered(match (verdict.by, verdict.message) {
            (Decider::Person, Some(answer)) => format!("The person answered: {answer}"),
            (Decider::Person, None) => "The person gave no answer on the card. If you need one, end your turn with the question.".to_owned(),
            (Decider::Withdrawn, _) => bail!("the turn was interrupted before there was an answer"),
            _ => bail!("nobody is there to answer; decide by yourself, and say what you assumed"),
        }))
    }
}

impl Answer for Answered {
    fn text(&self) -> String {
        self.0.clone()
    }

    fn outcome(&self) -> Outcome {
        Outcome::Recorded
    }
}
