//! One MCP server of the settings: how it is doing, and starting it again when it has died.

use std::cell::Cell;
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rmcp::{Peer, RoleClient, ServiceError};
use tokio::sync::watch;
use tokio::time::{Instant, timeout, timeout_at};

use super::connection::Connection;
use super::launch::{Launch, NeedsSignIn, Stderr};
use crate::config::{Config, McpServer, Paths};
use crate::protocol::text::{self, count};

const DEFAULT_STARTUP_SECONDS: u32 = 30;
const DEFAULT_CALL_SECONDS: u32 = 120;
/// A request that comes this soon after a start waits for the server. A later one goes without.
const HEAD_START: Duration = Duration::from_secs(3);
/// Between tries at one that has worked, and now does not start.
const RETRY_PAUSE: Duration = Duration::from_secs(30);
const SHOWN_STDERR_LINES: usize = 8;

/// Where servers run, and who hears of their troubles.
pub struct Surroundings {
    pub paths: Paths,
    pub workspace: Box<Path>,
    pub warn: Box<dyn Fn(String)>,
}

pub struct Server {
    pub name: String,
    pub settings: McpServer,
    surroundings: Rc<Surroundings>,
    key_variables: Vec<String>,
    state: watch::Sender<State>,
    stderr: Stderr,
    started_at: Cell<Instant>,
    has_worked: Cell<bool>,
}

#[derive(Clone)]
enum State {
    Off,
    Starting,
    Ready(Rc<Connection>),
    NeedsSignIn,
    /// Holds the reason.
    Failed(String),
}

impl Server {
    /// Returns at once.
    pub fn start(
        name: &str,
        settings: &McpServer,
        config: &Config,
        surroundings: &Rc<Surroundings>,
    ) -> Rc<Self> {
        let server = Rc::new(Self {
            name: name.to_owned(),
            settings: settings.clone(),
            surroundings: Rc::clone(surroundings),
            key_variables: config.key_variables(),
            state: watch::Sender::new(State::Off),
            stderr: Stderr::default(),
            started_at: Cell::new(Instant::now()),
            has_worked: Cell::new(false),
        });
        server.restart();
        server
    }

    pub fn restart(self: &Rc<Self>) {
        if self.settings.enabled == Some(false) || self.is_starting() {
            return;
        }
        self.state.send_replace(State::Starting);
        self.started_at.set(Instant::now());

        let server = Rc::clone(self);
        tokio::task::spawn_local(async move {
            let state = server.state_after_start().await;
            server.state.send_replace(state);
        });
    }

    async fn state_after_start(&self) -> State {
        let (_, unset) = self.settings.expanded();
        for variable in unset {
            self.warn(&format!(
                "is given ${{{variable}}} as it is, since that is not set."
            ));
        }
        let name = &self.name;
        match self.connect().await {
            Ok(connection) => {
                self.has_worked.set(true);
                State::Ready(Rc::new(connection))
            }
            Err(error) if error.is::<NeedsSignIn>() => {
                self.warn(&format!(
                    "needs a sign-in: /mcp login {name}, or `perch mcp login {name}`."
                ));
                State::NeedsSignIn
            }
            Err(error) => {
                let why = text::one_line(&format!("{error:#}"), 300);
                self.warn(&format!("did not start: {why}{}", self.last_words()));
                State::Failed(why)
            }
        }
    }

    async fn connect(&self) -> Result<Connection> {
        let launch = Launch {
            settings: &self.settings,
            paths: &self.surroundings.paths,
            workspace: &self.surroundings.workspace,
            key_variables: self.key_variables.clone(),
            stderr: Rc::clone(&self.stderr),
        };
        let connected = async { Connection::over(launch.start().await?).await };
        let limit = self.settings.startup_timeout_sec;
        let limit = limit.unwrap_or(DEFAULT_STARTUP_SECONDS);
        let connected = timeout(Duration::from_secs(limit.into()), connected).await;
        connected.with_context(|| format!("it took more than {limit} seconds"))?
    }

    /// Starts it again if it has died.
    pub fn revive(self: &Rc<Self>) {
        let state = self.state.borrow().clone();
        let has_rested = self.started_at.get().elapsed() > RETRY_PAUSE;
        match state {
            State::Ready(connection) if connection.is_closed() => {
                self.warn(&format!(
                    "has stopped, and is started again.{}",
                    self.last_words()
                ));
                self.restart();
            }
            State::Failed(_) if self.has_worked.get() && has_rested => self.restart(),
            _ => {}
        }
    }

    /// Waits for the rest of its head start, and reads its lists if they have changed.
    pub async fn catch_up(&self) {
        let _ = timeout_at(self.started_at.get() + HEAD_START, self.settled()).await;
        if let Some(connection) = self.connection() {
            connection.follow_lists().await;
        }
    }

    pub async fn settled(&self) {
        let mut states = self.state.subscribe();
        let _ = states
            .wait_for(|state| !matches!(state, State::Starting))
            .await;
    }

    pub fn is_starting(&self) -> bool {
        matches!(*self.state.borrow(), State::Starting)
    }

    pub fn connection(&self) -> Option<Rc<Connection>> {
        match &*self.state.borrow() {
            State::Ready(connection) => Some(Rc::clone(connection)),
            _ => None,
        }
    }

    /// Starts it again if it has died, and waits for that.
    pub async fn connected(self: &Rc<Self>) -> Result<Rc<Connection>> {
        self.revive();
        self.settled().await;
        let failed = || format!("the MCP server {} failed: {}", self.name, self.condition());
        self.connection().with_context(failed)
    }

    /// A request is never sent twice, since the server may have acted on it before it died.
    pub async fn ask<T>(
        self: &Rc<Self>,
        request: impl AsyncFnOnce(&Peer<RoleClient>) -> Result<T, ServiceError>,
    ) -> Result<T> {
        let connection = self.connected().await?;
        let name = &self.name;
        let limit = self.settings.tool_timeout_sec;
        let limit = limit.unwrap_or(DEFAULT_CALL_SECONDS);

        let answered = request(connection.service.peer());
        match timeout(Duration::from_secs(limit.into()), answered).await {
            Ok(Err(ServiceError::TransportClosed | ServiceError::TransportSend(_))) => {
                connection.is_broken.set(true);
                bail!(
                    "the MCP server {name} failed: it stopped answering, and may have carried the \
                     call out. It is being started again"
                )
            }
            Ok(answer) => answer.with_context(|| format!("the MCP server {name} failed")),
            Err(_) => bail!(
                "the MCP server {name} did not answer in {limit} seconds; \
                 it may still carry the call out"
            ),
        }
    }

    /// Its part of `/mcp`.
    pub fn describe(&self) -> String {
        let mut text = format!("{}: {}", self.name, self.condition());
        if let Some(connection) = self.connection() {
            let tools = connection.tools.borrow();
            let tools = tools.iter().map(|tool| &*tool.name);
            let tools = tools.filter(|tool| self.settings.offers(tool));
            let prompts = connection.prompts.borrow();
            let prompts = prompts.iter().map(|prompt| &*prompt.name);
            for (noun, names) in [
                ("tool", Vec::from_iter(tools)),
                ("prompt", prompts.collect()),
            ] {
                if !names.is_empty() {
                    let list = text::one_line(&names.join(", "), 2000);
                    text += &format!("\n  {}: {list}", count(names.len(), noun));
                }
            }
            if connection.capabilities.resources.is_some() {
                text += &format!("\n  resources: @{}:URI attaches one", self.name);
            }
        }
        text + &self.last_words()
    }

    fn condition(&self) -> String {
        match &*self.state.borrow() {
            State::Off => "turned off in the settings".to_owned(),
            State::Starting => "starting".to_owned(),
            State::Ready(connection) => format!("connected (revision {})", connection.revision),
            State::NeedsSignIn => format!("needs a sign-in; /mcp login {}", self.name),
            State::Failed(why) => format!("did not start: {why}"),
        }
    }

    /// On lines of their own. They are for the person alone, since they may show a secret.
    fn last_words(&self) -> String {
        let stderr = self.stderr.borrow();
        let lines = text::last_lines(stderr.trim_end(), SHOWN_STDERR_LINES).lines();
        let lines = lines.filter(|line| !line.trim().is_empty());
        lines
            .map(|line| format!("\n  stderr: {}", text::one_line(line, 300)))
            .collect()
    }

    pub fn warn(&self, what: &str) {
        (self.surroundings.warn)(format!("The MCP server {} {what}", self.name));
    }
}
