//! Making room by dropping old tool output that can be read again, which needs no summary.

use super::compaction::RECENT_SHARE;
use super::history::{self, Items};
use super::model::ActiveModel;
use super::step::Request;
use super::worker::Worker;
use crate::protocol::event::Event;
use crate::protocol::model::ToolResult;
use crate::protocol::tool::Outcome;
use crate::protocol::{SessionId, text};
use crate::provider::Item;

const BULKY_BYTES: usize = 1200;
/// Of the facts about a session, which hold how it ended.
const KEPT_BYTES: usize = 300;
/// Each batch costs the server's cache, so one that leaves more of the window full is not worth it.
const WORTHWHILE_SHARE: f64 = 0.7;

impl Worker<'_> {
    /// Tells whether that made enough room. If not, nothing is dropped.
    pub(super) fn trim(&self, model: &ActiveModel, request: &Request) -> bool {
        let window = model.window();
        let first_recent = first_recent(&request.items, window.bytes(RECENT_SHARE));

        let mut results = Vec::new();
        let mut freed = 0;
        for item in &request.items[..first_recent] {
            let bytes = history::bytes(item);
            if let Item::Result(result) = item
                && bytes > BULKY_BYTES
                && let Some(stub) = stub(result, |session| self.has_session(session))
            {
                freed += bytes.saturating_sub(stub.text.len());
                results.push(stub);
            }
        }

        let is_enough = request.bytes - freed <= window.bytes(WORTHWHILE_SHARE);
        if is_enough {
            self.record(Event::Trimmed { results });
            self.tools.forget_files();
        }
        is_enough
    }

    /// A fork has the results, and not the sessions.
    fn has_session(&self, id: SessionId) -> bool {
        let journal = self.shared.journal();
        let session = journal.store().session(id);
        session.is_ok_and(|session| session.conversation == *journal.conversation())
    }
}

/// The results of the last reply have not been read yet, however large they are.
fn first_recent(items: &Items, room: usize) -> usize {
    let mut size = 0;
    for (index, item) in items.iter().enumerate().rev() {
        size += history::bytes(item);
        if size > room {
            return items.last_reply().min(index + 1);
        }
    }
    0
}

/// What stands in for a result, if the model can get it again.
fn stub(result: &ToolResult, has_session: impl Fn(SessionId) -> bool) -> Option<ToolResult> {
    let text = match result.outcome.as_ref()? {
        Outcome::File => {
            "[Dropped to make room. To see the file as it is now, call read_file again.]".to_owned()
        }
        Outcome::Session {
            session,
            facts,
            is_screen,
        } => {
            let facts = facts.join("\n");
            let facts = text::head(&facts, KEPT_BYTES).trim_end();
            if *is_screen {
                format!("{facts}\n[An earlier screen, dropped to make room.]")
            } else if has_session(*session) {
                format!(
                    "{facts}\n[Output dropped to make room. To read it: \
                     write_stdin with session_id={session}, from_line=1]"
                )
            } else {
                return None;
            }
        }
        _ => return None,
    };
    Some(ToolResult::new(result.call_id.clone(), text))
}
