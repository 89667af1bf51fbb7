//! OAuth with an MCP server. The tokens are kept by its URL, beside the models' keys.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use rmcp::transport::auth::{
    AuthError, AuthorizationManager, AuthorizationRequest, AuthorizationSession,
    CredentialRefreshGuard, CredentialStore, StoredCredentials,
};
use url::Url;

use crate::config::{McpServer, Paths, read_if_there};
use crate::os::{self, lock};
use crate::protocol::text::one_line;
use crate::provider::{self, browser::Callback};

const LOCK_PAUSE: Duration = Duration::from_millis(20);

/// One attempt, from the address for the browser to the saved tokens.
pub struct SignIn {
    pub callback: Callback,
    session: AuthorizationSession,
    redirect: Url,
    state: Option<String>,
}

pub struct Tokens {
    url: Url,
    file: PathBuf,
}

impl SignIn {
    pub async fn begin(paths: &Paths, server: &McpServer) -> Result<Self> {
        let mut manager = Tokens::of(paths, server)?.manager().await?;
        let found = manager.resolve_metadata().await?;
        manager.set_metadata(found.metadata);

        let oauth = &server.oauth;
        let callback = Callback::listen(oauth.callback_port).await?;
        // A client that was registered for another agent has this name in its address.
        let host = oauth.callback_port.map_or("127.0.0.1", |_| "localhost");
        let redirect = Url::parse(&format!("http://{host}:{}/callback", callback.port))?;
        let mut request = AuthorizationRequest::new(redirect.as_str())
            .with_client_name("perch")
            .with_scopes(oauth.scopes.iter().flat_map(|all| all.split_whitespace()));
        if let Some(client) = &oauth.client_id {
            request = request.with_preregistered_client(client);
        }

        let session = AuthorizationSession::new(manager, request).await;
        let session = session.map_err(|(_, error)| error)?;
        let address = Url::parse(session.get_authorization_url())?;
        // It is handed to the desktop, which would open a file or start a program too.
        ensure!(
            ["http", "https"].contains(&address.scheme()),
            "the server's page for signing in is not on the web"
        );
        Ok(Self {
            state: field(&address, "state"),
            callback,
            session,
            redirect,
        })
    }

    /// For the browser.
    pub fn address(&self) -> &str {
        self.session.get_authorization_url()
    }

    /// All of an address, or of its path and query, if it is the answer to this attempt.
    pub fn answer_in(&self, address: &str) -> Option<Url> {
        let url = self.redirect.join(address.trim()).ok()?;
        (field(&url, "state") == self.state).then_some(url)
    }

    pub async fn finish(&self, answer: Url) -> Result<()> {
        if let Some(error) = field(&answer, "error") {
            bail!("the sign-in was not completed ({})", one_line(&error, 100));
        }
        self.session.handle_callback_url(answer.as_str()).await?;
        Ok(())
    }
}

fn field(url: &Url, name: &str) -> Option<String> {
    let (_, value) = url.query_pairs().find(|(key, _)| key == name)?;
    Some(value.into_owned())
}

impl Tokens {
    pub fn of(paths: &Paths, server: &McpServer) -> Result<Self> {
        let (server, _) = server.expanded();
        let url = server
            .url
            .context("only a server with a url has a sign-in")?;
        let url = Url::parse(&url).context("its url is not a URL")?;
        let digest = ring::digest::digest(&ring::digest::SHA256, url.as_str().as_bytes());
        let file = paths.key_file(&format!("mcp-{}", os::hex(&digest.as_ref()[..16])));
        Ok(Self { url, file })
    }

    /// What adds the token to requests and renews it. `None` if nobody has signed in.
    pub async fn authorizer(self) -> Result<Option<AuthorizationManager>> {
        if !self.file.exists() {
            return Ok(None);
        }
        let mut manager = self.manager().await?;
        Ok(manager.initialize_from_store().await?.then_some(manager))
    }

    /// Tells whether there were any.
    pub fn forget(&self) -> bool {
        std::fs::remove_file(&self.file).is_ok()
    }

    async fn manager(self) -> Result<AuthorizationManager> {
        // That also sets up TLS for the manager's own client.
        provider::http_client(&self.url)?;
        // A company's authorization server is often on its own network.
        let url = self.url.clone();
        let mut manager = AuthorizationManager::new_allowing_private_addresses(url).await?;
        manager.set_credential_store(self);
        Ok(manager)
    }
}

fn failure(error: impl std::fmt::Display) -> AuthError {
    AuthError::CredentialStoreError(error.to_string())
}

#[async_trait::async_trait]
impl CredentialStore for Tokens {
    async fn load(&self) -> Result<Option<StoredCredentials>, AuthError> {
        let json = read_if_there(&self.file).map_err(failure)?;
        Ok(json.and_then(|json| serde_json::from_str(&json).ok()))
    }

    async fn save(&self, credentials: StoredCredentials) -> Result<(), AuthError> {
        let json = serde_json::to_vec(&credentials).map_err(failure)?;
        os::write_private_file(&self.file, &json).map_err(failure)
    }

    async fn clear(&self) -> Result<(), AuthError> {
        self.forget();
        Ok(())
    }

    /// A refresh token works once, and each conversation has a host of its own.
    async fn acquire_refresh_guard(&self) -> Result<Option<CredentialRefreshGuard>, AuthError> {
        loop {
            if let Some(held) =
                lock::try_hold(&self.file.with_extension("lock")).map_err(failure)?
            {
                return Ok(Some(CredentialRefreshGuard::new(held)));
            }
            tokio::time::sleep(LOCK_PAUSE).await;
        }
    }
}
