//! Following the one session that the pane, a preview or the pager shows.

use std::path::PathBuf;

use crate::client::keepers;
use crate::config::Paths;
use crate::keeper::log::Log;
use crate::os::channel::Channel;
use crate::os::poll::Source;
use crate::protocol::VERSION;
use crate::protocol::keeper::{FromKeeper, ToKeeper};
use crate::screen::plain;
use crate::tui::layers::{Followed, Pager, Purpose};
use crate::tui::peek::Peek;
use crate::tui::view::View;

const TAIL_BYTES: u64 = 16 << 10;

pub struct Watcher {
    followed: Followed,
    /// `None` once the session has ended.
    keeper: Option<Channel>,
    folder: PathBuf,
    /// How much of the log the pager has.
    offset: u64,
}

impl Watcher {
    pub fn start(followed: Followed, paths: &Paths, view: &mut View) -> Self {
        view.chat.peek = Peek::default();
        let theme = view.chat.transcript.theme;
        if followed.purpose == Purpose::Log
            && let Some(pager) = view.layer::<Pager>()
        {
            pager.restart(theme);
        }

        let session = view.chat.session(followed.session);
        let has_screen = session.is_some_and(|session| session.info.tty);
        let request = match followed.purpose {
            Purpose::Typing(size) => ToKeeper::Attach {
                version: VERSION,
                size,
            },
            Purpose::Pane | Purpose::Preview if has_screen => ToKeeper::Observe,
            Purpose::Pane | Purpose::Preview | Purpose::Log => ToKeeper::Watch { on: true },
        };

        let mut watcher = Self {
            followed,
            keeper: keepers::connect(paths, followed.session),
            folder: paths.session(followed.session),
            offset: 0,
        };
        match &mut watcher.keeper {
            Some(keeper) => keeper.post(&request),
            None => watcher.show_output("", view),
        }
        watcher
    }

    pub fn followed(&self) -> Followed {
        self.followed
    }

    pub fn source(&self) -> Option<Source<'_>> {
        self.keeper.as_ref().map(Channel::source)
    }

    pub fn send_keys(&mut self, bytes: Vec<u8>) {
        if let Some(keeper) = &mut self.keeper {
            keeper.post(&ToKeeper::Keys { bytes });
        }
    }

    pub fn on_keeper(&mut self, view: &mut View) {
        let Some(keeper) = &mut self.keeper else {
            return;
        };
        keeper.transfer();

        let mut latest = None;
        while let Some(message) = keeper.pop() {
            match message {
                FromKeeper::Frame { text, size } => view.chat.peek.take_frame(&text, size),
                FromKeeper::Status { status, .. } => latest = Some(status),
                FromKeeper::CouldNotStart { .. } => {}
            }
        }
        self.keeper.take_if(|keeper| !keeper.is_open());
        if let Some(status) = latest {
            self.show_output(&status.unlogged, view);
        }
    }

    /// `unlogged` is the output that has not reached the log yet.
    fn show_output(&mut self, unlogged: &str, view: &mut View) {
        if self.followed.purpose != Purpose::Log {
            return view.chat.peek.set_tail(self.tail_from(0) + unlogged);
        }
        let Some(pager) = view.layer::<Pager>() else {
            return;
        };

        let mut finished = Vec::new();
        let has_ended = self.keeper.is_none();
        let copied = keepers::copy_output(&self.folder, self.offset, has_ended, &mut finished);
        self.offset = copied.unwrap_or(self.offset);

        let unfinished = self.tail_from(self.offset) + unlogged;
        pager.add_output(&String::from_utf8_lossy(&finished), &unfinished);
    }

    fn tail_from(&self, offset: u64) -> String {
        let log = Log::open(&self.folder);
        let start = offset.max(log.end().saturating_sub(TAIL_BYTES));
        plain::clean(&log.read(start..log.end()))
    }
}
