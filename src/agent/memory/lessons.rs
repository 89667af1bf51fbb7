//! What servers' refusals have taught.

use crate::protocol::AgentId;
use crate::protocol::event::{Event, Record};
use crate::protocol::model::{Habit, Piece};

/// The few events that hold a lesson.
#[derive(Default)]
pub struct Lessons(Vec<Record>);

impl Lessons {
    pub fn take(&mut self, record: &Record) {
        if matches!(record.event, Event::Adapted { .. } | Event::LeftOut { .. }) {
            self.0.push(record.clone());
        }
    }

    pub fn habits<'a>(
        &'a self,
        model: &'a str,
        effort_now: Option<&'a str>,
    ) -> impl Iterator<Item = &'a Habit> {
        self.0.iter().filter_map(move |record| match &record.event {
            Event::Adapted {
                origin,
                effort,
                habit,
            } if origin == model && effort.as_deref() == effort_now => Some(habit),
            _ => None,
        })
    }

    /// Each piece comes with the number of the event that it applies before.
    pub fn left_out(&self, model: &str, agent: Option<AgentId>) -> Vec<(u64, Piece)> {
        let mut pieces = Vec::new();
        for record in &self.0 {
            let Event::LeftOut { origin, piece } = &record.event else {
                continue;
            };
            let is_for_all = matches!(piece, Piece::AllImages | Piece::Tools { .. });
            if origin == model && (is_for_all || record.agent == agent) {
                pieces.push((record.seq, piece.clone()));
            }
        }
        pieces
    }
}
