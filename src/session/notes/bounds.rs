//! The sandbox that a session started in, which it keeps however the settings change.

use serde::{Deserialize, Serialize};

use crate::policy::limits::{Excess, Limits};

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Bounds {
    /// By the settings at its start.
    #[serde(skip_serializing_if = "Option::is_none")]
    limits: Option<Limits>,
    /// By the settings when all input to it was last allowed.
    #[serde(skip_serializing_if = "Option::is_none")]
    accepted_under: Option<Limits>,
}

impl Bounds {
    pub fn new(limits: Limits) -> Self {
        Self {
            limits: Some(limits),
            accepted_under: None,
        }
    }

    /// For a session whose host kept no record. Tells whether it was one.
    pub fn assume_if_unknown(&mut self, assumed: &Limits) -> bool {
        let is_unknown = self.limits.is_none();
        self.limits.get_or_insert_with(|| assumed.clone());
        is_unknown
    }

    pub fn outlive_plan(&mut self) -> bool {
        self.limits.as_mut().is_some_and(Limits::outlive_plan)
    }

    /// Something that the session can do, and a command under `current` can't.
    pub fn excess_over(&self, current: &Limits) -> Option<Excess> {
        self.limits.as_ref()?.excess_over(current)
    }

    pub fn accept_under(&mut self, current: Limits) {
        self.accepted_under = Some(current);
    }

    /// A yes to all input does not cover what the person has tightened since.
    pub fn is_accepted_under(&self, current: &Limits) -> bool {
        let accepted = self.accepted_under.as_ref().or(self.limits.as_ref());
        accepted.is_none_or(|accepted| accepted.excess_over(current).is_none())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::limits::tests::{HIDING, READ_ONLY, limits};

    #[test]
    fn a_yes_lasts_until_the_sandbox_is_tightened_again() {
        let mut bounds = Bounds::new(limits(""));
        assert!(!bounds.is_accepted_under(&limits(READ_ONLY)));

        bounds.accept_under(limits(READ_ONLY));
        assert!(bounds.is_accepted_under(&limits(READ_ONLY)));
        assert!(!bounds.is_accepted_under(&limits(HIDING)));
        // The excess remains, for when the yes is revoked.
        assert!(bounds.excess_over(&limits(READ_ONLY)).is_some());
    }

    #[test]
    fn an_assumption_never_replaces_a_record() {
        let mut bounds = Bounds::new(limits(""));
        assert!(!bounds.assume_if_unknown(&limits(READ_ONLY)));
        assert!(bounds.excess_over(&limits(READ_ONLY)).is_some());
    }
}
