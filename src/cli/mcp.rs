//! `perch mcp`: lends the two terminal tools to another agent, in a conversation of their own.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Context, Result};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::Value;
use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::{Mutex, oneshot};
use tokio_util::sync::CancellationToken;

use super::{Setting, block_on};
use crate::client::stream;
use crate::config::Paths;
use crate::os;
use crate::protocol::event::{Event, Record};
use crate::protocol::host::{FromHost, Op};
use crate::protocol::model::{ToolCall, ToolResult};
use crate::protocol::{CallId, ConversationId};
use crate::provider::ToolSpec;
use crate::tools::terminal_specs;

struct Lender {
    paths: Paths,
    conversation: ConversationId,
    tools: Vec<Tool>,
    /// `None` after the host has gone, until the next call starts another.
    link: Arc<Mutex<Option<Link>>>,
}

struct Link {
    host: UnboundedSender<Op>,
    callers: HashMap<CallId, oneshot::Sender<ToolResult>>,
}

pub fn run(setting: &Setting) -> Result<()> {
    let (config, conversation) = (setting.config()?, setting.new_conversation()?);
    let tool = |spec: ToolSpec| {
        Tool::new(
            spec.name,
            spec.description,
            spec.parameters.as_object().cloned().unwrap_or_default(),
        )
    };
    let tools = terminal_specs(config.allows_escalation())
        .into_iter()
        .map(tool)
        .collect();
    let lender = Lender {
        paths: setting.paths.clone(),
        conversation: conversation.id,
        tools,
        link: Arc::default(),
    };
    block_on(async {
        *lender.link.lock().await = Some(lender.connect()?);
        lender
            .serve(rmcp::transport::stdio())
            .await?
            .waiting()
            .await?;
        Ok(())
    })
}

impl Lender {
    fn connect(&self) -> Result<Link> {
        let ((host, mut messages), link) = (
            stream::open(&self.paths, &self.conversation, None, false)?,
            Arc::clone(&self.link),
        );
        tokio::spawn(async move {
            while let Some(message) = messages.recv().await {
                if let FromHost::Record(Record {
                    event: Event::ToolResult(result),
                    ..
                }) = message
                {
                    link.lock()
                        .await
                        .as_mut()
                        .and_then(|link| link.callers.remove(&result.call_id))
                        .map(|caller| caller.send(result));
                }
            }
            link.lock().await.take();
        });
        Ok(Link {
            host,
            callers: HashMap::new(),
        })
    }

    async fn call(&self, call: ToolCall, cancel: CancellationToken) -> Result<ToolResult> {
        let ((caller, result), id) = (oneshot::channel(), call.id.clone());
        let host = {
            let mut slot = self.link.lock().await;
            let link = slot.take().map_or_else(|| self.connect(), Ok)?;
            let link = slot.insert(link);
            link.callers.insert(id.clone(), caller);
            link.host.clone()
        };
        host.send(Op::Call(call))?;
        let result = cancel.run_until_cancelled(result).await.with_context(|| {
            let _ = host.send(Op::CancelCall { id });
            "the call was cancelled; its session goes on"
        });
        result?.context("perch's host stopped during the call; its sessions go on")
    }
}

impl ServerHandler for Lender {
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
            return Err(ErrorData::invalid_params(
                "the tools are exec_command and write_stdin",
                None,
            ));
        }
        let (id, arguments) = (
            CallId(format!("lent_{}", os::random_hex(8))),
            Value::Object(request.arguments.unwrap_or_default()).to_string(),
        );
        let result = self
            .call(
                ToolCall {
                    id,
                    name: request.name.into_owned(),
                    arguments,
                },
                context.ct,
            )
            .await;
        let (text, failed) = result.map_or_else(
            |error| (format!("Error: {error:#}"), true),
            |result| (result.text, result.failed),
        );
        Ok(if failed {
            CallToolResult::error
        } else {
            CallToolResult::success
        }(vec![ContentBlock::text(text)])
        .into())
    }
}
