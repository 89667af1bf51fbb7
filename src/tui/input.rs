//! The bytes from a terminal, as keys, pastes, mouse events and replies.
//!
//! crossterm's reader can't be used: an attached program needs the bytes as they came.

use std::time::{Duration, Instant};

use crossterm::event::{KeyCode, KeyModifiers};
use ratatui::layout::Position;

use crate::config::Key;

const ESC: u8 = 0x1b;
pub const PASTE_START: &[u8] = b"\x1b[200~";
pub const PASTE_END: &[u8] = b"\x1b[201~";
/// How long the rest of a sequence may take, before Esc counts as the key.
const ESC_PATIENCE: Duration = Duration::from_millis(25);
const SEQUENCE_PATIENCE: Duration = Duration::from_millis(500);
/// A link can stall in the middle of a paste, and the rest of it must not be taken for keys.
const PASTE_PATIENCE: Duration = Duration::from_secs(10);
/// This much text in one instant is a paste, and would be slow to take in key by key.
const MIN_PASTED_BYTES: usize = 512;
/// Text that follows an unbracketed paste this closely is more of it.
const BURST_GAP: Duration = Duration::from_millis(60);

#[derive(Debug, Clone, PartialEq)]
pub enum Input {
    Key(Key),
    Paste(String),
    Mouse(Mouse, Position),
    Focus(bool),
    /// The terminal speaks the kitty keyboard protocol.
    HasRichKeys,
    IsLight(bool),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mouse {
    Press,
    Drag,
    Release,
    WheelUp,
    WheelDown,
}

#[derive(Default)]
pub struct Decoder {
    pending: Vec<u8>,
    /// How much of a bracketed paste has been searched for its end.
    searched: usize,
    pub deadline: Option<Instant>,
    /// When a paste with no brackets last went on, and whether it stopped between CR and LF.
    burst: Option<(Instant, bool)>,
}

impl Decoder {
    /// Call with no bytes once `deadline` has passed. Each input comes with its own bytes.
    pub fn push(&mut self, bytes: &[u8], now: Instant) -> Vec<(Input, Vec<u8>)> {
        let is_final = bytes.is_empty() && self.deadline.is_some_and(|deadline| deadline <= now);
        self.pending.extend(bytes);
        let (mut inputs, mut start) = (Vec::new(), 0);
        while start < self.pending.len() {
            let pending = std::mem::take(&mut self.pending);
            let decoded = self.next(&pending[start..], now, is_final);
            self.pending = pending;
            let Some((length, input)) = decoded else {
                break;
            };
            inputs.extend(input.map(|input| (input, self.pending[start..start + length].to_vec())));
            start += length;
        }
        self.pending.drain(..start);
        if !bytes.is_empty() || self.pending.is_empty() {
            let patience = match self.pending[..] {
                [ESC] | [ESC, _] => ESC_PATIENCE,
                _ if self.pending.starts_with(PASTE_START) => PASTE_PATIENCE,
                _ => SEQUENCE_PATIENCE,
            };
            self.deadline = (!self.pending.is_empty()).then_some(now + patience);
        }
        inputs
    }

    /// `None` asks for more bytes.
    fn next(
        &mut self,
        bytes: &[u8],
        now: Instant,
        is_final: bool,
    ) -> Option<(usize, Option<Input>)> {
        if let Some(body) = bytes.strip_prefix(PASTE_START) {
            let from = self
                .searched
                .saturating_sub(PASTE_END.len())
                .min(body.len());
            let end = memchr::memmem::find(&body[from..], PASTE_END)
                .map(|found| from + found)
                .or(is_final.then_some(body.len()));
            self.searched = if end.is_some() { 0 } else { body.len() };
            return end.map(|end| {
                (
                    bytes.len().min(PASTE_START.len() + end + PASTE_END.len()),
                    Some(paste(&body[..end])),
                )
            });
        }
        if let Some(found) = self.burst_in(bytes, now) {
            return Some(found);
        }
        let decoded = match bytes {
            [ESC, b'[', rest @ ..] => rest
                .iter()
                .position(|byte| !(0x20..0x40).contains(byte))
                .map(|end| (end + 3, control_sequence(&rest[..end], rest[end]))),
            [ESC, b'O', last, ..] => Some((3, control_sequence(b"", *last))),
            [ESC, b']', b'0'..=b'9', ..] => {
                let end = (2..bytes.len())
                    .find(|index| bytes[*index] == 7 || bytes[index - 1..].starts_with(b"\x1b\\"));
                end.map(|end| (end + 1, background(&bytes[2..end])))
            }
            [ESC] | [ESC, b'O' | b']'] => None,
            [ESC, ESC, ..] => Some((1, key(KeyCode::Esc, KeyModifiers::NONE))),
            [ESC, rest @ ..] => plain(rest).map(|(length, found)| {
                (
                    length + 1,
                    found.map(|Key(code, modifiers)| {
                        Input::Key(Key(code, modifiers | KeyModifiers::ALT))
                    }),
                )
            }),
            _ => plain(bytes).map(|(length, found)| (length, found.map(Input::Key))),
        };
        decoded.or_else(|| {
            is_final.then(|| {
                (
                    bytes.len(),
                    key(KeyCode::Esc, KeyModifiers::NONE).filter(|_| bytes == [ESC]),
                )
            })
        })
    }

    /// Nobody types a line break and more text in one instant, so that is a paste with no brackets.
    fn burst_in(&mut self, bytes: &[u8], now: Instant) -> Option<(usize, Option<Input>)> {
        let is_break = |byte: &u8| b"\r\n".contains(byte);
        let run = &bytes[..bytes
            .iter()
            .position(|byte| byte.is_ascii_control() && !is_break(byte) && *byte != b'\t')
            .unwrap_or(bytes.len())];
        let run =
            &run[..std::str::from_utf8(run).map_or_else(|error| error.valid_up_to(), str::len)];
        let goes_on = self.burst.filter(|(last, _)| now - *last < BURST_GAP);
        let has_inner_break = run
            .windows(2)
            .any(|pair| pair[0] == b'\r' && pair[1] != b'\r')
            || run.iter().filter(|byte| **byte == b'\n').count() > 2;
        if run.is_empty() || (goes_on.is_none() && !has_inner_break) {
            // An Enter after one long line is still a key.
            let line = &run[..run.iter().position(is_break).unwrap_or(run.len())];
            return (line.len() >= MIN_PASTED_BYTES).then(|| (line.len(), Some(paste(line))));
        }
        self.burst = Some((now, run.ends_with(b"\r")));
        let was_split = goes_on.is_some_and(|(_, after_return)| after_return) && run[0] == b'\n';
        Some((run.len(), Some(paste(&run[usize::from(was_split)..]))))
    }
}

fn paste(bytes: &[u8]) -> Input {
    Input::Paste(
        String::from_utf8_lossy(bytes)
            .replace("\r\n", "\n")
            .replace('\r', "\n"),
    )
}

fn key(code: KeyCode, modifiers: KeyModifiers) -> Option<Input> {
    Some(Input::Key(Key(code, modifiers)))
}

fn plain(bytes: &[u8]) -> Option<(usize, Option<Key>)> {
    let control = |c: u8| {
        Key(
            KeyCode::Char(char::from(c).to_ascii_lowercase()),
            KeyModifiers::CONTROL,
        )
    };
    let found = match *bytes.first()? {
        byte @ (b'\r' | b'\t' | 0x7f) => Key(code_of(byte.into())?, KeyModifiers::NONE),
        byte @ ..0x20 => control(byte | 0x40),
        _ => {
            let chunk = bytes[..bytes.len().min(4)].utf8_chunks().next()?;
            return match chunk.valid().chars().next() {
                Some(c) => Some((
                    c.len_utf8(),
                    Some(Key(KeyCode::Char(c), KeyModifiers::NONE)),
                )),
                None if chunk.invalid().len() == bytes.len() => None,
                None => Some((chunk.invalid().len(), None)),
            };
        }
    };
    Some((1, Some(found)))
}

fn code_of(number: u32) -> Option<KeyCode> {
    const KEYPAD_ENTER: u32 = 57414;
    Some(match number {
        9 => KeyCode::Tab,
        13 | KEYPAD_ENTER => KeyCode::Enter,
        27 => KeyCode::Esc,
        127 => KeyCode::Backspace,
        // The kitty protocol numbers its other keys in the private use area.
        _ => KeyCode::Char(
            char::from_u32(number)
                .filter(|c| !c.is_control() && !('\u{e000}'..='\u{f8ff}').contains(c))?,
        ),
    })
}

fn control_sequence(parameters: &[u8], last: u8) -> Option<Input> {
    let text = std::str::from_utf8(parameters).ok()?;
    let numbers: Vec<u32> = text
        .trim_start_matches(['<', '?'])
        .split(';')
        .map(|field| {
            field
                .split(':')
                .next()
                .and_then(|digits| digits.parse().ok())
                .unwrap_or(0)
        })
        .collect();
    let number = |index: usize| numbers.get(index).copied().unwrap_or(0);
    let bits = [
        KeyModifiers::SHIFT,
        KeyModifiers::ALT,
        KeyModifiers::CONTROL,
    ]
    .into_iter()
    .enumerate();
    let modifiers = bits
        .filter(|(bit, _)| number(1).saturating_sub(1) >> bit & 1 == 1)
        .fold(KeyModifiers::NONE, |all, (_, one)| all | one);
    let code = match (text.chars().next(), last, number(0)) {
        (Some('?'), b'u', _) => return Some(Input::HasRichKeys),
        (Some('<'), b'M' | b'm', button) => {
            let kind = match (button & !0b11100, last) {
                (0, b'M') => Mouse::Press,
                (0, _) => Mouse::Release,
                (32, _) => Mouse::Drag,
                (64, _) => Mouse::WheelUp,
                (65, _) => Mouse::WheelDown,
                _ => return None,
            };
            let place = |index| u16::try_from(number(index).saturating_sub(1)).ok();
            return Some(Input::Mouse(kind, Position::new(place(1)?, place(2)?)));
        }
        (None, b'I' | b'O', _) => return Some(Input::Focus(last == b'I')),
        (Some('?' | '<' | '>'), ..) => return None,
        (_, b'Z', _) => return key(KeyCode::Tab, KeyModifiers::SHIFT),
        (_, b'A', _) => KeyCode::Up,
        (_, b'B', _) => KeyCode::Down,
        (_, b'C', _) => KeyCode::Right,
        (_, b'D', _) => KeyCode::Left,
        (_, b'H', _) | (_, b'~', 1 | 7) => KeyCode::Home,
        (_, b'F', _) | (_, b'~', 4 | 8) => KeyCode::End,
        (None, b'P'..=b'S', _) => KeyCode::F(last - b'O'),
        (_, b'~', 3) => KeyCode::Delete,
        (_, b'~', 5) => KeyCode::PageUp,
        (_, b'~', 6) => KeyCode::PageDown,
        (_, b'~', 27) => code_of(number(2))?,
        (_, b'~', code) => KeyCode::F(
            [11, 12, 13, 14, 15, 17, 18, 19, 20, 21, 23, 24]
                .iter()
                .position(|known| *known == code)? as u8
                + 1,
        ),
        (_, b'u', code) => code_of(code)?,
        _ => return None,
    };
    key(code, modifiers)
}

/// The reply to a colour query: `11;rgb:RRRR/GGGG/BBBB`.
fn background(reply: &[u8]) -> Option<Input> {
    let channels = std::str::from_utf8(reply)
        .ok()?
        .strip_prefix("11;rgb:")?
        .split('/');
    let brightness: u32 = channels
        .filter_map(|channel| channel.chars().next()?.to_digit(16))
        .sum();
    Some(Input::IsLight(brightness > 22))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn decode(chunks: &[&[u8]]) -> Vec<Input> {
        let (mut decoder, now) = (Decoder::default(), Instant::now());
        let mut inputs: Vec<_> = chunks
            .iter()
            .flat_map(|chunk| decoder.push(chunk, now))
            .collect();
        inputs.extend(decoder.push(&[], now + PASTE_PATIENCE));
        assert!(decoder.pending.is_empty() && decoder.deadline.is_none());
        inputs.into_iter().map(|(input, _)| input).collect()
    }

    #[test]
    fn sequences_are_the_same_byte_by_byte() {
        let bytes = "\x1b[13;2u\x1b\r\né\x1b[1;5C\x1b]11;rgb:ffff/ffff/ffff\x1b\\\x1b[200~a\r\nb\x1b[201~\x1b[<64;3;4M\x1b".as_bytes();
        let names: Vec<String> = decode(&bytes.chunks(1).collect::<Vec<_>>())
            .iter()
            .map(|input| {
                if let Input::Key(key) = input {
                    key.to_string()
                } else {
                    format!("{input:?}")
                }
            })
            .collect();
        let expected = [
            "Shift+Enter",
            "Alt+Enter",
            "Ctrl+J",
            "É",
            "Ctrl+Right",
            "IsLight(true)",
            "Paste(\"a\\nb\")",
            "Mouse(WheelUp, Position { x: 2, y: 3 })",
            "Esc",
        ];
        assert_eq!(names, expected);
    }

    #[test]
    fn a_burst_with_line_breaks_is_a_paste_and_a_final_enter_is_not() {
        assert_eq!(
            decode(&[b"a\r\n\tb\r", b"\nc\r"]),
            [Input::Paste("a\n\tb\n".into()), Input::Paste("c\n".into())]
        );
        assert_eq!(
            decode(&[b"a\r"]).last(),
            key(KeyCode::Enter, KeyModifiers::NONE).as_ref()
        );
    }

    #[test]
    fn a_long_line_is_one_paste() {
        let line = "x".repeat(MIN_PASTED_BYTES);
        let enter = key(KeyCode::Enter, KeyModifiers::NONE).unwrap();
        assert_eq!(
            decode(&[format!("{line}\r").as_bytes()]),
            [Input::Paste(line), enter]
        );
    }

    #[test]
    fn a_paste_that_stalls_stays_a_paste() {
        let (mut decoder, now) = (Decoder::default(), Instant::now());
        let later = now + Duration::from_secs(5);
        assert!(decoder.push(b"\x1b[200~a", now).is_empty() && decoder.push(&[], later).is_empty());
        assert_eq!(
            decoder.push(b"\r\x1b[201~", later)[0].0,
            Input::Paste("a\n".into())
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn any_bytes_are_used_up(bytes in proptest::collection::vec(proptest::sample::select(&b"\x1b\x1b[[]O<?;:0129~uMA\r\n\x07\\\xc3\xa9\xff"[..]), 0..40), size in 1..9usize) {
            decode(&bytes.chunks(size).collect::<Vec<_>>());
        }
    }
}
