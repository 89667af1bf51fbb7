//! The commands that show changes to files, and take them back.

use anyhow::Result;

use super::{Usage, number, request, send};
use crate::protocol::SessionId;
use crate::protocol::changes::{Reversal, Selection};
use crate::protocol::host::Op;
use crate::tui::dialogs;
use crate::tui::effect::Effect;
use crate::tui::view::Context;

pub const SELECTION: &str = "[--turn N] [PATH…]";

pub fn diff(arguments: &str, cx: &mut Context) -> Result<()> {
    cx.chat.reviewed = selection(arguments)?;
    match arguments {
        "" => send(Op::Diff, cx),
        _ => send(Op::DiffOf(cx.chat.reviewed.clone()), cx),
    }
}

pub fn undo(arguments: &str, cx: &mut Context) -> Result<()> {
    match arguments {
        "" => send(Op::Undo, cx),
        _ => send(Op::Reverse(Reversal::Undo(selection(arguments)?)), cx),
    }
}

pub fn rewind(turn: &str, cx: &mut Context) -> Result<()> {
    if turn.is_empty() {
        return request(Effect::ChooseTurnToRewind, cx);
    }
    dialogs::choose_what_to_rewind(&number(turn)?, cx);
    Ok(())
}

fn selection(arguments: &str) -> Result<Selection, Usage> {
    let mut selection = Selection::default();
    let mut words = shlex::split(arguments).ok_or(Usage)?.into_iter();
    while let Some(word) = words.next() {
        let mut value = || number(&words.next().ok_or(Usage)?);
        match word.as_str() {
            "--turn" => selection.turn = Some(value()?),
            "--session" => selection.session = Some(SessionId(value()?)),
            flag if flag.starts_with("--") => return Err(Usage),
            // Completion writes a path with an @ in front.
            path => selection
                .paths
                .push(path.strip_prefix('@').unwrap_or(path).into()),
        }
    }
    Ok(selection)
}
