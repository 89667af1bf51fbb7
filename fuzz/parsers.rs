//! `cargo fuzz run -s none parsers fuzz/corpus fuzz/seeds`. Put what it finds in `findings`, where a test replays it.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| perch::fuzz(bytes));
