//! The layers that take the composer's place for a moment.
//!
//! Most are a [`Menu`] or a [`Prompt`] with a function for the answer. `models.rs` is the shortest.

mod conversations;
mod history;
mod menu;
mod models;
mod prompt;
mod providers;
mod search;
mod sessions;

pub use conversations::{
    choose_to_delete, choose_to_resume, choose_turn_to_fork, choose_turn_to_rewind,
    choose_what_to_rewind, confirm_deletion,
};
pub use history::choose_earlier_message;
pub use models::choose_model;
pub use providers::{ask_for_key, choose_provider};
pub use search::{SearchBox, search_transcript};
pub use sessions::SessionMenu;

use menu::Menu;
use prompt::Prompt;

/// No row is wider, so a label needs no more of a long text.
const MAX_LABEL_BYTES: usize = 400;
