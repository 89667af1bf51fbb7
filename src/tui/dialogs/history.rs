//! Choosing an earlier message as the draft.

use super::{MAX_LABEL_BYTES, Menu};
use crate::protocol::text::head;
use crate::tui::picker::Item;
use crate::tui::view::Context;

pub fn choose_earlier_message(cx: &mut Context) {
    let history = cx.window.history(&cx.chat.transcript.typed);
    let items = history.map(|text| Item::new(head(text, MAX_LABEL_BYTES), "", text.to_owned()));
    let menu = Menu::new("Earlier messages", items, |text, cx| {
        cx.chat.draft.set(text)
    });
    cx.push(menu);
}
