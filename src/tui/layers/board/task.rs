//! The board's field, in which the person writes a new task.

use anyhow::{Context as _, Result, bail};
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};

use crate::config::Action;
use crate::protocol::guidance::invocation;
use crate::protocol::host::Op;
use crate::tui::effect::Effect;
use crate::tui::keymap::{Keypress, Stroke};
use crate::tui::layers::composer::{self, Composer};
use crate::tui::layers::{Layer, Outcome, Slot};
use crate::tui::view::Context;
use crate::tui::{commands, dialogs};

pub struct TaskField;

impl Layer for TaskField {
    fn slot(&self) -> Slot {
        Slot::Composer
    }

    fn place(&mut self, free: &mut Rect, cx: &mut Context) -> Rect {
        Composer.place(free, cx)
    }

    fn draw(&mut self, buffer: &mut Buffer, area: Rect, cx: &mut Context) -> Option<Position> {
        let roster = &cx.window.roster;
        let folder = roster
            .folder
            .as_ref()
            .map(|it| cx.window.short_path(&it.label()));
        let place = if roster.wants_worktree {
            "a worktree of "
        } else {
            ""
        };
        let title = format!("New task in {place}{}", folder.unwrap_or_default());
        composer::draw_field(buffer, area, &title, "Message for a new conversation", cx)
    }

    fn on_key(&mut self, key: &Keypress, cx: &mut Context) -> Outcome {
        let is_empty = cx.chat.draft.editor().is_empty();
        match key.stroke {
            Stroke::Action(Action::Submit) => {
                if let Err(error) = submit(cx) {
                    cx.chat.report(&error);
                }
            }
            Stroke::Action(Action::Complete) => cx.window.roster.wants_worktree ^= true,
            // These would bear on the selected conversation.
            Stroke::Action(Action::Interrupt) if is_empty || cx.window.roster.has_way_back => {
                cx.request(Effect::OpenBoard);
            }
            Stroke::Action(Action::Cancel) if is_empty => cx.request(Effect::OpenBoard),
            Stroke::Action(
                Action::Interrupt | Action::PlanMode | Action::Unqueue | Action::PasteImage,
            ) => {}
            _ => return Composer.on_key(key, cx),
        }
        Outcome::Taken
    }
}

fn submit(cx: &mut Context) -> Result<()> {
    let typed = cx.chat.draft.editor().text();
    let selected = cx
        .window
        .roster
        .selected()
        .map(|entry| entry.conversation.clone());
    let selected = selected.context("no conversation is selected; write a task to start one");
    let command = invocation(typed.trim()).and_then(|(name, _)| commands::find(name));
    match command.map(|command| command.name) {
        _ if typed.trim().is_empty() => cx.request(Effect::Visit(selected?.id, None)),
        Some("diff") => cx.request(Effect::Visit(selected?.id, Some(Op::Diff))),
        Some("apply") => cx.request(Effect::Visit(selected?.id, Some(Op::Apply))),
        Some("delete") => dialogs::confirm_deletion(&selected?, cx),
        Some("quit" | "help") => commands::submit(cx),
        None | Some("plan" | "review" | "init") if !typed.starts_with('!') => {
            cx.request(Effect::StartTask(typed.trim_end().to_owned()));
        }
        _ => bail!("that is for a conversation; open one first"),
    }
    cx.chat.draft.set("");
    Ok(())
}
