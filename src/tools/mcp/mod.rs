//! The tools of the person's MCP servers. The servers are not sandboxed, so their calls are approved.

mod content;
mod server;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context as _, Result};
use rmcp::model::Tool;
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use super::context::Context;
use crate::config::McpServer;
use crate::orchestrator::Orchestrator;
use crate::protocol::event::Level;
use crate::protocol::text;
use crate::protocol::tool::Reading;
use crate::provider::{self, ToolSpec};
use content::Content;
use server::Server;

pub const MCP_PREFIX: &str = "mcp__";
/// A request that comes this soon after the start waits for the servers. A later one goes without.
const HEAD_START: Duration = Duration::from_secs(3);
/// Model servers take 64 bytes, and a number may have to be added.
const MAX_NAME_BYTES: usize = 60;

/// All agents of a conversation share them.
pub struct McpServers {
    orchestrator: Rc<Orchestrator>,
    current: RefCell<Rc<Started>>,
}

/// The servers that one state of the settings names.
struct Started {
    settings: BTreeMap<String, McpServer>,
    states: BTreeMap<String, watch::Receiver<State>>,
    at: Instant,
}

enum State {
    Starting,
    Ready(Rc<Server>),
    Failed,
}

struct Offered {
    /// What the model knows it by.
    name: String,
    server: Rc<Server>,
    index: usize,
}

impl McpServers {
    /// Returns at once.
    pub fn start(orchestrator: Rc<Orchestrator>) -> Self {
        Self {
            current: RefCell::new(Rc::new(Started::now(&orchestrator))),
            orchestrator,
        }
    }

    pub fn follow_settings(&self) {
        if self.current.borrow().settings != self.orchestrator.settings().config.mcp_servers {
            let started = Started::now(&self.orchestrator);
            self.current.replace(Rc::new(started));
        }
    }

    pub(super) async fn specs(&self) -> Vec<ToolSpec> {
        let started = Rc::clone(&self.current.borrow());
        for name in started.slow_servers().await {
            self.warn(format!(
                "The MCP server {name} is slow to start. Its tools are offered once it has."
            ));
        }

        let mut specs = Vec::new();
        for offered in started.tools() {
            let name = &offered.name;
            let description = offered.tool().description.as_deref().unwrap_or_default();
            match provider::schema::acceptable(&offered.tool().input_schema) {
                Some(parameters) => specs.push(ToolSpec::new(name, description, parameters)),
                None => self.warn(format!(
                    "The tool {name} is left out: its arguments are not an object."
                )),
            }
        }
        specs
    }

    pub(super) async fn call(&self, call: &Reading, context: &Context) -> Result<Content> {
        let mut tools = self.current.borrow().tools().into_iter();
        let offered = tools.find(|offered| offered.name == call.tool);
        let offered = offered.with_context(|| format!("there is no tool {:?}", call.tool))?;
        let server = &offered.server;
        let tool = &offered.tool().name;

        if !server.allows(tool) {
            let arguments = serde_json::to_string_pretty(&call.fields)?;
            self.orchestrator
                .permissions()
                .approve_tool(server.name(), tool, &arguments, context.call())
                .await?;
        }
        let annotations = offered.tool().annotations.as_ref();
        let _covered = match annotations.and_then(|hints| hints.read_only_hint) {
            Some(true) => None,
            _ => Some(
                self.orchestrator
                    .changes()
                    .cover(&call.tool, context.call())
                    .await,
            ),
        };
        let called = server.call(tool, call.fields.clone());
        let result = context.call().cancel.run_until_cancelled(called).await;
        let result = result
            .context("the turn was interrupted; the server may still carry the call out")??;
        Content::of(result, context.budget(None))
    }

    fn warn(&self, text: String) {
        self.orchestrator.notices().say_once(Level::Warning, text);
    }
}

impl Started {
    fn now(orchestrator: &Rc<Orchestrator>) -> Self {
        let settings = orchestrator.settings().config.mcp_servers.clone();
        let mut states = BTreeMap::new();
        for (name, server) in &settings {
            if server.enabled != Some(false) {
                let state = start(name.clone(), server.clone(), Rc::clone(orchestrator));
                states.insert(name.clone(), state);
            }
        }
        Self {
            settings,
            states,
            at: Instant::now(),
        }
    }

    /// Those that are still starting once their head start is over.
    async fn slow_servers(&self) -> Vec<&str> {
        let mut slow = Vec::new();
        for (name, state) in &self.states {
            let mut state = state.clone();
            let started = state.wait_for(|state| !matches!(state, State::Starting));
            if timeout_at(self.at + HEAD_START, started).await.is_err() {
                slow.push(name.as_str());
            }
        }
        slow
    }

    fn tools(&self) -> Vec<Offered> {
        let mut tools: Vec<Offered> = Vec::new();
        for state in self.states.values() {
            let State::Ready(server) = &*state.borrow() else {
                continue;
            };
            for (index, tool) in server.tools().iter().enumerate() {
                let mut name = name_for_model(server.name(), &tool.name);
                if tools.iter().any(|taken| taken.name == name) {
                    name += &tools.len().to_string();
                }
                let server = Rc::clone(server);
                tools.push(Offered {
                    name,
                    server,
                    index,
                });
            }
        }
        tools
    }
}

impl Offered {
    fn tool(&self) -> &Tool {
        &self.server.tools()[self.index]
    }
}

fn start(
    name: String,
    settings: McpServer,
    orchestrator: Rc<Orchestrator>,
) -> watch::Receiver<State> {
    let (publisher, state) = watch::channel(State::Starting);
    tokio::task::spawn_local(async move {
        let state = match Server::connect(&name, settings, &orchestrator).await {
            Ok(server) => State::Ready(Rc::new(server)),
            Err(error) => {
                let why = text::one_line(&format!("{error:#}"), 300);
                let warning = format!("The MCP server {name} did not start: {why}");
                orchestrator.notices().say_once(Level::Warning, warning);
                State::Failed
            }
        };
        publisher.send_replace(state);
    });
    state
}

fn name_for_model(server: &str, tool: &str) -> String {
    let is_refused = |c: char| !c.is_ascii_alphanumeric() && c != '-';
    let name = format!("{MCP_PREFIX}{server}__{tool}").replace(is_refused, "_");
    text::head(&name, MAX_NAME_BYTES).to_owned()
}
