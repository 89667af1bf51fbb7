//! A session's part in the record of changes: whose they are, and when to look at what they did.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Result;

use super::warden::link::Welcome;
use crate::os;
use crate::os::entry::Root;
use crate::policy::caches;
use crate::protocol::ConversationId;
use crate::protocol::changes::{self, Actor, Author, Turn};
use crate::protocol::sandbox::Profile;
use crate::protocol::session::Changes;
use crate::record::log::Header;
use crate::record::{Neighbours, OnLoss, Recorder, Room, Scope, Store, Touch, Unkept};

/// After this long with no call, a change to the same files is somebody else's.
const QUIET: Duration = Duration::from_millis(50);
/// A thread that has been running for this long is past its call, and busy with other things.
const LONGEST_CALL: Duration = Duration::from_secs(2);
/// At most one part in this many of a keeper's time goes to looking.
const REST_PER_LOOK: u32 = 10;

pub struct Recording {
    recorder: Recorder,
    /// `None` outside a conversation.
    neighbours: Option<Neighbours>,
    /// Whose command it is, whoever types in it.
    starter: Actor,
    last_call: Instant,
    next_look: Option<Instant>,
    rested: Instant,
    summary: Option<String>,
}

impl Recording {
    /// Call before entering the sandbox, which hides `record`.
    pub fn prepare(
        asked: &changes::Recording,
        record: &Path,
        profile: &Profile,
        welcome: &Welcome,
    ) -> Result<Self> {
        let root = Root::hold()?;
        let record = root.reach(record);
        let workspace = profile.workspace.clone().unwrap_or_default();
        let temporary = os::file::shared_temp()
            .into_iter()
            .chain([welcome.temp.clone()]);
        let unrecorded: Vec<PathBuf> = caches::all(&profile.home).chain(temporary).collect();

        let conversation = asked.author.conversation.as_ref();
        let neighbours = conversation.map(|own| Neighbours::of(&record, own, &workspace));
        let header = Header {
            author: asked.author.clone(),
            order: None,
        };
        let recorder = Recorder::new(
            Store::of(&record, &workspace),
            Scope::new(root, &workspace, unrecorded),
            Room::for_command(record, asked.limit),
            header,
        );
        Ok(Self {
            recorder,
            neighbours,
            starter: asked.author.actor,
            last_call: Instant::now(),
            next_look: None,
            rested: Instant::now(),
            summary: None,
        })
    }

    pub fn before(&mut self, touch: Touch, on_loss: OnLoss) -> Result<(), Unkept> {
        let recorded = self.recorder.before(touch, on_loss);
        if self.recorder.has_unsettled() || self.recorder.has_lost() {
            self.last_call = Instant::now();
            self.next_look = Some(self.rested.max(self.last_call + QUIET));
        }
        recorded
    }

    /// The conversation, other than those in `spared`, whose running turn has changed the file.
    pub fn claimant(&mut self, path: &Path, spared: &[ConversationId]) -> Option<ConversationId> {
        let neighbours = self.neighbours.as_mut()?;
        if self.recorder.author().actor == Actor::Person || !neighbours.are_at_work() {
            return None;
        }
        neighbours.claimant(path, self.recorder.changed_ms(path)?, spared)
    }

    pub fn next_look(&self) -> Option<Instant> {
        self.next_look
    }

    /// Does nothing if all has been seen. `have_calls_run` is false while the kernel may still be
    /// carrying one out.
    pub fn look(&mut self, have_calls_run: impl FnOnce() -> bool) {
        if self.next_look.take().is_none() {
            return;
        }
        let started = Instant::now();
        let has_looked = self.last_call.elapsed() > LONGEST_CALL || have_calls_run();
        if has_looked {
            self.recorder.settle();
            self.summary = self.recorder.summary();
        }
        self.rested = Instant::now() + started.elapsed() * REST_PER_LOOK;
        // A server may keep its log open for days, so the looks grow rare.
        if self.recorder.has_unsettled() || !has_looked {
            let wait = QUIET.max(self.last_call.elapsed());
            self.next_look = Some(self.rested.max(started + wait));
        }
    }

    pub fn end(&mut self) {
        self.recorder.seal();
        self.next_look = None;
        self.summary = self.recorder.summary();
    }

    pub fn follow_turn(&mut self, turn: Turn) {
        let (turn, author) = (Some(turn), self.recorder.author().clone());
        self.hand_over(Author { turn, ..author });
    }

    /// What a person saves in the agent's editor is the person's.
    pub fn on_input(&mut self, from: Actor) {
        if self.starter == Actor::Agent && self.recorder.author().actor != from {
            let author = self.recorder.author().clone();
            self.hand_over(Author {
                actor: from,
                ..author
            });
        }
    }

    fn hand_over(&mut self, author: Author) {
        self.recorder.hand_over(author);
        self.summary = self.recorder.summary().or(self.summary.take());
    }

    pub fn report(&self, changes: &mut Changes) {
        changes.turn = self.recorder.author().turn;
        changes.has_loss = self.recorder.has_lost();
        changes.summary.clone_from(&self.summary);
    }
}
