//! What the fuzzer holds the readers of diffs, messages and text to.

use super::diff::{self, Counts, Fate, Part};
use super::{mention, text};

pub fn diff(text: &str) {
    let parts = diff::parse(text);
    Counts::of(&parts);
    for part in &parts {
        if let Part::Hunk(hunk) = part {
            hunk.retraction(Fate::Changed);
        }
    }
    Counts::of(&diff::parse(&diff::abridged(text, text.len() / 2)));
}

pub fn mention(message: &str) {
    mention::image_names(message).count();
    for name in mention::names_outside_code(message) {
        assert!(message.contains(name));
    }
}

pub fn text(any: &str) {
    let max = any
        .bytes()
        .next()
        .map_or(1, |byte| 1 + usize::from(byte % 40));
    let line = text::one_line(any, max);
    assert!(line.chars().count() <= max && !line.contains(char::is_control));
    let shown = text::visible(any);
    assert_eq!(text::visible(&shown), shown);
    assert!(any.trim_end().ends_with(text::last_lines(any, max)));
    text::clipped(any, max);

    let json = text::json(&any).unwrap();
    assert!(!json.contains(char::is_control));
    assert_eq!(serde_json::from_str::<String>(&json).unwrap(), any);
}
