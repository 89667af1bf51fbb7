//! What the requests of all agents have cost.

use crate::protocol::event::Event;
use crate::protocol::model::Usage;
use crate::protocol::text::{count, dollars};

#[derive(Default)]
pub struct Spending {
    total: Total,
    turn: Turn,
}

#[derive(Default, Clone, Copy)]
struct Total {
    requests: usize,
    input_tokens: u64,
    cached_tokens: u64,
    output_tokens: u64,
    /// Of the requests whose cost is known, if there are any.
    cost_usd: Option<f64>,
}

#[derive(Default)]
struct Turn {
    cost_usd: f64,
    has_unpriced_request: bool,
    has_reply: bool,
    has_counted_reply: bool,
}

impl Spending {
    pub fn take(&mut self, event: &Event) {
        match event {
            Event::TurnStarted => self.turn = Turn::default(),
            Event::Assistant(_) => self.turn.has_reply = true,
            Event::Usage(usage) => self.add(usage),
            _ => {}
        }
    }

    fn add(&mut self, usage: &Usage) {
        let total = &mut self.total;
        total.requests += 1;
        total.input_tokens = total.input_tokens.saturating_add(usage.input_tokens);
        total.output_tokens = total.output_tokens.saturating_add(usage.output_tokens);
        total.cached_tokens = total.cached_tokens.saturating_add(usage.cached_tokens);

        self.turn.has_counted_reply |= usage.errand.is_none();
        match usage.cost_usd {
            Some(cost) => {
                *total.cost_usd.get_or_insert(0.0) += cost;
                self.turn.cost_usd += cost;
            }
            None => self.turn.has_unpriced_request = true,
        }
    }

    pub fn cost_usd(&self) -> f64 {
        self.total.cost_usd.unwrap_or(0.0)
    }

    /// `None` until a server has counted a request.
    pub fn describe(&self) -> Option<String> {
        let total = self.total;
        let share = total
            .cached_tokens
            .saturating_mul(100)
            .checked_div(total.input_tokens)?;
        let cost = total
            .cost_usd
            .map_or(String::new(), |cost| format!(", for {}", dollars(cost)));
        Some(format!(
            "So far {}{cost}; {share}% of their input was cached. {} tokens went in, and {} came out.",
            count(total.requests, "request"),
            total.input_tokens,
            total.output_tokens
        ))
    }

    /// `None` if the cost of a reply is not known.
    pub fn in_turn(&self) -> Option<f64> {
        let turn = &self.turn;
        let is_uncounted = turn.has_reply && !turn.has_counted_reply;
        (!is_uncounted && !turn.has_unpriced_request).then_some(turn.cost_usd)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn usage(cost_usd: Option<f64>) -> Event {
        Event::Usage(Usage {
            cost_usd,
            ..Usage::default()
        })
    }

    #[test]
    fn a_turns_cost_is_known_only_while_each_reply_has_a_price() {
        let reply = Event::Assistant(Default::default());
        let steps = [
            (Event::TurnStarted, Some(0.0)),
            (reply, None),
            (usage(Some(0.25)), Some(0.25)),
            (usage(None), None),
            (Event::TurnStarted, Some(0.0)),
            (usage(Some(0.5)), Some(0.5)),
        ];
        let mut spending = Spending::default();
        for (event, cost) in steps {
            spending.take(&event);
            assert_eq!(spending.in_turn(), cost, "{event:?}");
        }
        assert_eq!(spending.total.cost_usd, Some(0.75));
    }
}
