//! A client's ends of the sockets: to a conversation's host, and straight to a session's keeper.

pub mod commands;
mod connection;
mod exchange;
pub mod export;
mod greeting;
pub mod keepers;
pub mod manage;
pub mod mentions;
pub mod stream;
pub mod turns;

#[cfg(test)]
pub use crate::tools::describe_old;
pub use connection::Connection;

pub use crate::protocol::host::Role;
