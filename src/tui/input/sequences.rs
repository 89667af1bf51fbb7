//! What a terminal's control sequences mean, in xterm's forms and in the kitty keyboard protocol's.

use crossterm::event::{KeyCode, KeyModifiers};
use ratatui::layout::Position;

use super::{Chord, Input, Mouse};
use crate::config::Key;

/// The numbers of F1 to F12, in `CSI number ~`.
const FUNCTION_KEYS: [u32; 12] = [11, 12, 13, 14, 15, 17, 18, 19, 20, 21, 23, 24];
/// The bits that a mouse report sets for Shift, Alt and Ctrl.
const MOUSE_MODIFIERS: u32 = 0b11100;
/// Of the 45 that three hexadecimal digits can add up to.
const LIGHT_BRIGHTNESS: u32 = 23;

/// The numbers in a sequence: fields between semicolons, each with parts between colons.
struct Fields<'a>(&'a str);

impl Fields<'_> {
    fn part(&self, field: usize, part: usize) -> Option<u32> {
        self.0
            .split(';')
            .nth(field)?
            .split(':')
            .nth(part)?
            .parse()
            .ok()
    }

    fn number(&self, field: usize) -> u32 {
        self.part(field, 0).unwrap_or(0)
    }

    /// Caps Lock and Num Lock, the two bits after these, change no binding.
    fn modifiers(&self) -> KeyModifiers {
        let bits = self.number(1).saturating_sub(1);
        let in_order = [
            KeyModifiers::SHIFT,
            KeyModifiers::ALT,
            KeyModifiers::CONTROL,
            KeyModifiers::SUPER,
            KeyModifiers::HYPER,
            KeyModifiers::META,
        ];
        let mut modifiers = KeyModifiers::NONE;
        for (bit, modifier) in in_order.into_iter().enumerate() {
            modifiers.set(modifier, bits & (1 << bit) != 0);
        }
        modifiers
    }
}

/// `CSI parameters last`.
pub fn control_sequence(parameters: &[u8], last: u8) -> Option<Input> {
    let text = std::str::from_utf8(parameters).ok()?;
    match (parameters, last) {
        ([b'?', ..], b'u') => Some(Input::HasRichKeys),
        ([b'<', ..], b'M' | b'm') => mouse(&Fields(&text[1..]), last == b'M'),
        ([b'?' | b'<' | b'>', ..], _) => None,
        ([], b'I' | b'O') => Some(Input::Focus(last == b'I')),
        (_, b'Z') => Some(Key(KeyCode::Tab, KeyModifiers::SHIFT).into()),
        (_, b'u') => kitty_key(&Fields(text)),
        _ => {
            let fields = Fields(text);
            Some(Key(xterm_key(&fields, last)?, fields.modifiers()).into())
        }
    }
}

fn mouse(fields: &Fields, is_down: bool) -> Option<Input> {
    let kind = match fields.number(0) & !MOUSE_MODIFIERS {
        0 if is_down => Mouse::Press,
        0 => Mouse::Release,
        32 => Mouse::Drag,
        64 => Mouse::WheelUp,
        65 => Mouse::WheelDown,
        _ => return None,
    };
    let place = |field| u16::try_from(fields.number(field).saturating_sub(1)).ok();
    Some(Input::Mouse(kind, Position::new(place(1)?, place(2)?)))
}

fn xterm_key(fields: &Fields, last: u8) -> Option<KeyCode> {
    Some(match (last, fields.number(0)) {
        (b'A', _) => KeyCode::Up,
        (b'B', _) => KeyCode::Down,
        (b'C', _) => KeyCode::Right,
        (b'D', _) => KeyCode::Left,
        (b'H', _) | (b'~', 1 | 7) => KeyCode::Home,
        (b'F', _) | (b'~', 4 | 8) => KeyCode::End,
        (b'P'..=b'S', 0 | 1) => KeyCode::F(last - b'O'),
        (b'~', 3) => KeyCode::Delete,
        (b'~', 5) => KeyCode::PageUp,
        (b'~', 6) => KeyCode::PageDown,
        (b'~', 27) => code_of(fields.number(2))?,
        (b'~', number) => {
            let index = FUNCTION_KEYS.iter().position(|known| *known == number)?;
            KeyCode::F(index as u8 + 1)
        }
        _ => return None,
    })
}

/// `CSI key : shifted key : base layout key ; modifiers u`.
fn kitty_key(fields: &Fields) -> Option<Input> {
    Some(Input::Key(Chord {
        key: Key(code_of(fields.number(0))?, fields.modifiers()),
        shifted: fields.part(0, 1).and_then(character),
        base: fields.part(0, 2).and_then(character),
    }))
}

/// A key of the keypad is the same as its twin on the main keyboard.
pub fn code_of(number: u32) -> Option<KeyCode> {
    Some(match number {
        9 => KeyCode::Tab,
        13 | 57414 => KeyCode::Enter,
        27 => KeyCode::Esc,
        127 => KeyCode::Backspace,
        57399..=57408 => KeyCode::Char(char::from_digit(number - 57399, 10)?),
        57409 => KeyCode::Char('.'),
        57410 => KeyCode::Char('/'),
        57411 => KeyCode::Char('*'),
        57412 => KeyCode::Char('-'),
        57413 => KeyCode::Char('+'),
        57415 => KeyCode::Char('='),
        57416 => KeyCode::Char(','),
        57417 => KeyCode::Left,
        57418 => KeyCode::Right,
        57419 => KeyCode::Up,
        57420 => KeyCode::Down,
        57421 => KeyCode::PageUp,
        57422 => KeyCode::PageDown,
        57423 => KeyCode::Home,
        57424 => KeyCode::End,
        57426 => KeyCode::Delete,
        _ => KeyCode::Char(character(number)?),
    })
}

/// The kitty protocol numbers the keys that write nothing in the private use area.
fn character(number: u32) -> Option<char> {
    char::from_u32(number).filter(|c| !c.is_control() && !('\u{e000}'..='\u{f8ff}').contains(c))
}

/// The reply to a colour query: `11;rgb:RRRR/GGGG/BBBB`.
pub fn background(reply: &[u8]) -> Option<Input> {
    let channels = std::str::from_utf8(reply).ok()?.strip_prefix("11;rgb:")?;
    let brightness: u32 = channels
        .split('/')
        .filter_map(|channel| channel.chars().next()?.to_digit(16))
        .sum();
    Some(Input::IsLight(brightness >= LIGHT_BRIGHTNESS))
}
