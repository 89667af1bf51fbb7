//! What the window shows: a conversation, or the board.

use anyhow::{Result, bail};

use super::board::Board;
use super::tab::Tab;
use crate::os::poll::Source;
use crate::protocol::ConversationId;
use crate::tui::view::View;

pub enum Front {
    Conversation(Box<Tab>),
    Board(Box<Board>),
}

impl Front {
    pub fn view(&mut self) -> &mut View {
        match self {
            Self::Conversation(tab) => &mut tab.view,
            Self::Board(board) => &mut board.view,
        }
    }

    pub fn tab(&mut self) -> Result<&mut Tab> {
        match self {
            Self::Conversation(tab) => Ok(tab),
            Self::Board(_) => bail!("that is for a conversation; open one first"),
        }
    }

    pub fn conversation(&self) -> Option<&ConversationId> {
        match self {
            Self::Conversation(tab) => Some(&tab.conversation.id),
            Self::Board(_) => None,
        }
    }

    pub fn host_source(&self) -> Option<Source<'_>> {
        match self {
            Self::Conversation(tab) => tab.host.source(),
            Self::Board(board) => board.source(),
        }
    }

    pub fn keeper_source(&self) -> Option<Source<'_>> {
        match self {
            Self::Conversation(tab) => tab.keeper_source(),
            Self::Board(_) => None,
        }
    }
}
