//! The detach key.

use std::fmt;

use serde::Deserialize;

/// Ctrl with one other key, which every terminal sends as a single byte.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Chord(u8);

impl Chord {
    pub fn byte(self) -> u8 {
        self.0
    }
}

impl Default for Chord {
    fn default() -> Self {
        Self(b'\\' & 0x1f)
    }
}

impl TryFrom<String> for Chord {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.trim().to_ascii_uppercase().as_bytes() {
            // Ctrl+H, I, J, M and [ are the same bytes as Backspace, Tab, Enter and Esc.
            [b'C', b'T', b'R', b'L', b'+' | b'-', key @ b'A'..=b'_'] if !b"HIJM[".contains(key) => {
                Ok(Self(key & 0x1f))
            }
            _ => Err(format!(
                "{text:?} can't be the detach key: use ctrl+ and one of \\ ] ^ _ or a letter other than h, i, j and m"
            )),
        }
    }
}

impl fmt::Display for Chord {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Ctrl+{}", char::from(self.0 | 0x40))
    }
}
