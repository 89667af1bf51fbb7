//! Starting an MCP server or reaching it, up to the end of the handshake.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::Path;
use std::process::Stdio;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use rmcp::model::ProtocolVersion;
use rmcp::service::{ClientInitializeError, ClientLifecycleMode, ClientServiceExt};
use rmcp::transport::auth::AuthClient;
use rmcp::transport::streamable_http_client::{
    StreamableHttpClientTransportConfig, StreamableHttpError,
};
use rmcp::transport::{StreamableHttpClientTransport, TokioChildProcess};
use tokio::io::AsyncReadExt;
use tokio::process::ChildStderr;

use super::connection::{Listener, Service};
use super::probe::Impatient;
use super::sign_in::Tokens;
use crate::config::{McpServer, Paths};
use crate::os::process;
use crate::policy::env::without_secrets;
use crate::protocol::text;
use crate::provider;

const KEPT_STDERR_BYTES: usize = 4 << 10;
/// For the last words of a program that has closed its other streams.
const LAST_WORDS_LIMIT: Duration = Duration::from_millis(300);

#[derive(Debug, thiserror::Error)]
#[error("it needs a sign-in")]
pub struct NeedsSignIn;

/// The end of what a server's program has written there.
pub type Stderr = Rc<RefCell<String>>;

pub struct Launch<'a> {
    /// As they are written.
    pub settings: &'a McpServer,
    pub paths: &'a Paths,
    pub workspace: &'a Path,
    pub key_variables: Vec<String>,
    pub stderr: Stderr,
}

impl Launch<'_> {
    pub async fn start(&self) -> Result<Service> {
        let (settings, _) = self.settings.expanded();
        if let Some(transport @ ("sse" | "ws")) = settings.transport.as_deref() {
            bail!("perch lacks the transport `{transport}`; give the server's streamable HTTP url");
        }
        let attempt = async |lifecycle| match (&settings.command, &settings.url) {
            (Some(program), None) => self.start_program(program, &settings, lifecycle).await,
            (None, Some(url)) => self.open_url(url, &settings, lifecycle).await,
            _ => bail!("it needs either a command or a url"),
        };

        let preferred_versions = vec![ProtocolVersion::LATEST];
        let either = ClientLifecycleMode::Auto {
            preferred_versions: preferred_versions.clone(),
            legacy_version: Some(ProtocolVersion::LATEST_WITH_INITIALIZE),
        };
        let error = match attempt(either).await {
            Ok(service) => return Ok(service),
            Err(error) => error,
        };
        let second = match error.downcast_ref::<ClientInitializeError>() {
            None => return Err(error),
            Some(error) if error.is_authorization_required() => bail!(NeedsSignIn),
            // It knows only the current handshake, and started too slowly for the first try.
            Some(ClientInitializeError::LegacyFallbackFailed { fallback, .. })
                if matches!(**fallback, ClientInitializeError::JsonRpcError(_)) =>
            {
                ClientLifecycleMode::Discover { preferred_versions }
            }
            // Some servers exit at a request that they don't know.
            Some(_) => ClientLifecycleMode::Initialize,
        };
        attempt(second).await.map_err(in_plain_words)
    }

    async fn start_program(
        &self,
        program: &str,
        settings: &McpServer,
        lifecycle: ClientLifecycleMode,
    ) -> Result<Service> {
        let folder = settings.cwd.as_deref().unwrap_or(Path::new(""));
        let mut passed_on = process::own_env();
        passed_on.retain(|name, _| settings.env_vars.contains(name));

        let mut command = tokio::process::Command::from(process::program_command(program));
        command
            .args(&settings.args)
            .env_clear()
            .envs(without_secrets(process::own_env(), &self.key_variables))
            .envs(passed_on)
            .envs(&settings.env)
            .current_dir(self.paths.expand(folder, self.workspace))
            .kill_on_drop(true);
        let (transport, stderr) = TokioChildProcess::builder(command)
            .stderr(Stdio::piped())
            .spawn()
            .with_context(|| format!("can't run {program}"))?;

        self.stderr.take();
        let listening = tokio::task::spawn_local(keep_end_of(stderr, Rc::clone(&self.stderr)));
        let listener = Listener::default();
        let served = match lifecycle {
            ClientLifecycleMode::Auto { .. } => {
                listener
                    .serve_with_lifecycle(Impatient::new(transport), lifecycle)
                    .await
            }
            _ => listener.serve_with_lifecycle(transport, lifecycle).await,
        };
        if served.is_err() {
            let _ = tokio::time::timeout(LAST_WORDS_LIMIT, listening).await;
        }
        Ok(served?)
    }

    async fn open_url(
        &self,
        url: &str,
        settings: &McpServer,
        lifecycle: ClientLifecycleMode,
    ) -> Result<Service> {
        let mut headers = HashMap::new();
        for (name, value) in &settings.headers {
            headers.insert(name.try_into()?, value.try_into()?);
        }
        for (name, variable) in &settings.env_http_headers {
            if let Ok(value) = std::env::var(variable) {
                headers.insert(name.try_into()?, value.try_into()?);
            }
        }
        let mut config = StreamableHttpClientTransportConfig::with_uri(url).custom_headers(headers);
        if let Some(variable) = &settings.bearer_token_env_var {
            let token = std::env::var(variable).ok();
            config = config.auth_header(token.with_context(|| format!("{variable} is not set"))?);
        }

        let address: url::Url = url.parse().context("its url is not a URL")?;
        ensure!(address.scheme().starts_with("http"), "its url is not HTTP");
        let client = provider::http_client(&address)?;
        let listener = Listener::default();
        let served = match Tokens::of(self.paths, self.settings)?.authorizer().await? {
            Some(manager) => {
                let client = AuthClient::new(client, manager);
                let transport = StreamableHttpClientTransport::with_client(client, config);
                listener.serve_with_lifecycle(transport, lifecycle).await
            }
            None => {
                let transport = StreamableHttpClientTransport::with_client(client, config);
                listener.serve_with_lifecycle(transport, lifecycle).await
            }
        };
        Ok(served?)
    }
}

/// rmcp's own words name its types, and a URL that may hold a secret.
fn in_plain_words(error: anyhow::Error) -> anyhow::Error {
    match error.downcast_ref::<ClientInitializeError>() {
        Some(error) if error.is_authorization_required() => NeedsSignIn.into(),
        Some(ClientInitializeError::ConnectionClosed(_)) => {
            anyhow::anyhow!("it closed the connection")
        }
        Some(ClientInitializeError::TransportError { error, .. }) => {
            let cause = match error
                .error
                .downcast_ref::<StreamableHttpError<reqwest::Error>>()
            {
                Some(StreamableHttpError::Client(error)) => match error.status() {
                    Some(status) => format!("it answered {status}"),
                    None => provider::root_cause(error),
                },
                _ => provider::root_cause(&*error.error),
            };
            anyhow::anyhow!(cause)
        }
        _ => error,
    }
}

async fn keep_end_of(stream: Option<ChildStderr>, kept: Stderr) -> Option<()> {
    let mut stream = stream?;
    let mut buffer = vec![0; 16 << 10];
    while let Ok(count @ 1..) = stream.read(&mut buffer).await {
        let more = String::from_utf8_lossy(&buffer[..count]);
        kept.replace_with(|earlier| {
            text::tail(&format!("{earlier}{more}"), KEPT_STDERR_BYTES).to_owned()
        });
    }
    Some(())
}
