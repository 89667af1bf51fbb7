//! How a conversation stands, in few enough words for a row of the board.

use serde::{Deserialize, Serialize};

use super::CardId;
use super::diff::Counts;
use super::host::LiveSession;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Standing {
    pub title: String,
    pub is_working: bool,
    /// The present step, or else how the last turn ended.
    pub doing: String,
    pub has_failed: bool,
    /// Those that wait, each with its title.
    pub cards: Vec<(CardId, String)>,
    pub sessions: Vec<LiveSession>,
    pub branch: Option<String>,
    pub lines: Counts,
    pub cost_usd: f64,
    /// A window shows it.
    pub is_looked_at: bool,
}

impl Standing {
    /// What the person is wanted for.
    pub fn need(&self) -> Option<String> {
        let card = self.cards.first().map(|(_, title)| title.clone());
        card.or_else(|| {
            let mut sessions = self.sessions.iter();
            let session = sessions.find(|it| it.needs_person() && !it.is_held)?;
            Some(format!(
                "Session {} {}",
                session.info.label(),
                session.doing()
            ))
        })
    }
}
