//! A server's prompts, which the person runs as commands, and its resources.

use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use rmcp::model::{ContentBlock, GetPromptRequestParams, Prompt, ReadResourceRequestParams};

use super::catalog::name_for_model;
use super::content::{self, Content};
use super::server::Server;
use crate::protocol::guidance::Command;
use crate::protocol::text::one_line;
use crate::protocol::tool::Fields;
use crate::session::Budget;
use crate::tools::tool::Answer;

impl Server {
    pub fn commands(&self) -> Vec<Command> {
        let Some(connection) = self.connection() else {
            return Vec::new();
        };
        let prompts = connection.prompts.borrow();
        prompts.iter().map(|prompt| self.command(prompt)).collect()
    }

    fn command(&self, prompt: &Prompt) -> Command {
        let mut hints = Vec::new();
        for argument in prompt.arguments.iter().flatten() {
            let name = argument.name.to_uppercase();
            hints.push(match argument.required {
                Some(true) => name,
                _ => format!("[{name}]"),
            });
        }
        Command {
            name: one_line(&format!("{}:{}", self.name, prompt.name), 100).replace(' ', "_"),
            arguments: one_line(&hints.join(" "), 100),
            help: one_line(prompt.description.as_deref().unwrap_or_default(), 200),
        }
    }

    /// Whether `/name` could be one of its prompts, whatever those turn out to be.
    pub fn may_have_command(&self, name: &str) -> bool {
        name.starts_with(&format!("{}:", self.name.replace(' ', "_")))
            || name.starts_with(&name_for_model(&self.name, ""))
    }

    /// `None` if it has no prompt of that name. The last of its arguments takes the words that are left.
    pub async fn prompt(self: &Rc<Self>, name: &str, words: &[String]) -> Result<Option<String>> {
        let is_it = |prompt: &&Prompt| {
            self.command(prompt).name == name || name_for_model(&self.name, &prompt.name) == name
        };
        let connection = self.connected().await?;
        let Some(prompt) = connection.prompts.borrow().iter().find(is_it).cloned() else {
            return Ok(None);
        };

        let wanted = prompt.arguments.as_deref().unwrap_or_default();
        let mut arguments = Fields::new();
        for (index, argument) in wanted.iter().enumerate() {
            let end = if index + 1 == wanted.len() {
                words.len()
            } else {
                index + 1
            };
            match words.get(index..end).filter(|words| !words.is_empty()) {
                Some(words) => _ = arguments.insert(argument.name.clone(), words.join(" ").into()),
                None => ensure!(
                    argument.required != Some(true),
                    "use it as /{name} {}",
                    self.command(&prompt).arguments
                ),
            }
        }

        let request = GetPromptRequestParams::new(prompt.name).with_arguments(arguments);
        let got = self
            .ask(async |peer| peer.get_prompt(request).await)
            .await?;
        let texts = got.messages.iter().map(|message| match &message.content {
            ContentBlock::Image(_) => "[an image is left out]".to_owned(),
            block => content::text_of(block),
        });
        Ok(Some(Vec::from_iter(texts).join("\n\n")))
    }

    pub fn has_resources(&self) -> bool {
        let connection = self.connection();
        connection.is_some_and(|connection| connection.capabilities.resources.is_some())
    }

    /// A line for each, and for each template.
    pub async fn list_resources(self: &Rc<Self>) -> Result<String> {
        let line = |uri: &str, name: &str, description: &Option<String>| {
            let about = one_line(description.as_deref().unwrap_or(name), 200);
            format!("{uri}: {about}\n")
        };
        let resources = self
            .ask(async |peer| peer.list_all_resources().await)
            .await?;
        let templates = self.ask(async |peer| peer.list_all_resource_templates().await);
        let templates = templates.await.unwrap_or_default();

        let resources = resources
            .iter()
            .map(|one| line(&one.uri, &one.name, &one.description));
        let templates = templates
            .iter()
            .map(|one| line(&one.uri_template, &one.name, &one.description));
        let list: String = resources.chain(templates).collect();
        ensure!(!list.is_empty(), "{} lists no resources", self.name);
        Ok(list)
    }

    /// For one that a message names.
    pub async fn resource_text(self: &Rc<Self>, uri: &str, budget: Budget) -> Result<String> {
        Ok(self.read_resource(uri, budget).await?.text())
    }

    pub async fn read_resource(self: &Rc<Self>, uri: &str, budget: Budget) -> Result<Content> {
        let request = ReadResourceRequestParams::new(uri);
        let read = self
            .ask(async |peer| peer.read_resource(request).await)
            .await;
        let read = read.with_context(|| format!("can't read {uri}"))?;
        Ok(Content::of_resource(&read.contents, budget))
    }
}
