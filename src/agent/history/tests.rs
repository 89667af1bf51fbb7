use super::*;
use crate::protocol::CallId;
use crate::protocol::event::TurnOutcome;
use crate::protocol::model::{Image, Message};
use crate::protocol::tool::Outcome;
use crate::provider::Item;

/// The events are numbered from 1.
fn history(events: impl IntoIterator<Item = Event>) -> History {
    let history = History::new(None);
    for (event, seq) in events.into_iter().zip(1..) {
        history.follow(&Record {
            seq,
            time_ms: 0,
            agent: None,
            event,
        });
    }
    history
}

fn texts(history: &History) -> Vec<String> {
    let text = |item: &Item| match item {
        Item::User(message) => message.text.clone(),
        Item::Assistant(reply) => reply.text.clone(),
        Item::Result(result) => result.text.clone(),
    };
    let items = history.items(&Omissions::default());
    items.iter().map(text).collect()
}

fn person(text: &str) -> Event {
    let image = Image {
        media_type: "image/png".to_owned(),
        base64: format!("pixels of {text}"),
    };
    Event::UserMessage(Message {
        text: text.to_owned(),
        images: vec![image],
        expanded: None,
    })
}

fn model(text: &str, calls: &[&str]) -> Event {
    let call = |id: &&str| ToolCall::new(CallId(id.to_string()), "tool", "{}");
    Event::Assistant(Reply {
        text: text.to_owned(),
        reasoning: "long thoughts".to_owned(),
        calls: calls.iter().map(call).collect(),
        ..Reply::default()
    })
}

fn result(id: &str, text: &str) -> ToolResult {
    ToolResult::new(CallId(id.to_owned()), text)
}

fn compacted(keep_from: u64) -> Event {
    let summary = "notes".to_owned();
    Event::Compacted { summary, keep_from }
}

fn in_memory(history: &History) -> String {
    let kept = history.kept.borrow();
    format!("{:?}", (&kept.records, &kept.landmarks))
}

#[test]
fn each_call_is_followed_by_its_result_in_whatever_order_they_came() {
    let history = history([
        person("go"),
        model("calling", &["a", "b", "c"]),
        Event::ToolResult(result("b", "second")),
        Event::ToolResult(result("a", "first")),
    ]);
    let texts = texts(&history);
    assert_eq!(texts[..4], ["go", "calling", "first", "second"]);
    assert!(texts[4].starts_with("Interrupted"));
}

#[test]
fn what_no_request_will_hold_again_leaves_memory() {
    let history = history([
        person("task"),
        model("early reply", &[]),
        person("middle"),
        person("latest"),
        model("kept", &["a"]),
        Event::ToolResult(result("a", "bulky output")),
        Event::Trimmed {
            results: vec![result("a", "dropped")],
        },
        compacted(5),
    ]);
    assert_eq!(texts(&history)[1..], ["kept", "dropped"]);
    for gone in ["early reply", "middle", "pixels", "bulky", "thoughts"] {
        assert!(!in_memory(&history).contains(gone), "{gone}");
    }
}

#[test]
fn the_first_message_is_quoted_through_any_number_of_summaries() {
    let history = history([
        person("task"),
        person("second"),
        compacted(3),
        person("third"),
        compacted(5),
        person("kept"),
    ]);
    let landmarks = history.landmarks_before(6);
    assert_eq!(landmarks.first_message.as_deref(), Some("task"));
    assert_eq!(landmarks.latest_message.as_deref(), Some("third"));
}

#[test]
fn a_refused_message_stays_for_a_retry_and_goes_with_the_next_message() {
    let refusal = Event::Assistant(Reply {
        refused: true,
        ..Reply::default()
    });
    let end = Event::TurnEnded {
        outcome: TurnOutcome::Completed,
    };
    let refused = [person("fine"), model("yes", &[]), end.clone()];
    let refused = [&refused[..], &[person("bad"), refusal, end]].concat();

    assert_eq!(texts(&history(refused.clone())), ["fine", "yes", "bad"]);
    let gone_on = refused.into_iter().chain([person("other")]);
    assert_eq!(texts(&history(gone_on)), ["fine", "yes", "other"]);
}

#[test]
fn a_file_that_an_earlier_release_read_is_known_for_one() {
    let call = ToolCall::new(CallId("a".to_owned()), "read_file", "{}");
    let reply = Reply {
        calls: vec![call],
        ..Reply::default()
    };
    let history = history([Event::Assistant(reply), Event::ToolResult(result("a", "1"))]);
    let items = history.items(&Omissions::default());
    assert!(matches!(&items[1], Item::Result(result) if result.outcome == Some(Outcome::File)));
}
