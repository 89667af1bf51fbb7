//! A history in the form that a request takes.

use std::ops::Deref;

use super::refusals::Refusals;
use crate::agent::memory::cut_off;
use crate::agent::repair::Omissions;
use crate::protocol::event::{Event, Record};
use crate::protocol::model::{Message, Reply, ToolResult};
use crate::provider::Item;

/// An image's bytes say little about its tokens.
const IMAGE_BYTES: usize = 5000;
const ITEM_OVERHEAD_BYTES: usize = 16;
const IMAGE_LEFT_OUT: &str =
    "\n[An image is left out here, since your server does not take it. You have not seen it.]";
const CALLS_WITHHELD: &str =
    "Turns that ended in a refusal are left out here. Their calls may have changed files.";
const RESULT_WITHHELD: &str =
    "The call was carried out. Its result is left out, since the reply to it was refused.";

#[derive(Default)]
pub struct Items {
    items: Vec<Item>,
    /// The event at which each item starts.
    seqs: Vec<u64>,
    lacks_images: bool,
    has_withheld_calls: bool,
    /// Where the person's own words start in the last item, if they are in it and have not been sent.
    words_start: Option<usize>,
}

impl Deref for Items {
    type Target = [Item];

    fn deref(&self) -> &[Item] {
        &self.items
    }
}

impl Items {
    pub(super) fn of(
        summary: Option<&str>,
        records: &[Record],
        refusals: &Refusals,
        omissions: &Omissions,
    ) -> Self {
        let mut items = Self::default();
        if let Some(summary) = summary {
            items.add_note(0, summary);
        }
        for record in records {
            if refusals.withholds(record.seq) {
                items.withhold(record);
            } else {
                items.add(record, omissions);
            }
        }
        items
    }

    /// The number of the event at which the item at `index` starts.
    pub fn seq(&self, index: usize) -> Option<u64> {
        self.seqs.get(index).copied()
    }

    pub fn bytes(&self) -> usize {
        self.iter().map(bytes).sum()
    }

    pub fn has_images(&self) -> bool {
        self.iter().any(has_image)
    }

    /// Whether any was left out.
    pub fn lacks_images(&self) -> bool {
        self.lacks_images
    }

    /// The place of the model's last reply, or the start if it has made none.
    pub fn last_reply(&self) -> usize {
        let is_reply = |item: &Item| matches!(item, Item::Assistant(_));
        self.iter().rposition(is_reply).unwrap_or(0)
    }

    fn add(&mut self, record: &Record, omissions: &Omissions) {
        let seq = record.seq;
        match &record.event {
            Event::UserMessage(message)
                if !message.images.is_empty() && omissions.has_images_at(seq) =>
            {
                self.lacks_images = true;
                let text = format!("{}{IMAGE_LEFT_OUT}", message.for_model());
                self.add_message(seq, &text.into());
            }
            Event::UserMessage(message) => self.add_message(seq, message),
            Event::Note { text } => self.add_note(seq, text),
            Event::Assistant(reply) if reply.is_worth_sending_back() => {
                self.add_reply(seq, reply, omissions);
            }
            Event::ToolResult(result) if result.image.is_some() && omissions.has_images_at(seq) => {
                self.lacks_images = true;
                self.put_result(with_text(result, result.text.clone() + IMAGE_LEFT_OUT));
            }
            Event::ToolResult(result) => self.put_result(result.clone()),
            // What has been sent is only added to, so that the server's cache of it holds.
            Event::Assistant(_) | Event::TurnEnded { .. } => self.words_start = None,
            _ => {}
        }
    }

    fn withhold(&mut self, record: &Record) {
        match &record.event {
            Event::Assistant(reply) if !reply.calls.is_empty() && !self.has_withheld_calls => {
                self.has_withheld_calls = true;
                self.add_note(record.seq, CALLS_WITHHELD);
            }
            Event::ToolResult(result) => {
                self.put_result(with_text(result, RESULT_WITHHELD.to_owned()));
            }
            Event::TurnEnded { .. } => self.words_start = None,
            _ => {}
        }
    }

    fn add_reply(&mut self, seq: u64, reply: &Reply, omissions: &Omissions) {
        let mut sent = reply.clone();
        if omissions.has_reasoning_at(seq) {
            sent.replay = None;
        }
        self.push(seq, Item::Assistant(sent));

        // Each call has its place at once, so pairs hold whatever comes, and in whatever order.
        for call in &reply.calls {
            self.push(seq, Item::Result(cut_off(call.id.clone(), None)));
        }
    }

    fn put_result(&mut self, result: ToolResult) {
        for item in self.items.iter_mut().rev() {
            if let Item::Result(place) = item
                && place.call_id == result.call_id
            {
                *place = result;
                return;
            }
        }
    }

    fn push(&mut self, seq: u64, item: Item) {
        self.items.push(item);
        self.seqs.push(seq);
        self.words_start = None;
    }

    /// Some servers insist that the two sides take turns, so messages in a row are joined.
    fn add_message(&mut self, seq: u64, message: &Message) {
        let text = message.for_model();
        let start = match self.items.last_mut() {
            Some(Item::User(earlier)) => {
                earlier.text.extend(["\n\n", text]);
                earlier.images.extend_from_slice(&message.images);
                earlier.text.len() - text.len()
            }
            _ => {
                let sent = Message {
                    images: message.images.clone(),
                    ..text.to_owned().into()
                };
                self.push(seq, Item::User(sent));
                0
            }
        };
        self.words_start = Some(start);
    }

    /// There is one system message, at the start, so perch's own words come marked in the
    /// person's. The person keeps the last word.
    fn add_note(&mut self, seq: u64, text: &str) {
        let text = text.trim_end();
        let note = format!("[From perch, not the person]\n{text}\n[End of note]");
        if let Some(start) = &mut self.words_start
            && let Some(Item::User(message)) = self.items.last_mut()
        {
            let note = note + "\n\n";
            message.text.insert_str(*start, &note);
            *start += note.len();
        } else {
            self.add_message(seq, &note.into());
            self.words_start = None;
        }
    }
}

fn with_text(result: &ToolResult, text: String) -> ToolResult {
    ToolResult {
        failed: result.failed,
        outcome: result.outcome.clone(),
        ..ToolResult::new(result.call_id.clone(), text)
    }
}

pub fn has_image(item: &Item) -> bool {
    match item {
        Item::User(message) => !message.images.is_empty(),
        Item::Result(result) => result.image.is_some(),
        Item::Assistant(_) => false,
    }
}

/// Roughly what the item adds to a request.
pub fn bytes(item: &Item) -> usize {
    let own = match item {
        Item::User(message) => message.text.len() + message.images.len() * IMAGE_BYTES,
        Item::Assistant(reply) => {
            let calls = reply.calls.iter();
            let calls = calls.map(|call| call.name.len() + call.arguments.len());
            reply.text.len() + calls.sum::<usize>()
        }
        Item::Result(result) => result.text.len() + result.image.iter().count() * IMAGE_BYTES,
    };
    ITEM_OVERHEAD_BYTES + own
}
