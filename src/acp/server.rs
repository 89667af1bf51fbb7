//! An editor's requests.

use std::collections::HashMap;

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::schema::{
    AgentCapabilities, CancelNotification, Implementation, InitializeRequest, InitializeResponse,
    LoadSessionRequest, LoadSessionResponse, McpCapabilities, McpServer, NewSessionRequest,
    NewSessionResponse, PromptCapabilities, PromptRequest, PromptResponse, SessionId,
};
use anyhow::{Context, Result, ensure};
use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::oneshot;
use toml::{Table, Value};

use super::conversation::{self, Order};
use super::terminal::Terminals;
use super::{Editor, Later, prompt};
use crate::config::{BackendKind, Paths};
use crate::protocol::Workspace;
use crate::store::{Conversation, Store};

pub struct Server {
    paths: Paths,
    store: Store,
    overrides: Vec<String>,
    has_terminal: bool,
    open: HashMap<SessionId, UnboundedSender<Order>>,
}

impl Server {
    pub fn new(paths: Paths, overrides: Vec<String>) -> Result<Self> {
        Ok(Self {
            store: Store::open(&paths.database())?,
            paths,
            overrides,
            has_terminal: false,
            open: HashMap::new(),
        })
    }

    pub fn initialize(&mut self, request: &InitializeRequest) -> InitializeResponse {
        self.has_terminal = request.client_capabilities.terminal;
        let capabilities = AgentCapabilities::new()
            .load_session(true)
            .prompt_capabilities(PromptCapabilities::new().image(true).embedded_context(true))
            .mcp_capabilities(McpCapabilities::new().http(true));
        InitializeResponse::new(ProtocolVersion::V1)
            .agent_capabilities(capabilities)
            .agent_info(Implementation::new("perch", env!("CARGO_PKG_VERSION")))
    }

    pub fn create(
        &mut self,
        request: &NewSessionRequest,
        editor: Editor,
    ) -> Result<NewSessionResponse> {
        let folder = request.cwd.canonicalize();
        let folder = folder.with_context(|| format!("can't work in {}", request.cwd.display()))?;
        let conversation = self
            .store
            .create_conversation(&Workspace::Local(folder), &[])?;
        let response = NewSessionResponse::new(conversation.id.0.clone());
        self.open(conversation, &request.mcp_servers, editor)?;
        Ok(response)
    }

    pub fn load(
        &mut self,
        request: &LoadSessionRequest,
        editor: Editor,
    ) -> Result<Later<LoadSessionResponse>> {
        let conversation = self.store.conversation(&request.session_id.to_string())?;
        self.open(conversation, &request.mcp_servers, editor)
    }

    /// The answer comes when the turn ends.
    pub fn prompt(&self, request: PromptRequest) -> Result<Later<PromptResponse>> {
        let message = prompt::message(request.prompt)?;
        let (asker, response) = oneshot::channel();
        self.order(&request.session_id, Order::Prompt(message, asker))?;
        Ok(response)
    }

    pub fn cancel(&self, cancel: &CancelNotification) -> Result<()> {
        self.order(&cancel.session_id, Order::Cancel)
    }

    /// The answer comes when the earlier events have been sent.
    fn open(
        &mut self,
        conversation: Conversation,
        servers: &[McpServer],
        editor: Editor,
    ) -> Result<Later<LoadSessionResponse>> {
        let mut overrides = self.overrides.clone();
        overrides.extend(servers.iter().filter_map(server_setting));
        let config = conversation.config(&self.paths, &overrides)?;

        let mut terminals = None;
        if config.backend == BackendKind::Editor {
            ensure!(
                self.has_terminal,
                "the back end is `editor`, and this editor offers no terminal"
            );
            let keys = config.key_variables();
            terminals = Some(Terminals::listen(&self.paths, &conversation.id, keys)?);
        }

        let id = SessionId::new(conversation.id.0.clone());
        let (orders, replayed) =
            conversation::open(&self.paths, conversation, overrides, terminals, editor)?;
        self.open.insert(id, orders);
        Ok(replayed)
    }

    fn order(&self, id: &SessionId, order: Order) -> Result<()> {
        let sent = self.open.get(id).and_then(|open| open.send(order).ok());
        sent.with_context(|| format!("session {id} is not open; load it first"))
    }
}

/// An MCP server that the editor has, as an override.
fn server_setting(server: &McpServer) -> Option<String> {
    let entry = |name: &str, value: &str| (name.to_owned(), Value::from(value));
    let mut table = Table::new();
    let name = match server {
        McpServer::Stdio(server) => {
            let env = server.env.iter().map(|one| entry(&one.name, &one.value));
            table.insert("command".into(), server.command.to_str()?.into());
            table.insert("args".into(), server.args.clone().into());
            table.insert("env".into(), Value::Table(env.collect()));
            &server.name
        }
        McpServer::Http(server) => {
            let headers = server
                .headers
                .iter()
                .map(|one| entry(&one.name, &one.value));
            table.insert("url".into(), server.url.as_str().into());
            table.insert("headers".into(), Value::Table(headers.collect()));
            &server.name
        }
        _ => return None,
    };
    let name = name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    Some(format!("mcp_servers.{name}={}", Value::Table(table)))
}
