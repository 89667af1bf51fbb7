//! An input's first byte chooses its parser. `PARSER=N` keeps to one, so a slow one can't crowd it out.

#![no_main]

use std::sync::LazyLock;

static ONLY: LazyLock<Option<u8>> = LazyLock::new(|| {
    Some(
        std::env::var("PARSER")
            .ok()?
            .parse()
            .expect("PARSER is a number"),
    )
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| perch::fuzz(bytes, *ONLY));
