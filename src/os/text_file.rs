//! Reading files of a bounded size, and text in UTF-8 or in what its byte order mark says.

use std::borrow::Cow;
use std::io::{self, Read};
use std::path::Path;

use encoding_rs::UTF_8;

/// A regular file's bytes, or a quick refusal past `max_bytes`.
pub fn read_bounded(path: &Path, max_bytes: u64) -> io::Result<Vec<u8>> {
    let file = super::file::open_to_read(path)?;
    let metadata = file.metadata()?;
    if metadata.is_dir() {
        return Err(io::Error::other("it is a folder"));
    } else if !metadata.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    } else if metadata.len() > max_bytes {
        return Err(too_large(max_bytes));
    }

    // It may hold more than its size says.
    let mut bytes = Vec::new();
    file.take(max_bytes + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > max_bytes {
        return Err(too_large(max_bytes));
    }
    Ok(bytes)
}

fn too_large(max_bytes: u64) -> io::Error {
    let limit = if max_bytes.is_multiple_of(1 << 20) {
        format!("{} MiB", max_bytes >> 20)
    } else {
        format!("{} KiB", max_bytes >> 10)
    };
    io::Error::other(format!("it is larger than the limit of {limit}"))
}

/// A file's text with `\n` line endings. For settings and the like, where one wrong character
/// would change a path or a rule.
pub fn read(path: &Path, max_bytes: u64) -> io::Result<String> {
    let bytes = read_bounded(path, max_bytes)?;
    let (text, _, has_errors) = UTF_8.decode(&bytes);
    if has_errors || text.contains('\0') {
        return Err(not_text());
    }
    Ok(with_plain_line_ends(&text))
}

/// As [`read`], for prose, which is still of use when `�` stands for a few bytes.
pub fn read_lossy(path: &Path, max_bytes: u64) -> io::Result<String> {
    let bytes = read_bounded(path, max_bytes)?;
    let text = decode(&bytes).ok_or_else(not_text)?;
    Ok(with_plain_line_ends(&text))
}

/// `None` for binary data. `�` stands for bytes that can't be read.
pub fn decode(bytes: &[u8]) -> Option<Cow<'_, str>> {
    let (text, ..) = UTF_8.decode(bytes);
    (!text.contains('\0')).then_some(text)
}

fn not_text() -> io::Error {
    io::Error::other("it is not text, or is in another encoding: save it as UTF-8")
}

fn with_plain_line_ends(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_byte_order_mark_chooses_the_encoding() {
        let cases: [(&[u8], Option<&str>, Option<&str>); 5] = [
            (b"caf\xc3\xa9\r\n", Some("café\n"), Some("café\n")),
            (b"\xef\xbb\xbfa\r", Some("a\n"), Some("a\n")),
            (b"\xff\xfe\xe9\0", Some("é"), Some("é")),
            (b"caf\xe9", None, Some("caf�")),
            (b"a\0b\0", None, None),
        ];
        let file = tempfile::NamedTempFile::new().unwrap();
        for (bytes, exact, lossy) in cases {
            std::fs::write(&file, bytes).unwrap();
            assert_eq!(read(file.path(), 1024).ok().as_deref(), exact);
            assert_eq!(read_lossy(file.path(), 1024).ok().as_deref(), lossy);
        }
    }
}
