//! Text files as people really save them.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use rustix::fs::{Mode, OFlags};

/// A regular file's bytes, or a quick refusal past `max_bytes`.
pub fn read_bounded(path: &Path, max_bytes: u64) -> io::Result<Vec<u8>> {
    // Without NONBLOCK, opening a named pipe would wait for a writer.
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC | OFlags::NOCTTY;
    let file = File::from(rustix::fs::open(path, flags, Mode::empty())?);
    let metadata = file.metadata()?;
    if !metadata.is_file() {
        let kind = if metadata.is_dir() {
            "a folder"
        } else {
            "not a regular file"
        };
        return Err(io::Error::other(format!("it is {kind}")));
    }
    let mut bytes = Vec::new();
    if metadata.len() <= max_bytes {
        file.take(max_bytes + 1).read_to_end(&mut bytes)?;
    }
    if metadata.len().max(bytes.len() as u64) > max_bytes {
        let (count, unit) = if max_bytes.is_multiple_of(1 << 20) {
            (max_bytes >> 20, "MiB")
        } else {
            (max_bytes >> 10, "KiB")
        };
        return Err(io::Error::other(format!(
            "it is larger than the limit of {count} {unit}"
        )));
    }
    Ok(bytes)
}

/// A file's text with `\n` line endings, whatever it was saved with.
pub fn read(path: &Path, max_bytes: u64) -> io::Result<String> {
    let bytes = read_bounded(path, max_bytes)?;
    let decoded =
        decode(&bytes).ok_or_else(|| io::Error::other("it is not text: save it as UTF-8"))?;
    Ok(decoded.replace("\r\n", "\n").replace('\r', "\n"))
}

/// `None` for binary data.
pub fn decode(bytes: &[u8]) -> Option<Cow<'_, str>> {
    let (encoding, bom_length) = Encoding::for_bom(bytes).unwrap_or_else(|| (guess(bytes), 0));
    let text =
        encoding.decode_without_bom_handling_and_without_replacement(&bytes[bom_length..])?;
    (!text.contains('\0')).then_some(text)
}

fn guess(bytes: &[u8]) -> &'static Encoding {
    let mostly_zero = |half: usize| {
        let zeros = bytes
            .iter()
            .skip(half)
            .step_by(2)
            .filter(|byte| **byte == 0)
            .count();
        zeros * 4 > bytes.len()
    };
    if memchr::memchr(0, bytes).is_some() {
        if mostly_zero(1) {
            return UTF_16LE;
        } else if mostly_zero(0) {
            return UTF_16BE;
        }
    }
    // Windows-1252 gives every byte a character of its own.
    if std::str::from_utf8(bytes).is_ok() {
        UTF_8
    } else {
        WINDOWS_1252
    }
}
