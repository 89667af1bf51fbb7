//! A text file as `\n`-separated text, and the way back that changes only the edited bytes.

use std::ops::Range;

use anyhow::{Result, ensure};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

/// Stands for bytes that are not UTF-8.
pub const UNREADABLE: char = char::REPLACEMENT_CHARACTER;

pub struct Document {
    pub text: String,
    /// How each line of `text` really ends.
    endings: Vec<&'static str>,
    encoding: &'static Encoding,
    bom: Vec<u8>,
    /// The file itself, if it is in an unknown encoding or has stray bytes.
    undecoded: Option<Vec<u8>>,
}

/// A range of a document's text, and what replaces it.
pub type Splice = (Range<usize>, String);

impl Document {
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        // Only a byte order mark makes it anything but UTF-8.
        let (decoded, encoding, has_errors) = UTF_8.decode(bytes);
        ensure!(
            !decoded.contains('\0') && (encoding == UTF_8 || !has_errors),
            "it is not a text file, or its encoding is unknown; look at it with file, xxd or iconv"
        );

        // A lone carriage return ends lines only in a file that has no other kind.
        let separator = if decoded.contains('\n') { '\n' } else { '\r' };
        let mut text = String::with_capacity(decoded.len());
        let mut endings = Vec::new();
        for line in decoded.split_inclusive(separator) {
            let ending = ["\r\n", "\n", "\r"]
                .into_iter()
                .find(|ending| line.ends_with(ending) && ending.ends_with(separator));
            text += &line[..line.len() - ending.map_or(0, str::len)];
            text.extend(ending.map(|_| '\n'));
            endings.extend(ending);
        }

        let bom_length = Encoding::for_bom(bytes).map_or(0, |(_, length)| length);
        Ok(Self {
            text,
            endings,
            encoding,
            bom: bytes[..bom_length].to_vec(),
            undecoded: has_errors.then(|| bytes.to_vec()),
        })
    }

    pub fn has_unreadable_bytes(&self) -> bool {
        self.undecoded.is_some()
    }

    /// `splices` are in order and don't overlap. A new line ends as the line that it is put at does.
    pub fn spliced(&self, splices: &[Splice]) -> Result<Vec<u8>> {
        let mut out = String::with_capacity(self.text.len());
        let mut position = 0;
        let mut line = 0;
        for (range, new) in splices {
            let (range, new) = self.narrowed(range, new);
            ensure!(
                !self.has_unreadable_bytes() || self.is_safe_in_any_encoding(&range, new),
                "the file is not UTF-8, so an edit can change only ASCII text into ASCII text, \
                 apart from other characters; convert the file with iconv, or edit it with a \
                 command"
            );
            line += self.copy(position..range.start, line, &mut out);

            let replaced = self.text[range.clone()].matches('\n').count();
            for (index, piece) in new.split('\n').enumerate() {
                if index > 0 {
                    out += self.ending_near(line + (index - 1).min(replaced));
                }
                out += piece;
            }
            position = range.end;
            line += replaced;
        }
        self.copy(position..self.text.len(), line, &mut out);
        Ok(self.encode(&out))
    }

    /// What the old and the new text have in common stays as it is, endings included.
    fn narrowed<'a>(&self, range: &Range<usize>, new: &'a str) -> (Range<usize>, &'a str) {
        let old = &self.text[range.clone()];
        let same_start = common_length(old.chars(), new.chars());
        let same_end = common_length(
            old[same_start..].chars().rev(),
            new[same_start..].chars().rev(),
        );
        let range = range.start + same_start..range.end - same_end;
        (range, &new[same_start..new.len() - same_end])
    }

    /// Copies text that starts in line `first_line`, with its real endings. Gives how many it had.
    fn copy(&self, range: Range<usize>, first_line: usize, out: &mut String) -> usize {
        let mut endings = 0;
        for piece in self.text[range].split_inclusive('\n') {
            *out += piece.trim_end_matches('\n');
            if piece.ends_with('\n') {
                *out += self.endings[first_line + endings];
                endings += 1;
            }
        }
        endings
    }

    fn ending_near(&self, line: usize) -> &'static str {
        let ending = self.endings.get(line).or(self.endings.last());
        ending.unwrap_or(&"\n")
    }

    fn is_safe_in_any_encoding(&self, range: &Range<usize>, new: &str) -> bool {
        // In Shift-JIS, GBK and Big5, a character's second byte can look like ASCII from `0` up.
        let may_split_character = self.text[..range.start].ends_with(|c: char| !c.is_ascii())
            && self.text[range.start..].starts_with(|c: char| c >= '0');
        let is_unchanged = range.is_empty() && new.is_empty();
        is_unchanged
            || (new.is_ascii() && self.text[range.clone()].is_ascii() && !may_split_character)
    }

    fn encode(&self, text: &str) -> Vec<u8> {
        let mut bytes = self.bom.clone();
        if self.encoding == UTF_16LE {
            bytes.extend(text.encode_utf16().flat_map(u16::to_le_bytes));
        } else if self.encoding == UTF_16BE {
            bytes.extend(text.encode_utf16().flat_map(u16::to_be_bytes));
        } else if let Some(undecoded) = &self.undecoded {
            // No edit adds or removes one, so each still stands for the bytes that it did.
            let mut originals = unreadable_pieces(undecoded);
            for readable in text.split(UNREADABLE) {
                bytes.extend(readable.as_bytes());
                bytes.extend(originals.next().unwrap_or_default());
            }
        } else {
            bytes.extend(text.as_bytes());
        }
        bytes
    }
}

/// The bytes behind each [`UNREADABLE`] in the decoded text.
fn unreadable_pieces(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.utf8_chunks().flat_map(|chunk| {
        let literal = chunk.valid().matches(UNREADABLE).map(str::as_bytes);
        literal.chain(Some(chunk.invalid()).filter(|invalid| !invalid.is_empty()))
    })
}

fn common_length(a: impl Iterator<Item = char>, b: impl Iterator<Item = char>) -> usize {
    a.zip(b)
        .take_while(|(a, b)| a == b)
        .map(|(c, _)| c.len_utf8())
        .sum()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..Default::default()
        })]

        #[test]
        fn bytes_that_are_not_utf8_come_back_as_they_were(
            rest in prop::collection::vec(prop::sample::select(b"a\n\x80\xa0\xbd\xbf\xc3\xe0\xed\xef\xf0\xff".to_vec()), 0..12)
        ) {
            let document = Document::decode(&[b"a ", &rest[..]].concat()).unwrap();
            prop_assert_eq!(document.spliced(&[(0..1, "bc".to_owned())]).unwrap(), [b"bc ", &rest[..]].concat());
        }

        #[test]
        fn a_splice_keeps_the_bytes_around_it(
            before in "([abé]|\n|\r\n){0,9}",
            old in "[ab]{0,3}",
            new in "[ab\n]{0,4}",
            after in "([abé]|\n|\r\n){0,9}"
        ) {
            let document = Document::decode(format!("{before}<{old}>{after}").as_bytes()).unwrap();
            let range = document.text.find('<').unwrap() + 1..document.text.find('>').unwrap();
            let edited = String::from_utf8(document.spliced(&[(range, new.clone())]).unwrap()).unwrap();
            let middle = edited.strip_prefix(&format!("{before}<")).and_then(|rest| rest.strip_suffix(&format!(">{after}")));
            prop_assert_eq!(middle.map(|middle| middle.replace("\r\n", "\n")), Some(new));
        }
    }
}
