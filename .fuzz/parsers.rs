//! An input's first byte chooses its parser. `PARSER=NAME` keeps to one, so a slow one can't crowd it out.

#![no_main]

use std::sync::LazyLock;

static ONLY: LazyLock<Option<String>> = LazyLock::new(|| std::env::var("PARSER").ok());

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| perch::fuzz(bytes, ONLY.as_deref()));
