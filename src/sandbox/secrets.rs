//! Finding what is to be hidden: the person's credentials, and what patterns match.

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Result, ensure};

use crate::os::{file, resolve, text_file};
use crate::policy::credentials::{self, HIDDEN, HIDDEN_IF_HOLDING, SSH_FOLDER};
use crate::policy::patterns::{self, is_pattern};
use crate::policy::zones::is_kernel_folder;
use crate::protocol::sandbox::Patterns;

const MAX_SETTINGS_BYTES: u64 = 1 << 20;
/// Enough for the first line of a key, after a comment or two.
const KEY_START_BYTES: u64 = 512;
const MAX_SEARCHED_FOLDERS: usize = 200_000;
/// Each is a mount for every command.
const MAX_MATCHES: usize = 2000;

/// Those that exist now.
pub fn credentials(home: &Path) -> Vec<PathBuf> {
    let whole = HIDDEN
        .iter()
        .map(|name| home.join(name))
        .filter(|path| path.exists());
    let settings = HIDDEN_IF_HOLDING.iter().filter_map(|(name, words)| {
        let path = home.join(name);
        let holds_token = text_file::read_lossy(&path, MAX_SETTINGS_BYTES).map_or_else(
            |_| path.is_file(),
            |text| words.iter().any(|word| text.contains(word)),
        );
        holds_token.then_some(path)
    });
    let in_ssh = file::list(&home.join(SSH_FOLDER));
    let keys = in_ssh
        .flat_map(|path| file::list(&path).chain([path]))
        .filter(|path| is_key(path));

    let mut found: Vec<PathBuf> = whole
        .chain(settings)
        .chain(keys)
        .map(|path| resolve(&path))
        .collect();
    found.retain(|path| path.to_str().is_some() && !is_kernel_folder(path));
    found.sort();
    found.dedup_by(|inner, outer| inner.starts_with(outer));
    found
}

fn is_key(path: &Path) -> bool {
    if !path.is_file() {
        return false;
    }
    let mut start = Vec::new();
    let _ = File::open(path).and_then(|file| file.take(KEY_START_BYTES).read_to_end(&mut start));
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    credentials::is_private_key(&name, &String::from_utf8_lossy(&start))
}

/// Finds what patterns match, again and again. It lists only the folders that have changed.
#[derive(Default)]
pub struct Search {
    /// Where each pattern starts, and how many levels below that it can reach.
    starts: Vec<(PathBuf, usize)>,
    pub patterns: Patterns,
    listings: HashMap<PathBuf, Listing>,
}

struct Listing {
    stamp: i64,
    folders: Vec<PathBuf>,
    matches: Vec<PathBuf>,
}

impl Search {
    /// For those of `entries`, all absolute, that are patterns.
    pub fn new(entries: &[PathBuf]) -> Result<Self> {
        let starts = entries
            .iter()
            .filter(|entry| is_pattern(entry))
            .map(|pattern| {
                let (start, rest) = patterns::split(pattern);
                let has_any_depth = rest.iter().any(|name| name == "**");
                (
                    resolve(start),
                    if has_any_depth {
                        usize::MAX
                    } else {
                        rest.iter().count()
                    },
                )
            });
        Ok(Self {
            starts: starts.collect(),
            patterns: patterns::compile(entries, resolve)?,
            listings: HashMap::new(),
        })
    }

    /// Each of `entries` that is no pattern, and what the others match.
    pub fn expand(entries: &[PathBuf]) -> Result<Vec<PathBuf>> {
        let mut found = Self::new(entries)?.find()?;
        found.extend(entries.iter().filter(|entry| !is_pattern(entry)).cloned());
        Ok(found)
    }

    /// With links followed.
    pub fn find(&mut self) -> Result<Vec<PathBuf>> {
        let mut earlier = std::mem::take(&mut self.listings);
        let mut pending = self.starts.clone();
        let mut found = Vec::new();
        let mut searched = 0;
        while let Some((folder, depth)) = pending.pop() {
            let Ok(metadata) = folder.symlink_metadata() else {
                continue;
            };
            // A command could close a folder to this search, and open it again for itself.
            if file::is_closed_by_user(&metadata) {
                found.push(folder);
                continue;
            }
            let stamp = file::change_stamp(&metadata);
            let known = self
                .listings
                .remove(&folder)
                .or_else(|| earlier.remove(&folder));
            let listing = known
                .filter(|known| known.stamp == stamp)
                .unwrap_or_else(|| self.list(&folder, stamp));

            found.extend(listing.matches.iter().map(|path| resolve(path)));
            searched += 1;
            ensure!(
                searched <= MAX_SEARCHED_FOLDERS && found.len() <= MAX_MATCHES,
                "a pattern in the sandbox's settings is past the limit of {MAX_SEARCHED_FOLDERS} \
                 folders or {MAX_MATCHES} matches; make it start in a deeper folder"
            );
            let below = listing.folders.iter().filter(|_| depth > 1);
            pending.extend(below.map(|inner| (inner.clone(), depth - 1)));
            // A folder that changed just now could change again within the same tick of its clock.
            let age = metadata
                .modified()
                .ok()
                .and_then(|time| SystemTime::now().duration_since(time).ok());
            if age.is_some_and(|age| age.as_secs() >= 2) {
                self.listings.insert(folder, listing);
            }
        }
        Ok(found)
    }

    fn list(&self, folder: &Path, stamp: i64) -> Listing {
        let mut listing = Listing {
            stamp,
            folders: Vec::new(),
            matches: Vec::new(),
        };
        for entry in folder.read_dir().into_iter().flatten().flatten() {
            let path = entry.path();
            if self.patterns.matches(&path) {
                listing.matches.push(path);
            } else if entry.file_type().is_ok_and(|kind| kind.is_dir()) && !is_kernel_folder(&path)
            {
                listing.folders.push(path);
            }
        }
        listing
    }
}
