//! The Agent Client Protocol, for editors. What it calls a session is a conversation here.

mod conversation;
mod terminal;
mod updates;

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::ConnectionTo;
use agent_client_protocol::v1::schema::{
    CancelNotification, ContentBlock, InitializeRequest, LoadSessionRequest, LoadSessionResponse,
    McpServer, NewSessionRequest, NewSessionResponse, PromptRequest,
};
use agent_client_protocol::{
    Agent, Client, Error, Stdio, on_receive_notification, on_receive_request,
};
use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::oneshot;

use crate::config::{BackendKind, Paths};
use crate::protocol::model::{Image, Message};
use crate::store::{Conversation, Store};
use conversation::Order;

type Editor = ConnectionTo<Client>;

struct Server {
    paths: Paths,
    store: Store,
    overrides: Vec<String>,
    has_terminal: bool,
    open: HashMap<String, UnboundedSender<Order>>,
}

#[derive(Clone)]
struct Shared(Arc<Mutex<Server>>);

/// Serves on standard input and output until the editor goes.
pub async fn serve(paths: Paths, overrides: Vec<String>) -> Result<()> {
    let server = Server {
        store: Store::open(&paths.database())?,
        paths,
        overrides,
        has_terminal: false,
        open: HashMap::new(),
    };
    let shared = Shared(Arc::new(Mutex::new(server)));
    let [greeter, creator, loader, prompter, canceller] = std::array::from_fn(|_| shared.clone());
    let agent = Agent.v1().name("perch");
    let agent = agent.on_receive_request(
        async move |request: InitializeRequest, responder, _| {
            let capabilities = json!({"loadSession": true, "promptCapabilities": {"image": true, "embeddedContext": true}, "mcpCapabilities": {"http": true}});
            responder.respond_with_result(greeter.with(|server| {
                server.has_terminal = request.client_capabilities.terminal;
                typed(json!({"protocolVersion": ProtocolVersion::V1, "agentCapabilities": capabilities, "agentInfo": {"name": "perch", "version": env!("CARGO_PKG_VERSION")}}))
            }))
        },
        on_receive_request!(),
    );
    let agent = agent.on_receive_request(
        async move |request: NewSessionRequest, responder, editor| {
            responder.respond_with_result(creator.with(|server| {
                let conversation = server
                    .store
                    .create_conversation(&workspace(&request.cwd)?, &[])?;
                let id = conversation.id.0.clone();
                server
                    .open(conversation, &request.mcp_servers, editor)
                    .map(|_| NewSessionResponse::new(id))
            }))
        },
        on_receive_request!(),
    );
    let agent = agent.on_receive_request(
        async move |request: LoadSessionRequest, responder, editor| {
            match loader.with(|server| {
                server.open(
                    server.store.conversation(&request.session_id.to_string())?,
                    &request.mcp_servers,
                    editor,
                )
            }) {
                Ok(replayed) => {
                    _ = tokio::spawn(async {
                        responder.respond_with_result(
                            replayed
                                .await
                                .map(|()| LoadSessionResponse::new())
                                .map_err(Error::into_internal_error),
                        )
                    })
                }
                Err(error) => responder.respond_with_error(error)?,
            }
            Ok(())
        },
        on_receive_request!(),
    );
    let agent = agent.on_receive_request(
        async move |request: PromptRequest, responder, _| {
            let (asker, outcome) = oneshot::channel();
            let sent = prompter.with(|server| {
                server.order(
                    &request.session_id.to_string(),
                    Order::Prompt(message(request.prompt)?, asker),
                )
            });
            // The answer comes when the turn ends, and other requests must be served meanwhile.
            tokio::spawn(async {
                let ended = async {
                    sent?;
                    outcome
                        .await
                        .context("the conversation's host stopped")
                        .flatten()
                        .map_err(for_editor)
                };
                responder.respond_with_result(ended.await)
            });
            Ok(())
        },
        on_receive_request!(),
    );
    let agent = agent.on_receive_notification(
        async move |cancel: CancelNotification, _| {
            let _ = canceller
                .with(|server| server.order(&cancel.session_id.to_string(), Order::Cancel));
            Ok(())
        },
        on_receive_notification!(),
    );
    Ok(agent.connect_to(Stdio::new()).await?)
}

impl Shared {
    fn with<T>(&self, act: impl FnOnce(&mut Server) -> Result<T>) -> Result<T, Error> {
        act(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner)).map_err(for_editor)
    }
}

impl Server {
    /// The receiver hears when the earlier events have been sent.
    fn open(
        &mut self,
        conversation: Conversation,
        servers: &[McpServer],
        editor: Editor,
    ) -> Result<oneshot::Receiver<()>> {
        let overrides: Vec<String> = self
            .overrides
            .iter()
            .cloned()
            .chain(servers.iter().filter_map(server_setting))
            .collect();
        let config = conversation.config(&self.paths, &overrides)?;
        let uses_terminal = config.backend == BackendKind::Editor;
        ensure!(
            self.has_terminal || !uses_terminal,
            "the back end is `editor`, and this editor offers no terminal"
        );
        let terminals = uses_terminal
            .then(|| {
                terminal::Terminals::listen(&self.paths, &conversation.id, config.key_variables())
            })
            .transpose()?;
        let id = conversation.id.0.clone();
        let (orders, replayed) =
            conversation::open(&self.paths, conversation, overrides, terminals, editor)?;
        self.open.insert(id, orders);
        Ok(replayed)
    }

    fn order(&self, id: &str, order: Order) -> Result<()> {
        self.open
            .get(id)
            .and_then(|orders| orders.send(order).ok())
            .with_context(|| format!("session {id} is not open; load it first"))
    }
}

fn workspace(cwd: &Path) -> Result<std::path::PathBuf> {
    cwd.canonicalize()
        .with_context(|| format!("can't work in {}", cwd.display()))
}

/// An MCP server that the editor has, as an override.
fn server_setting(server: &McpServer) -> Option<String> {
    let (name, table) = match server {
        McpServer::Stdio(server) => (
            &server.name,
            json!({"command": server.command, "args": server.args, "env": server.env.iter().map(|variable| (&variable.name, &variable.value)).collect::<HashMap<_, _>>()}),
        ),
        McpServer::Http(server) => (
            &server.name,
            json!({"url": server.url, "headers": server.headers.iter().map(|header| (&header.name, &header.value)).collect::<HashMap<_, _>>()}),
        ),
        _ => return None,
    };
    Some(format!(
        "mcp_servers.{}={}",
        name.replace(|c: char| !c.is_ascii_alphanumeric(), "_"),
        toml::Value::try_from(table).ok()?
    ))
}

fn message(blocks: Vec<ContentBlock>) -> Result<Message> {
    let (mut parts, mut images) = (Vec::new(), Vec::new());
    for block in blocks {
        match block {
            ContentBlock::Text(block) => parts.push(block.text),
            ContentBlock::Image(block) => {
                images.push(Image::from_base64(&block.data).context("an image can't be used")?)
            }
            ContentBlock::ResourceLink(link) => {
                parts.push(format!("@{}", link.uri.trim_start_matches("file://")))
            }
            ContentBlock::Resource(block) => {
                let resource = serde_json::to_value(block.resource)?;
                parts.push(format!(
                    "{}:\n{}",
                    resource["uri"].as_str().unwrap_or_default(),
                    resource["text"].as_str().unwrap_or("(not text)")
                ));
            }
            _ => {}
        }
    }
    let text = if parts.concat().trim().is_empty() {
        "(an image)".to_owned()
    } else {
        parts.join("\n")
    };
    ensure!(
        !parts.concat().trim().is_empty() || !images.is_empty(),
        "the prompt is empty"
    );
    Ok(Message { text, images })
}

/// The protocol's own type for a message, which also checks its shape.
fn typed<T: DeserializeOwned>(json: Value) -> Result<T> {
    Ok(serde_json::from_value(json)?)
}

fn for_editor(error: anyhow::Error) -> Error {
    let mut reported = Error::internal_error();
    reported.message = format!("{error:#}");
    reported
}
