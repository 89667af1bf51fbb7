use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::protocol::text;
use crate::protocol::tool::{Action, Heading};
use crate::tools::context::Context;
use crate::tools::tool::{Tool, Trait};

const SHOWN_CHARS: usize = 200;

pub struct SpawnAgent;

#[derive(Deserialize, JsonSchema)]
pub struct Arguments {
    task: String,
}

impl Tool for SpawnAgent {
    const NAME: &str = "spawn_agent";
    const DESCRIPTION: &str = "Gives a task to an agent with your tools and none of this \
        conversation, and returns its answer. Several in a row work at once.";
    const TRAITS: &[Trait] = &[Trait::Delegates, Trait::MainAgentOnly];
    const OTHER_NAMES: &[(&str, &[&str])] = &[("task", &["prompt", "message"])];

    type Arguments = Arguments;
    type Answer = String;

    fn heading(arguments: &Arguments) -> Heading {
        let task = text::one_line(&arguments.task, SHOWN_CHARS);
        Heading::new(Action::Other, "Sub-agent", task)
    }

    async fn run(arguments: Arguments, context: &Context) -> Result<String> {
        let sub_agents = context.sub_agents()?;
        sub_agents.spawn(arguments.task, context.call()).await
    }
}
