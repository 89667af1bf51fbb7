use anyhow::{Result, bail, ensure};
use schemars::JsonSchema;
use serde::Deserialize;

use super::ask_user::Answered;
use crate::orchestrator::cards;
use crate::protocol::approval::Decider;
use crate::protocol::tool::{Action, Heading};
use crate::provider::ToolSpec;
use crate::tools::context::Context;
use crate::tools::tool::{Situation, Tool, Trait};

pub struct ProposePlan;

#[derive(Deserialize, JsonSchema)]
pub struct Arguments {
    /// All of it, in Markdown.
    plan: String,
}

impl Tool for ProposePlan {
    const NAME: &str = "propose_plan";
    const DESCRIPTION: &str =
        "Puts your finished plan to the person. If they accept it, plan mode ends.";
    const TRAITS: &[Trait] = &[Trait::MainAgentOnly];

    type Arguments = Arguments;
    type Answer = Answered;

    fn offer(spec: ToolSpec, situation: &Situation) -> Option<ToolSpec> {
        let orchestrator = situation.orchestrator;
        (orchestrator.settings().config.plan && orchestrator.has_person()).then_some(spec)
    }

    fn heading(_: &Arguments) -> Heading {
        Heading::new(Action::Other, "Propose a plan", "")
    }

    /// The host ends plan mode as it takes the yes.
    async fn run(arguments: Arguments, context: &Context) -> Result<Answered> {
        let orchestrator = context.orchestrator();
        ensure!(
            orchestrator.settings().config.plan,
            "plan mode is off; go on with the work"
        );

        let card = cards::plan(arguments.plan.trim(), &orchestrator.workspace().label());
        let verdict = orchestrator
            .approvals()
            .ask_person(card, context.call())
            .await;
        Ok(Answered(
            match (verdict.by, verdict.answer.allows(), verdict.message) {
                (Decider::Person, true, None) => {
                    "The person accepted the plan. Carry it out now.".to_owned()
                }
                (Decider::Person, true, Some(edited)) => {
                    format!(
                        "The person edited the plan and accepted it. Carry out their version now:\n{edited}"
                    )
                }
                (Decider::Person, false, Some(why)) => {
                    format!(
                        "The person sent the plan back. Revise it and propose it again. They said: {why}"
                    )
                }
                (Decider::Person, false, None) => {
                    "The person did not accept the plan. End your turn, and wait for their word."
                        .to_owned()
                }
                (Decider::Withdrawn, ..) => {
                    bail!("the turn was interrupted; plan mode is still on")
                }
                _ => bail!("nobody is there to accept it; give the plan as your answer"),
            },
        ))
    }
}
