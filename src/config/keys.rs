//! What keys can do, and which do it. This one table feeds the keymap, `/help` and the manual.

use std::collections::BTreeMap;
use std::fmt;

use crossterm::event::{KeyCode, KeyModifiers};
use serde::{Deserialize, Serialize};

macro_rules! actions {
    ($($action:ident [$($key:literal),*] $help:literal,)*) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        #[serde(rename_all = "snake_case")]
        pub enum Action { $($action),* }

        impl Action {
            /// Each with its usual keys and what it does.
            pub const TABLE: &[(Self, &[&str], &str)] = &[$((Self::$action, &[$($key),*], $help)),*];
        }
    };
}

actions! {
    Submit ["enter"] "Send the message; during a turn it steers the next step",
    Newline ["ctrl+j", "alt+enter", "shift+enter"] "Start a new line",
    Interrupt ["esc"] "Interrupt the turn, and put a card aside; no process is stopped",
    Cancel ["ctrl+c"] "Clear the draft, else interrupt the turn, else quit when pressed twice",
    Complete ["tab"] "Complete a /command, an @file or a setting",
    PlanMode ["shift+tab"] "Turn plan mode on or off",
    PasteImage ["ctrl+v", "alt+v"] "Paste an image from the clipboard",
    Unqueue ["alt+up"] "Take queued messages back to edit them",
    OpenCard ["alt+a"] "Open the card that Esc put aside",
    Board ["f2", "alt+o"] "Show the board of all conversations, or leave it",
    Editor ["ctrl+g"] "Edit the draft in $EDITOR",
    History ["ctrl+r"] "Search earlier messages",
    Search ["alt+/", "f3"] "Search the transcript",
    Expand ["ctrl+o"] "Unfold or fold all output and reasoning",
    PageUp ["pageup"] "Scroll up; a long card scrolls first",
    PageDown ["pagedown"] "Scroll down",
    Top ["ctrl+home", "alt+<"] "Go to the start",
    Bottom ["ctrl+end", "alt+>"] "Go to the end, and follow it",
    Pane ["ctrl+t"] "Show or hide the pane with a live session",
    TakeKeyboard ["ctrl+s"] "Type in the pane's session",
    FullScreen ["ctrl+x"] "Attach to the pane's session, full screen",
    Scrollback ["alt+l"] "Scroll and search the earlier output of the pane's session",
    Detach ["ctrl+\\"] "Leave a session; every other key goes to its program",
    Redraw ["ctrl+l"] "Draw the screen again",
    Suspend ["ctrl+z"] "Suspend perch; turns and sessions go on",
    Left ["left", "ctrl+b"] "Back one character",
    Right ["right", "ctrl+f"] "Forward one character",
    Up ["up", "ctrl+p"] "Up one line, or the previous message",
    Down ["down", "ctrl+n"] "Down one line, or the next message",
    WordLeft ["alt+b", "ctrl+left", "alt+left"] "Back one word",
    WordRight ["alt+f", "ctrl+right", "alt+right"] "Forward one word",
    LineStart ["home", "ctrl+a"] "To the start of the line",
    LineEnd ["end", "ctrl+e"] "To the end of the line",
    Backspace ["backspace", "ctrl+h", "shift+backspace"] "Delete the character before",
    Delete ["delete", "ctrl+d"] "Delete the character after; Ctrl+D in an empty draft quits",
    CutWordLeft ["ctrl+w", "alt+backspace"] "Cut the word before",
    CutWordRight ["alt+d"] "Cut the word after",
    CutToStart ["ctrl+u"] "Cut to the start of the line",
    CutToEnd ["ctrl+k"] "Cut to the end of the line",
    Yank ["ctrl+y"] "Put back what was cut",
    Undo ["ctrl+_", "ctrl+/", "ctrl+-"] "Undo the last change to the draft",
}

const NAMED_KEYS: [(&str, KeyCode); 14] = [
    ("Enter", KeyCode::Enter),
    ("Esc", KeyCode::Esc),
    ("Tab", KeyCode::Tab),
    ("Space", KeyCode::Char(' ')),
    ("Backspace", KeyCode::Backspace),
    ("Delete", KeyCode::Delete),
    ("Home", KeyCode::Home),
    ("End", KeyCode::End),
    ("PageUp", KeyCode::PageUp),
    ("PageDown", KeyCode::PageDown),
    ("Up", KeyCode::Up),
    ("Down", KeyCode::Down),
    ("Left", KeyCode::Left),
    ("Right", KeyCode::Right),
];
const MODIFIERS: [(&str, KeyModifiers); 3] = [
    ("Ctrl+", KeyModifiers::CONTROL),
    ("Alt+", KeyModifiers::ALT),
    ("Shift+", KeyModifiers::SHIFT),
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Key(pub KeyCode, pub KeyModifiers);

#[derive(Debug, Clone, Default, Deserialize)]
pub struct Keys(BTreeMap<Action, Bound>);

#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "toml::Value")]
struct Bound(Vec<Key>);

impl Key {
    fn parse(text: &str) -> Result<Self, String> {
        let lower = text.trim().to_lowercase();
        let mut modifiers = KeyModifiers::NONE;
        let mut rest = lower.as_str();
        while let Some((name, modifier)) = MODIFIERS
            .iter()
            .find(|(name, _)| rest.starts_with(&name.to_lowercase()))
        {
            rest = &rest[name.len()..];
            modifiers |= *modifier;
        }

        let Some(code) = code_named(rest) else {
            let names = NAMED_KEYS.map(|(name, _)| name.to_lowercase()).join(", ");
            return Err(format!(
                "{text:?} is not a key: use ctrl+, alt+ or shift+ with a character, \
                 f1 to f12, or one of {names}"
            ));
        };
        Ok(Self(code, modifiers))
    }

    /// The one byte that every terminal sends for it, if no other key sends the same.
    fn control_byte(self) -> Option<u8> {
        let Self(KeyCode::Char(c @ ('a'..='z' | '\\' | ']' | '^' | '_')), KeyModifiers::CONTROL) =
            self
        else {
            return None;
        };
        (!"hijm".contains(c)).then_some(c as u8 & 0x1f)
    }
}

fn code_named(name: &str) -> Option<KeyCode> {
    if let Some((_, code)) = NAMED_KEYS
        .iter()
        .find(|(known, _)| known.eq_ignore_ascii_case(name))
    {
        return Some(*code);
    }
    match name.strip_prefix('f').map(str::parse) {
        Some(Ok(number @ 1..=12)) => Some(KeyCode::F(number)),
        _ => name.parse().ok().map(KeyCode::Char),
    }
}

impl TryFrom<toml::Value> for Bound {
    type Error = String;

    fn try_from(value: toml::Value) -> Result<Self, String> {
        let names = value.as_array().cloned().unwrap_or(vec![value]);
        let mut keys = Vec::new();
        for name in &names {
            let name = name
                .as_str()
                .ok_or("a key is a string, such as \"ctrl+t\"")?;
            keys.push(Key::parse(name)?);
        }
        Ok(Self(keys))
    }
}

impl Keys {
    /// A key that the person has bound no longer does what it usually would.
    pub fn of(&self, action: Action) -> Vec<Key> {
        if let Some(Bound(keys)) = self.0.get(&action) {
            return keys.clone();
        }
        Action::TABLE
            .iter()
            .filter(|(known, ..)| *known == action)
            .flat_map(|(_, usual, _)| *usual)
            .filter_map(|name| Key::parse(name).ok())
            .filter(|key| self.0.values().all(|Bound(keys)| !keys.contains(key)))
            .collect()
    }

    /// The first key for it, as a hint shows it.
    pub fn name(&self, action: Action) -> String {
        self.of(action)
            .first()
            .map_or("(no key)".to_owned(), Key::to_string)
    }

    pub fn detach_bytes(&self) -> Vec<u8> {
        self.of(Action::Detach)
            .into_iter()
            .filter_map(Key::control_byte)
            .collect()
    }

    pub(super) fn check(&self) -> Result<(), &'static str> {
        let is_usable = !self.detach_bytes().is_empty()
            && self.detach_bytes().len() == self.of(Action::Detach).len();
        is_usable.then_some(()).ok_or(
            "the detach key is ctrl+ and one of \\ ] ^ _ or a letter other than h, i, j and m",
        )
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (name, modifier) in MODIFIERS {
            if self.1.contains(modifier) {
                f.write_str(name)?;
            }
        }
        match (NAMED_KEYS.iter().find(|(_, code)| *code == self.0), self.0) {
            (Some((name, _)), _) => f.write_str(name),
            (None, KeyCode::Char(c)) => write!(f, "{}", c.to_uppercase()),
            (None, code) => write!(f, "{code}"),
        }
    }
}
