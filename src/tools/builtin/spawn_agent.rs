use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::protocol::text;
use crate::protocol::tool::{Action, Heading};
use crate::provider::ToolSpec;
use crate::tools::context::{Context, Errand};
use crate::tools::tool::{Situation, Tool, Trait};

const SHOWN_CHARS: usize = 200;

pub struct SpawnAgent;

#[derive(Deserialize, JsonSchema)]
pub struct Arguments {
    task: String,
    /// Give it a git worktree, to keep its edits apart.
    worktree: Option<bool>,
    #[schemars(skip)]
    agent: Option<String>,
}

impl Tool for SpawnAgent {
    const NAME: &str = "spawn_agent";
    const DESCRIPTION: &str = "Gives a task to an agent with your tools and none of this \
        conversation, and returns its answer. Several in a row work at once.";
    const TRAITS: &[Trait] = &[Trait::Delegates, Trait::MainAgentOnly];
    const OTHER_NAMES: &[(&str, &[&str])] = &[
        ("task", &["prompt", "message"]),
        ("agent", &["subagent_type", "agent_type", "name"]),
    ];

    type Arguments = Arguments;
    type Answer = String;

    fn offer(mut spec: ToolSpec, situation: &Situation) -> Option<ToolSpec> {
        if !situation.agents.is_empty() {
            spec.parameters["properties"]["agent"] = json!({"type": "string"});
            spec.description += " Name as agent one of the person's own, where it fits the task:";
        }
        for agent in situation.agents {
            spec.description += &format!("\n- {}: {}", agent.name, agent.description);
        }
        Some(spec)
    }

    fn heading(arguments: &Arguments) -> Heading {
        let task = text::one_line(&arguments.task, SHOWN_CHARS);
        let named = arguments
            .agent
            .iter()
            .map(|name| text::one_line(name, 64) + ": ");
        Heading::new(
            Action::Other,
            "Sub-agent",
            named.chain([task]).collect::<String>(),
        )
    }

    async fn run(arguments: Arguments, context: &Context) -> Result<String> {
        let errand = Errand {
            task: arguments.task,
            agent: arguments.agent,
            has_worktree: arguments.worktree == Some(true),
        };
        context.sub_agents()?.spawn(errand, context.call()).await
    }
}
