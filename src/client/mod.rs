//! A client's ends of the sockets: to a conversation's host, and straight to a session's keeper.

mod connection;
mod exchange;
pub mod export;
mod greeting;
pub mod keepers;
pub mod manage;
pub mod mentions;
pub mod stream;
pub mod turns;

pub use connection::Connection;

pub use crate::protocol::host::Role;

// SWEEP: use Connection::open instead
pub fn connect(
    paths: &crate::config::Paths,
    conversation: &crate::protocol::ConversationId,
    after: Option<u64>,
    attended: bool,
) -> anyhow::Result<crate::os::channel::Channel> {
    let role = if attended { Role::Person } else { Role::Script };
    Ok(greeting::reach_host(paths, conversation, after, role)?.channel)
}
