//! The prompt, from the arguments and from stdin.

use std::io::{self, IsTerminal, Read};

use anyhow::{Context, Result, ensure};

use crate::cli::remark;
use crate::client::{commands, mentions};
use crate::config::Paths;
use crate::os::{terminal, text_file};
use crate::protocol::Workspace;
use crate::protocol::host::Op;
use crate::protocol::model::Message;
use crate::protocol::text::fenced;

const MAX_STDIN_BYTES: u64 = 8 << 20;

pub struct Prompt {
    words: String,
    /// Data from stdin, in which an `@` names no file.
    attached: String,
}

impl Prompt {
    pub fn read(given: String, wants_stdin: bool) -> Result<Self> {
        let has_stdin = wants_stdin || !io::stdin().is_terminal();
        let mut words = given;
        let mut attached = String::new();
        if words == "-" || (words.is_empty() && has_stdin) {
            words = read_stdin()?;
        } else if wants_stdin {
            let fenced = fenced("", &read_stdin()?);
            attached = format!("\n\nFrom standard input:\n{}", fenced.trim_end());
        } else if terminal::input_is_redirected() {
            // It is not even looked at: the rest of a `while read` loop's input may be there.
            remark("perch: stdin is left unread; add --stdin to give it to the model");
        }

        let words = words.trim_end().to_owned();
        ensure!(
            !words.is_empty(),
            "the prompt is empty; give it as an argument, or on stdin"
        );
        Ok(Self { words, attached })
    }

    pub fn words(&self) -> &str {
        &self.words
    }

    /// For a slash command that the host answers by itself, with no turn and no card.
    pub fn question(&self) -> Result<Option<Op>> {
        let op = commands::operation(&self.words).transpose()?;
        Ok(op.filter(|op| {
            matches!(
                op,
                Op::Context
                    | Op::Status
                    | Op::Cost
                    | Op::ListServers
                    | Op::Server { .. }
                    | Op::Rename { .. }
            )
        }))
    }

    pub fn into_message(self, paths: &Paths, workspace: &Workspace) -> Result<Message> {
        let mut message = mentions::message(self.words, paths, workspace)?;
        message.text += &self.attached;
        Ok(message)
    }
}

fn read_stdin() -> Result<String> {
    let mut bytes = Vec::new();
    io::stdin()
        .take(MAX_STDIN_BYTES + 1)
        .read_to_end(&mut bytes)?;
    ensure!(
        bytes.len() as u64 <= MAX_STDIN_BYTES,
        "the prompt is larger than the limit of 8 MiB; save it to a file, and name that"
    );

    let text = text_file::decode(&bytes).context("the prompt on stdin is not text")?;
    Ok(text.replace("\r\n", "\n"))
}
