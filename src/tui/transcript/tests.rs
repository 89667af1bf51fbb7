use serde_json::{Value, json};

use super::*;
use crate::config::ThemeChoice;

/// The rows of one call and its result, without the blank ones.
fn shown(heading: Value, result: Value) -> Vec<String> {
    let call = json!({"id": "c", "name": "tool", "arguments": "{}", "heading": heading});
    let mut events = [json!({"type": "assistant", "calls": [call]}), result];
    events[1]["type"] = "tool_result".into();
    events[1]["call_id"] = "c".into();

    let mut transcript = Transcript::new(Theme::of(ThemeChoice::Dark));
    for (mut event, seq) in events.into_iter().zip(1..) {
        event["seq"] = seq.into();
        event["time_ms"] = 0.into();
        transcript.apply(serde_json::from_value(event).unwrap());
    }

    let mut lines = Vec::new();
    for index in 0..transcript.count() {
        for row in transcript.rows(index, 60).iter() {
            let line: String = row.graphemes().map(|(_, grapheme)| grapheme).collect();
            lines.push(line.trim().to_owned());
        }
    }
    lines.retain(|line| !line.is_empty());
    lines
}

fn heading(action: &str) -> Value {
    json!({"action": action, "verb": "Count", "subject": "notes.txt"})
}

#[test]
fn a_call_is_drawn_from_its_heading_and_outcome_and_not_from_the_models_text() {
    let cases = [
        (
            json!({"kind": "summary", "text": "12 words"}),
            &["Count notes.txt", "12 words"][..],
        ),
        (json!({"kind": "text"}), &["Count notes.txt"]),
        (json!({"kind": "recorded"}), &[]),
        (
            json!({"kind": "failed", "error": "no such file"}),
            &["Count notes.txt", "No such file"],
        ),
        (json!({"kind": "of a later release"}), &["Count notes.txt"]),
    ];
    for (outcome, rows) in cases {
        let result = json!({"text": "for the model", "outcome": outcome});
        assert_eq!(shown(heading("of a later release"), result), rows);
    }
}

#[test]
fn a_result_that_was_stored_without_an_outcome_still_shows_well() {
    assert_eq!(shown(heading("edit"), json!({"text": "Changed"})), [""; 0]);

    let text = "Error: it is read-only\nSandbox denied a write";
    let rows = shown(heading("edit"), json!({"text": text, "failed": true}));
    assert_eq!(rows, ["Count notes.txt", "It is read-only"]);
}
