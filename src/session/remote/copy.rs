//! Copying a static perch to a machine that has none.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use bytesize::ByteSize;
use ring::digest::{Digest, SHA256, digest};
use tokio::io::AsyncWriteExt;
use tokio::time::timeout;

use super::elf::{self, Processor};
use super::opening::RELEASE;
use super::route::{Pipes, Route};
use super::scripts::{self, Said, Script};
use crate::config::Paths;
use crate::os::process;

const MAX_BINARY: ByteSize = ByteSize::mib(512);
/// Linkers put the program headers first.
const HEADER_BYTES: u64 = 64 << 10;
const PIECE_BYTES: usize = 64 << 10;
const STALL_LIMIT: Duration = Duration::from_secs(60);

/// The machine was reached, and no perch runs there.
#[derive(Debug, Clone, thiserror::Error)]
#[error("the environment {name} has no perch; `perch copy-to {name}` copies one there")]
pub struct Missing {
    pub(super) name: String,
    /// What `uname -sm` printed.
    pub(super) platform: String,
}

/// A binary that fits the machine. It is read once, so a yes is for exactly these bytes.
pub struct Parcel {
    source: PathBuf,
    bytes: Vec<u8>,
    sha256: Digest,
}

impl Parcel {
    /// The running binary if it fits, or else the one in the settings.
    pub async fn choose(route: &Route, missing: &Missing, paths: &Paths) -> Result<Self> {
        let Missing { name, platform } = missing;
        let lack = format!("the environment {name} has no perch");
        let Some(processor) = Processor::of_linux(platform) else {
            bail!(
                "{lack}, and it is \"{platform}\", for which there is no static one to copy; \
                 install perch {RELEASE} there"
            );
        };
        let named = route.environment.static_binary.as_ref();
        let named = named.map(|file| paths.expand(file, &paths.home));

        let found = tokio::task::spawn_blocking(move || match (Self::running(processor), named) {
            (Err(_), Some(file)) => {
                Self::read(&file, processor).map_err(|error| anyhow!("{} {error}", file.display()))
            }
            (running, _) => running.map_err(|error| anyhow!("the running one {error}")),
        });
        found.await?.map_err(|why| {
            anyhow!(
                "{lack}, and there is none to copy: {why}. Unpack \
                 perch-{RELEASE}-{}-unknown-linux-gnu.tar.gz on this machine, and set \
                 environments.{name}.static_binary to the perch in it; or install perch there",
                processor.name()
            )
        })
    }

    fn running(processor: Processor) -> Result<Self> {
        let mut parcel = Self::read(Path::new(&process::own_binary()), processor)?;
        parcel.source = std::env::current_exe().unwrap_or(parcel.source);
        Ok(parcel)
    }

    /// An error reads on from the file's name.
    fn read(source: &Path, processor: Processor) -> Result<Self> {
        let unreadable = |error| anyhow!("can't be read ({error})");
        let metadata = source.metadata().map_err(unreadable)?;
        ensure!(metadata.is_file(), "is not a file");
        ensure!(metadata.len() <= MAX_BINARY.0, "is over {MAX_BINARY}");

        let file = File::open(source).map_err(unreadable)?;
        let mut bytes = Vec::new();
        let read = |limit, bytes: &mut Vec<u8>| (&file).take(limit).read_to_end(bytes);
        read(HEADER_BYTES, &mut bytes).map_err(unreadable)?;
        elf::check(&bytes, processor)?;
        read(MAX_BINARY.0, &mut bytes).map_err(unreadable)?;
        Ok(Self {
            source: source.to_owned(),
            sha256: digest(&SHA256, &bytes),
            bytes,
        })
    }

    /// What a yes would do.
    pub fn describe(&self, route: &Route) -> String {
        format!(
            "From: {} ({})\nTo: ~/{}, through `{}`",
            self.source.display(),
            ByteSize(self.bytes.len() as u64),
            scripts::copy_path(),
            route.environment.command.0.join(" ")
        )
    }

    /// Can be dropped at any point, and then leaves no perch there.
    pub async fn send(&self, route: &Route) -> Result<()> {
        let sent = route.visit(scripts::SHELL, async |pipes| self.deliver(pipes).await);
        let sent = sent.await.and_then(|sent| Ok(sent?));
        sent.with_context(|| format!("can't copy {} to {}", self.source.display(), route.name))
    }

    async fn deliver(&self, mut pipes: Pipes) -> Result<Option<()>> {
        let script = Script::receive(self.bytes.len(), self.sha256.as_ref());
        let Some(Said::Ready) = script.start(&mut pipes).await? else {
            return Ok(None);
        };
        for piece in self.bytes.chunks(PIECE_BYTES) {
            let written = timeout(STALL_LIMIT, pipes.stdin.write_all(piece)).await;
            if written.context("the link stalled; try again")?.is_err() {
                return Ok(None);
            }
        }
        // Megabytes may still be in the command's own buffers.
        let said = timeout(STALL_LIMIT * 5, pipes.inbox.read(&mut pipes.stdout)).await;
        let said = said.context("the link stalled; try again")?;
        Ok(matches!(said, Some(Said::Copied)).then_some(()))
    }
}
