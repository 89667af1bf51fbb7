//! A connection to a host, for a client that runs on tokio.

use anyhow::Result;
use tokio::io::AsyncWriteExt;
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};

use crate::config::Paths;
use crate::os::wire;
use crate::protocol::ConversationId;
use crate::protocol::host::{FromHost, Op};

/// The receiver ends when the host has gone. Dropping the sender closes the connection.
pub fn open(
    paths: &Paths,
    conversation: &ConversationId,
    after: Option<u64>,
    attended: bool,
) -> Result<(UnboundedSender<Op>, UnboundedReceiver<FromHost>)> {
    let (stream, mut inbox) = super::connect(paths, conversation, after, attended)?.into_parts();
    stream.set_nonblocking(true)?;
    let (mut reader, mut writer) = tokio::net::UnixStream::from_std(stream)?.into_split();
    let ((operations, mut queue), (sender, messages)) =
        (mpsc::unbounded_channel(), mpsc::unbounded_channel());
    tokio::spawn(async move {
        while inbox
            .read(&mut reader)
            .await
            .is_some_and(|message| sender.send(message).is_ok())
        {}
    });
    tokio::spawn(async move {
        while let Some(op) = queue.recv().await {
            let _ = writer
                .write_all(&wire::encode(&op).unwrap_or_default())
                .await;
        }
    });
    Ok((operations, messages))
}
