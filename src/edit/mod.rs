//! Reading and changing files. It runs as a helper process, inside the sandbox.

mod commit;
mod document;
mod indentation;
mod locate;
pub mod patch;
mod place;
mod plan;
mod read;
mod seen;

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hasher};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};

pub use seen::Seen;

use crate::os::process::{read_inherited, set_name, write_inherited};
use crate::protocol::diff::Retraction;
use crate::protocol::model::Image;
use crate::protocol::session::{CARRY_FD, PRELUDE_FD};
use seen::{Lines, PartialRead};

const MAX_FILE_BYTES: u64 = 16 << 20;
const MAX_ABRIDGED_BYTES: usize = 256 << 10;
const MAX_PREVIEW_BYTES: usize = 2 << 20;
/// After this a diff is still right, and may not be the shortest.
const DIFF_TIME_LIMIT: Duration = Duration::from_millis(300);

/// Tells one content of a file from another.
pub type Digest = u64;

#[derive(Serialize, Deserialize)]
pub enum Job {
    Read {
        path: PathBuf,
        first_line: usize,
        max_lines: usize,
        max_bytes: usize,
    },
    Edit {
        edits: Vec<Edit>,
        seen: BTreeMap<PathBuf, Digest>,
        #[serde(default)]
        seen_in_part: BTreeMap<PathBuf, PartialRead>,
        stage: Stage,
    },
}

#[derive(Serialize, Deserialize)]
pub enum Stage {
    Preview,
    /// With a preview, only if the changes are still those.
    Apply {
        previewed: Option<Vec<Change>>,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Edit {
    Write {
        path: PathBuf,
        text: String,
    },
    Replace {
        path: PathBuf,
        old: String,
        new: String,
        everywhere: bool,
    },
    Update {
        path: PathBuf,
        move_to: Option<PathBuf>,
        hunks: Vec<patch::Hunk>,
    },
    Delete {
        path: PathBuf,
    },
    Retract {
        path: PathBuf,
        hunk: Retraction,
    },
}

#[derive(Serialize, Deserialize)]
pub enum Done {
    Read {
        path: PathBuf,
        digest: Digest,
        text: String,
        image: Option<Image>,
        /// The lines that `text` leaves out or cuts.
        #[serde(default)]
        unshown: Vec<Lines>,
    },
    Edited(Vec<Change>),
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Change {
    pub path: PathBuf,
    /// `None` where there is no file.
    pub before: Option<Digest>,
    pub after: Option<Digest>,
    pub diff: String,
    /// Its content came from another file, and not from the model.
    #[serde(default)]
    pub is_moved_here: bool,
}

impl Edit {
    pub fn paths_mut(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        let (path, second) = match self {
            Self::Write { path, .. }
            | Self::Replace { path, .. }
            | Self::Delete { path }
            | Self::Retract { path, .. } => (path, None),
            Self::Update { path, move_to, .. } => (path, move_to.as_mut()),
        };
        std::iter::once(path).chain(second)
    }
}

/// Reads a job from one descriptor and writes `Result<Done, String>` to another.
pub fn main() -> Result<()> {
    set_name(c"perch-files");
    let job = serde_json::from_slice(&read_inherited(PRELUDE_FD)?)?;
    let done = match job {
        Job::Read {
            path,
            first_line,
            max_lines,
            max_bytes,
        } => read::read(&path, first_line, max_lines, max_bytes),
        Job::Edit {
            edits,
            seen,
            seen_in_part,
            stage,
        } => {
            let seen = Seen {
                whole: seen,
                in_part: seen_in_part,
            };
            plan::Plan::of(&edits, &seen)
                .and_then(|plan| plan.carry_out(stage))
                .map(Done::Edited)
        }
    };
    let answer = serde_json::to_vec(&done.map_err(|error| format!("{error:#}")))?;
    Ok(write_inherited(CARRY_FD, &answer)?)
}

fn digest(bytes: &[u8]) -> Digest {
    let mut hasher = DefaultHasher::new();
    hasher.write(bytes);
    hasher.finish()
}

/// A unified diff of a file's two contents, either of which may be missing.
pub fn diff(name: &str, before: Option<&[u8]>, after: Option<&[u8]>) -> String {
    let label = |content: Option<&[u8]>| if content.is_some() { name } else { "/dev/null" };
    let header = format!("--- {}\n+++ {}\n", label(before), label(after));
    let text = |content: Option<&[u8]>| {
        let document = document::Document::decode(content.unwrap_or_default());
        document.ok().map(|document| document.text)
    };
    let Some((old, new)) = text(before).zip(text(after)) else {
        return header + "Binary files differ\n";
    };
    let hunks = similar::TextDiff::configure()
        .timeout(DIFF_TIME_LIMIT)
        .diff_lines(&old, &new)
        .unified_diff()
        .to_string();
    header + &hunks
}

pub fn abridged(diff: &str) -> String {
    crate::protocol::diff::abridged(diff, MAX_ABRIDGED_BYTES)
}

/// The bytes are a file, a NUL, and a patch for it.
#[cfg(any(test, fuzzing))]
pub fn fuzz(bytes: &[u8]) {
    let (file, body) = bytes.split_at(bytes.iter().rposition(|byte| *byte == 0).unwrap_or(0));
    let body = String::from_utf8_lossy(body.get(1..).unwrap_or_default());
    let Ok(document) = document::Document::decode(file) else {
        return;
    };
    assert_eq!(document.spliced(&[]).ok().as_deref(), Some(file));
    patch::in_shell_command(&body);
    let (old, new) = body
        .split_once('>')
        .filter(|(old, _)| !old.is_empty())
        .unwrap_or(("a", "b"));
    let _ = locate::replacement(&document.text, old, new, new.len() % 2 == 0)
        .map(|splices| document.spliced(&splices));

    let patch = format!("*** Begin Patch\n*** Update File: f\n{body}\n*** End Patch");
    for edit in patch::parse(&patch).unwrap_or_default() {
        if let Edit::Update { hunks, .. } = edit {
            let _ = locate::hunks(&document.text, &hunks).map(|splices| document.spliced(&splices));
        }
    }
}
