//! Choosing a conversation to resume or delete, or a turn to fork from or rewind to.

use super::{MAX_LABEL_BYTES, Menu};
use crate::protocol::event::Level;
use crate::protocol::text;
use crate::store::Conversation;
use crate::tui::effect::{Effect, Rewound};
use crate::tui::picker::Item;
use crate::tui::view::Context;

pub fn choose_to_resume(conversations: Vec<Conversation>, cx: &mut Context) {
    choose("Resume a conversation", conversations, cx, |chosen, cx| {
        cx.request(Effect::Visit(chosen.id.clone(), None));
    });
}

pub fn choose_to_delete(conversations: Vec<Conversation>, cx: &mut Context) {
    choose("Delete a conversation", conversations, cx, confirm_deletion);
}

pub fn confirm_deletion(conversation: &Conversation, cx: &mut Context) {
    let title = format!("Delete \"{}\"?", text::one_line(&conversation.title, 40));
    let warning = "with its sessions' output; this can't be undone";
    let items = [
        Item::new("Keep it", "", None),
        Item::new("Delete it", warning, Some(conversation.id.clone())),
    ];
    cx.push(Menu::new(title, items, |chosen, cx| {
        if let Some(id) = chosen {
            cx.request(Effect::Delete(id.clone()));
        }
    }));
}

/// Among the other conversations. Those of this workspace come first.
fn choose(
    title: &str,
    mut conversations: Vec<Conversation>,
    cx: &mut Context,
    on_choice: fn(&Conversation, &mut Context),
) {
    if let Some(own) = cx.chat.overview() {
        conversations.retain(|conversation| conversation.id != own.conversation);
        conversations.sort_by_key(|conversation| conversation.workspace != own.workspace);
    }
    if conversations.is_empty() {
        return cx.say(Level::Info, "There is no other conversation.");
    }

    let items = conversations.into_iter().map(|conversation| {
        let age = text::age(conversation.updated_ms, cx.window.now_ms);
        let folder = cx.window.short_path(&conversation.workspace.label());
        let detail = format!("{age} ago · {folder} · {}", conversation.id);
        Item::new(conversation.title.clone(), detail, conversation)
    });
    let menu = Menu::new(title, items, on_choice);
    cx.push(menu);
}

/// `messages` has the person's message of each turn.
pub fn choose_turn_to_fork(messages: &[String], cx: &mut Context) {
    let all = Item::new("All of it", "", None);
    let items = std::iter::once(all).chain(turns(messages, Some));
    cx.push(Menu::new(
        "Fork. Files are not changed.",
        items,
        |turn, cx| cx.request(Effect::Fork(*turn)),
    ));
}

pub fn choose_turn_to_rewind(messages: &[String], cx: &mut Context) {
    if messages.is_empty() {
        return cx.say(Level::Info, "There is no message to go back to.");
    }
    let items = turns(messages, |turn| turn);
    let title = "Rewind to before which message?";
    cx.push(Menu::new(title, items, choose_what_to_rewind));
}

pub fn choose_what_to_rewind(turn: &usize, cx: &mut Context) {
    let items = [
        ("The chat and the files", "", Rewound::Both),
        ("The chat only", "the files stay as they are", Rewound::Chat),
        ("The files only", "the model is told", Rewound::Files),
    ];
    let items = items.map(|(label, detail, what)| Item::new(label, detail, (*turn, what)));
    let title = format!("Take back what, to before turn {turn}?");
    cx.push(Menu::new(title, items, |(turn, what), cx| {
        cx.request(Effect::Rewind(*turn, *what));
    }));
}

/// The latest first.
fn turns<T>(messages: &[String], value: fn(usize) -> T) -> impl Iterator<Item = Item<T>> {
    messages
        .iter()
        .enumerate()
        .rev()
        .map(move |(index, message)| {
            let turn = index + 1;
            let label = text::head(message, MAX_LABEL_BYTES);
            Item::new(label, format!("before turn {turn}"), value(turn))
        })
}
