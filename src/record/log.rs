//! A take's log: JSON, one line for each thing that was seen. It is only ever added to.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::state::{Name, Stamp, State};
use crate::os::entry::Folder;
use crate::os::{self, file};
use crate::protocol::changes::{Author, Order, TakeId};

pub const FILE_NAME: &str = "log";

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Header {
    pub author: Author,
    /// For the take of an undo or a redo.
    pub order: Option<Order>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Line {
    /// The first line. A later format has another name for it.
    #[serde(rename = "take_1")]
    Header(Box<Header>),
    Before(Name, State),
    /// With where it came from.
    After(Name, State, Option<Name>),
    /// The path is about to change again, so its last `After` no longer holds.
    Again(Name),
    /// What the file that was at the path had become when last seen. Its other names have that too.
    Shared(Name, State),
    /// The first stamp stands for the same content as the second.
    Same(Stamp, Stamp),
    /// These paths of that take are as they were before it.
    Reverted(TakeId, Vec<Name>),
    /// A plain undo goes on to the takes before this one.
    Passed(TakeId),
    /// The order was carried out to its end.
    Finished,
    /// The other lines and the copies were removed to make room.
    Dropped,
    /// Files may have changed unseen, for this reason.
    Unwatched(String),
}

/// All that a log says.
#[derive(Default)]
pub struct Contents {
    pub paths: HashMap<PathBuf, Seen>,
    pub shared: HashMap<PathBuf, State>,
    pub same: Vec<(Stamp, Stamp)>,
    pub reverted: HashMap<TakeId, HashSet<PathBuf>>,
    pub passed: Vec<TakeId>,
    pub is_finished: bool,
    pub is_dropped: bool,
    pub unwatched: Option<String>,
}

pub struct Seen {
    pub before: State,
    /// `None` while the command may be changing it, and so also if its keeper was killed.
    pub after: Option<State>,
    pub from: Option<PathBuf>,
}

impl Line {
    /// The break comes first, so a line that a full disk cut short spoils no other.
    pub fn append_to(&self, bytes: &mut Vec<u8>) {
        bytes.push(b'\n');
        // Writing these types to memory can't fail.
        let _ = serde_json::to_writer(bytes, self);
    }
}

/// Makes `take` one that says a single thing.
pub fn write_stub(take: &Path, author: &Author, line: &Line) -> io::Result<()> {
    let header = Header {
        author: author.clone(),
        order: None,
    };
    let mut bytes = Vec::new();
    Line::Header(Box::new(header)).append_to(&mut bytes);
    line.append_to(&mut bytes);
    os::create_private_dir(take)?;
    let log = Folder::open(take)?.entry(FILE_NAME).open_or_create()?;
    file::overwrite(&log, &bytes)
}

fn lines(take: &Path) -> io::Result<impl Iterator<Item = Line> + use<>> {
    let lines = BufReader::new(File::open(take.join(FILE_NAME))?).split(b'\n');
    Ok(lines
        .map_while(Result::ok)
        .filter_map(|line| serde_json::from_slice(&line).ok()))
}

pub fn header(take: &Path) -> Option<Header> {
    match lines(take).ok()?.next()? {
        Line::Header(header) => Some(*header),
        _ => None,
    }
}

pub fn read(take: &Path) -> io::Result<Contents> {
    let mut log = Contents::default();
    for line in lines(take)? {
        match line {
            Line::Header(_) => {}
            Line::Before(name, before) => _ = log.paths.insert(name.to_path(), Seen::new(before)),
            Line::After(name, after, from) => {
                if let Some(seen) = log.paths.get_mut(name.as_path()) {
                    seen.after = Some(after);
                    seen.from = from.as_ref().map(Name::to_path);
                }
            }
            Line::Again(name) => {
                if let Some(seen) = log.paths.get_mut(name.as_path()) {
                    (seen.after, seen.from) = (None, None);
                }
            }
            Line::Shared(name, state) => _ = log.shared.insert(name.to_path(), state),
            Line::Same(new, old) => log.same.push((new, old)),
            Line::Reverted(take, names) => {
                let paths = names.iter().map(Name::to_path);
                log.reverted.entry(take).or_default().extend(paths);
            }
            Line::Passed(take) => log.passed.push(take),
            Line::Finished => log.is_finished = true,
            Line::Dropped => log.is_dropped = true,
            Line::Unwatched(reason) => log.unwatched = Some(reason),
        }
    }
    Ok(log)
}

impl Seen {
    pub fn new(before: State) -> Self {
        Self {
            before,
            after: None,
            from: None,
        }
    }
}
