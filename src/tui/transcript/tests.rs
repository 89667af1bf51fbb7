use serde_json::{Value, json};

use super::*;
use crate::config::ThemeChoice;

/// The rows of one call and its result, without the blank ones.
fn shown(heading: Value, result: Value) -> Vec<String> {
    let call = json!({"id": "c", "name": "tool", "arguments": "{}", "heading": heading});
    let mut events = [json!({"type": "assistant", "calls": [call]}), result];
    events[1]["type"] = "tool_result".into();
    events[1]["call_id"] = "c".into();

    lines(&mut folded(events))
}

fn folded(events: impl IntoIterator<Item = Value>) -> Transcript {
    let mut transcript = Transcript::new(Theme::of(ThemeChoice::Dark));
    for (mut event, seq) in events.into_iter().zip(1..) {
        event["seq"] = seq.into();
        event["time_ms"] = 0.into();
        transcript.apply(serde_json::from_value(event).unwrap());
    }
    transcript
}

fn lines(transcript: &mut Transcript) -> Vec<String> {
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

fn call(agent: Option<u64>, action: &str, subject: &str) -> Value {
    let heading = json!({"action": action, "verb": "Do", "subject": subject});
    let call = json!({"id": subject, "name": "tool", "arguments": "{}", "heading": heading});
    json!({"type": "assistant", "agent": agent, "reasoning": "", "calls": [call]})
}

fn result(agent: Option<u64>, subject: &str, text: &str) -> Value {
    let outcome = json!({"kind": "text"});
    json!({"type": "tool_result", "agent": agent, "call_id": subject, "text": text, "outcome": outcome})
}

#[test]
fn a_run_of_looking_is_one_line_and_hides_no_failure() {
    let mut events = Vec::new();
    for (action, subject) in [("read", "src/a.rs"), ("run", "rg total"), ("read", "b.rs")] {
        events.extend([call(None, action, subject), result(None, subject, "needle")]);
    }
    events[2]["reasoning"] = "Where is it?".into();
    events.extend([call(None, "read", "gone"), result(None, "gone", "")]);
    events[7]["outcome"] = json!({"kind": "failed", "error": "no such file"});
    events.extend([call(None, "run", "make"), call(None, "read", "c.rs")]);

    let mut transcript = folded(events);
    let summary = "Read 2 files, searched once  a.rs, b.rs";
    let expected = [summary, "Do gone", "No such file", "make", "Do c.rs"];
    assert_eq!(lines(&mut transcript), expected);

    let holders = (0..transcript.count()).filter(|index| transcript.reveal(*index, "needle"));
    assert_eq!(holders.count(), 1);
    let unfolded = ["Do src/a.rs", "needle", "Where is it?", "rg total"];
    assert_eq!(lines(&mut transcript)[..4], unfolded);
}

#[test]
fn sub_agents_that_work_at_once_keep_their_steps_and_answers_apart() {
    let task = |agent: u64, text| json!({"type": "user_message", "agent": agent, "text": text});
    let mut transcript = folded([
        call(None, "other", "first task"),
        call(None, "other", "second task"),
        task(3, "first task"),
        task(4, "second task"),
        call(Some(4), "run", "make two"),
        call(Some(3), "read", "a"),
        call(Some(4), "run", "make more"),
        call(Some(3), "read", "b"),
        result(None, "first task", "It is **one**."),
    ]);
    let expected = [
        "Do first task",
        "Read 2 files  a, b",
        "It is one.",
        "Do second task",
        "make two",
        "make more",
    ];
    assert_eq!(lines(&mut transcript), expected);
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
