//! Reads lines whose text is known without emulation: they print, change colour, and end.

use memchr::memrchr_iter;
use unicode_width::UnicodeWidthChar;

const ESCAPE: u8 = 0x1b;
const BLOCK_BYTES: usize = 16;
const TAB_COLUMNS: usize = 8;
/// How many different changes of style are looked through for a repeat.
const COMPARED_STYLES: usize = 16;

/// Gives the length of the simple lines that `bytes` starts with, and appends their text as a screen
/// of `cols` columns would leave it in the history.
pub fn read(bytes: &[u8], cols: usize, text: &mut Vec<u8>) -> usize {
    let mut rest = bytes;
    loop {
        let line_start = text.len();
        match read_line(rest, cols, text) {
            Some(after) => rest = after,
            None => {
                text.truncate(line_start);
                return bytes.len() - rest.len();
            }
        }
    }
}

/// Sequences that leave the same style as all those in `lines`, which are simple.
///
/// Each sets some attributes whatever they were, so only its last use counts, and nothing before a reset.
pub fn style_after(lines: &[u8]) -> Vec<u8> {
    let mut latest_first: Vec<&[u8]> = Vec::new();
    for start in memrchr_iter(ESCAPE, lines) {
        let Some(sequence) = harmless_sequence(&lines[start..]) else {
            continue;
        };
        let mut compared = latest_first.iter().take(COMPARED_STYLES);
        if sequence.ends_with(b"m") && !compared.any(|later| *later == sequence) {
            latest_first.push(sequence);
        }
        if matches!(sequence, b"\x1b[m" | b"\x1b[0m" | b"\x1b[00m") {
            break;
        }
    }
    latest_first.reverse();
    latest_first.concat()
}

/// Gives what follows the line, if it is simple.
fn read_line<'a>(mut bytes: &'a [u8], cols: usize, text: &mut Vec<u8>) -> Option<&'a [u8]> {
    // Less this, the length of the text is the width of the line so far.
    let mut without_width = text.len();
    // The spaces that stand for the latest tabs.
    let mut tabbed = 0..0;
    loop {
        bytes = copy_ascii(bytes, text);
        let width = text.len() - without_width;
        let length = match bytes {
            [ESCAPE, ..] => harmless_sequence(bytes)?.len(),
            [b'\r', b'\n', rest @ ..] => {
                // A tab only moves the cursor, so at the end it leaves nothing.
                if tabbed.end == text.len() {
                    text.truncate(tabbed.start);
                }
                text.push(b'\n');
                return Some(rest);
            }
            [b'\t', ..] => {
                let spaces = TAB_COLUMNS - width % TAB_COLUMNS;
                if width + spaces >= cols {
                    return None;
                }
                if tabbed.end != text.len() {
                    tabbed.start = text.len();
                }
                tabbed.end = text.len() + spaces;
                text.resize(tabbed.end, b' ');
                1
            }
            _ => {
                let (character, columns) = spacing_character(bytes)?;
                // A wide character that finds one column left breaks the line.
                if columns == 2 && (width + 1).is_multiple_of(cols) {
                    return None;
                }
                text.extend_from_slice(character);
                without_width += character.len() - columns;
                character.len()
            }
        };
        bytes = &bytes[length..];
    }
}

/// Copies the printable ASCII at the start, and gives what follows it.
fn copy_ascii<'a>(mut bytes: &'a [u8], text: &mut Vec<u8>) -> &'a [u8] {
    // To copy a whole block and take some back is quicker than a copy of varying length.
    while let Some(block) = bytes.first_chunk() {
        let length = ascii_length(block);
        text.extend_from_slice(block);
        if length < BLOCK_BYTES {
            text.truncate(text.len() - BLOCK_BYTES + length);
            return &bytes[length..];
        }
        bytes = &bytes[BLOCK_BYTES..];
    }
    while let [byte @ b' '..=b'~', rest @ ..] = bytes {
        text.push(*byte);
        bytes = rest;
    }
    bytes
}

/// Tests all bytes at once, by their top bits. A carry starts only at a byte that fails anyway.
fn ascii_length(block: &[u8; BLOCK_BYTES]) -> usize {
    const EACH_BYTE: u128 = u128::MAX / 0xff;
    let bytes = u128::from_le_bytes(*block);
    let is_control = !bytes.wrapping_add(EACH_BYTE * (0x80 - b' ' as u128));
    let is_delete = bytes.wrapping_add(EACH_BYTE);
    let fails = (bytes | is_control | is_delete) & (EACH_BYTE * 0x80);
    fails.trailing_zeros() as usize / 8
}

/// The sequence at the start, if it changes the style or erases the rest of the row, which has no text yet.
fn harmless_sequence(bytes: &[u8]) -> Option<&[u8]> {
    let [ESCAPE, b'[', body @ ..] = bytes else {
        return None;
    };
    let mut rest = body;
    while let [b'0'..=b';', after @ ..] = rest {
        rest = after;
    }
    let is_harmless = matches!(rest, [b'm', ..]) || matches!(body, [b'K', ..] | [b'0', b'K', ..]);
    is_harmless.then(|| &bytes[..=bytes.len() - rest.len()])
}

/// The bytes and the columns of the character at the start, if it is shown as itself in cells of its own.
fn spacing_character(bytes: &[u8]) -> Option<(&[u8], usize)> {
    let encoded = bytes.get(..bytes.first()?.leading_ones() as usize)?;
    let character = str::from_utf8(encoded).ok()?.chars().next()?;
    let columns = character
        .width()
        .filter(|columns| matches!(columns, 1 | 2))?;
    (character != char::REPLACEMENT_CHARACTER).then_some((encoded, columns))
}
