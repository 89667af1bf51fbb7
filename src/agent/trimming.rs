//! Making room by dropping old tool output that can be read again, which needs no summary.

use std::collections::HashMap;

use super::compaction::RECENT_SHARE;
use super::history::{self, History};
use super::{Agent, Brain, Worker};
use crate::protocol::event::Event;
use crate::protocol::model::{ToolCall, ToolResult};
use crate::protocol::{CallId, SessionId, text};
use crate::provider::Item;
use crate::tools;

const BULKY_BYTES: usize = 1200;
/// Of the lines before a command's output, which hold how it ended.
const KEPT_BYTES: usize = 300;
/// Each batch costs the server's cache, so one that leaves more of the window full is not worth it.
const WORTHWHILE_SHARE: f64 = 0.7;

/// Where a result came from.
enum Source {
    Output(SessionId),
    Screen,
    File,
}

impl Agent {
    /// Tells whether that made enough room in a request of `bytes`. If not, nothing is dropped.
    pub(super) fn trim(
        &self,
        brain: &Brain,
        worker: &Worker,
        history: &History,
        bytes: usize,
    ) -> bool {
        let old = &history.items[..first_recent(history, brain.bytes(RECENT_SHARE))];
        let sources = self.sources(worker, old);
        let (mut results, mut freed) = (Vec::new(), 0);
        for item in old.iter().filter(|item| history::bytes(item) > BULKY_BYTES) {
            if let Item::Result(result) = item
                && let Some(source) = sources.get(&result.call_id)
            {
                let stub = stub(result, source);
                freed += history::bytes(item).saturating_sub(stub.text.len());
                results.push(stub);
            }
        }
        let is_enough = bytes - freed <= brain.bytes(WORTHWHILE_SHARE);
        if is_enough {
            self.journal.record(worker.id, Event::Trimmed { results });
            worker.tools.forget_files();
        }
        is_enough
    }

    fn sources(&self, worker: &Worker, items: &[Item]) -> HashMap<CallId, Source> {
        let mut sources = HashMap::new();
        for record in self
            .journal
            .records()
            .iter()
            .filter(|record| record.agent == worker.id)
        {
            if let Event::SessionReport { session, report } = &record.event {
                let source = if report.is_screen {
                    Source::Screen
                } else {
                    Source::Output(*session)
                };
                sources.extend(report.call_id.clone().map(|call| (call, source)));
            }
        }
        // A fork has the results, and not the sessions.
        let is_own = |id: SessionId| {
            self.journal
                .store
                .session(id)
                .is_ok_and(|info| info.conversation == self.journal.conversation)
        };
        let is_read =
            |call: &ToolCall| tools::understand(call).is_ok_and(|(name, _)| name == "read_file");
        let calls = items.iter().flat_map(|item| {
            if let Item::Assistant(reply) = item {
                &reply.calls[..]
            } else {
                &[]
            }
        });
        let source = |call: &ToolCall| match sources.remove(&call.id) {
            _ if is_read(call) => Some((call.id.clone(), Source::File)),
            Some(Source::Output(session)) if !is_own(session) => None,
            source => Some((call.id.clone(), source?)),
        };
        calls.filter_map(source).collect()
    }
}

/// The results of the last reply have not been read yet, however large they are.
fn first_recent(history: &History, room: usize) -> usize {
    let last_reply = history
        .items
        .iter()
        .rposition(|item| matches!(item, Item::Assistant(_)))
        .unwrap_or(0);
    let mut size = 0;
    let overflows = |item: &Item| {
        size += history::bytes(item);
        size > room
    };
    history
        .items
        .iter()
        .rposition(overflows)
        .map_or(0, |index| index + 1)
        .min(last_reply)
}

fn stub(result: &ToolResult, source: &Source) -> ToolResult {
    let facts = result
        .text
        .split_once("Output:\n")
        .map_or("", |(facts, _)| text::head(facts, KEPT_BYTES))
        .trim_end();
    let text = match source {
        Source::Output(session) => {
            format!(
                "{facts}\n[Output dropped to make room. To read it: write_stdin with session_id={session}, from_line=1]"
            )
        }
        Source::Screen => format!("{facts}\n[An earlier screen, dropped to make room.]"),
        Source::File => {
            "[Dropped to make room. To see the file as it is now, call read_file again.]".to_owned()
        }
    };
    ToolResult {
        call_id: result.call_id.clone(),
        text,
        failed: result.failed,
        image: None,
    }
}
