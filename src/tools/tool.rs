//! What a built-in tool has to say of itself.

use std::path::PathBuf;

use anyhow::Result;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use super::context::Context;
use super::mcp::Offer;
use crate::orchestrator::Orchestrator;
use crate::protocol::guidance::NamedAgent;
use crate::protocol::model::Image;
use crate::protocol::tool::{Fields, Heading, Outcome, Reading};
use crate::provider::{Freeform, ToolSpec};

pub trait Tool: 'static {
    const NAME: &'static str;
    /// For the model, as the doc comments on the arguments are.
    const DESCRIPTION: &'static str;
    const TRAITS: &'static [Trait];
    /// An argument, and what models that learned other tools call it.
    const OTHER_NAMES: &'static [(&'static str, &'static [&'static str])] = &[];
    /// For any other argument, an empty string counts as left out.
    const MAY_BE_EMPTY: &'static [&'static str] = &[];
    /// For a tool whose one argument a model may write as plain text.
    const FREEFORM: Option<Freeform> = None;

    /// The schema is derived from this, and what a model sends is made to fit it where it can be.
    type Arguments: DeserializeOwned + JsonSchema + 'static;
    type Answer: Answer + 'static;

    /// Puts right what models often get wrong, before hooks see the call.
    fn correct(fields: Fields) -> Result<Reading> {
        Ok(Reading::new(Self::NAME, fields))
    }

    /// The tool as the model is offered it, or `None` where it would be of no use.
    fn offer(spec: ToolSpec, _: &Situation) -> Option<ToolSpec> {
        Some(spec)
    }

    /// What may be files or folders that the call works on, as it names them.
    fn touches(_: Self::Arguments) -> Vec<PathBuf> {
        Vec::new()
    }

    fn heading(arguments: &Self::Arguments) -> Heading;

    async fn run(arguments: Self::Arguments, context: &Context) -> Result<Self::Answer>;
}

/// What decides which tools a request carries.
pub struct Situation<'a> {
    pub orchestrator: &'a Orchestrator,
    pub agents: &'a [NamedAgent],
    pub servers: &'a Offer,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Trait {
    /// It only looks, so calls in a row run at once.
    Reads,
    /// It changes files by what the model has seen of them, so one call runs at a time.
    Edits,
    /// It may ask to leave the sandbox. Its arguments include an `EscalationArguments`.
    Escalates,
    /// Another agent does the work, so calls in a row run at once.
    Delegates,
    /// A sub-agent is not offered it.
    MainAgentOnly,
    /// `perch mcp` offers it to other agents.
    Terminal,
}

/// What a tool gives back. Both the model's text and what clients show are drawn from it.
pub trait Answer {
    fn text(&self) -> String;

    fn image(&self) -> Option<Image> {
        None
    }

    fn outcome(&self) -> Outcome;
}

/// The person can unfold it, and sees the same words as the model.
impl Answer for String {
    fn text(&self) -> String {
        self.clone()
    }

    fn outcome(&self) -> Outcome {
        Outcome::Text
    }
}

/// For a tool that has more than one kind of answer.
impl Answer for Box<dyn Answer> {
    fn text(&self) -> String {
        (**self).text()
    }

    fn image(&self) -> Option<Image> {
        (**self).image()
    }

    fn outcome(&self) -> Outcome {
        (**self).outcome()
    }
}
