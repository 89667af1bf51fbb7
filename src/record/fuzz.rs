//! What the fuzzer gives to the record's readers.

use std::path::Path;

use super::state::Stamp;
use super::{git_index, log};

pub fn git_index(bytes: &[u8]) {
    let index = Path::new("/work/.git/index");
    let longer = [bytes, b"an extension"].concat();
    assert_eq!(
        git_index::are_alike(index, bytes, &longer),
        git_index::are_alike(index, &longer, bytes)
    );
}

pub fn take(bytes: &[u8]) {
    let take = tempfile::tempdir().unwrap();
    std::fs::write(take.path().join(log::FILE_NAME), bytes).unwrap();
    log::header(take.path());
    log::read(take.path()).unwrap();

    if let Some(stamp) = Stamp::from_file_name(&String::from_utf8_lossy(bytes)) {
        assert!(Stamp::from_file_name(&stamp.file_name()) == Some(stamp));
    }
}
