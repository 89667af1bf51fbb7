use anyhow::Result;
use serde_json::json;

use super::{Arguments, Context};
use crate::orchestrator::Call;
use crate::provider::ToolSpec;
use crate::session::LocalFuture;

pub trait SubAgents {
    /// Works on `task` in a fresh context, and gives the final answer.
    fn spawn<'a>(&'a self, task: String, call: &'a Call) -> LocalFuture<'a, Result<String>>;
}

pub fn spec() -> ToolSpec {
    let description = "Gives a task to an agent with your tools and none of this conversation, and returns its answer. Several in a row work at once.";
    let parameters =
        json!({"type": "object", "required": ["task"], "properties": {"task": {"type": "string"}}});
    ToolSpec::new("spawn_agent", description, parameters)
}

pub async fn run(
    sub_agents: &dyn SubAgents,
    arguments: &Arguments,
    context: &Context<'_>,
) -> Result<String> {
    sub_agents
        .spawn(arguments.required("task")?, &context.call)
        .await
}
