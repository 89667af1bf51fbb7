//! What the host has concluded about a session's denials. What is concluded once stays so.

use serde::{Deserialize, Serialize};

use crate::protocol::receipt::{Receipt, Retry};

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Denials {
    retry: Option<Retry>,
    /// A denial inferred from the output. It is kept, since after a grant it could not be inferred again.
    inferred: Option<Receipt>,
}

impl Denials {
    /// Gives the decision that stands, which is `retry` only if there was none before.
    pub fn decide_retry(&mut self, retry: Retry) -> Retry {
        *self.retry.get_or_insert(retry)
    }

    pub fn inferred_or(&mut self, infer: impl FnOnce() -> Option<Receipt>) -> Option<Receipt> {
        if self.inferred.is_none() {
            self.inferred = infer();
        }
        self.inferred.clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::receipt::tests::receipt;
    use crate::protocol::receipt::{Gate, Outcome};

    #[test]
    fn the_first_conclusion_stands() {
        let mut denials = Denials::default();
        denials.decide_retry(Retry::WithGrant);
        assert_eq!(
            denials.decide_retry(Retry::NotRetried(Gate::Late)),
            Retry::WithGrant
        );

        let inferred = Some(receipt(Outcome::Refused));
        assert_eq!(denials.inferred_or(|| None), None);
        assert_eq!(denials.inferred_or(|| inferred.clone()), inferred);
        assert_eq!(denials.inferred_or(|| None), inferred);
    }
}
