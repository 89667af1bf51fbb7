//! Running commands in the editor's terminal, for the `editor` back end.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::Duration;

use agent_client_protocol::v1::schema::{
    CreateTerminalRequest, KillTerminalRequest, ReleaseTerminalRequest, TerminalOutputRequest,
    WaitForTerminalExitRequest,
};
use anyhow::{Context, Result};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::mpsc::WeakUnboundedSender;

use super::conversation::Order;
use super::{Editor, typed};
use crate::config::Paths;
use crate::os::wire::{self, Inbox};
use crate::os::{process, socket};
use crate::protocol::machine::FromEditor;
use crate::protocol::session::Spec;
use crate::protocol::{ConversationId, SessionId, text};

/// The protocol has no event for output, so it is asked for.
const POLL_INTERVAL: Duration = Duration::from_millis(150);
const KEPT_BYTES: usize = 1 << 20;
/// How much of the last output is looked for in the next, once the editor has begun to drop the start.
const OVERLAP_BYTES: usize = 4096;
const COULD_NOT_RUN: u8 = 127;

pub struct Terminals {
    listener: UnixListener,
    path: PathBuf,
    inode: u64,
    conversation: ConversationId,
    key_variables: Vec<String>,
}

impl Terminals {
    pub fn listen(
        paths: &Paths,
        conversation: &ConversationId,
        key_variables: Vec<String>,
    ) -> Result<Self> {
        let path = paths.editor_socket(conversation);
        let listener = socket::listen(&path)?;
        listener.set_nonblocking(true)?;
        Ok(Self {
            listener: UnixListener::from_std(listener)?,
            inode: path.metadata()?.ino(),
            path,
            conversation: conversation.clone(),
            key_variables,
        })
    }

    pub async fn serve(self, editor: Editor, orders: WeakUnboundedSender<Order>) {
        let this = std::sync::Arc::new(self);
        while let Ok((mut helper, _)) = this.listener.accept().await {
            let (this, editor, orders) = (this.clone(), editor.clone(), orders.clone());
            tokio::spawn(async move {
                if socket::peer_is_user(&helper)
                    && let Err(error) = this.run(&mut helper, &editor, &orders).await
                {
                    tell(
                        &mut helper,
                        &FromEditor::Output(format!("The editor could not run it: {error:#}\n")),
                    )
                    .await;
                    tell(&mut helper, &FromEditor::Exit(COULD_NOT_RUN)).await;
                }
            });
        }
    }

    async fn run(
        &self,
        helper: &mut UnixStream,
        editor: &Editor,
        orders: &WeakUnboundedSender<Order>,
    ) -> Result<()> {
        let spec: Spec = Inbox::default()
            .read(helper)
            .await
            .context("no command came")?;
        let (inherited, (command, args)) = (
            process::own_env(),
            spec.argv.split_first().context("the command is empty")?,
        );
        // The terminal has the editor's environment. Only perch's additions are sent, and its keys blanked.
        let added = spec
            .env
            .iter()
            .filter(|(name, value)| inherited.get(*name) != Some(value))
            .map(|(name, value)| (name, value.as_str()));
        let env: Vec<Value> = self
            .key_variables
            .iter()
            .map(|name| (name, ""))
            .chain(added)
            .map(|(name, value)| json!({"name": name, "value": value}))
            .collect();
        let create = json!({"sessionId": self.conversation, "command": command, "args": args, "env": env, "cwd": spec.cwd, "outputByteLimit": KEPT_BYTES});
        let id = json!(
            editor
                .send_request(typed::<CreateTerminalRequest>(create)?)
                .block_task()
                .await?
                .terminal_id
        );
        let (terminal, session) = (
            json!({"sessionId": self.conversation, "terminalId": id}),
            spec.env
                .get("PERCH_SESSION_ID")
                .and_then(|id| id.parse().ok()),
        );
        orders
            .upgrade()
            .zip(session)
            .map(|(orders, session)| orders.send(Order::ShowTerminal(SessionId(session), id)));
        let followed = follow(helper, editor, &terminal).await;
        editor
            .send_request(typed::<ReleaseTerminalRequest>(terminal)?)
            .block_task()
            .await?;
        followed
    }
}

impl Drop for Terminals {
    fn drop(&mut self) {
        // A conversation that was loaded again has put its own socket there.
        if self
            .path
            .metadata()
            .is_ok_and(|file| file.ino() == self.inode)
        {
            let _ = std::fs::remove_file(&self.path);
        }
    }
}

async fn follow(helper: &mut UnixStream, editor: &Editor, terminal: &Value) -> Result<()> {
    let mut exited = std::pin::pin!(
        editor
            .send_request(typed::<WaitForTerminalExitRequest>(terminal.clone())?)
            .block_task()
    );
    let mut seen = String::new();
    loop {
        let exit = tokio::select! {
            exit = &mut exited => Some(exit?.exit_status),
            () = tokio::time::sleep(POLL_INTERVAL) => None,
            // The helper has gone, so the session was killed.
            _ = helper.read_u8() => return Ok(editor.send_request(typed::<KillTerminalRequest>(terminal.clone())?).block_task().await.map(drop)?),
        };
        let output = editor
            .send_request(typed::<TerminalOutputRequest>(terminal.clone())?)
            .block_task()
            .await?
            .output;
        let overlap = text::tail(&seen, OVERLAP_BYTES);
        let start = if output.starts_with(&seen) {
            seen.len()
        } else {
            output
                .rfind(overlap)
                .map_or(0, |index| index + overlap.len())
        };
        tell(helper, &FromEditor::Output(output[start..].to_owned())).await;
        seen = output;
        if let Some(exit) = exit {
            tell(
                helper,
                &FromEditor::Exit(
                    exit.exit_code
                        .map_or(u8::MAX, |code| code.try_into().unwrap_or(u8::MAX)),
                ),
            )
            .await;
            return Ok(());
        }
    }
}

async fn tell(helper: &mut UnixStream, message: &FromEditor) {
    let _ = helper
        .write_all(&wire::encode(message).unwrap_or_default())
        .await;
}
