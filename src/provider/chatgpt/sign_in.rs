//! One attempt to sign in, from the address for the browser to the saved tokens.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ring::digest::{SHA256, digest};
use serde_json::Value;
use url::Url;

use super::identity::{self, Expected, Identity};
use super::{Account, RESOURCE, Saved, TOKEN_PATH, Tokens};
use crate::os;
use crate::protocol::text::one_line;
use crate::provider::text;

/// Stands for the client id until the first sign-in has issued one.
const NEW_CLIENT: &str = "dynamic_agent_client";
const PLAN_SCOPE: &str = "chatgpt.tokens.use.direct";
const OTHER_SCOPES: &str = "openid profile email offline_access resource.invoke";

#[derive(Clone, Copy, PartialEq)]
pub enum Who {
    /// The account of the last sign-in, if there was one.
    AsBefore,
    AnotherAccount,
}

pub struct Attempt {
    /// For the browser.
    pub address: Url,
    account: Account,
    /// What stays if it works.
    saved: Saved,
    redirect: String,
    state: String,
    nonce: String,
    verifier: String,
}

impl Attempt {
    /// The browser will come back to `port` on loopback.
    pub async fn begin(account: Account, who: Who, port: u16) -> Result<Self> {
        let _lock = account.lock().await?;
        let mut saved = account.load()?;
        let host_id = saved.host_id.get_or_insert_with(new_host_id).clone();
        account.save(&saved)?;
        if who == Who::AnotherAccount {
            saved = Saved {
                host_id: saved.host_id,
                ..Saved::default()
            };
        }

        let state = os::random_hex(16);
        let nonce = os::random_hex(16);
        let verifier = os::random_hex(32);
        let challenge = URL_SAFE_NO_PAD.encode(digest(&SHA256, verifier.as_bytes()));
        let redirect = format!("http://127.0.0.1:{port}/auth/callback");

        let mut address = account.issuer.join("api/accounts/authorize")?;
        address
            .query_pairs_mut()
            .extend_pairs(hints(&saved))
            .append_pair("ext_agent_host_id", &host_id)
            .append_pair("response_type", "code")
            .append_pair("redirect_uri", &redirect)
            .append_pair("scope", &format!("{OTHER_SCOPES} {PLAN_SCOPE}"))
            .append_pair("resource", RESOURCE)
            .append_pair("state", &state)
            .append_pair("nonce", &nonce)
            .append_pair("code_challenge_method", "S256")
            .append_pair("code_challenge", &challenge);
        Ok(Self {
            address,
            account,
            saved,
            redirect,
            state,
            nonce,
            verifier,
        })
    }

    /// The fields of an address, or of its path and query, if it is the answer to this attempt.
    pub fn answer_in(&self, address: &str) -> Option<HashMap<String, String>> {
        let url = Url::parse(&self.redirect).ok()?.join(address.trim()).ok()?;
        let fields: HashMap<String, String> = url.query_pairs().into_owned().collect();
        (fields.get("state") == Some(&self.state)).then_some(fields)
    }

    /// Gives the account's name.
    pub async fn finish(mut self, answer: HashMap<String, String>) -> Result<String> {
        if let Some(error) = answer.get("error") {
            bail!(
                "the sign-in was not completed ({}); nothing was changed",
                one_line(error, 100)
            );
        }

        let client = self.client_in(&answer)?;
        let code = answer
            .get("code")
            .context("the answer has no code; try again")?;
        let form = [
            ("grant_type", "authorization_code"),
            ("client_id", &client),
            ("code", code),
            ("code_verifier", &self.verifier),
            ("redirect_uri", &self.redirect),
            ("resource", RESOURCE),
        ];
        let granted = self.account.ask(TOKEN_PATH, &form).await?;
        let identity = self.identity_in(&granted, &client).await?;

        let mut scopes = text(&granted["scope"]).split(' ');
        let has_consent = scopes.any(|scope| scope == PLAN_SCOPE);
        self.saved.tokens = has_consent.then(|| Tokens::of(&granted)).transpose()?;
        self.saved.lacks_consent = !has_consent;
        self.saved.client_id = Some(client);
        self.saved.subject = Some(identity.subject);
        self.saved.email = identity.email;

        let _lock = self.account.lock().await?;
        self.account.save(&self.saved)?;
        ensure!(
            has_consent,
            "perch was not allowed to use your plan; \
             run `perch login` again and allow it, or use an API key"
        );
        Ok(self.saved.email.unwrap_or("your account".to_owned()))
    }

    /// The client id of an earlier sign-in, or the one that this answer issues.
    fn client_in(&self, answer: &HashMap<String, String>) -> Result<String> {
        let issued = answer.get("client_id").filter(|id| *id != NEW_CLIENT);
        let client = self.saved.client_id.as_ref().or(issued);
        let client = client.context("ChatGPT did not register perch; try again")?;
        ensure!(
            issued.is_none_or(|issued| issued == client),
            "the answer is for another client; nothing was changed"
        );
        Ok(client.clone())
    }

    async fn identity_in(&self, granted: &Value, client: &str) -> Result<Identity> {
        let keys = self.account.ask(".well-known/jwks.json", &[]).await?;
        let expected = Expected {
            keys: &keys,
            issuer: self.account.issuer.as_str(),
            audience: client,
            nonce: &self.nonce,
        };
        let identity = identity::verify(text(&granted["id_token"]), &expected)
            .context("the ID token is not valid")?;

        let earlier = self.saved.subject.as_ref();
        ensure!(
            earlier.is_none_or(|subject| *subject == identity.subject),
            "that is not the account of the last sign-in; \
             to change to it, run `perch login --another-account`"
        );
        Ok(identity)
    }
}

/// What the sign-in server is told of earlier sign-ins.
fn hints(saved: &Saved) -> Vec<(&str, &str)> {
    let mut hints = match &saved.client_id {
        Some(client) => vec![("client_id", client.as_str())],
        None => vec![("client_id", NEW_CLIENT), ("agent_name_hint", "perch")],
    };
    if let Some(email) = &saved.email {
        hints.push(("login_hint", email));
    }
    if saved.lacks_consent {
        hints.push(("prompt", "consent"));
    }
    hints
}

/// A random UUID, which tells this machine from the person's others and says nothing of either.
fn new_host_id() -> String {
    let [a, b, c, d, e] = [4, 2, 2, 2, 6].map(os::random_hex);
    format!("urn:uuid:{a}-{b}-4{}-8{}-{e}", &c[1..], &d[1..])
}
