//! `/copy`.

use anyhow::{Context as _, Result, bail, ensure};

use super::{Usage, number, words};
use crate::protocol::text::count;
use crate::tui::text::markdown;
use crate::tui::transcript::Transcript;
use crate::tui::view::Context;

pub fn run(arguments: &str, cx: &mut Context) -> Result<()> {
    let transcript = &cx.chat.transcript;
    let text = match words(arguments)[..] {
        [] => last_answer(transcript)?,
        ["command"] => last_command(transcript)?,
        ["code"] => code_block(transcript, None)?,
        ["code", which] => code_block(transcript, Some(number(which)?))?,
        _ => bail!(Usage),
    };
    cx.copy(&text);
    Ok(())
}

fn last_answer(transcript: &Transcript) -> Result<String> {
    let answer = transcript.answers().next_back();
    answer
        .map(String::from)
        .context("there is no answer to copy")
}

fn last_command(transcript: &Transcript) -> Result<String> {
    let command = transcript.last_command();
    command.map(String::from).context("no command has been run")
}

/// Of the last answer that has any. With no number, its last.
fn code_block(transcript: &Transcript, number: Option<usize>) -> Result<String> {
    let mut blocks = transcript
        .answers()
        .rev()
        .map(markdown::code_blocks)
        .find(|blocks| !blocks.is_empty())
        .context("no answer has a code block")?;

    let number = number.unwrap_or(blocks.len());
    ensure!(
        (1..=blocks.len()).contains(&number),
        "the last answer with code has {}",
        count(blocks.len(), "block")
    );
    Ok(blocks.swap_remove(number - 1))
}
