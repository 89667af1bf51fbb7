//! A text file as `\n`-separated text, and the way back that changes only the edited bytes.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use encoding_rs::{Encoding, UTF_16BE, UTF_16LE};

use crate::os::text_file;

pub struct Document {
    pub text: String,
    /// How each line of `text` really ends.
    endings: Vec<&'static str>,
    encoding: &'static Encoding,
    bom: Vec<u8>,
}

/// A range of a document's text, and what replaces it.
pub type Splice = (Range<usize>, String);

impl Document {
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let decoded = text_file::decode(bytes).context("it is not a text file")?;
        // A lone carriage return ends lines only in a file that has no other kind.
        let separator = if decoded.text.contains('\n') { '\n' } else { '\r' };
        let (mut text, mut endings) = (String::with_capacity(decoded.text.len()), Vec::new());
        for line in decoded.text.split_inclusive(separator) {
            let ending = ["\r\n", "\n", "\r"]
                .into_iter()
                .find(|ending| line.ends_with(ending) && ending.ends_with(separator));
            text += &line[..line.len() - ending.map_or(0, str::len)];
            text.extend(ending.map(|_| '\n'));
            endings.extend(ending);
        }
        Ok(Self { text, endings, encoding: decoded.encoding, bom: decoded.bom.to_vec() })
    }

    /// `splices` are in order and don't overlap. A new line ends as the line that it is put at does.
    pub fn spliced(&self, splices: &[Splice]) -> Result<Vec<u8>> {
        let (mut out, mut position, mut line) = (String::with_capacity(self.text.len()), 0, 0);
        let end = (self.text.len()..self.text.len(), String::new());
        for (range, new) in splices.iter().chain([&end]) {
            // What both have in common stays as it is, endings included.
            let old = &self.text[range.clone()];
            let same_start = common_length(old.chars(), new.chars());
            let same_end = common_length(old[same_start..].chars().rev(), new[same_start..].chars().rev());
            let (range, new) =
                (range.start + same_start..range.end - same_end, &new[same_start..new.len() - same_end]);
            for piece in self.text[position..range.start].split_inclusive('\n') {
                out += piece.trim_end_matches('\n');
                if piece.ends_with('\n') {
                    out += self.endings[line];
                    line += 1;
                }
            }
            let replaced = self.text[range.clone()].matches('\n').count();
            for (index, piece) in new.split('\n').enumerate() {
                if index > 0 {
                    out += self
                        .endings
                        .get(line + (index - 1).min(replaced))
                        .or(self.endings.last())
                        .unwrap_or(&"\n");
                }
                out += piece;
            }
            (position, line) = (range.end, line + replaced);
        }
        self.encode(&out)
    }

    fn encode(&self, text: &str) -> Result<Vec<u8>> {
        let mut bytes = self.bom.clone();
        if self.encoding == UTF_16LE || self.encoding == UTF_16BE {
            bytes.extend(text.encode_utf16().flat_map(if self.encoding == UTF_16LE {
                u16::to_le_bytes
            } else {
                u16::to_be_bytes
            }));
        } else {
            let (encoded, _, is_lossy) = self.encoding.encode(text);
            ensure!(
                !is_lossy,
                "the file is not UTF-8, and the new text has characters that {} lacks",
                self.encoding.name()
            );
            bytes.extend_from_slice(&encoded);
        }
        Ok(bytes)
    }
}

fn common_length(a: impl Iterator<Item = char>, b: impl Iterator<Item = char>) -> usize {
    a.zip(b).take_while(|(a, b)| a == b).map(|(c, _)| c.len_utf8()).sum()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_splice_keeps_the_bytes_around_it(before in "([abé]|\n|\r\n){0,9}", old in "[ab]{0,3}", new in "[ab\n]{0,4}", after in "([abé]|\n|\r\n){0,9}") {
            let document = Document::decode(format!("{before}<{old}>{after}").as_bytes()).unwrap();
            let range = document.text.find('<').unwrap() + 1..document.text.find('>').unwrap();
            let edited = String::from_utf8(document.spliced(&[(range, new.clone())]).unwrap()).unwrap();
            let middle = edited.strip_prefix(&format!("{before}<")).and_then(|rest| rest.strip_suffix(&format!(">{after}")));
            prop_assert_eq!(middle.map(|middle| middle.replace("\r\n", "\n")), Some(new));
        }
    }
}
