//! A ChatGPT plan in place of a key: the saved sign-in, and its renewal.
//!
//! The flow is OpenAI's for open-source tools: <https://developers.openai.com/siwc/token-sharing-open-source>.

mod identity;
mod sign_in;

use std::io::ErrorKind;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Url;

pub use sign_in::{Attempt, Who};

use super::client::{http_client, root_cause};
use super::text;
use crate::config::presets::{Endpoint, KeySource};
use crate::os::{self, lock};
use crate::protocol::text::one_line;

pub const USAGE_PAGE: &str = "https://chatgpt.com/settings/usage";
const ISSUER: &str = "https://auth.openai.com";
const RESOURCE: &str = "https://api.openai.com/v1";
const TOKEN_PATH: &str = "api/accounts/oauth/token";
const TIMEOUT: Duration = Duration::from_secs(30);
const LOCK_PAUSE: Duration = Duration::from_millis(50);
/// A token this near its end is renewed before it is used.
const MARGIN_MS: u64 = 60_000;
const SIGNED_OUT: &str = "you are not signed in to ChatGPT; run `perch login`";
/// After these a refresh token will never work again.
const DEAD_TOKEN: [&str; 6] = [
    "invalid_grant",
    "invalid_refresh_token",
    "token_expired",
    "refresh_token_expired",
    "refresh_token_invalidated",
    "refresh_token_reused",
];

#[derive(Clone)]
pub struct Account {
    file: PathBuf,
    issuer: Url,
}

/// All but the tokens outlasts a sign-out, so that signing in again registers nothing new.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Saved {
    host_id: Option<String>,
    client_id: Option<String>,
    subject: Option<String>,
    email: Option<String>,
    /// The person signed in, and did not let perch use the plan.
    lacks_consent: bool,
    tokens: Option<Tokens>,
}

#[derive(Serialize, Deserialize)]
struct Tokens {
    access: String,
    refresh: String,
    expires_ms: u64,
}

/// The sign-in server's no.
#[derive(Debug, thiserror::Error)]
#[error("the sign-in server answered {status}: {code}")]
struct Denied {
    status: u16,
    code: String,
}

impl Denied {
    fn is_for_good(&self) -> bool {
        DEAD_TOKEN.contains(&self.code.as_str())
    }
}

impl Account {
    pub fn of(endpoint: &Endpoint) -> Result<Self> {
        let KeySource::ChatGpt(file) = &endpoint.key else {
            bail!(
                "[providers.{}] has a key of its own, so it does not sign in",
                endpoint.name
            )
        };
        let issuer = match &endpoint.settings.auth_url {
            Some(url) => url.0.clone(),
            None => ISSUER.parse()?,
        };
        Ok(Self {
            file: file.clone(),
            issuer,
        })
    }

    pub fn is_signed_in(&self) -> bool {
        self.load().is_ok_and(|saved| saved.tokens.is_some())
    }

    /// Renewed first if it is about to expire, or is that which was `refused`.
    pub(super) async fn access_token(&self, refused: Option<&str>) -> Result<String> {
        let tokens = self.load()?.tokens.context(SIGNED_OUT)?;
        if tokens.expires_ms > os::now_ms() + MARGIN_MS && refused != Some(&tokens.access) {
            return Ok(tokens.access);
        }
        // A refresh token works once, so an interrupt must not lose the one that replaces it.
        let account = self.clone();
        tokio::task::spawn_local(async move { account.renew(&tokens.access).await }).await?
    }

    async fn renew(&self, stale: &str) -> Result<String> {
        let _lock = self.lock().await?;
        let mut saved = self.load()?;
        let old = saved.tokens.take().context(SIGNED_OUT)?;
        if old.access != stale {
            // Another conversation has just renewed it.
            return Ok(old.access);
        }

        let client = saved.client_id.clone().context(SIGNED_OUT)?;
        let form = [
            ("grant_type", "refresh_token"),
            ("client_id", &client),
            ("refresh_token", &old.refresh),
            ("resource", RESOURCE),
        ];
        match self.ask(TOKEN_PATH, &form).await {
            Ok(answer) => {
                let tokens = Tokens::of(&answer)?;
                let access = tokens.access.clone();
                saved.tokens = Some(tokens);
                self.save(&saved)?;
                Ok(access)
            }
            Err(error) if error.downcast_ref().is_some_and(Denied::is_for_good) => {
                self.save(&saved)?;
                bail!("the sign-in to ChatGPT has ended ({error}); run `perch login`")
            }
            Err(error) => Err(error.context("can't renew the sign-in to ChatGPT")),
        }
    }

    /// The tokens are removed here even if the server can't be told.
    pub async fn sign_out(&self) -> Result<()> {
        let _lock = self.lock().await?;
        let mut saved = self.load()?;
        let tokens = saved
            .tokens
            .take()
            .context("you are not signed in to ChatGPT")?;
        self.save(&saved)?;

        let client = saved.client_id.unwrap_or_default();
        let form = [
            ("token", tokens.refresh.as_str()),
            ("token_type_hint", "refresh_token"),
            ("client_id", &client),
        ];
        let revoked = self.ask("api/accounts/oauth/revoke", &form).await;
        revoked
            .map(drop)
            .context("signed out here, but ChatGPT was not told; disconnect perch in its settings")
    }

    /// A POST of the form, or with none a GET.
    async fn ask(&self, path: &str, form: &[(&str, &str)]) -> Result<Value> {
        let client = http_client(&self.issuer)?;
        let url = self.issuer.join(path)?;
        let request = match form {
            [] => client.get(url),
            _ => client
                .post(url)
                .header("content-type", "application/x-www-form-urlencoded")
                .body(
                    url::form_urlencoded::Serializer::new(String::new())
                        .extend_pairs(form)
                        .finish(),
                ),
        };

        let unreachable =
            |error| anyhow::anyhow!("can't reach {}: {}", self.issuer, root_cause(&error));
        let response = request.timeout(TIMEOUT).send().await.map_err(unreachable)?;
        let status = response.status();
        let body = response.bytes().await.map_err(unreachable)?;
        let answer: Value = serde_json::from_slice(&body).unwrap_or_default();
        if status.is_success() {
            return Ok(answer);
        }

        let code = answer["error"]
            .as_str()
            .unwrap_or(text(&answer["error"]["code"]));
        Err(Denied {
            status: status.as_u16(),
            code: one_line(code, 100),
        }
        .into())
    }

    async fn lock(&self) -> Result<std::fs::File> {
        if let Some(folder) = self.file.parent() {
            os::create_private_dir(folder)?;
        }

        let wait = async {
            loop {
                match lock::try_hold(&self.file.with_extension("lock"))? {
                    Some(held) => return Ok(held),
                    None => tokio::time::sleep(LOCK_PAUSE).await,
                }
            }
        };
        tokio::time::timeout(TIMEOUT * 2, wait)
            .await
            .context("another perch has not finished with the sign-in")?
    }

    fn load(&self) -> Result<Saved> {
        let failed = || {
            format!(
                "can't read {}; remove it, and run `perch login`",
                self.file.display()
            )
        };
        match std::fs::read(&self.file) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Saved::default()),
            read => serde_json::from_slice(&read.with_context(failed)?).with_context(failed),
        }
    }

    fn save(&self, saved: &Saved) -> Result<()> {
        os::write_private_file(&self.file, &serde_json::to_vec(saved)?)
            .with_context(|| format!("can't save {}", self.file.display()))
    }
}

impl Tokens {
    fn of(answer: &Value) -> Result<Self> {
        let token = |name: &str| {
            answer[name]
                .as_str()
                .map(String::from)
                .with_context(|| format!("the sign-in server gave no {name}"))
        };
        let lifetime_ms = answer["expires_in"]
            .as_u64()
            .unwrap_or(3600)
            .saturating_mul(1000);
        Ok(Self {
            access: token("access_token")?,
            refresh: token("refresh_token")?,
            expires_ms: os::now_ms().saturating_add(lifetime_ms),
        })
    }
}
