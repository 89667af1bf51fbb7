//! Choosing a model server, and giving its address and key.

use super::{Menu, Prompt};
use crate::config::presets::{self, PRESETS, Preset};
use crate::config::{BaseUrl, Choice};
use crate::protocol::event::Level;
use crate::tui::effect::Effect;
use crate::tui::picker::Item;
use crate::tui::view::Context;

const CUSTOM_PROVIDER: &str = "custom";

enum Pick {
    Provider(String),
    OtherServer,
    Tour,
    Nothing,
}

pub fn choose_provider(cx: &mut Context) {
    let mut items = Vec::new();
    for name in cx.window.config.providers.keys() {
        if presets::find(name).is_none() {
            items.push(Item::new(
                name,
                "from your settings",
                Pick::Provider(name.clone()),
            ));
        }
    }
    for preset in PRESETS.iter() {
        let pick = Pick::Provider(preset.name.to_owned());
        items.push(Item::new(preset.title, describe(preset), pick));
    }
    items.extend([
        Item::new(
            "Another server",
            "any that speaks Chat Completions",
            Pick::OtherServer,
        ),
        Item::new(
            "Take the tour",
            "two minutes, with no key and no network",
            Pick::Tour,
        ),
        Item::new(
            "No model for now",
            "!commands, sessions and the sandbox still work",
            Pick::Nothing,
        ),
    ]);

    let title = "Choose a model server. Nothing is contacted until you do.";
    cx.push(Menu::new(title, items, |pick, cx| match pick {
        Pick::Provider(name) => cx.request(Effect::UseProvider(name.clone())),
        Pick::OtherServer => ask_for_address(cx),
        Pick::Tour => cx.request(Effect::Tour),
        Pick::Nothing => {}
    }));
}

fn describe(preset: &Preset) -> String {
    if preset.name == presets::CHATGPT {
        "Continue with ChatGPT, in the browser".to_owned()
    } else if preset.env_key.is_some() {
        "hosted; needs a key".to_owned()
    } else {
        format!("on this machine, at {}", preset.base_url)
    }
}

fn ask_for_address(cx: &mut Context) {
    let hint = "such as http://127.0.0.1:8080/v1 · Esc closes";
    cx.push(Prompt::new(
        "The server's address",
        hint,
        |address, cx| match BaseUrl::try_from(address.to_owned()) {
            Ok(_) => ask_for_key(CUSTOM_PROVIDER.to_owned(), Some(address.to_owned()), cx),
            Err(reason) => cx.say(Level::Error, reason),
        },
    ));
}

pub fn ask_for_key(provider: String, base_url: Option<String>, cx: &mut Context) {
    let title = match &base_url {
        Some(url) => format!("The key for {url}, if it wants one"),
        None => format!("The key for {provider}"),
    };
    let hint = "saved in a file that only you can read · Enter saves · Esc closes";
    let prompt = Prompt::new(title, hint, move |key, cx| {
        cx.request(Effect::SaveChoice(Choice {
            provider: provider.clone(),
            base_url: base_url.clone(),
            key: (!key.is_empty()).then(|| key.to_owned()),
        }));
    });
    cx.push(prompt.secret());
}
