use anyhow::{Context as _, Result};
use serde_json::{Value, json};

use super::{Arguments, Toolbox};
use crate::protocol::event::Event;
use crate::provider::ToolSpec;

pub fn spec() -> ToolSpec {
    let step = json!({"type": "object", "required": ["step", "status"], "properties": {
        "step": {"type": "string"},
        "status": {"type": "string", "enum": ["pending", "in_progress", "completed"]},
    }});
    let parameters = json!({"type": "object", "required": ["plan"], "properties": {"plan": {"type": "array", "items": step}}});
    ToolSpec::new(
        "update_plan",
        "Shows the person your plan for a long task. Send all steps each time.",
        parameters,
    )
}

pub fn run(tools: &Toolbox, arguments: &Arguments) -> Result<String> {
    let steps = match arguments.get("plan").context("plan is missing")? {
        Value::String(text) => serde_json::from_str(text),
        value => serde_json::from_value(value.clone()),
    };
    tools.orchestrator.journal.record(
        None,
        Event::Plan {
            steps: steps.context("the plan can't be read")?,
        },
    );
    Ok("The plan is updated.".to_owned())
}
