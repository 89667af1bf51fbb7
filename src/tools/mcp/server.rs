//! The connection to one MCP server.

use std::collections::HashMap;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rmcp::model::{CallToolRequestParams, CallToolResult, Tool};
use rmcp::service::RunningService;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::transport::{StreamableHttpClientTransport, TokioChildProcess};
use rmcp::{RoleClient, ServiceExt};
use tokio::time::timeout;

use crate::config::McpServer;
use crate::orchestrator::Orchestrator;
use crate::os::process;
use crate::policy::env::without_secrets;
use crate::protocol::tool::Fields;
use crate::provider;

const DEFAULT_STARTUP_SECONDS: u32 = 30;
const DEFAULT_CALL_SECONDS: u32 = 120;

type Service = RunningService<RoleClient, ()>;

pub struct Server {
    name: String,
    settings: McpServer,
    service: Service,
    tools: Vec<Tool>,
}

impl Server {
    pub async fn connect(
        name: &str,
        settings: McpServer,
        orchestrator: &Orchestrator,
    ) -> Result<Self> {
        let connected = async {
            let service = match (&settings.command, &settings.url) {
                (Some(program), None) => start_program(program, &settings, orchestrator).await?,
                (None, Some(url)) => open_url(url, &settings).await?,
                _ => bail!("it needs either a command or a url"),
            };
            let tools = service.list_all_tools().await?;
            Ok((service, tools))
        };

        let limit = settings
            .startup_timeout_sec
            .unwrap_or(DEFAULT_STARTUP_SECONDS);
        let connected = timeout(Duration::from_secs(limit.into()), connected).await;
        let (service, tools) =
            connected.with_context(|| format!("it took more than {limit} seconds"))??;
        Ok(Self {
            name: name.to_owned(),
            settings,
            service,
            tools,
        })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn tools(&self) -> &[Tool] {
        &self.tools
    }

    /// Whether the settings let the tool be called without a card.
    pub fn allows(&self, tool: &str) -> bool {
        let mut allowed = self.settings.allow.iter();
        allowed.any(|name| name == "*" || name == tool)
    }

    pub async fn call(&self, tool: &str, arguments: Fields) -> Result<CallToolResult> {
        let request = CallToolRequestParams::new(tool.to_owned()).with_arguments(arguments);
        let name = &self.name;
        let limit = self.settings.tool_timeout_sec;
        let limit = limit.unwrap_or(DEFAULT_CALL_SECONDS);

        let answered = self.service.call_tool(request);
        let Ok(result) = timeout(Duration::from_secs(limit.into()), answered).await else {
            bail!(
                "the MCP server {name} did not answer in {limit} seconds; \
                 it may still carry the call out"
            )
        };
        result.with_context(|| format!("the MCP server {name} failed"))
    }
}

async fn start_program(
    program: &str,
    settings: &McpServer,
    orchestrator: &Orchestrator,
) -> Result<Service> {
    let workspace = orchestrator.workspace().folder_here();
    let folder = match &settings.cwd {
        Some(folder) => orchestrator.paths().expand(folder, workspace),
        None => workspace.to_owned(),
    };
    let keys = orchestrator.settings().config.key_variables();

    let mut command = tokio::process::Command::new(program);
    command
        .args(&settings.args)
        .env_clear()
        .envs(without_secrets(process::own_env(), &keys))
        .envs(&settings.env)
        .current_dir(folder)
        .kill_on_drop(true);
    let (transport, _) = TokioChildProcess::builder(command)
        .stderr(Stdio::null())
        .spawn()
        .with_context(|| format!("can't run {program}"))?;
    Ok(().serve(transport).await?)
}

async fn open_url(url: &str, settings: &McpServer) -> Result<Service> {
    let mut headers = HashMap::new();
    for (name, value) in &settings.headers {
        headers.insert(name.try_into()?, value.try_into()?);
    }
    let mut config = StreamableHttpClientTransportConfig::with_uri(url).custom_headers(headers);
    if let Some(variable) = &settings.bearer_token_env_var {
        let token = std::env::var(variable).ok();
        config = config.auth_header(token.with_context(|| format!("{variable} is not set"))?);
    }

    let client = provider::http_client(&url.parse()?)?;
    let transport = StreamableHttpClientTransport::with_client(client, config);
    Ok(().serve(transport).await?)
}
