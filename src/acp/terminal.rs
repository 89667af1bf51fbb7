//! Running commands in the editor's terminal, for the `editor` back end.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use agent_client_protocol::v1::schema::{
    self, CreateTerminalRequest, EnvVariable, KillTerminalRequest, ReleaseTerminalRequest,
    TerminalId, TerminalOutputRequest, WaitForTerminalExitRequest,
};
use anyhow::{Context, Result};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::mpsc::WeakUnboundedSender;

use super::Editor;
use super::conversation::Order;
use crate::config::Paths;
use crate::os::file::FileId;
use crate::os::process;
use crate::os::socket::{AsyncListener, AsyncStream};
use crate::os::wire::{self, Inbox};
use crate::protocol::machine::FromEditor;
use crate::protocol::session::Spec;
use crate::protocol::{ConversationId, SessionId, text};

/// The protocol has no event for output, so it is asked for.
const POLL_INTERVAL: Duration = Duration::from_millis(150);
const KEPT_BYTES: u64 = 1 << 20;
/// How much of the last output is looked for in the next, once the editor has begun to drop the start.
const OVERLAP_BYTES: usize = 4096;
const COULD_NOT_RUN: u8 = 127;

/// Each command reaches the socket through a helper, which stands for it in a session.
pub struct Terminals {
    listener: AsyncListener,
    path: PathBuf,
    socket: FileId,
    conversation: schema::SessionId,
    key_variables: Vec<String>,
}

impl Terminals {
    pub fn listen(
        paths: &Paths,
        conversation: &ConversationId,
        key_variables: Vec<String>,
    ) -> Result<Self> {
        let path = paths.editor_socket(conversation);
        Ok(Self {
            listener: AsyncListener::bind(&path)?,
            socket: FileId::at(&path)?,
            path,
            conversation: schema::SessionId::new(conversation.0.clone()),
            key_variables,
        })
    }

    pub async fn serve(self, editor: Editor, orders: WeakUnboundedSender<Order>) {
        let terminals = Arc::new(self);
        while let Ok(mut helper) = terminals.listener.accept().await {
            let terminals = Arc::clone(&terminals);
            let editor = editor.clone();
            let orders = orders.clone();
            tokio::spawn(async move {
                if let Err(error) = terminals.run(&mut helper, &editor, &orders).await {
                    let why = format!("The editor could not run it: {error:#}\n");
                    tell(&mut helper, FromEditor::Output(why)).await;
                    tell(&mut helper, FromEditor::Exit(COULD_NOT_RUN)).await;
                }
            });
        }
    }

    async fn run(
        &self,
        helper: &mut AsyncStream,
        editor: &Editor,
        orders: &WeakUnboundedSender<Order>,
    ) -> Result<()> {
        let spec: Option<Spec> = Inbox::default().read(helper).await;
        let spec = spec.context("no command came")?;
        let created = editor.send_request(self.creation(&spec)?);
        let terminal = created.block_task().await?.terminal_id;

        let session = spec.env.get("PERCH_SESSION_ID");
        if let Some(session) = session.and_then(|id| id.parse().ok())
            && let Some(orders) = orders.upgrade()
        {
            let _ = orders.send(Order::ShowTerminal(SessionId(session), terminal.clone()));
        }

        let followed = self.follow(helper, editor, &terminal).await;
        let release = ReleaseTerminalRequest::new(self.conversation.clone(), terminal);
        editor.send_request(release).block_task().await?;
        followed
    }

    /// The terminal has the editor's environment. Only perch's additions are sent, and its keys blanked.
    fn creation(&self, spec: &Spec) -> Result<CreateTerminalRequest> {
        let inherited = process::own_env();
        let mut env = Vec::new();
        for name in &self.key_variables {
            env.push(EnvVariable::new(name, ""));
        }
        for (name, value) in &spec.env {
            if inherited.get(name) != Some(value) {
                env.push(EnvVariable::new(name, value));
            }
        }

        let (program, args) = spec.argv.split_first().context("the command is empty")?;
        let request = CreateTerminalRequest::new(self.conversation.clone(), program)
            .args(args.to_vec())
            .env(env)
            .cwd(spec.cwd.clone())
            .output_byte_limit(KEPT_BYTES);
        Ok(request)
    }

    async fn follow(
        &self,
        helper: &mut AsyncStream,
        editor: &Editor,
        terminal: &TerminalId,
    ) -> Result<()> {
        let conversation = &self.conversation;
        let wait = WaitForTerminalExitRequest::new(conversation.clone(), terminal.clone());
        let mut exited = std::pin::pin!(editor.send_request(wait).block_task());
        let mut seen = String::new();
        loop {
            let exit = tokio::select! {
                exit = &mut exited => Some(exit?.exit_status),
                () = tokio::time::sleep(POLL_INTERVAL) => None,
                // The helper has gone, so the session was killed.
                _ = helper.read_u8() => break,
            };

            let read = TerminalOutputRequest::new(conversation.clone(), terminal.clone());
            let output = editor.send_request(read).block_task().await?.output;
            let new = unseen(&output, &seen).to_owned();
            tell(helper, FromEditor::Output(new)).await;
            seen = output;

            if let Some(exit) = exit {
                let code = exit.exit_code.and_then(|code| code.try_into().ok());
                tell(helper, FromEditor::Exit(code.unwrap_or(u8::MAX))).await;
                return Ok(());
            }
        }
        let kill = KillTerminalRequest::new(conversation.clone(), terminal.clone());
        editor.send_request(kill).block_task().await?;
        Ok(())
    }
}

impl Drop for Terminals {
    fn drop(&mut self) {
        // A conversation that was loaded again has put its own socket there.
        if FileId::at(&self.path).is_ok_and(|file| file == self.socket) {
            let _ = std::fs::remove_file(&self.path);
        }
    }
}

fn unseen<'a>(output: &'a str, seen: &str) -> &'a str {
    if let Some(new) = output.strip_prefix(seen) {
        return new;
    }
    let overlap = text::tail(seen, OVERLAP_BYTES);
    output.rsplit_once(overlap).map_or(output, |(_, new)| new)
}

async fn tell(helper: &mut AsyncStream, message: FromEditor) {
    let line = wire::encode(&message).unwrap_or_default();
    let _ = helper.write_all(&line).await;
}
