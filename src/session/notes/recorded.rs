//! What the transcript has of a session.

use serde::{Deserialize, Serialize};

use crate::protocol::SessionId;
use crate::protocol::event::{Event, Level};
use crate::protocol::receipt::Receipt;
use crate::protocol::session::Status;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Recorded {
    /// The count of each receipt when it was last recorded.
    #[serde(rename = "recorded")]
    receipt_counts: Vec<u64>,
    warnings: Vec<String>,
    #[serde(rename = "end_recorded", skip_serializing_if = "std::ops::Not::not")]
    has_end: bool,
}

/// When a receipt whose count has grown is recorded again.
#[derive(Debug, Clone, Copy)]
pub enum Recount {
    Always,
    /// So that a loop of refusals in the background does not flood the transcript.
    Tenfold,
}

impl Recorded {
    pub fn everything(status: &Status) -> Self {
        Self {
            receipt_counts: status
                .receipts
                .iter()
                .map(|receipt| receipt.count)
                .collect(),
            warnings: warnings(status),
            has_end: true,
        }
    }

    pub fn has_end(&self) -> bool {
        self.has_end
    }

    pub fn add_end(&mut self) {
        self.has_end = true;
    }

    /// The events for the receipts that are news, which then count as recorded.
    pub fn take_receipts(
        &mut self,
        id: SessionId,
        receipts: &[Receipt],
        recount: Recount,
    ) -> Vec<Event> {
        let factor = match recount {
            Recount::Always => 1,
            Recount::Tenfold => 10,
        };
        if self.receipt_counts.len() < receipts.len() {
            self.receipt_counts.resize(receipts.len(), 0);
        }

        let mut events = Vec::new();
        for (index, (receipt, count)) in receipts.iter().zip(&mut self.receipt_counts).enumerate() {
            if receipt.count > *count && receipt.count >= count.saturating_mul(factor) {
                *count = receipt.count;
                events.push(Event::Receipt {
                    session: Some(id),
                    index,
                    receipt: receipt.clone(),
                });
            }
        }
        events
    }

    /// The same for warnings.
    pub fn take_warnings(&mut self, id: SessionId, status: &Status) -> Vec<Event> {
        let mut events = Vec::new();
        for warning in warnings(status) {
            if !self.warnings.contains(&warning) {
                events.push(Event::Notice {
                    level: Level::Warning,
                    text: format!("Session {id}: {warning}"),
                });
                self.warnings.push(warning);
            }
        }
        events
    }
}

fn warnings(status: &Status) -> Vec<String> {
    let mut warnings: Vec<String> = status.changes.git_warnings().collect();
    for port in status.ports.iter().filter(|port| !port.published) {
        if let (Some(forwarding), None) = (status.forwarding, port.moved_to) {
            warnings.push(forwarding.failure(*port));
            continue;
        }
        let number = port.number;
        let fate = match port.moved_to {
            Some(outside) => format!("published at http://localhost:{outside}"),
            None => "not published".to_owned(),
        };
        warnings.push(format!(
            "Port {number} is already taken on this machine, so it is {fate}."
        ));
    }
    warnings.extend(status.problems.iter().cloned());
    warnings
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::receipt::Outcome;
    use crate::protocol::receipt::tests::receipt;

    #[test]
    fn a_growing_count_is_recorded_sparingly_between_calls() {
        let mut recorded = Recorded::default();
        let steps = [
            (1, Recount::Tenfold, 1),
            (9, Recount::Tenfold, 0),
            (10, Recount::Tenfold, 1),
            (11, Recount::Always, 1),
            (11, Recount::Always, 0),
        ];
        for (count, recount, expected) in steps {
            let receipts = [Receipt {
                count,
                ..receipt(Outcome::Refused)
            }];
            let events = recorded.take_receipts(SessionId(1), &receipts, recount);
            assert_eq!(events.len(), expected, "{count} {recount:?}");
        }
    }

    #[test]
    fn a_warning_is_recorded_once() {
        let mut recorded = Recorded::default();
        let status = Status {
            problems: vec!["The disk is full.".to_owned()],
            ..Status::default()
        };
        let notice = Event::Notice {
            level: Level::Warning,
            text: "Session 7: The disk is full.".to_owned(),
        };
        assert_eq!(recorded.take_warnings(SessionId(7), &status), [notice]);
        assert_eq!(recorded.take_warnings(SessionId(7), &status), []);
    }
}
