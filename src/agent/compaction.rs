//! Replacing the older part of a history with notes on it.

use std::fmt::Write;

use anyhow::{Context, Result};

use super::history::{self, History};
use super::{Agent, Brain, INTERRUPTED, Worker};
use crate::protocol::event::{Event, Level};
use crate::protocol::model::{Errand, Usage};
use crate::protocol::text::{self, clipped};
use crate::provider::{Ending, Failure, Item, Prompt};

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
#[derive(Clone, Copy)]
pub enum Keep {
    Recent,
    LastTurn,
    Nothing,
}

impl Agent {
    /// Tells whether there was anything to compact.
    pub(super) async fn compact(
        &self,
        brain: &Brain,
        worker: &Worker<'_>,
        keep: Keep,
    ) -> Result<bool> {
        let history = History::of(&self.journal.records(), worker.id);
        let room = match keep {
            Keep::Recent | Keep::LastTurn => brain.bytes(RECENT_SHARE),
            Keep::Nothing => 0,
        };
        let (mut first_kept, mut size) = (history.items.len(), 0);
        for (index, item) in history.items.iter().enumerate().rev() {
            size += history::bytes(item);
            match item {
                // The message that is being answered is never cut.
                Item::User(_) if index + 1 == history.items.len() => first_kept = index,
                _ if size > room => break,
                Item::Result(_) => {}
                Item::User(_) | Item::Assistant(_) => first_kept = index,
            }
            if matches!((keep, item), (Keep::LastTurn, Item::User(_))) {
                break;
            }
        }
        let mut keep_from = history
            .seqs
            .get(first_kept)
            .copied()
            .unwrap_or_else(|| self.journal.next_seq());
        let mut dropped = history.items[..first_kept].to_vec();
        if matches!(keep, Keep::Nothing)
            && let Some(seq) = self
                .latest_message(worker)
                .filter(|seq| *seq > keep_from && keep_from > 0)
        {
            // Messages that got no answer were joined, and one of the earlier ones may be what does not fit.
            dropped.extend(history.items.get(first_kept).cloned());
            keep_from = seq;
        } else if !dropped
            .iter()
            .any(|item| matches!(item, Item::Assistant(_)))
        {
            return Ok(false);
        }
        let notes = worker
            .cancel
            .run_until_cancelled(self.summarize(brain, worker, &dropped))
            .await
            .context(INTERRUPTED)??;
        let summary = self.frame(
            brain,
            worker,
            text::head(&notes, brain.bytes(SUMMARY_SHARE)),
            keep_from,
        );
        self.journal
            .record(worker.id, Event::Compacted { summary, keep_from });
        worker.tools.forget_files();
        Ok(true)
    }

    /// Takes ways until one of them compacts something.
    pub(super) async fn compact_by_any(
        &self,
        brain: &Brain,
        worker: &Worker<'_>,
        ways: &mut impl Iterator<Item = Keep>,
    ) -> Result<bool> {
        for keep in ways {
            if self.compact(brain, worker, keep).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn latest_message(&self, worker: &Worker) -> Option<u64> {
        let records = self.journal.records();
        records
            .iter()
            .rfind(|record| {
                record.agent == worker.id && matches!(record.event, Event::UserMessage(_))
            })
            .map(|record| record.seq)
    }

    async fn summarize(
        &self,
        brain: &Brain,
        worker: &Worker<'_>,
        items: &[Item],
    ) -> Result<String> {
        let transcript = as_text(items, brain.bytes(SUMMARY_SHARE + 2.0 * QUOTED_SHARE));
        let mut room = brain.bytes(SUMMARIZED_SHARE);
        let mut attempt = 1;
        loop {
            let items = [Item::User(clipped(&transcript, room).into())];
            let prompt = Prompt {
                system: INSTRUCTIONS,
                items: &items,
                cache_key: "summary",
                ..Prompt::default()
            };
            match brain
                .provider
                .complete(&prompt, &mut |progress| self.take_setback(brain, progress))
                .await
            {
                Err(Failure::Overflow(_)) if attempt < MAX_ATTEMPTS => {
                    (room, attempt) = (room.min(transcript.len()) / 2, attempt + 1)
                }
                Err(Failure::Declined(_)) => break,
                completed => {
                    let completion = completed.context("compacting the conversation")?;
                    if let Some(usage) = completion.usage {
                        self.journal.record(
                            worker.id,
                            Event::Usage(Usage {
                                errand: Some(Errand::Summary),
                                ..usage
                            }),
                        );
                    }
                    let is_refused = matches!(completion.ending, Ending::Refused(_));
                    if !is_refused && !completion.reply.text.trim().is_empty() {
                        return Ok(completion.reply.text);
                    } else if is_refused || attempt == MAX_ATTEMPTS {
                        break;
                    }
                    attempt += 1;
                }
            }
        }
        // To fail here would be to fail each later turn in the same way.
        self.journal.notice(
            Level::Warning,
            "The model wrote no notes on the older messages, so it goes on without any.",
        );
        Ok(NO_NOTES.to_owned())
    }

    /// Adds what must not depend on the model's notes: the task, the plan and the live sessions.
    fn frame(&self, brain: &Brain, worker: &Worker, notes: &str, keep_from: u64) -> String {
        let records = self.journal.records();
        let own = || records.iter().filter(|record| record.agent == worker.id);
        let refused = history::refused_stretches(own());
        let is_earlier =
            |seq: u64| seq < keep_from && !refused.iter().any(|stretch| stretch.contains(&seq));
        let earlier = || {
            own()
                .filter(|record| is_earlier(record.seq))
                .map(|record| &record.event)
        };
        let mut messages = earlier().filter_map(|event| {
            if let Event::UserMessage(message) = event {
                Some(&message.text)
            } else {
                None
            }
        });
        let mut summary =
            "The earlier part of this conversation was replaced by these notes.\n".to_owned();
        for (which, message) in [
            ("first", messages.next()),
            ("latest earlier", messages.next_back()),
        ] {
            let _ = message.map(|message| {
                writeln!(
                    summary,
                    "\nThe person's {which} message:\n{}",
                    clipped(message, brain.bytes(QUOTED_SHARE))
                )
            });
        }
        let _ = writeln!(summary, "\nNotes:\n{}\n", notes.trim());
        if let Some(Event::Plan { steps }) =
            earlier().rfind(|event| matches!(event, Event::Plan { .. }))
        {
            let _ = writeln!(
                summary,
                "The plan: {}\n",
                serde_json::to_string(steps).unwrap_or_default()
            );
        }
        summary + &self.orchestrator.list_sessions()
    }
}

fn as_text(items: &[Item], message_bytes: usize) -> String {
    let mut text = String::new();
    for item in items {
        let _ = match item {
            Item::User(message) => {
                writeln!(text, "PERSON: {}", clipped(&message.text, message_bytes))
            }
            Item::Assistant(reply) => {
                let calls: String = reply
                    .calls
                    .iter()
                    .map(|call| {
                        format!(
                            "\nCALL {} {}",
                            call.name,
                            clipped(&call.arguments, RESULT_BYTES)
                        )
                    })
                    .collect();
                writeln!(text, "AGENT: {}{calls}", reply.text)
            }
            Item::Result(result) => {
                writeln!(text, "RESULT: {}", clipped(&result.text, RESULT_BYTES))
            }
        };
    }
    text
}
