//! The files and MCP resources that a message names with an `@` go along with it.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::shared::Shared;
use crate::os;
use crate::protocol::event::Level;
use crate::protocol::guidance::{Author, Wanted};
use crate::protocol::host::Live;
use crate::protocol::mention;
use crate::protocol::text::{fenced, one_line};
use crate::session::Budget;

const MAX_NAMES: usize = 50;
/// For a large window. A small one gives them about a quarter of itself.
const MAX_BYTES: usize = 200 << 10;

pub struct Attachments<'a> {
    shared: &'a Shared,
    room: usize,
    attached: Vec<PathBuf>,
    /// What goes after the message.
    pub text: String,
}

impl<'a> Attachments<'a> {
    pub fn new(shared: &'a Shared) -> Self {
        let tokens = shared
            .model()
            .map_or(u64::MAX, |model| model.window().tokens());
        Self {
            shared,
            room: tokens.min(MAX_BYTES as u64) as usize,
            attached: Vec::new(),
            text: String::new(),
        }
    }

    pub async fn add_named_in(&mut self, text: &str, by: Author) -> Result<()> {
        let mut names = mention::names_outside_code(text);
        let mut seen = HashSet::new();
        names
            .retain(|name| !name.is_empty() && !mention::is_image_name(name) && seen.insert(*name));
        if let Some(first) = names.get(MAX_NAMES) {
            self.warn(format!(
                "Names from @{} on are past the limit of {MAX_NAMES}, so nothing is attached for them.",
                one_line(first, 200)
            ));
        }
        names.truncate(MAX_NAMES);

        let mut files = Vec::new();
        for name in names {
            let server = name
                .split_once(':')
                .and_then(|(server, uri)| Some((self.shared.servers().named(server).ok()?, uri)));
            match server {
                Some((server, uri)) if by == Author::Person => {
                    self.add(name, &server.resource_text(uri, Budget(MAX_BYTES)).await?);
                }
                _ => files.push(name),
            }
        }
        if files.is_empty() {
            return Ok(());
        }
        self.add_files(&files, by).await
    }

    async fn add_files(&mut self, names: &[&str], by: Author) -> Result<()> {
        let orchestrator = self.shared.orchestrator();
        let settings = orchestrator.settings();
        let machine = settings.machine_info().await?;
        let locate = |name: &&str| os::expand(Path::new(name), &machine.home, &machine.workspace);
        let mut paths: Vec<PathBuf> = names.iter().map(locate).collect();
        paths.retain(|path| !self.attached.contains(path));
        self.attached.extend_from_slice(&paths);

        let found = settings.guidance(Wanted::Files { paths, by }).await?;
        for passed in &found.passed_over {
            let fate = passed.fate.replacen("used", "attached", 1);
            self.warn(format!("{} {fate}.", passed.file.display()));
        }
        self.shared.instructions().note_outside(&found.outside);
        for document in &found.documents {
            let name = document.file.strip_prefix(&machine.workspace);
            self.add(
                &name.unwrap_or(&document.file).to_string_lossy(),
                &document.text,
            );
        }
        Ok(())
    }

    fn add(&mut self, name: &str, contents: &str) {
        let Some(left) = self.room.checked_sub(contents.len()) else {
            return self.warn(format!(
                "{name} is too long to attach, so the model reads what it needs."
            ));
        };
        self.room = left;
        self.text += &format!("\n\n{name} holds:\n{}", fenced("", contents).trim_end());
    }

    fn warn(&self, text: String) {
        self.shared.journal().live(Live::Reply {
            level: Level::Warning,
            text,
        });
    }
}
