//! The board's view, and what feeds its preview.

use anyhow::Result;

use crate::client::roll::Health;
use crate::client::{Watch, describe_old};
use crate::config::Paths;
use crate::os::poll::Source;
use crate::protocol::ConversationId;
use crate::protocol::host::{Op, Outcome, Response, ToClient};
use crate::store::Store;
use crate::tui::view::View;
use crate::tui::window::Window;

/// A preview begins this many events from the end, so a long conversation costs no more than another.
const PREVIEWED_EVENTS: u64 = 200;

pub struct Board {
    pub view: View,
    /// Which conversation it shows, and whether that had a host.
    shown: Option<(ConversationId, bool)>,
    watch: Option<Watch>,
    /// It has the events after this one.
    after: u64,
}

impl Board {
    pub fn new(window: &Window) -> Self {
        Self {
            view: View::of_board(window),
            shown: None,
            watch: None,
            after: 0,
        }
    }

    pub fn source(&self) -> Option<Source<'_>> {
        self.watch.as_ref().map(Watch::source)
    }

    /// Makes the preview that of the selected conversation. Tells whether it was another's.
    pub fn follow_selection(
        &mut self,
        paths: &Paths,
        store: &Store,
        window: &mut Window,
    ) -> Result<bool> {
        let entry = window.roster.selected();
        let wanted = entry.map(|it| (it.conversation.id.clone(), it.host == Health::Answers));
        // A card's id is the number of its event.
        let first_card = entry.and_then(|entry| Some(entry.standing.cards.first()?.0.0));
        if self.shown == wanted && first_card.is_none_or(|first| first > self.after) {
            return Ok(false);
        }

        // With new layers too, so that no key which was pressed for one card can answer another.
        let mut earlier = std::mem::replace(self, Self::new(window));
        std::mem::swap(&mut self.view.chat.draft, &mut earlier.view.chat.draft);
        self.shown.clone_from(&wanted);
        let Some((id, has_host)) = wanted else {
            return Ok(true);
        };

        self.after = store.last_seq(&id)?.saturating_sub(PREVIEWED_EVENTS);
        self.after = first_card.map_or(self.after, |first| self.after.min(first.saturating_sub(1)));
        self.watch = has_host
            .then(|| Watch::open(paths, &id, Some(self.after)))
            .flatten();
        if self.watch.is_none() {
            for mut record in store.records_after(&id, self.after)? {
                describe_old(&mut record);
                self.view.on_record(record, window);
            }
            self.view.chat.transcript.cards.clear();
        }
        Ok(true)
    }

    pub fn send(&mut self, op: Op) {
        if let Some(watch) = &mut self.watch {
            watch.send(op);
        }
    }

    pub fn receive(&mut self, window: &mut Window) {
        let Some(watch) = &mut self.watch else { return };
        watch.transfer();
        while let Some(message) = watch.pop() {
            match message {
                ToClient::Record(mut record) => {
                    describe_old(&mut record);
                    self.view.on_record(record, window);
                }
                ToClient::Live(live) => self.view.on_live(live, window),
                ToClient::Response(Response {
                    outcome: Outcome::Refused { reason },
                    ..
                }) => {
                    self.view.chat.report(&anyhow::Error::msg(reason));
                }
                ToClient::Response(_) => {}
            }
        }
        // It is made again, from the store or from the next host.
        if !watch.is_open() {
            (self.watch, self.shown) = (None, None);
        }
    }
}
