//! An editor's requests.

use std::collections::HashMap;

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::schema::{
    AgentCapabilities, AuthenticateRequest, AuthenticateResponse, CancelNotification,
    CloseSessionRequest, CloseSessionResponse, Implementation, InitializeRequest,
    InitializeResponse, ListSessionsRequest, ListSessionsResponse, LoadSessionRequest,
    LoadSessionResponse, McpCapabilities, McpServer, NewSessionRequest, NewSessionResponse,
    PromptCapabilities, PromptRequest, PromptResponse, ResumeSessionRequest, ResumeSessionResponse,
    SessionCapabilities, SessionCloseCapabilities, SessionId, SessionInfo, SessionListCapabilities,
    SessionResumeCapabilities, SetSessionConfigOptionRequest, SetSessionConfigOptionResponse,
    SetSessionModeRequest, SetSessionModeResponse,
};
use anyhow::{Context, Result, ensure};
use chrono::DateTime;
use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::oneshot;
use toml::{Table, Value};

use super::conversation::{self, Awaited, Menus, Opening, Order, Replay};
use super::terminal::Terminals;
use super::{Editor, Later, auth, options, prompt};
use crate::config::{self, BackendKind, Paths};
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

    pub fn initialize(
        &mut self,
        request: InitializeRequest,
        _: Editor,
    ) -> Result<Later<InitializeResponse>> {
        self.has_terminal = request.client_capabilities.terminal;
        let sessions = SessionCapabilities::new()
            .list(SessionListCapabilities::new())
            .resume(SessionResumeCapabilities::new())
            .close(SessionCloseCapabilities::new());
        let capabilities = AgentCapabilities::new()
            .load_session(true)
            .session_capabilities(sessions)
            .prompt_capabilities(PromptCapabilities::new().image(true).embedded_context(true))
            .mcp_capabilities(McpCapabilities::new().http(true));
        now(InitializeResponse::new(ProtocolVersion::V1)
            .agent_capabilities(capabilities)
            .auth_methods(auth::methods(request.client_capabilities.auth.terminal))
            .agent_info(Implementation::new("perch", env!("CARGO_PKG_VERSION"))))
    }

    pub fn authenticate(
        &self,
        _: AuthenticateRequest,
        _: Editor,
    ) -> Result<Later<AuthenticateResponse>> {
        auth::check(
            &config::load(&self.paths, None, &self.overrides)?,
            &self.paths,
        )?;
        now(AuthenticateResponse::new())
    }

    pub fn create(
        &mut self,
        request: NewSessionRequest,
        editor: Editor,
    ) -> Result<Later<NewSessionResponse>> {
        let folder = crate::os::canonical(&request.cwd);
        let folder = folder.with_context(|| format!("can't work in {}", request.cwd.display()))?;
        auth::check(
            &config::load(&self.paths, Some(&folder), &self.overrides)?,
            &self.paths,
        )?;

        let conversation = self
            .store
            .create_conversation(&Workspace::Local(folder), &[])?;
        let response = NewSessionResponse::new(conversation.id.0.clone());
        let opened = self.open(conversation, &request.mcp_servers, Replay::Shown, editor)?;
        later(opened, |menus| {
            response.modes(menus.modes).config_options(menus.options)
        })
    }

    pub fn load(
        &mut self,
        request: LoadSessionRequest,
        editor: Editor,
    ) -> Result<Later<LoadSessionResponse>> {
        let conversation = self.store.conversation(&request.session_id.to_string())?;
        let opened = self.open(conversation, &request.mcp_servers, Replay::Shown, editor)?;
        later(opened, |menus| {
            LoadSessionResponse::new()
                .modes(menus.modes)
                .config_options(menus.options)
        })
    }

    pub fn resume(
        &mut self,
        request: ResumeSessionRequest,
        editor: Editor,
    ) -> Result<Later<ResumeSessionResponse>> {
        let conversation = self.store.conversation(&request.session_id.to_string())?;
        let opened = self.open(conversation, &request.mcp_servers, Replay::Silent, editor)?;
        later(opened, |menus| {
            ResumeSessionResponse::new()
                .modes(menus.modes)
                .config_options(menus.options)
        })
    }

    /// Those on this machine, the latest first.
    pub fn list(
        &self,
        request: ListSessionsRequest,
        _: Editor,
    ) -> Result<Later<ListSessionsResponse>> {
        let wanted = request.cwd.map(|folder| crate::os::resolve(&folder));
        let describe = |conversation: Conversation| {
            let folder = conversation.workspace.local_folder()?;
            let updated = DateTime::from_timestamp_millis(conversation.updated_ms as i64);
            let info = SessionInfo::new(conversation.id.0, folder)
                .title(conversation.title)
                .updated_at(updated.map(|time| time.to_rfc3339()));
            wanted
                .as_ref()
                .is_none_or(|wanted| wanted == folder)
                .then_some(info)
        };
        let all = self.store.conversations()?.into_iter();
        now(ListSessionsResponse::new(
            all.filter_map(describe).collect(),
        ))
    }

    /// Its sessions go on.
    pub fn close(
        &mut self,
        request: CloseSessionRequest,
        _: Editor,
    ) -> Result<Later<CloseSessionResponse>> {
        self.order(&request.session_id, Order::Close)?;
        self.open.remove(&request.session_id);
        now(CloseSessionResponse::new())
    }

    pub fn set_option(
        &self,
        request: SetSessionConfigOptionRequest,
        _: Editor,
    ) -> Result<Later<SetSessionConfigOptionResponse>> {
        let value = request
            .value
            .as_value_id()
            .context("no option is a switch")?;
        let set = self.choose(&request.session_id, &request.config_id.0, &value.0)?;
        later(set, |menus| {
            SetSessionConfigOptionResponse::new(menus.options)
        })
    }

    pub fn set_mode(
        &self,
        request: SetSessionModeRequest,
        _: Editor,
    ) -> Result<Later<SetSessionModeResponse>> {
        let set = self.choose(&request.session_id, options::MODE, &request.mode_id.0)?;
        later(set, |_| SetSessionModeResponse::new())
    }

    fn choose(&self, id: &SessionId, option: &str, value: &str) -> Result<Awaited<Menus>> {
        let (asker, answer) = oneshot::channel();
        self.order(
            id,
            Order::Configure(options::setting(option, value)?, asker),
        )?;
        Ok(answer)
    }

    /// The answer comes when the turn ends.
    pub fn prompt(&self, request: PromptRequest, _: Editor) -> Result<Later<PromptResponse>> {
        let message = prompt::message(request.prompt)?;
        let (asker, response) = oneshot::channel();
        self.order(&request.session_id, Order::Prompt(message, asker))?;
        later(response, |response| response)
    }

    pub fn cancel(&self, cancel: &CancelNotification) -> Result<()> {
        self.order(&cancel.session_id, Order::Cancel)
    }

    /// The answer comes when the earlier events have been sent.
    fn open(
        &mut self,
        conversation: Conversation,
        servers: &[McpServer],
        replay: Replay,
        editor: Editor,
    ) -> Result<Awaited<Menus>> {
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
        let opening = Opening {
            conversation,
            overrides,
            terminals,
            replay,
        };
        let (orders, replayed) = conversation::open(&self.paths, opening, editor)?;
        self.open.insert(id, orders);
        Ok(replayed)
    }

    fn order(&self, id: &SessionId, order: Order) -> Result<()> {
        let sent = self.open.get(id).and_then(|open| open.send(order).ok());
        sent.with_context(|| format!("session {id} is not open; load it first"))
    }
}

fn now<T: Send + 'static>(answer: T) -> Result<Later<T>> {
    Ok(Box::pin(async { Ok(answer) }))
}

fn later<T: Send + 'static, U>(
    awaited: Awaited<T>,
    respond: impl FnOnce(T) -> U + Send + 'static,
) -> Result<Later<U>> {
    let answer = async {
        awaited
            .await
            .context("the conversation's host stopped")?
            .map(respond)
    };
    Ok(Box::pin(answer))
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
