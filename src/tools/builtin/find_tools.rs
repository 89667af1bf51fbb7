use anyhow::{Result, ensure};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::protocol::text::one_line;
use crate::protocol::tool::{Action, Heading};
use crate::provider::ToolSpec;
use crate::tools::context::Context;
use crate::tools::tool::{Situation, Tool, Trait};

pub struct FindTools;

#[derive(Deserialize, JsonSchema)]
pub struct Arguments {
    /// Names of tools, or words for what you need.
    query: String,
}

impl Tool for FindTools {
    const NAME: &str = "find_tools";
    const DESCRIPTION: &str = "Adds the best matches to your tools. \
        These MCP servers have tools that you must find first:";
    const TRAITS: &[Trait] = &[Trait::Reads];

    type Arguments = Arguments;
    type Answer = String;

    fn offer(mut spec: ToolSpec, situation: &Situation) -> Option<ToolSpec> {
        let index = &situation.servers.index;
        spec.description += index;
        (!index.is_empty()).then_some(spec)
    }

    fn heading(arguments: &Arguments) -> Heading {
        Heading::new(Action::Other, "Find tools", one_line(&arguments.query, 200))
    }

    async fn run(arguments: Arguments, context: &Context) -> Result<String> {
        let kit = context.kit();
        let found = kit
            .servers
            .look_up(&arguments.query, |listed| kit.can_use(listed));
        ensure!(!found.is_empty(), "no tool matches that; try other words");

        let mut text = "You can now call:".to_owned();
        for listed in found {
            text += &format!(
                "\n- {}: {}",
                listed.name,
                one_line(listed.description(), 120)
            );
        }
        Ok(text)
    }
}
