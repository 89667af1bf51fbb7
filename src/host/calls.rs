//! The tool calls that are being run for other agents.

use std::cell::RefCell;
use std::collections::HashMap;

use anyhow::{Result, ensure};
use tokio_util::sync::CancellationToken;

use crate::protocol::CallId;

#[derive(Default)]
pub struct Calls {
    running: RefCell<HashMap<CallId, CancellationToken>>,
}

impl Calls {
    pub fn start(&self, id: &CallId) -> Result<CancellationToken> {
        let mut running = self.running.borrow_mut();
        ensure!(
            !running.contains_key(id),
            "call {id} is running already; give each call an id of its own"
        );

        let cancel = CancellationToken::new();
        running.insert(id.clone(), cancel.clone());
        Ok(cancel)
    }

    /// A call that has ended needs no cancelling.
    pub fn cancel(&self, id: &CallId) {
        if let Some(cancel) = self.running.borrow().get(id) {
            cancel.cancel();
        }
    }

    pub fn end(&self, id: &CallId) {
        self.running.borrow_mut().remove(id);
    }

    pub fn is_any_running(&self) -> bool {
        !self.running.borrow().is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_is_cancelled_alone_and_keeps_its_id_until_it_ends() {
        let calls = Calls::default();
        let first = CallId("first".into());
        let second = CallId("second".into());
        let tokens = [&first, &second].map(|id| calls.start(id).unwrap());

        calls.cancel(&first);
        assert_eq!(tokens.map(|token| token.is_cancelled()), [true, false]);
        assert!(calls.start(&first).is_err());

        calls.end(&first);
        assert!(calls.is_any_running());
        calls.end(&second);
        assert!(!calls.is_any_running());
    }
}
