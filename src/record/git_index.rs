//! Git's index, less the file times that every `git status` may write into it.

use std::path::Path;

use crate::policy::git::outermost_git;

const HEADER_BYTES: usize = 12;
/// Where an entry has these, as gitformat-index(5) gives them for SHA-1.
const MODE: std::ops::Range<usize> = 24..28;
const OBJECT_AT: usize = 40;
const FLAGS_AT: usize = 60;
const HAS_MORE_FLAGS: u8 = 0x40;

pub fn is_at(path: &Path) -> bool {
    path.ends_with("index") && outermost_git(path).is_some()
}

/// Whether the two contents of the file at `path` mean the same.
pub fn are_alike(path: &Path, one: &[u8], other: &[u8]) -> bool {
    one == other || is_at(path) && staged(one).is_some_and(|one| Some(one) == staged(other))
}

/// `None` for any version but 2 and 3.
fn staged(index: &[u8]) -> Option<Vec<u8>> {
    let (header, mut rest) = index.split_first_chunk::<HEADER_BYTES>()?;
    let [b'D', b'I', b'R', b'C', 0, 0, 0, 2 | 3, count @ ..] = *header else {
        return None;
    };
    let mut staged = Vec::new();
    for _ in 0..u32::from_be_bytes(count) {
        let has_more_flags = rest.get(FLAGS_AT)? & HAS_MORE_FLAGS != 0;
        let name_at = FLAGS_AT + if has_more_flags { 4 } else { 2 };
        let end = name_at + memchr::memchr(0, rest.get(name_at..)?)? + 1;
        staged.extend(&rest[MODE]);
        staged.extend(&rest[OBJECT_AT..end]);
        rest = rest.get(end.next_multiple_of(8)..)?;
    }
    Some(staged)
}
