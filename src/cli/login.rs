//! `perch login` and `perch logout`, for a ChatGPT plan.

use std::collections::HashMap;
use std::io::IsTerminal;
use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::stream::{FuturesUnordered, StreamExt};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use super::{Setting, block_on, say};
use crate::config::presets::CHATGPT;
use crate::config::{self, Choice};
use crate::provider::chatgpt::{Account, Attempt, USAGE_PAGE, Who};

const PATIENCE: Duration = Duration::from_secs(15 * 60);
const MAX_REQUEST_BYTES: u64 = 64 << 10;

type Answer = HashMap<String, String>;

fn account(setting: &Setting) -> Result<Account> {
    let mut config = setting.config()?;
    config.provider = Some(CHATGPT.to_owned());
    Account::of(&config.endpoint(&setting.paths)?)
}

pub fn login(setting: &Setting, who: Who) -> Result<()> {
    block_on(async {
        let listener = TcpListener::bind("127.0.0.1:0")
            .await
            .context("can't listen for the browser's answer")?;
        let attempt = Attempt::begin(account(setting)?, who, listener.local_addr()?.port()).await?;
        say(&format!(
            "Continue with ChatGPT in your browser:\n\n{}\n",
            attempt.address
        ))?;
        say(
            "If the browser is on another machine, paste here the address of the page that it then can't load.",
        )?;
        if std::io::stdout().is_terminal() {
            let _ = open::that_detached(attempt.address.as_str());
        }
        let answer = tokio::select! {
            answer = from_browser(&listener, &attempt) => answer?,
            Some(answer) = pasted(&attempt) => answer,
            () = tokio::time::sleep(PATIENCE) => anyhow::bail!("no answer came in 15 minutes; run `perch login` again"),
        };
        let name = attempt.finish(answer).await?;
        say(&format!(
            "Signed in as {name}. perch's requests there use your ChatGPT plan; manage usage at {USAGE_PAGE}."
        ))
    })?;
    match setting.config()?.chosen_provider() {
        None => config::save_choice(
            &setting.paths,
            &Choice {
                provider: CHATGPT.to_owned(),
                base_url: None,
                key: None,
            },
            true,
        ),
        Some(usual) if usual == CHATGPT => Ok(()),
        Some(usual) => say(&format!(
            "Your provider is still {usual}; `/provider {CHATGPT}` or `-c provider={CHATGPT}` uses the plan."
        )),
    }
}

pub fn logout(setting: &Setting) -> Result<()> {
    block_on(async { account(setting)?.sign_out().await })?;
    say("Signed out of ChatGPT.")
}

/// Connections are served together, since a browser opens some that it never uses.
async fn from_browser(listener: &TcpListener, attempt: &Attempt) -> Result<Answer> {
    let mut visits = FuturesUnordered::new();
    loop {
        tokio::select! {
            accepted = listener.accept() => visits.push(serve(accepted?.0, attempt)),
            Some(answer) = visits.next() => if let Some(answer) = answer { return Ok(answer) },
        }
    }
}

async fn serve(mut stream: TcpStream, attempt: &Attempt) -> Option<Answer> {
    let mut lines = BufReader::new((&mut stream).take(MAX_REQUEST_BYTES)).lines();
    let answer = attempt.answer_in(lines.next_line().await.ok()??.split(' ').nth(1)?);
    while lines
        .next_line()
        .await
        .ok()?
        .is_some_and(|header| !header.is_empty())
    {}
    let (status, text) = match answer {
        Some(_) => ("200 OK", "You can close this page, and go back to perch."),
        None => (
            "404 Not Found",
            "This is not the sign-in that perch is waiting for.",
        ),
    };
    let page = format!(
        "HTTP/1.1 {status}\r\ncontent-type: text/plain\r\ncontent-length: {}\r\nconnection: close\r\n\r\n{text}",
        text.len()
    );
    let _ = stream.write_all(page.as_bytes()).await;
    answer
}

async fn pasted(attempt: &Attempt) -> Option<Answer> {
    let mut lines = BufReader::new(tokio::io::stdin()).lines();
    loop {
        match attempt.answer_in(&lines.next_line().await.ok()??) {
            Some(answer) => return Some(answer),
            None => {
                say("That is not the address of this sign-in, which starts with http://127.0.0.1.")
                    .ok()?
            }
        }
    }
}
