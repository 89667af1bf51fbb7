//! Following the one session that the pane, a preview or the pager shows.

use std::path::PathBuf;

use super::app::App;
use crate::client::keepers;
use crate::config::Paths;
use crate::keeper::log::Log;
use crate::os::channel::Channel;
use crate::protocol::keeper::{FromKeeper, ToKeeper};
use crate::protocol::session::{Size, Status};
use crate::protocol::{SessionId, VERSION};
use crate::screen::plain;

const TAIL_BYTES: u64 = 16 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Wish {
    pub session: SessionId,
    pub size: Option<Size>,
    pub is_for_pager: bool,
}

pub struct Watcher {
    pub wish: Wish,
    /// `None` once the session has ended.
    pub keeper: Option<Channel>,
    folder: PathBuf,
    /// How much of the log the pager has.
    offset: u64,
}

impl Wish {
    pub fn of(app: &App) -> Option<Self> {
        app.watched().map(|(session, size)| Self {
            session,
            size,
            is_for_pager: app.pager.is_some(),
        })
    }
}

impl Watcher {
    pub fn start(wish: Wish, paths: &Paths, app: &mut App) -> Self {
        let mut watcher = Self {
            wish,
            keeper: keepers::connect(paths, wish.session),
            folder: paths.session(wish.session),
            offset: 0,
        };
        let has_screen = app
            .sessions
            .iter()
            .any(|session| session.info.id == wish.session && session.info.tty)
            && !wish.is_for_pager;
        app.peek = Default::default();
        match (&mut watcher.keeper, wish.size) {
            (Some(keeper), Some(size)) => keeper.post(&ToKeeper::Attach {
                version: VERSION,
                size,
            }),
            (Some(keeper), None) => keeper.post(&if has_screen {
                ToKeeper::Observe
            } else {
                ToKeeper::Watch { on: true }
            }),
            (None, _) => watcher.show_output(&Status::default(), app),
        }
        watcher
    }

    pub fn on_keeper(&mut self, app: &mut App) {
        let (Some(keeper), mut latest) = (&mut self.keeper, None) else {
            return;
        };
        keeper.flush();
        keeper.fill();
        while let Some(message) = keeper.pop() {
            match message {
                FromKeeper::Frame { text, size } => app.peek.take_frame(&text, size),
                FromKeeper::Status { status, .. } => latest = Some(status),
                FromKeeper::CouldNotStart { .. } => {}
            }
        }
        self.keeper.take_if(|keeper| !keeper.is_open());
        latest
            .into_iter()
            .for_each(|status| self.show_output(&status, app));
    }

    fn show_output(&mut self, status: &Status, app: &mut App) {
        let end = |from: u64| {
            let log = Log::open(&self.folder);
            plain::clean(&log.read(from.max(log.end().saturating_sub(TAIL_BYTES))..log.end()))
                + &status.unlogged
        };
        match app
            .pager
            .as_mut()
            .filter(|pager| pager.session == Some(self.wish.session) && self.wish.is_for_pager)
        {
            Some(pager) => {
                let mut finished = Vec::new();
                let offset = keepers::copy_output(
                    &self.folder,
                    self.offset,
                    self.keeper.is_none(),
                    &mut finished,
                )
                .unwrap_or(self.offset);
                pager
                    .pages
                    .extend(&String::from_utf8_lossy(&finished), &end(offset));
                self.offset = offset;
            }
            None => app.peek.tail = end(0),
        }
    }
}
