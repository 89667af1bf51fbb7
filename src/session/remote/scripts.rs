//! What a far `sh` does where there is no perch on `PATH`: find the copy, or receive one.
//!
//! `ssh` joins its arguments into a shell line and `docker exec` does not, so no quoting suits both.
//! The only argument is therefore `sh`, and the script goes on its input. A shell reads ahead, so
//! nothing follows the script until the script has spoken.

use anyhow::{Context, Result};
use serde::Deserialize;
use tokio::io::AsyncWriteExt;
use tokio::time::timeout;

use super::opening::RELEASE;
use super::route::{CONNECT_LIMIT, Pipes};
use crate::config::Paths;
use crate::os;

pub const SHELL: &[&str] = &["sh"];

const FIND: &str = include_str!("../../../assets/remote/find.sh");
const RECEIVE: &str = include_str!("../../../assets/remote/receive.sh");

#[derive(Deserialize)]
#[serde(tag = "script", rename_all = "snake_case")]
pub enum Said {
    /// An exec server has the streams from here on.
    Found,
    /// `platform` is from `uname -sm`.
    Missing {
        platform: String,
    },
    /// For the file's bytes.
    Ready,
    Copied,
}

/// Only perch's own constants and numbers are put into one.
pub struct Script(String);

/// Where the copy is kept, from the far user's home.
pub fn copy_path() -> String {
    format!("{}/{RELEASE}/perch", Paths::COPIES)
}

impl Script {
    pub fn find() -> Self {
        Self(FIND.to_owned())
    }

    pub fn receive(size: usize, sha256: &[u8]) -> Self {
        let (sum, name) = (os::hex(sha256), os::random_hex(8));
        Self(format!(
            "release={RELEASE} size={size} sum={sum} name={name}\n{RECEIVE}"
        ))
    }

    /// Gives the first thing that it says, or `None` if there is no shell to run it.
    pub async fn start(self, pipes: &mut Pipes) -> Result<Option<Said>> {
        // The braces make the shell read all of it first. The line break ends what a start-up file printed.
        let (path, body) = (copy_path(), self.0);
        let text = format!("{{\necho\ncopy=\"$HOME/{path}\"\n{body}\nexit\n}}\n");
        // A broken stream shows on the listening side.
        let _ = pipes.stdin.write_all(text.as_bytes()).await;
        let said = timeout(CONNECT_LIMIT, pipes.inbox.read(&mut pipes.stdout)).await;
        said.context("it did not answer in time")
    }
}
