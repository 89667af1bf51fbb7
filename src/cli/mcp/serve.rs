//! `perch mcp`: offers the two terminal tools to another agent, in a conversation of their own.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::Value;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::sync::{Mutex, oneshot};
use tokio_util::sync::CancellationToken;

use crate::cli::Setting;
use crate::client::{Role, stream};
use crate::config::Paths;
use crate::os;
use crate::os::block_on;
use crate::protocol::event::Event;
use crate::protocol::host::{Op, OpId, Outcome, ToClient};
use crate::protocol::model::{ToolCall, ToolResult};
use crate::protocol::{CallId, ConversationId};
use crate::provider::ToolSpec;
use crate::tools::terminal_specs;

struct ToolServer {
    paths: Paths,
    conversation: ConversationId,
    tools: Vec<Tool>,
    /// `None` after the host has gone, until the next call starts another.
    link: Arc<Mutex<Option<Link>>>,
}

struct Link {
    host: stream::Sender,
    callers: HashMap<CallId, Caller>,
}

struct Caller {
    op_id: OpId,
    result: oneshot::Sender<Result<ToolResult>>,
}

pub fn run(setting: &Setting) -> Result<()> {
    let specs = terminal_specs(setting.config()?.allows_escalation());
    let server = ToolServer {
        paths: setting.paths.clone(),
        conversation: setting.new_conversation("")?.id,
        tools: specs.into_iter().map(as_tool).collect(),
        link: Arc::default(),
    };
    block_on(async {
        *server.link.lock().await = Some(server.connect()?);
        let serving = server.serve(rmcp::transport::stdio()).await?;
        serving.waiting().await?;
        Ok(())
    })
}

fn as_tool(spec: ToolSpec) -> Tool {
    let schema = spec.parameters.as_object().cloned().unwrap_or_default();
    Tool::new(spec.name, spec.description, schema)
}

impl ToolServer {
    fn connect(&self) -> Result<Link> {
        let (host, messages) =
            stream::connect(&self.paths, &self.conversation, None, Role::Script)?;
        tokio::spawn(hand_out_results(messages, Arc::clone(&self.link)));
        let callers = HashMap::new();
        Ok(Link { host, callers })
    }

    async fn call(&self, call: ToolCall, cancel: CancellationToken) -> Result<ToolResult> {
        let id = call.id.clone();
        let (result, returned) = oneshot::channel();

        let mut slot = self.link.lock().await;
        let link = match &mut *slot {
            Some(link) => link,
            None => slot.insert(self.connect()?),
        };
        let host = link.host.clone();
        let op_id = host.send(Op::Call(call));
        link.callers.insert(id.clone(), Caller { op_id, result });
        drop(slot);

        let Some(result) = cancel.run_until_cancelled(returned).await else {
            host.send(Op::CancelCall { id });
            bail!("the call was cancelled; its session goes on");
        };
        result.context("perch's host stopped during the call; its sessions go on")?
    }
}

async fn hand_out_results(
    mut messages: UnboundedReceiver<ToClient>,
    link: Arc<Mutex<Option<Link>>>,
) {
    while let Some(message) = messages.recv().await {
        if let Some(link) = &mut *link.lock().await {
            link.take(message);
        }
    }
    link.lock().await.take();
}

impl Link {
    fn take(&mut self, message: ToClient) {
        match message {
            ToClient::Record(record) => {
                if let Event::ToolResult(result) = record.event
                    && let Some(caller) = self.callers.remove(&result.call_id)
                {
                    let _ = caller.result.send(Ok(result));
                }
            }
            ToClient::Response(response) => {
                let Outcome::Refused { reason } = response.outcome else {
                    return;
                };
                let op_id = response.op_id;
                for (_, caller) in self.callers.extract_if(|_, caller| caller.op_id == op_id) {
                    let _ = caller.result.send(Err(anyhow!(reason.clone())));
                }
            }
            ToClient::Live(_) => {}
        }
    }
}

impl ServerHandler for ToolServer {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("perch", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(self.tools.clone()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        if self.tools.iter().all(|tool| tool.name != request.name) {
            let known = "the tools are exec_command and write_stdin";
            return Err(ErrorData::invalid_params(known, None));
        }
        let id = CallId(format!("lent_{}", os::random_hex(8)));
        let arguments = Value::Object(request.arguments.unwrap_or_default());
        let call = ToolCall::new(id, request.name, arguments.to_string());

        let content = |text: String| vec![ContentBlock::text(text)];
        let result = match self.call(call, context.ct).await {
            Ok(result) if result.failed => CallToolResult::error(content(result.text)),
            Ok(result) => CallToolResult::success(content(result.text)),
            Err(error) => CallToolResult::error(content(format!("Error: {error:#}"))),
        };
        Ok(result.into())
    }
}
