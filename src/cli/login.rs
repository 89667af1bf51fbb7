//! `perch login` and `perch logout`, for a ChatGPT plan.

use std::collections::HashMap;
use std::io::IsTerminal;
use std::time::Duration;

use anyhow::{Context, Result, bail};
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

pub fn login(setting: &Setting, another_account: bool) -> Result<()> {
    let who = if another_account {
        Who::AnotherAccount
    } else {
        Who::AsBefore
    };
    block_on(sign_in(account(setting)?, who))?;

    match setting.config()?.chosen_provider() {
        None => {
            let choice = Choice {
                provider: CHATGPT.to_owned(),
                base_url: None,
                key: None,
            };
            config::save_choice(&setting.paths, &choice, true)
        }
        Some(usual) if usual == CHATGPT => Ok(()),
        Some(usual) => say(&format!(
            "Your provider is still {usual}; `/provider {CHATGPT}` or `-c provider={CHATGPT}` \
             uses the plan."
        )),
    }
}

async fn sign_in(account: Account, who: Who) -> Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0")
        .await
        .context("can't listen for the browser's answer")?;
    let attempt = Attempt::begin(account, who, listener.local_addr()?.port()).await?;

    say(&format!(
        "Continue with ChatGPT in your browser:\n\n{}\n\n\
         If the browser is on another machine, paste here the address of the page that it \
         then can't load.",
        attempt.address
    ))?;
    if std::io::stdout().is_terminal() {
        let _ = open::that_detached(attempt.address.as_str());
    }

    let answer = tokio::select! {
        answer = from_browser(&listener, &attempt) => answer?,
        Some(answer) = pasted(&attempt) => answer,
        () = tokio::time::sleep(PATIENCE) => {
            bail!("no answer came in 15 minutes; run `perch login` again")
        }
    };
    let name = attempt.finish(answer).await?;
    say(&format!(
        "Signed in as {name}. perch's requests there use your ChatGPT plan; \
         manage usage at {USAGE_PAGE}."
    ))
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
            Some(visit) = visits.next() => {
                if let Some(answer) = visit {
                    return Ok(answer);
                }
            }
        }
    }
}

async fn serve(mut stream: TcpStream, attempt: &Attempt) -> Option<Answer> {
    let mut lines = BufReader::new((&mut stream).take(MAX_REQUEST_BYTES)).lines();
    let request_line = lines.next_line().await.ok()??;
    let answer = attempt.answer_in(request_line.split(' ').nth(1)?);
    while let Some(header) = lines.next_line().await.ok()? {
        if header.is_empty() {
            break;
        }
    }

    let (status, text) = match answer {
        Some(_) => ("200 OK", "You can close this page, and go back to perch."),
        None => (
            "404 Not Found",
            "This is not the sign-in that perch is waiting for.",
        ),
    };
    let page = format!(
        "HTTP/1.1 {status}\r\ncontent-type: text/plain\r\ncontent-length: {}\r\n\
         connection: close\r\n\r\n{text}",
        text.len()
    );
    let _ = stream.write_all(page.as_bytes()).await;
    answer
}

async fn pasted(attempt: &Attempt) -> Option<Answer> {
    let mut lines = BufReader::new(tokio::io::stdin()).lines();
    loop {
        let line = lines.next_line().await.ok()??;
        if let Some(answer) = attempt.answer_in(&line) {
            return Some(answer);
        }
        say("That is not the address of this sign-in, which starts with http://127.0.0.1.").ok()?;
    }
}
