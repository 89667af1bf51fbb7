//! What is the same whichever conversation is shown: settings, looks, size and the clock.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::keymap::Keymap;
use super::roster::Roster;
use super::text::short_path;
use super::theme::Theme;
use crate::config::{Action, Config};
use crate::protocol::session::Size;

const FLASH_TIME: Duration = Duration::from_secs(2);

pub struct Window {
    pub config: Config,
    pub keymap: Keymap,
    pub theme: Theme,
    pub home: PathBuf,
    pub size: Size,
    pub now: Instant,
    pub now_ms: u64,
    /// `None` until the terminal reports it, as some never do.
    pub has_focus: Option<bool>,
    /// The terminal speaks the kitty keyboard protocol.
    pub has_rich_keys: bool,
    /// What the person sent in other conversations, the oldest first.
    pub older_messages: Vec<String>,
    /// The person is new here, and has used another agent.
    pub is_switching: bool,
    pub roster: Roster,
    flash: Option<(String, Instant)>,
}

impl Window {
    pub fn new(config: Config, theme: Theme, home: PathBuf, size: Size) -> Self {
        Self {
            keymap: Keymap::new(&config.keys),
            config,
            theme,
            home,
            size,
            now: Instant::now(),
            now_ms: crate::os::now_ms(),
            has_focus: None,
            has_rich_keys: false,
            older_messages: Vec::new(),
            is_switching: false,
            roster: Roster::default(),
            flash: None,
        }
    }

    pub fn set_clock(&mut self, now: Instant, now_ms: u64) {
        self.now = now;
        self.now_ms = now_ms;
        self.flash.take_if(|(_, until)| *until <= now);
    }

    /// Shows the text on the status line for a moment.
    pub fn flash(&mut self, text: impl Into<String>) {
        self.flash = Some((text.into(), self.now + FLASH_TIME));
    }

    pub fn flashed(&self) -> Option<&str> {
        self.flash.as_ref().map(|(text, _)| text.as_str())
    }

    pub fn flash_deadline(&self) -> Option<Instant> {
        self.flash.as_ref().map(|(_, until)| *until)
    }

    /// What the person has sent, with `recent` from this conversation: the latest first, each once.
    pub fn history<'a>(&'a self, recent: &'a [String]) -> impl Iterator<Item = &'a str> {
        let mut seen = HashSet::new();
        let all = self.older_messages.iter().chain(recent).rev();
        all.map(String::as_str)
            .filter(move |text| seen.insert(*text))
    }

    /// As a hint shows it.
    pub fn key_name(&self, action: Action) -> String {
        self.config.keys.name(action)
    }

    pub fn short_path(&self, path: &Path) -> String {
        short_path(path, &self.home)
    }
}
