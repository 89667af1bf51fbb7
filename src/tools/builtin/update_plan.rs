use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::protocol::event::Event;
use crate::protocol::model::PlanStep;
use crate::protocol::tool::{Action, Heading, Outcome};
use crate::provider::ToolSpec;
use crate::tools::context::Context;
use crate::tools::tool::{Answer, Situation, Tool, Trait};

pub struct UpdatePlan;

#[derive(Deserialize, JsonSchema)]
pub struct Arguments {
    plan: Vec<PlanStep>,
}

pub struct Updated;

impl Tool for UpdatePlan {
    const NAME: &str = "update_plan";
    const DESCRIPTION: &str =
        "Shows the person your plan for a long task. Send all steps each time.";
    const TRAITS: &[Trait] = &[Trait::MainAgentOnly];
    const OTHER_NAMES: &[(&str, &[&str])] = &[("plan", &["steps"])];

    type Arguments = Arguments;
    type Answer = Updated;

    /// In plan mode the model would take it for the way to propose one.
    fn offer(spec: ToolSpec, situation: &Situation) -> Option<ToolSpec> {
        (!situation.orchestrator.settings().config.plan).then_some(spec)
    }

    fn heading(_: &Arguments) -> Heading {
        Heading::new(Action::Plan, "Plan", "")
    }

    async fn run(arguments: Arguments, context: &Context) -> Result<Updated> {
        let steps = arguments.plan;
        context.record(Event::Plan { steps });
        Ok(Updated)
    }
}

impl Answer for Updated {
    fn text(&self) -> String {
        "The plan is updated.".to_owned()
    }

    fn outcome(&self) -> Outcome {
        Outcome::Recorded
    }
}
