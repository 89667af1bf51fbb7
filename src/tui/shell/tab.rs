//! One open conversation: its view, and the connections that feed it.

use std::path::Path;
use std::thread::JoinHandle;
use std::time::Instant;

use anyhow::Result;

use super::host::Host;
use super::watcher::Watcher;
use crate::config::{Paths, Registration};
use crate::os::file_list;
use crate::os::poll::Source;
use crate::protocol::host::Op;
use crate::store::Conversation;
use crate::tui::layers::{Event, Followed, Suggestions};
use crate::tui::view::View;
use crate::tui::window::Window;

pub struct Tab {
    pub conversation: Conversation,
    pub view: View,
    pub host: Host,
    watcher: Option<Watcher>,
    /// Of the workspace's files.
    listing: Option<JoinHandle<Vec<String>>>,
}

impl Tab {
    pub fn open(paths: &Paths, conversation: Conversation, window: &mut Window) -> Result<Self> {
        let host = Host::connect(paths, &conversation.id)?;
        let mut tab = Self::new(paths, conversation, host, window);
        tab.host.replay(&mut tab.view, window)?;
        Ok(tab)
    }

    /// Its view is empty until the host's replay has been taken in.
    pub fn new(paths: &Paths, conversation: Conversation, host: Host, window: &Window) -> Self {
        let mut view = View::new(window);
        let worktree = Registration::of(paths, conversation.workspace.folder_here());
        view.chat.worktree = worktree.map(|worktree| worktree.name);
        Self {
            conversation,
            view,
            host,
            watcher: None,
            listing: None,
        }
    }

    pub fn deadline(&self, window: &Window) -> Option<Instant> {
        let listing = self
            .listing
            .as_ref()
            .map(|_| window.now + super::THREAD_CHECK);
        self.view.deadline(window).into_iter().chain(listing).min()
    }

    pub fn on_host(&mut self, paths: &Paths, window: &mut Window) -> Result<()> {
        self.host.receive(paths, &mut self.view, window)
    }

    /// It keeps its host, and so its sandbox and its shell's state.
    pub fn hide(&mut self) {
        self.watcher = None;
        self.host.send_quietly(Op::Look { is_looking: false });
    }

    /// What a hidden view asks for, such as attaching, would be out of date when it is shown.
    pub fn on_host_while_hidden(&mut self, window: &mut Window) {
        self.host.take_in(&mut self.view, window);
        self.view.take_effects();
    }

    pub fn show(&mut self, paths: &Paths, window: &mut Window) -> Result<()> {
        self.on_host(paths, window)?;
        self.host.send_quietly(Op::Look { is_looking: true });
        self.view.offer(Event::MissedKeys, window);
        Ok(())
    }

    /// Whether there is anything in it to come back to.
    pub fn is_in_use(&self) -> bool {
        let chat = &self.view.chat;
        chat.transcript.last_seq > 0 || !chat.draft.editor().is_empty()
    }

    /// Connects to that session, unless it is followed in that way already.
    pub fn follow(&mut self, followed: Option<Followed>, paths: &Paths) {
        if self.watcher.as_ref().map(Watcher::followed) != followed {
            self.watcher = followed.map(|followed| Watcher::start(followed, paths, &mut self.view));
        }
    }

    pub fn keeper_source(&self) -> Option<Source<'_>> {
        self.watcher.as_ref()?.source()
    }

    pub fn on_keeper(&mut self) {
        if let Some(watcher) = &mut self.watcher {
            watcher.on_keeper(&mut self.view);
        }
    }

    pub fn type_in_pane(&mut self, bytes: Vec<u8>) {
        if let Some(watcher) = &mut self.watcher {
            watcher.send_keys(bytes);
        }
    }

    pub fn start_listing(&mut self) {
        match self
            .conversation
            .workspace
            .local_folder()
            .map(Path::to_owned)
        {
            Some(folder) => {
                self.listing = Some(std::thread::spawn(move || file_list::list(&folder)))
            }
            None => self.host.send(Op::ListFiles),
        }
    }

    pub fn take_listing(&mut self) {
        if let Some(listing) = self.listing.take_if(|listing| listing.is_finished())
            && let Some(suggestions) = self.view.layer::<Suggestions>()
        {
            suggestions.set_files(listing.join().unwrap_or_default());
        }
    }
}
