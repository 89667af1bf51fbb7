//! Fetching a page as text. It runs as a helper process in the sandbox, so the rules and cards for
//! a command's hosts hold for it too, at each redirect.

mod html;

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use encoding_rs::{Encoding, UTF_8};
use reqwest::Response;
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderName, LOCATION};
use serde::{Deserialize, Serialize};
use url::Url;

use crate::os::block_on;
use crate::os::process::{read_inherited, set_name, write_inherited};
use crate::protocol::session::{CARRY_FD, PRELUDE_FD};
use crate::protocol::text::one_line;
use crate::provider::{client_builder, root_cause};

/// The keeper holds the helper to it, and does not count the time that a card is up.
pub const TIME_LIMIT: Duration = Duration::from_secs(60);
const MAX_BODY_BYTES: usize = 5 << 20;
const MAX_TEXT_BYTES: usize = 2 << 20;
const MAX_REDIRECTS: usize = 10;

#[derive(Serialize, Deserialize)]
pub struct Fetched {
    /// Where the redirects led.
    pub url: String,
    pub text: String,
}

/// Reads a URL from one descriptor and writes `Result<Fetched, String>` to another.
pub fn main() -> Result<()> {
    set_name(c"perch-fetch");
    let url: String = serde_json::from_slice(&read_inherited(PRELUDE_FD)?)?;
    let fetched = block_on(fetch(&url));
    let answer = serde_json::to_vec(&fetched.map_err(|error| format!("{error:#}")))?;
    Ok(write_inherited(CARRY_FD, &answer)?)
}

async fn fetch(url: &str) -> Result<Fetched> {
    let mut url = Url::parse(url).context("that is not a URL")?;
    for _ in 0..=MAX_REDIRECTS {
        let response = get(&url).await?;
        let status = response.status();
        if let Some(next) = header(&response, LOCATION).filter(|_| status.is_redirection()) {
            url = url
                .join(next)
                .context("it redirects to what is not a URL")?;
            continue;
        }

        let text = read(response, &url).await;
        if !status.is_success() {
            let words = one_line(&text.unwrap_or_default(), 300);
            bail!("{url} answers {status}. {words}");
        }
        return Ok(Fetched {
            url: url.into(),
            text: text?,
        });
    }
    bail!("it redirects more than {MAX_REDIRECTS} times")
}

async fn get(url: &Url) -> Result<Response> {
    ensure!(
        ["http", "https"].contains(&url.scheme()),
        "{url} is neither http nor https"
    );
    let request = client_builder(url).build()?.get(url.clone());
    let request = request.header(ACCEPT, "text/markdown, text/html;q=0.9, */*;q=0.5");
    let sent = request.send().await;
    sent.map_err(|error| anyhow!("can't reach {url}: {}", root_cause(&error)))
}

fn header(response: &Response, name: HeaderName) -> Option<&str> {
    std::str::from_utf8(response.headers().get(name)?.as_bytes()).ok()
}

async fn read(mut response: Response, url: &Url) -> Result<String> {
    let kind = header(&response, CONTENT_TYPE)
        .unwrap_or("text/plain")
        .to_lowercase();
    let is_text = [
        "text/",
        "json",
        "xml",
        "script",
        "yaml",
        "toml",
        "octet-stream",
    ];
    let not_text = || {
        format!(
            "it is {}, not text; download it with a command",
            one_line(&kind, 60)
        )
    };
    ensure!(is_text.iter().any(|sign| kind.contains(sign)), not_text());

    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.context("the answer broke off")? {
        body.extend(chunk);
        ensure!(body.len() <= MAX_BODY_BYTES, too_large(MAX_BODY_BYTES));
    }
    let charset = kind
        .split_once("charset=")
        .map(|(_, name)| name.trim_matches(['"', ';']));
    let encoding = charset.and_then(|name| Encoding::for_label(name.as_bytes()));
    let (text, ..) = encoding.unwrap_or(UTF_8).decode(&body);
    ensure!(!text.contains('\0'), not_text());

    let text = match kind.contains("html") {
        true => html::as_markdown(&text, url)?,
        false => text.into_owned(),
    };
    ensure!(text.len() <= MAX_TEXT_BYTES, too_large(MAX_TEXT_BYTES));
    Ok(text)
}

fn too_large(limit: usize) -> String {
    format!(
        "it is larger than the limit of {} MiB; download it with a command",
        limit >> 20
    )
}

#[cfg(any(test, fuzzing))]
pub fn fuzz(page: &str) {
    let _ = html::as_markdown(page, &"https://example.org/a/b".parse().unwrap());
}
