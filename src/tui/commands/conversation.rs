//! The commands about the conversation as a whole.

use anyhow::{Result, ensure};

use super::{Usage, number, request, send};
use crate::protocol::host::Op;
use crate::tui::dialogs;
use crate::tui::effect::Effect;
use crate::tui::view::Context;

pub fn search(needle: &str, cx: &mut Context) -> Result<()> {
    dialogs::search_transcript(needle, cx);
    Ok(())
}

pub fn answer(_: &str, cx: &mut Context) -> Result<()> {
    ensure!(!cx.chat.transcript.cards.is_empty(), "no card is waiting");
    cx.chat.open_cards();
    Ok(())
}

pub fn fork(turn: &str, cx: &mut Context) -> Result<()> {
    match turn {
        "" => request(Effect::ChooseTurnToFork, cx),
        _ => request(Effect::Fork(Some(number(turn)?)), cx),
    }
}

pub fn export(file: &str, cx: &mut Context) -> Result<()> {
    request(Effect::Export((!file.is_empty()).then(|| file.into())), cx)
}

pub fn rename(title: &str, cx: &mut Context) -> Result<()> {
    ensure!(!title.is_empty(), Usage);
    let title = title.to_owned();
    send(Op::Rename { title }, cx)
}
