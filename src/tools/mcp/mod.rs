//! The person's MCP servers. They are not sandboxed, so calls of their tools are approved.

mod catalog;
mod connection;
mod content;
mod launch;
mod library;
mod probe;
mod server;
mod sign_in;

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;

use anyhow::{Context as _, Result, ensure};
use futures_util::future::join_all;
use rmcp::model::CallToolRequestParams;

pub use catalog::{Listed, MCP_PREFIX, Offer};
pub use content::Content;
pub use server::{Server, Surroundings};
pub use sign_in::{SignIn, Tokens};

use super::context::Context;
use crate::config::Config;
use crate::protocol::text;
use crate::protocol::tool::Reading;

const MAX_INSTRUCTION_BYTES: usize = 4 << 10;

/// All agents of a conversation share them.
pub struct McpServers {
    surroundings: Rc<Surroundings>,
    servers: RefCell<Vec<Rc<Server>>>,
    /// Tools that the model has looked up or called. They stay in its requests.
    found: RefCell<BTreeSet<String>>,
}

impl McpServers {
    pub fn new(surroundings: Surroundings) -> Self {
        Self {
            surroundings: Rc::new(surroundings),
            servers: RefCell::default(),
            found: RefCell::default(),
        }
    }

    /// Starts those that are new or have changed, and returns at once.
    pub fn follow_settings(&self, config: &Config) {
        let earlier = self.servers.take();
        for (name, settings) in &config.mcp_servers {
            let is_same =
                |server: &&Rc<Server>| server.name == *name && server.settings == *settings;
            let server = earlier.iter().find(is_same).cloned();
            let start = || Server::start(name, settings, config, &self.surroundings);
            self.servers.borrow_mut().push(server.unwrap_or_else(start));
        }
    }

    pub fn all(&self) -> Vec<Rc<Server>> {
        self.servers.borrow().clone()
    }

    pub fn named(&self, name: &str) -> Result<Rc<Server>> {
        let server = self.all().into_iter().find(|server| server.name == name);
        server.with_context(|| format!("there is no MCP server {name:?}"))
    }

    /// Starts again those that have died, and gives all of them a moment.
    pub async fn catch_up(&self) {
        let servers = self.all();
        servers.iter().for_each(Server::revive);
        join_all(servers.iter().map(|server| server.catch_up())).await;
    }

    /// The text of `/mcp`.
    pub async fn describe(&self) -> String {
        self.catch_up().await;
        let parts = Vec::from_iter(self.all().iter().map(|server| server.describe()));
        if parts.is_empty() {
            return "There is no MCP server. `perch mcp add` adds one, \
                    and `perch import` brings those of another agent."
                .to_owned();
        }
        parts.join("\n")
    }

    pub(super) async fn offer(&self, is_usable: impl Fn(&Listed) -> bool) -> Offer {
        self.catch_up().await;
        let mut offer = catalog::fit(&self.tools(is_usable), &self.found.borrow());
        for server in self.all() {
            if server.is_starting() {
                server.warn("is slow to start. Its tools are offered once it has.");
            }
            if server.has_resources() {
                offer.with_resources.push(server.name.clone());
            }
            if let Some(connection) = server.connection()
                && let Some(instructions) = &connection.instructions
            {
                let instructions = text::clipped(instructions.trim(), MAX_INSTRUCTION_BYTES);
                offer.instructions.push((server.name.clone(), instructions));
            }
        }
        offer
    }

    /// What it finds is in the requests from now on.
    pub(super) fn look_up(&self, query: &str, is_usable: impl Fn(&Listed) -> bool) -> Vec<Listed> {
        let matches = catalog::search(self.tools(is_usable), query);
        let names = matches.iter().map(|listed| listed.name.clone());
        self.found.borrow_mut().extend(names);
        matches
    }

    fn tools(&self, is_usable: impl Fn(&Listed) -> bool) -> Vec<Listed> {
        let mut tools = catalog::list(&self.all());
        tools.retain(is_usable);
        tools
    }

    pub(super) async fn call(&self, call: &Reading, context: &Context) -> Result<Content> {
        let orchestrator = context.orchestrator();
        let listed = context
            .call()
            .unless_interrupted(self.find(&call.tool))
            .await?;
        let Listed { server, tool, .. } = &listed;
        let check_mode = || {
            ensure!(
                listed.is_read_only() || !orchestrator.settings().config.plan,
                "nothing was done: plan mode is on, and the server does not say that this tool only reads"
            );
            Ok(())
        };

        check_mode()?;
        if !server.settings.allows(&tool.name) {
            let arguments = serde_json::to_string_pretty(&call.fields)?;
            orchestrator
                .permissions()
                .approve_tool(&server.name, &tool.name, &arguments, context.call())
                .await?;
        }
        let _covered = match listed.is_read_only() {
            true => None,
            false => Some(
                orchestrator
                    .changes()
                    .cover(&call.tool, context.call())
                    .await,
            ),
        };
        // The person may have turned it on while the card was up.
        check_mode()?;

        self.found.borrow_mut().insert(call.tool.clone());
        let request =
            CallToolRequestParams::new(tool.name.clone()).with_arguments(call.fields.clone());
        let called = server.ask(async |peer| peer.call_tool(request).await);
        let result = context.call().cancel.run_until_cancelled(called).await;
        let result = result
            .context("the turn was interrupted; the server may still carry the call out")??;
        Content::of(result, context.budget(None))
    }

    /// Waits for its server, if that is being started again.
    async fn find(&self, name: &str) -> Result<Listed> {
        let known = || self.tools(|listed| listed.name == name).pop();
        if known().is_none() {
            for server in self.all() {
                if name.starts_with(&catalog::name_for_model(&server.name, "")) {
                    server.connected().await?;
                }
            }
        }
        known().with_context(|| format!("there is no tool {name:?}"))
    }
}
