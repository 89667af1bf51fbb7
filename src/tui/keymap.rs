//! What a key means, in any keyboard layout.

use crossterm::event::{KeyCode, KeyModifiers};

use super::input::Chord;
use crate::config::{Action, Key, Keys};

/// The signs on a US keyboard, and what Shift makes of each.
const US_SIGNS: &str = "`1234567890-=[]\\;',./";
const US_SHIFTED_SIGNS: &str = "~!@#$%^&*()_+{}|:\"<>?";

/// A key or a paste, as the layers are offered it.
pub struct Keypress {
    pub stroke: Stroke,
    /// `None` for a paste.
    pub code: Option<KeyCode>,
    /// As the terminal sent them.
    pub bytes: Vec<u8>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Stroke {
    Action(Action),
    Char(char),
    Paste(String),
    Unbound,
}

pub struct Keymap(Vec<(Key, Action)>);

impl Keymap {
    pub fn new(keys: &Keys) -> Self {
        let mut bindings = Vec::new();
        for (action, ..) in Action::TABLE {
            bindings.extend(keys.of(*action).into_iter().map(|key| (key, *action)));
        }
        Self(bindings)
    }

    pub fn stroke_of(&self, chord: Chord) -> Stroke {
        let action = readings(chord)
            .into_iter()
            .find_map(|key| self.action_of(key));
        match (action, chord.key) {
            (Some(action), _) => Stroke::Action(action),
            (None, Key(KeyCode::Char(c), KeyModifiers::NONE | KeyModifiers::SHIFT)) => {
                Stroke::Char(chord.shifted.unwrap_or(c))
            }
            (None, _) => Stroke::Unbound,
        }
    }

    fn action_of(&self, key: Key) -> Option<Action> {
        let (_, action) = self.0.iter().find(|(bound, _)| *bound == key)?;
        Some(*action)
    }
}

/// The keys that a chord may stand for, the likeliest first.
fn readings(chord: Chord) -> Vec<Key> {
    let mut keys = vec![chord.key];
    let Key(KeyCode::Char(own), modifiers) = chord.key else {
        return keys;
    };
    let without_shift = |c| Key(KeyCode::Char(c), modifiers - KeyModifiers::SHIFT);
    keys.extend(chord.shifted.map(without_shift));

    // A Latin letter means itself wherever the layout puts it, as Dvorak does.
    let is_shortcut = modifiers.intersects(KeyModifiers::CONTROL | KeyModifiers::ALT);
    if !is_shortcut || own.is_ascii_alphabetic() {
        return keys;
    }

    let base = chord.base.unwrap_or(own);
    keys.push(Key(KeyCode::Char(base), modifiers));
    if modifiers.contains(KeyModifiers::SHIFT) {
        keys.extend(shifted_on_us_keyboard(base).map(without_shift));
    }
    keys
}

fn shifted_on_us_keyboard(sign: char) -> Option<char> {
    US_SHIFTED_SIGNS.chars().nth(US_SIGNS.find(sign)?)
}

#[cfg(test)]
mod tests {
    use std::time::Instant;

    use super::*;
    use crate::tui::input::{Decoder, Input};

    /// Of the sequence `CSI parameters`.
    fn stroke(parameters: &str) -> Stroke {
        let bytes = format!("\x1b[{parameters}");
        match Decoder::default().push(bytes.as_bytes(), Instant::now())[..] {
            [(Input::Key(chord), _)] => Keymap::new(&Keys::default()).stroke_of(chord),
            ref other => panic!("{parameters} gave {other:?}"),
        }
    }

    #[test]
    fn a_key_means_the_same_in_any_layout_and_on_the_keypad() {
        let action = Stroke::Action;
        let cases = [
            ("Russian Ctrl+C", "1089::99;5u", action(Action::Cancel)),
            ("with both locks", "1089::99;197u", action(Action::Cancel)),
            ("Russian Alt+/", "46::47;3u", action(Action::Search)),
            ("Russian Alt+<", "1073:1041:44;4u", action(Action::Top)),
            ("US Alt+>", "46:62;4u", action(Action::Bottom)),
            ("US Ctrl+_", "45:95;6u", action(Action::Undo)),
            ("German Alt+/", "55:47;4u", action(Action::Search)),
            ("Dvorak Ctrl+C", "99::105;5u", action(Action::Cancel)),
            ("Dvorak Ctrl+Q", "113::120;5u", Stroke::Unbound),
            ("Super+C", "99;9u", Stroke::Unbound),
            ("F3 with Num Lock", "1;129R", action(Action::Search)),
            ("keypad 7", "57406;129u", Stroke::Char('7')),
            ("keypad /", "57410u", Stroke::Char('/')),
            ("keypad Enter", "57414u", action(Action::Submit)),
            ("keypad Ctrl+Left", "57417;5u", action(Action::WordLeft)),
            ("keypad PageDown", "57422u", action(Action::PageDown)),
            ("keypad Delete", "57426u", action(Action::Delete)),
        ];
        for (name, parameters, expected) in cases {
            assert_eq!(stroke(parameters), expected, "{name}");
        }
    }

    #[test]
    fn every_binding_of_a_character_works_from_a_cyrillic_key_in_its_place() {
        let keymap = Keymap::new(&Keys::default());
        for (Key(code, mut modifiers), action) in keymap.0.clone() {
            let KeyCode::Char(mut base) = code else {
                continue;
            };
            if let Some(index) = US_SHIFTED_SIGNS.find(base) {
                base = US_SIGNS.as_bytes()[index].into();
                modifiers |= KeyModifiers::SHIFT;
            }
            let chord = Chord {
                key: Key(KeyCode::Char('ж'), modifiers),
                shifted: None,
                base: Some(base),
            };
            assert_eq!(keymap.stroke_of(chord), Stroke::Action(action));
        }
    }
}
