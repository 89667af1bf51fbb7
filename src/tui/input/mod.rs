//! The bytes from a terminal, as keys, pastes, mouse events and replies.
//!
//! crossterm's reader can't be used: an attached program needs the bytes as they came.

mod sequences;

use std::time::{Duration, Instant};

use crossterm::event::{KeyCode, KeyModifiers};
use ratatui::layout::Position;

use crate::config::Key;
use sequences::{background, code_of, control_sequence};

const ESC: u8 = 0x1b;
const BELL: u8 = 0x07;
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
    Key(Chord),
    Paste(String),
    Mouse(Mouse, Position),
    Focus(bool),
    /// The terminal speaks the kitty keyboard protocol.
    HasRichKeys,
    IsLight(bool),
}

/// A key with its modifiers, and the other names that the kitty protocol gives it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Chord {
    pub key: Key,
    /// What it writes with Shift, when that is held.
    pub shifted: Option<char>,
    /// The key in its place on a US keyboard.
    pub base: Option<char>,
}

impl From<Key> for Input {
    fn from(key: Key) -> Self {
        Self::Key(Chord {
            key,
            shifted: None,
            base: None,
        })
    }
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
    deadline: Option<Instant>,
    burst: Option<Burst>,
}

/// A paste with no brackets.
#[derive(Clone, Copy)]
struct Burst {
    last_seen: Instant,
    /// It may have stopped between CR and LF.
    ends_in_return: bool,
}

/// How many bytes were used, and what they meant, if anything.
type Decoded = (usize, Option<Input>);

impl Decoder {
    /// When the rest of an unfinished sequence is given up on.
    pub fn deadline(&self) -> Option<Instant> {
        self.deadline
    }

    /// Call with no bytes once the deadline has passed. Each input comes with its own bytes.
    pub fn push(&mut self, bytes: &[u8], now: Instant) -> Vec<(Input, Vec<u8>)> {
        let is_final = bytes.is_empty() && self.deadline.is_some_and(|deadline| deadline <= now);
        let mut pending = std::mem::take(&mut self.pending);
        pending.extend(bytes);

        let mut inputs = Vec::new();
        let mut start = 0;
        while start < pending.len()
            && let Some((length, input)) = self.next(&pending[start..], now, is_final)
        {
            if let Some(input) = input {
                inputs.push((input, pending[start..start + length].to_vec()));
            }
            start += length;
        }
        pending.drain(..start);

        if pending.is_empty() {
            self.deadline = None;
        } else if !bytes.is_empty() {
            self.deadline = Some(now + patience_for(&pending));
        }
        self.pending = pending;
        inputs
    }

    /// `None` asks for more bytes.
    fn next(&mut self, bytes: &[u8], now: Instant, is_final: bool) -> Option<Decoded> {
        if let Some(body) = bytes.strip_prefix(PASTE_START) {
            return self.bracketed_paste(body, is_final);
        }
        match self.burst_in(bytes, now).or_else(|| sequence_or_key(bytes)) {
            None if is_final && bytes == [ESC] => Some((1, Some(key(KeyCode::Esc)))),
            None if is_final => Some((bytes.len(), None)),
            decoded => decoded,
        }
    }

    fn bracketed_paste(&mut self, body: &[u8], is_final: bool) -> Option<Decoded> {
        let searched = std::mem::take(&mut self.searched);
        let from = searched.saturating_sub(PASTE_END.len()).min(body.len());
        let (text, end_mark) = match memchr::memmem::find(&body[from..], PASTE_END) {
            Some(found) => (&body[..from + found], PASTE_END.len()),
            None if is_final => (body, 0),
            None => {
                self.searched = body.len();
                return None;
            }
        };
        Some((PASTE_START.len() + text.len() + end_mark, Some(paste(text))))
    }

    /// Nobody types a line break and more text in one instant, so that is a paste with no brackets.
    fn burst_in(&mut self, bytes: &[u8], now: Instant) -> Option<Decoded> {
        let run = leading_text(bytes);
        let earlier = self.burst.filter(|burst| now - burst.last_seen < BURST_GAP);
        if run.is_empty() || (earlier.is_none() && !has_inner_break(run)) {
            // An Enter after one long line is still a key.
            let line = run.split(|byte| b"\r\n".contains(byte)).next()?;
            return (line.len() >= MIN_PASTED_BYTES).then(|| (line.len(), Some(paste(line))));
        }

        self.burst = Some(Burst {
            last_seen: now,
            ends_in_return: run.ends_with(b"\r"),
        });
        let was_split = earlier.is_some_and(|burst| burst.ends_in_return) && run[0] == b'\n';
        Some((run.len(), Some(paste(&run[usize::from(was_split)..]))))
    }
}

fn patience_for(pending: &[u8]) -> Duration {
    match pending {
        [ESC] | [ESC, _] => ESC_PATIENCE,
        _ if pending.starts_with(PASTE_START) => PASTE_PATIENCE,
        _ => SEQUENCE_PATIENCE,
    }
}

/// Up to the first control code or unfinished character.
fn leading_text(bytes: &[u8]) -> &[u8] {
    let is_code = |byte: &u8| byte.is_ascii_control() && !b"\r\n\t".contains(byte);
    let run = &bytes[..bytes.iter().position(is_code).unwrap_or(bytes.len())];
    &run[..std::str::from_utf8(run).map_or_else(|error| error.valid_up_to(), str::len)]
}

fn has_inner_break(run: &[u8]) -> bool {
    let has_text_after_return = run
        .windows(2)
        .any(|pair| pair[0] == b'\r' && pair[1] != b'\r');
    has_text_after_return || run.iter().filter(|byte| **byte == b'\n').count() > 2
}

fn sequence_or_key(bytes: &[u8]) -> Option<Decoded> {
    match bytes {
        [ESC, b'[', rest @ ..] => {
            let end = rest.iter().position(|byte| !(0x20..0x40).contains(byte))?;
            Some((end + 3, control_sequence(&rest[..end], rest[end])))
        }
        [ESC, b'O', last, ..] => Some((3, control_sequence(b"", *last))),
        [ESC, b']', b'0'..=b'9', ..] => {
            let is_end = |end: &usize| bytes[*end] == BELL || bytes[..=*end].ends_with(b"\x1b\\");
            let end = (2..bytes.len()).find(is_end)?;
            Some((end + 1, background(&bytes[2..end])))
        }
        [ESC] | [ESC, b'O' | b']'] => None,
        [ESC, ESC, ..] => Some((1, Some(key(KeyCode::Esc)))),
        [ESC, rest @ ..] => {
            let (length, input) = plain_key(rest, KeyModifiers::ALT)?;
            Some((length + 1, input))
        }
        _ => plain_key(bytes, KeyModifiers::NONE),
    }
}

fn plain_key(bytes: &[u8], modifiers: KeyModifiers) -> Option<Decoded> {
    let found = match *bytes.first()? {
        byte @ (b'\r' | b'\t' | 0x7f) => Key(code_of(byte.into())?, modifiers),
        byte @ ..0x20 => {
            let letter = char::from(byte | 0x40).to_ascii_lowercase();
            Key(KeyCode::Char(letter), modifiers | KeyModifiers::CONTROL)
        }
        _ => return character(bytes, modifiers),
    };
    Some((1, Some(found.into())))
}

fn character(bytes: &[u8], modifiers: KeyModifiers) -> Option<Decoded> {
    let chunk = bytes[..bytes.len().min(4)].utf8_chunks().next()?;
    match chunk.valid().chars().next() {
        Some(c) => Some((c.len_utf8(), Some(Key(KeyCode::Char(c), modifiers).into()))),
        None if chunk.invalid().len() == bytes.len() => None,
        None => Some((chunk.invalid().len(), None)),
    }
}

fn paste(bytes: &[u8]) -> Input {
    let text = String::from_utf8_lossy(bytes);
    Input::Paste(text.replace("\r\n", "\n").replace('\r', "\n"))
}

fn key(code: KeyCode) -> Input {
    Key(code, KeyModifiers::NONE).into()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const TRICKY_BYTES: &[u8] = b"\x1b\x1b[[]O<?;:0129~uMA\r\n\x07\\\xc3\xa9\xff";

    fn decode(chunks: &[&[u8]]) -> Vec<Input> {
        let mut decoder = Decoder::default();
        let now = Instant::now();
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
        let bytes = "\x1b[13;2u\x1b\r\né\x1b[1;5C\x1b]11;rgb:ffff/ffff/ffff\x1b\\\
            \x1b[200~a\r\nb\x1b[201~\x1b[<64;3;4M\x1b"
            .as_bytes();
        let names: Vec<String> = decode(&bytes.chunks(1).collect::<Vec<_>>())
            .iter()
            .map(|input| {
                if let Input::Key(chord) = input {
                    chord.key.to_string()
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
        assert_eq!(decode(&[b"a\r"]).last(), Some(&key(KeyCode::Enter)));
    }

    #[test]
    fn a_long_line_is_one_paste() {
        let line = "x".repeat(MIN_PASTED_BYTES);
        let enter = key(KeyCode::Enter);
        assert_eq!(
            decode(&[format!("{line}\r").as_bytes()]),
            [Input::Paste(line), enter]
        );
    }

    #[test]
    fn a_paste_that_stalls_stays_a_paste() {
        let mut decoder = Decoder::default();
        let now = Instant::now();
        let later = now + Duration::from_secs(5);
        assert!(decoder.push(b"\x1b[200~a", now).is_empty() && decoder.push(&[], later).is_empty());
        assert_eq!(
            decoder.push(b"\r\x1b[201~", later)[0].0,
            Input::Paste("a\n".into())
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..Default::default()
        })]

        #[test]
        fn any_bytes_are_used_up(
            bytes in proptest::collection::vec(proptest::sample::select(TRICKY_BYTES), 0..40),
            size in 1..9usize,
        ) {
            decode(&bytes.chunks(size).collect::<Vec<_>>());
        }
    }
}
