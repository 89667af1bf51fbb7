use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::protocol::text;
use crate::protocol::tool::{Action, Heading};
use crate::provider::ToolSpec;
use crate::tools::context::Context;
use crate::tools::tool::{Answer, Situation, Tool, Trait};

pub struct ReadResource;

#[derive(Deserialize, JsonSchema)]
pub struct Arguments {
    server: String,
    /// Omit to list them.
    uri: Option<String>,
}

impl Tool for ReadResource {
    const NAME: &str = "read_resource";
    const DESCRIPTION: &str = "Reads a resource of one of these MCP servers: ";
    const TRAITS: &[Trait] = &[Trait::Reads];

    type Arguments = Arguments;
    type Answer = Box<dyn Answer>;

    fn offer(mut spec: ToolSpec, situation: &Situation) -> Option<ToolSpec> {
        let servers = &situation.servers.with_resources;
        spec.description += &servers.join(", ");
        (!servers.is_empty()).then_some(spec)
    }

    fn heading(arguments: &Arguments) -> Heading {
        let (verb, subject) = match &arguments.uri {
            Some(uri) => ("Read resource", format!("{}:{uri}", arguments.server)),
            None => ("List resources", arguments.server.clone()),
        };
        Heading::new(Action::Other, verb, text::one_line(&subject, 200))
    }

    async fn run(arguments: Arguments, context: &Context) -> Result<Box<dyn Answer>> {
        let server = context.kit().servers.named(&arguments.server)?;
        let budget = context.budget(None);
        let read = async {
            Ok::<Box<dyn Answer>, _>(match &arguments.uri {
                Some(uri) => Box::new(server.read_resource(uri, budget).await?),
                None => Box::new(text::clipped(&server.list_resources().await?, budget.0)),
            })
        };
        context.call().unless_interrupted(read).await
    }
}
