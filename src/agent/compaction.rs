//! Replacing the older part of a history with notes on it.

use anyhow::{Context, Result};

use super::history::{self, Landmarks};
use super::model::ActiveModel;
use super::repair::Omissions;
use super::worker::Worker;
use crate::protocol::event::Event;
use crate::protocol::model::{Errand, Usage};
use crate::protocol::text::{self, clipped};
use crate::provider::{Ending, Failure, Item, Progress, Prompt};

const INSTRUCTIONS: &str = include_str!("../../assets/summary-prompt.md");
/// Shares of the context window.
pub const RECENT_SHARE: f64 = 0.2;
const SUMMARIZED_SHARE: f64 = 0.6;
const QUOTED_SHARE: f64 = 0.05;
const SUMMARY_SHARE: f64 = 0.15;
const RESULT_BYTES: usize = 1500;
const MAX_ATTEMPTS: usize = 3;
const NO_NOTES: &str =
    "None could be written. Look at the workspace to see how far the work has come.";

/// What stays word for word.
#[derive(Clone, Copy, PartialEq)]
pub enum Keep {
    Recent,
    LastTurn,
    Nothing,
}

impl Worker<'_> {
    /// Tells whether there was anything to compact.
    pub(super) async fn compact(&self, model: &ActiveModel, keep: Keep) -> Result<bool> {
        let window = model.window();
        let items = self.history.items(&Omissions::default());
        let first_kept = first_kept(&items, keep, window.bytes(RECENT_SHARE));
        let next_seq = self.shared.journal().next_seq();
        let mut keep_from = items.seq(first_kept).unwrap_or(next_seq);
        let mut dropped = &items[..first_kept];

        // Messages that got no answer were joined, and an earlier one may be what does not fit.
        let latest_message = self.history.latest_message_seq().unwrap_or(0);
        if keep == Keep::Nothing && keep_from > 0 && latest_message > keep_from {
            dropped = &items[..items.len().min(first_kept + 1)];
            keep_from = latest_message;
        } else if !dropped
            .iter()
            .any(|item| matches!(item, Item::Assistant(_)))
        {
            return Ok(false);
        }

        let notes = self.summarize(model, dropped);
        let notes = self.unless_interrupted(notes).await??;
        let summary = frame(
            text::head(&notes, window.bytes(SUMMARY_SHARE)),
            self.history.landmarks_before(keep_from),
            window.bytes(QUOTED_SHARE),
        ) + &self.shared.orchestrator().sessions().describe();
        self.record(Event::Compacted { summary, keep_from });
        self.tools.forget_files();
        Ok(true)
    }

    async fn summarize(&self, model: &ActiveModel, items: &[Item]) -> Result<String> {
        let window = model.window();
        let transcript = as_text(items, window.bytes(SUMMARY_SHARE + 2.0 * QUOTED_SHARE));
        let mut room = window.bytes(SUMMARIZED_SHARE);

        for attempt in 1..=MAX_ATTEMPTS {
            let prompt = Prompt {
                system: INSTRUCTIONS,
                items: &[Item::User(clipped(&transcript, room).into())],
                cache_key: "summary",
                ..Prompt::default()
            };
            let mut on_progress = |progress: Progress| self.take_setback(model, progress);
            let completion = match model.provider().complete(&prompt, &mut on_progress).await {
                Err(Failure::Overflow(_)) if attempt < MAX_ATTEMPTS => {
                    room = room.min(transcript.len()) / 2;
                    continue;
                }
                Err(Failure::Declined(_)) => break,
                completed => completed.context("compacting the conversation")?,
            };

            if let Some(usage) = completion.usage {
                let errand = Some(Errand::Summary);
                self.record(Event::Usage(Usage { errand, ..usage }));
            }
            if matches!(completion.ending, Ending::Refused(_)) {
                break;
            }
            if !completion.reply.text.trim().is_empty() {
                return Ok(completion.reply.text);
            }
        }

        // To fail here would be to fail each later turn in the same way.
        self.warn("The model wrote no notes on the older messages, so it goes on without any.");
        Ok(NO_NOTES.to_owned())
    }
}

/// A call is never parted from its result, and the message that is being answered is never cut.
fn first_kept(items: &[Item], keep: Keep, recent_bytes: usize) -> usize {
    let room = match keep {
        Keep::Recent | Keep::LastTurn => recent_bytes,
        Keep::Nothing => 0,
    };
    let mut first_kept = items.len();
    let mut size = 0;
    for (index, item) in items.iter().enumerate().rev() {
        size += history::bytes(item);
        match item {
            Item::User(_) if index + 1 == items.len() => first_kept = index,
            _ if size > room => break,
            Item::Result(_) => {}
            Item::User(_) | Item::Assistant(_) => first_kept = index,
        }
        if keep == Keep::LastTurn && matches!(item, Item::User(_)) {
            break;
        }
    }
    first_kept
}

/// Adds to the model's notes what must not depend on them: the task and the plan.
fn frame(notes: &str, landmarks: Landmarks, quoted_bytes: usize) -> String {
    let mut summary =
        "The earlier part of this conversation was replaced by these notes.\n".to_owned();
    for (which, message) in [
        ("first", landmarks.first_message),
        ("latest earlier", landmarks.latest_message),
    ] {
        if let Some(message) = message {
            let quoted = clipped(&message, quoted_bytes);
            summary += &format!("\nThe person's {which} message:\n{quoted}\n");
        }
    }

    summary += &format!("\nNotes:\n{}\n\n", notes.trim());
    if let Some(steps) = landmarks.plan {
        let steps = serde_json::to_string(&steps).unwrap_or_default();
        summary += &format!("The plan: {steps}\n\n");
    }
    summary
}

fn as_text(items: &[Item], message_bytes: usize) -> String {
    let mut text = String::new();
    for item in items {
        match item {
            Item::User(message) => {
                text += &format!("PERSON: {}\n", clipped(&message.text, message_bytes));
            }
            Item::Assistant(reply) => {
                text += &format!("AGENT: {}\n", reply.text);
                for call in &reply.calls {
                    let arguments = clipped(&call.arguments, RESULT_BYTES);
                    text += &format!("CALL {} {arguments}\n", call.name);
                }
            }
            Item::Result(result) => {
                text += &format!("RESULT: {}\n", clipped(&result.text, RESULT_BYTES));
            }
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::CallId;
    use crate::protocol::model::{Reply, ToolResult};

    #[test]
    fn the_cut_never_falls_before_a_result_or_through_the_last_message() {
        // Each item counts as 116 bytes.
        let item = |kind: char| match (kind, "x".repeat(100)) {
            ('P', text) => Item::User(text.into()),
            ('M', text) => Item::Assistant(Reply {
                text,
                ..Reply::default()
            }),
            (_, text) => Item::Result(ToolResult::new(CallId(String::new()), text)),
        };
        let cases = [
            ("PMRMR", Keep::Recent, 400, 3),
            ("PMRMR", Keep::Recent, 150, 5),
            ("PMPMR", Keep::LastTurn, 9000, 2),
            ("PMRMP", Keep::Nothing, 9000, 4),
        ];
        for (kinds, keep, room, expected) in cases {
            let items: Vec<Item> = kinds.chars().map(item).collect();
            assert_eq!(first_kept(&items, keep, room), expected, "{kinds} {room}");
        }
    }
}
