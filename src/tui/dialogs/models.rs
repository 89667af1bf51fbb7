//! Choosing one of the server's models.

use super::Menu;
use crate::tui::picker::Item;
use crate::tui::view::Context;

pub fn choose_model(names: Vec<String>, cx: &mut Context) {
    let items = names
        .into_iter()
        .map(|name| Item::new(name.clone(), "", name));
    let title = "Model (/provider goes to another server)";
    cx.push(Menu::new(title, items, |name, cx| cx.set("model", name)));
}
