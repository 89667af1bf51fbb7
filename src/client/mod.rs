//! A client's ends of the sockets: to a conversation's host, and straight to a session's keeper.

pub mod commands;
mod connection;
mod exchange;
pub mod export;
mod greeting;
pub mod keepers;
pub mod manage;
pub mod mentions;
pub mod roll;
pub mod stream;
pub mod tasks;
pub mod turns;
mod watch;
pub mod worktrees;

pub use crate::tools::describe_old;
pub use connection::Connection;
pub use watch::Watch;

pub use crate::protocol::host::Role;
