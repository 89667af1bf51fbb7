//! `perch login` and `perch logout`, for a ChatGPT plan.

use std::io::IsTerminal;

use anyhow::Result;
use tokio::io::{AsyncBufReadExt, BufReader};

use super::{Setting, say};
use crate::config::presets::CHATGPT;
use crate::config::{self, Choice};
use crate::os::block_on;
use crate::provider::browser::Callback;
use crate::provider::chatgpt::{Account, Attempt, USAGE_PAGE, Who};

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
    let callback = Callback::listen(None).await?;
    let attempt = Attempt::begin(account, who, callback.port).await?;
    let read = |address: &str| attempt.answer_in(address);
    let answer = in_browser(
        "Continue with ChatGPT",
        attempt.address.as_str(),
        &callback,
        read,
    )
    .await?;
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

/// Sends the person to `address`, and gives what `read` finds in the address that they come back to.
pub async fn in_browser<T>(
    what: &str,
    address: &str,
    callback: &Callback,
    read: impl Fn(&str) -> Option<T>,
) -> Result<T> {
    say(&format!(
        "{what} in your browser:\n\n{address}\n\n\
         If the browser is on another machine, paste here the address of the page that it \
         then can't load."
    ))?;
    if std::io::stdout().is_terminal() {
        let _ = open::that_detached(address);
    }
    tokio::select! {
        answer = callback.answer(&read) => answer,
        Some(answer) = pasted(&read) => Ok(answer),
    }
}

async fn pasted<T>(read: &impl Fn(&str) -> Option<T>) -> Option<T> {
    let mut lines = BufReader::new(tokio::io::stdin()).lines();
    loop {
        let line = lines.next_line().await.ok()??;
        if let Some(answer) = read(&line) {
            return Some(answer);
        }
        say("That is not the address of this sign-in, which starts with http://127.0.0.1.").ok()?;
    }
}
