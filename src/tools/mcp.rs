//! The tools of the person's MCP servers. The servers are not sandboxed, so their calls are approved.

use std::collections::{BTreeMap, HashMap};
use std::process::Stdio;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context as _, Result, bail, ensure};
use rmcp::model::{CallToolRequestParams, ContentBlock, Tool};
use rmcp::service::RunningService;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::transport::{StreamableHttpClientTransport, TokioChildProcess};
use rmcp::{RoleClient, ServiceExt};
use serde_json::{Map, Value};
use tokio::sync::watch;
use tokio::time::{Instant, timeout, timeout_at};

use super::{Answer, Context};
use crate::config::{Config, McpServer, Workspace};
use crate::orchestrator::Orchestrator;
use crate::policy::env::without_secrets;
use crate::protocol::event::Level;
use crate::protocol::model::Image;
use crate::protocol::text;
use crate::provider::{self, ToolSpec};
use crate::session::Budget;

pub const MCP_PREFIX: &str = "mcp__";
const DEFAULT_STARTUP_SECONDS: u32 = 30;
const DEFAULT_CALL_SECONDS: u32 = 120;
/// A request that comes this soon after the start waits for the servers. A later one goes without.
const HEAD_START: Duration = Duration::from_secs(3);
/// What model servers take as a tool's name.
const MAX_NAME_BYTES: usize = 64;
const IMAGE_LEFT_OUT: &str =
    "[an image is left out: it is not the first, is too large, or can't be read]";

/// `None` while the server is starting, and `Some(None)` once it has failed to.
type Slot = watch::Receiver<Option<Option<Rc<Connected>>>>;

pub struct Servers {
    pub settings: BTreeMap<String, McpServer>,
    slots: BTreeMap<String, Slot>,
    started: Instant,
}

struct Connected {
    service: RunningService<RoleClient, ()>,
    tools: Vec<Tool>,
}

impl Servers {
    /// Returns at once.
    pub fn start(orchestrator: &Rc<Orchestrator>, config: &Config) -> Self {
        let start = |(name, settings): (&String, &McpServer)| {
            let ((publisher, slot), orchestrator, settings, own_name) = (
                watch::channel(None),
                Rc::clone(orchestrator),
                settings.clone(),
                name.clone(),
            );
            tokio::task::spawn_local(async move {
                let limit = settings
                    .startup_timeout_sec
                    .unwrap_or(DEFAULT_STARTUP_SECONDS);
                let connected = timeout(
                    Duration::from_secs(limit.into()),
                    connect(&settings, &orchestrator),
                )
                .await;
                let connected = connected
                    .with_context(|| format!("it took more than {limit} seconds"))
                    .flatten();
                let warn = |error: &anyhow::Error| {
                    orchestrator.say_once(
                        Level::Warning,
                        format!(
                            "The MCP server {own_name} did not start: {}",
                            text::one_line(&format!("{error:#}"), 300)
                        ),
                    )
                };
                publisher.send_replace(Some(connected.inspect_err(warn).ok().map(Rc::new)));
            });
            (name.clone(), slot)
        };
        let slots = config
            .mcp_servers
            .iter()
            .filter(|(_, settings)| settings.enabled != Some(false))
            .map(start)
            .collect();
        Self {
            settings: config.mcp_servers.clone(),
            slots,
            started: Instant::now(),
        }
    }

    pub async fn wait_briefly(&self, orchestrator: &Orchestrator) {
        for (name, slot) in &self.slots {
            if timeout_at(
                self.started + HEAD_START,
                slot.clone().wait_for(Option::is_some),
            )
            .await
            .is_err()
            {
                orchestrator.say_once(
                    Level::Warning,
                    format!(
                        "The MCP server {name} is slow to start. Its tools are offered once it has."
                    ),
                );
            }
        }
    }

    /// Each with its server, and the name that the model knows it by.
    fn tools(&self) -> Vec<(String, &str, Rc<Connected>, usize)> {
        let mut tools: Vec<(String, &str, _, _)> = Vec::new();
        for (server, connected) in self
            .slots
            .iter()
            .filter_map(|(name, slot)| Some((name, slot.borrow().clone()??)))
        {
            for (index, tool) in connected.tools.iter().enumerate() {
                let name = format!("{MCP_PREFIX}{server}__{}", tool.name)
                    .replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
                let name = text::head(&name, MAX_NAME_BYTES - 4);
                let suffix = tools
                    .iter()
                    .any(|(taken, ..)| taken == name)
                    .then(|| tools.len().to_string());
                tools.push((
                    format!("{name}{}", suffix.unwrap_or_default()),
                    server,
                    Rc::clone(&connected),
                    index,
                ));
            }
        }
        tools
    }

    pub fn specs(&self, orchestrator: &Orchestrator) -> Vec<ToolSpec> {
        let spec = |(name, _, connected, index): (String, &str, Rc<Connected>, usize)| {
            let tool = &connected.tools[index];
            let parameters = provider::schema::acceptable(&tool.input_schema);
            if parameters.is_none() {
                orchestrator.say_once(
                    Level::Warning,
                    format!("The tool {name} is left out: its arguments are not an object."),
                );
            }
            Some(ToolSpec::new(
                &name,
                tool.description.as_deref().unwrap_or_default(),
                parameters?,
            ))
        };
        self.tools().into_iter().filter_map(spec).collect()
    }

    pub(super) async fn call(
        &self,
        name: &str,
        arguments: Map<String, Value>,
        orchestrator: &Orchestrator,
        context: &Context<'_>,
    ) -> Result<Answer> {
        let (_, server, connected, index) = self
            .tools()
            .into_iter()
            .find(|(known, ..)| known == name)
            .with_context(|| format!("there is no tool {name:?}"))?;
        let (settings, tool) = (&self.settings[server], connected.tools[index].name.clone());
        if !settings
            .allow
            .iter()
            .any(|allowed| allowed == "*" || *allowed == tool)
        {
            orchestrator
                .approve_tool(
                    server,
                    &tool,
                    &serde_json::to_string_pretty(&arguments)?,
                    &context.call,
                )
                .await?;
        }
        let limit = settings.tool_timeout_sec.unwrap_or(DEFAULT_CALL_SECONDS);
        let called = timeout(
            Duration::from_secs(limit.into()),
            connected
                .service
                .call_tool(CallToolRequestParams::new(tool).with_arguments(arguments)),
        );
        let result = match context.call.cancel.run_until_cancelled(called).await {
            None => bail!("the turn was interrupted; the server may still carry the call out"),
            Some(Err(_)) => bail!(
                "the MCP server {server} did not answer in {limit} seconds; it may still carry the call out"
            ),
            Some(Ok(result)) => {
                result.with_context(|| format!("the MCP server {server} failed"))?
            }
        };
        let (mut texts, mut image) = (Vec::new(), None);
        for block in result.content {
            match block {
                ContentBlock::Text(block) => texts.push(block.text),
                ContentBlock::Image(block) => match Image::from_base64(&block.data) {
                    Ok(first) if image.is_none() => image = Some(first),
                    _ => texts.push(IMAGE_LEFT_OUT.to_owned()),
                },
                other => texts.push(serde_json::to_string(&other)?),
            }
        }
        texts.extend(
            result
                .structured_content
                .filter(|_| texts.is_empty())
                .map(|json| json.to_string()),
        );
        let whole = if texts.concat().trim().is_empty() {
            "(no text)".to_owned()
        } else {
            texts.join("\n")
        };
        let text = text::clipped(&whole, Budget::resolve(None, context.context_window).0);
        ensure!(result.is_error != Some(true), text);
        Ok(Answer { text, image })
    }
}

async fn connect(settings: &McpServer, orchestrator: &Orchestrator) -> Result<Connected> {
    let service = match (&settings.command, &settings.url) {
        (Some(program), None) => {
            let (mut command, workspace) = (
                tokio::process::Command::new(program),
                Workspace::folder_here(&orchestrator.workspace),
            );
            let env = without_secrets(
                crate::os::process::own_env(),
                &orchestrator.settings().config.key_variables(),
            );
            command
                .args(&settings.args)
                .env_clear()
                .envs(env)
                .envs(&settings.env)
                .kill_on_drop(true);
            command.current_dir(settings.cwd.as_ref().map_or(workspace.to_owned(), |cwd| {
                orchestrator.paths.expand(cwd, workspace)
            }));
            let (transport, _) = TokioChildProcess::builder(command)
                .stderr(Stdio::null())
                .spawn()
                .with_context(|| format!("can't run {program}"))?;
            ().serve(transport).await?
        }
        (None, Some(url)) => {
            let header = |(name, value): (&String, &String)| {
                anyhow::Ok((name.try_into()?, value.try_into()?))
            };
            let mut config = StreamableHttpClientTransportConfig::with_uri(url.as_str())
                .custom_headers(
                    settings
                        .headers
                        .iter()
                        .map(header)
                        .collect::<Result<HashMap<_, _>>>()?,
                );
            if let Some(variable) = &settings.bearer_token_env_var {
                config = config.auth_header(
                    std::env::var(variable)
                        .ok()
                        .with_context(|| format!("{variable} is not set"))?,
                );
            }
            ().serve(StreamableHttpClientTransport::with_client(
                provider::http_client(&url.parse()?)?,
                config,
            ))
            .await?
        }
        _ => bail!("it needs either a command or a url"),
    };
    Ok(Connected {
        tools: service.list_all_tools().await?,
        service,
    })
}
