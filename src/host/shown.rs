//! The live state that clients have been shown, so that only changes are sent.

use std::cell::RefCell;

use crate::protocol::host::{Live, LiveSession, Overview};
use crate::protocol::standing::Standing;

#[derive(Default)]
pub struct Shown {
    sessions: RefCell<Vec<LiveSession>>,
    overview: RefCell<Option<Overview>>,
    standing: RefCell<Standing>,
}

impl Shown {
    /// Gives what clients have yet to be told.
    pub fn update(&self, sessions: Vec<LiveSession>, overview: Overview) -> Vec<Live> {
        let mut changes = Vec::new();
        if *self.sessions.borrow() != sessions {
            self.sessions.replace(sessions.clone());
            changes.push(Live::Sessions { sessions });
        }
        if self.overview.borrow().as_ref() != Some(&overview) {
            self.overview.replace(Some(overview.clone()));
            changes.push(Live::Overview(overview));
        }
        changes
    }

    /// Gives the earlier one, if this is news.
    pub fn update_standing(&self, standing: &Standing) -> Option<Standing> {
        let is_news = *self.standing.borrow() != *standing;
        is_news.then(|| self.standing.replace(standing.clone()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::ConversationId;

    fn overview(model: Option<&str>) -> Overview {
        Overview {
            conversation: ConversationId("c1".into()),
            workspace: "/work".to_owned().into(),
            model: model.map(String::from),
            approval_policy: Default::default(),
            sandbox_mode: Default::default(),
            context_window: 0,
            is_planning: false,
            effort: None,
        }
    }

    #[test]
    fn only_a_change_is_sent() {
        let shown = Shown::default();
        shown.update(Vec::new(), overview(None));
        assert_eq!(shown.update(Vec::new(), overview(None)), []);

        let named = overview(Some("a-model"));
        let changes = shown.update(Vec::new(), named.clone());
        assert_eq!(changes, [Live::Overview(named)]);
    }
}
