//! The part of a conversation's standing that is a fold of its events.

use std::cell::{Cell, RefCell};

use tokio::sync::Notify;

use crate::protocol::diff::Counts;
use crate::protocol::event::{Event, Record, TurnOutcome};
use crate::protocol::model::Reply;
use crate::protocol::standing::Standing;
use crate::protocol::text::{capitalized, one_line};
use crate::protocol::tool::{Action, Heading};
use crate::store::Follower;

const MAX_DOING_CHARS: usize = 200;
const THINKING: &str = "Thinking";
const INTERRUPTED: &str = "Interrupted";

pub struct Tally {
    standing: RefCell<Standing>,
    open_calls: Cell<usize>,
    /// Files have changed since the lines were counted.
    needs_count: Cell<bool>,
    pub changed: Notify,
}

impl Tally {
    /// Goes on from what an earlier host stored. Its cards and its turn have ended with it.
    pub fn resume(mut stored: Standing) -> Self {
        stored.cards.clear();
        if stored.is_working {
            stored.doing = INTERRUPTED.to_owned();
        }
        Self {
            needs_count: Cell::new(stored.is_working),
            standing: RefCell::new(stored),
            open_calls: Cell::new(0),
            changed: Notify::new(),
        }
    }

    pub fn standing(&self) -> Standing {
        self.standing.borrow().clone()
    }

    pub fn has_title(&self) -> bool {
        !self.standing.borrow().title.is_empty()
    }

    pub fn set_title(&self, title: String) {
        self.standing.borrow_mut().title = title;
    }

    pub fn set_branch(&self, branch: Option<String>) {
        self.standing.borrow_mut().branch = branch;
    }

    pub fn set_lines(&self, lines: Counts) {
        self.standing.borrow_mut().lines = lines;
    }

    pub fn needs_count(&self) -> &Cell<bool> {
        &self.needs_count
    }

    fn follow_main_agent(&self, event: &Event, standing: &mut Standing) {
        match event {
            Event::TurnStarted => {
                standing.has_failed = false;
                standing.doing = THINKING.to_owned();
            }
            Event::Assistant(reply) => {
                self.open_calls.set(reply.calls.len());
                standing.doing = step_of(reply);
            }
            Event::ToolResult(_) => {
                self.open_calls.update(|open| open.saturating_sub(1));
                if self.open_calls.get() == 0 {
                    standing.doing = THINKING.to_owned();
                }
            }
            Event::TurnEnded { outcome } => match outcome {
                TurnOutcome::Completed if standing.doing == THINKING => standing.doing.clear(),
                TurnOutcome::Completed => {}
                TurnOutcome::Interrupted => standing.doing = INTERRUPTED.to_owned(),
                TurnOutcome::Failed { error, .. } => {
                    standing.has_failed = true;
                    standing.doing = capitalized(&one_line(error, MAX_DOING_CHARS));
                }
            },
            _ => {}
        }
    }
}

impl Follower for Tally {
    fn follow(&self, record: &Record) {
        let standing = &mut *self.standing.borrow_mut();
        match &record.event {
            Event::ApprovalRequested { card } => {
                let title = one_line(&card.question.title, MAX_DOING_CHARS);
                standing.cards.push((card.id, title));
            }
            Event::ApprovalSettled { card, .. } => standing.cards.retain(|(id, _)| id != card),
            Event::FileChanged { .. } => self.needs_count.set(true),
            Event::SessionReport { report, .. } if report.changed.is_some() => {
                self.needs_count.set(true);
            }
            event if record.agent.is_none() => self.follow_main_agent(event, standing),
            _ => {}
        }
        self.changed.notify_one();
    }
}

fn step_of(reply: &Reply) -> String {
    let step = match reply.calls.first().and_then(|call| call.heading.as_ref()) {
        Some(Heading {
            action: Action::Run,
            subject,
            ..
        }) => &format!("$ {subject}"),
        Some(Heading { verb, subject, .. }) => &format!("{verb} {subject}"),
        None => reply.text.trim().lines().next().unwrap_or_default(),
    };
    one_line(step, MAX_DOING_CHARS)
}
