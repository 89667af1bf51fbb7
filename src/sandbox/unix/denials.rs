//! One session's denials: those that wait for an answer, and the receipts of the rest.

use crate::protocol::HoldId;
use crate::protocol::receipt::{Certainty, Denial, Outcome, Receipt};
use crate::protocol::sandbox::OnDenial;
use crate::protocol::session::Hold;

/// Beyond these, a denial is counted with an earlier one under the same rule.
const MAX_DISTINCT_RECEIPTS: usize = 6;
/// After this many noes, the person has made their point.
const MAX_DECLINED: usize = 3;

/// `T` is whatever is needed to carry on with a paused call.
pub struct Denials<T> {
    on_denial: OnDenial,
    holds: Vec<(Hold, Vec<T>)>,
    declined: Vec<Denial>,
    next_hold: u64,
    pub receipts: Vec<Receipt>,
    /// Many programs try a device or a bus and do without, so this counts only if the command fails.
    pub suspected: Option<Denial>,
}

impl<T> Denials<T> {
    pub fn new(on_denial: OnDenial) -> Self {
        Self {
            on_denial,
            holds: Vec::new(),
            declined: Vec::new(),
            next_hold: 0,
            receipts: Vec::new(),
            suspected: None,
        }
    }

    /// Holds the call, or notes a receipt and gives the call back to be failed.
    pub fn deny(&mut self, denial: Denial, call: T) -> Option<T> {
        let is_declined = |declined: &Denial| declined.grant == denial.grant;
        if self.declined.iter().any(is_declined) {
            self.note(denial, Outcome::Declined);
            return Some(call);
        }

        let can_ask = denial.grant.is_some()
            && self.on_denial != OnDenial::Refuse
            && self.declined.len() < MAX_DECLINED;
        if !can_ask {
            self.note(denial, Outcome::Refused);
            return Some(call);
        }

        self.hold(denial, call);
        None
    }

    /// Calls that need the same grant share one hold.
    fn hold(&mut self, denial: Denial, call: T) {
        for (hold, calls) in &mut self.holds {
            if hold.denial.grant == denial.grant {
                return calls.push(call);
            }
        }
        self.next_hold += 1;
        let id = HoldId(self.next_hold);
        self.holds.push((Hold { id, denial }, vec![call]));
    }

    /// Ends a hold, and gives back the calls that waited on it.
    pub fn answer(&mut self, id: HoldId, allow: bool) -> Option<(Denial, Vec<T>)> {
        let index = self.holds.iter().position(|(hold, _)| hold.id == id)?;
        let (Hold { denial, .. }, calls) = self.holds.remove(index);
        if allow {
            self.note(denial.clone(), Outcome::Granted);
        } else {
            self.note(denial.clone(), Outcome::Declined);
            self.declined.push(denial.clone());
        }
        Some((denial, calls))
    }

    /// Forgets calls whose process has gone. A hold with none left has nobody to ask for.
    pub fn prune(&mut self, is_waiting: impl Fn(&T) -> bool) {
        for (_, calls) in &mut self.holds {
            calls.retain(&is_waiting);
        }
        let abandoned: Vec<_> = self
            .holds
            .extract_if(.., |(_, calls)| calls.is_empty())
            .collect();
        for (hold, _) in abandoned {
            self.note(hold.denial, Outcome::Refused);
        }
    }

    pub fn holds(&self) -> impl Iterator<Item = &Hold> {
        self.holds.iter().map(|(hold, _)| hold)
    }

    pub fn note(&mut self, denial: Denial, outcome: Outcome) {
        let is_full = self.receipts.len() >= MAX_DISTINCT_RECEIPTS;
        let same_rule =
            |receipt: &Receipt| receipt.denial.rule == denial.rule && receipt.outcome == outcome;
        let alike = |receipt: &Receipt| {
            let other = &receipt.denial;
            other.operation == denial.operation
                && other.grant == denial.grant
                && (denial.grant.is_some() || other.target == denial.target)
        };

        let mut earlier = self
            .receipts
            .iter()
            .position(|receipt| same_rule(receipt) && alike(receipt));
        if earlier.is_none() && is_full {
            earlier = self.receipts.iter().rposition(same_rule);
        }
        match earlier {
            Some(index) => self.receipts[index].count += 1,
            None => {
                let receipt = Receipt::new(denial, Certainty::Confirmed, outcome);
                self.receipts.push(receipt);
            }
        }
    }
}
