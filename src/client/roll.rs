//! How all conversations stand. Each host tells its own, and rings a bell when it starts.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::Watch;
use crate::config::{Paths, Registration};
use crate::os::bell::Bell;
use crate::os::poll::{self, Source};
use crate::os::{file, lock};
use crate::protocol::host::{Live, Op, ToClient};
use crate::protocol::keeper::files;
use crate::protocol::standing::Standing;
use crate::protocol::{ConversationId, Workspace};
use crate::store::{Conversation, Store, StoredStanding};

/// Nothing tells of a host that is stopped, so one that works in silence for this long is asked.
const LONGEST_SILENCE: Duration = Duration::from_secs(10);

pub struct Roll<'a> {
    paths: &'a Paths,
    store: &'a Store,
    bell: Bell,
    reach: Reach,
    entries: BTreeMap<ConversationId, Entry>,
    watches: BTreeMap<ConversationId, Watch>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    /// Those that have a host.
    Live,
    All,
}

#[derive(Clone)]
pub struct Entry {
    pub conversation: Conversation,
    /// Its workspace, or for a worktree the person's own checkout.
    pub project: Workspace,
    pub standing: Standing,
    pub is_unread: bool,
    /// Its worktree has been applied since its last message.
    pub is_applied: bool,
    pub host: Health,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Health {
    Answers,
    Stuck,
    OfEarlierRelease,
    Gone,
}

/// In the order in which they want the person's eye.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    NeedsYou,
    Stuck,
    /// Its host has gone, and left work behind.
    Dead,
    Working,
    Unread,
    Read,
}

impl Entry {
    /// Those that other processes than its host set.
    fn read_marks(&mut self, paths: &Paths) {
        let Conversation {
            id,
            workspace,
            updated_ms,
            ..
        } = &self.conversation;
        self.is_unread = StoredStanding::of(paths, id).is_unread();
        let worktree = Registration::of(paths, workspace.folder_here());
        self.is_applied = worktree.is_some_and(|worktree| worktree.applied_ms > *updated_ms);
    }

    pub fn state(&self) -> State {
        let standing = &self.standing;
        match self.host {
            Health::Stuck => State::Stuck,
            Health::Gone if standing.is_working || !standing.sessions.is_empty() => State::Dead,
            Health::Answers if standing.need().is_some() => State::NeedsYou,
            _ if standing.is_working => State::Working,
            _ if self.is_unread => State::Unread,
            _ => State::Read,
        }
    }
}

impl<'a> Roll<'a> {
    pub fn open(paths: &'a Paths, store: &'a Store, reach: Reach) -> Result<Self> {
        let mut roll = Self {
            bell: Bell::hang(&paths.run())?,
            entries: BTreeMap::new(),
            watches: BTreeMap::new(),
            paths,
            store,
            reach,
        };
        roll.call()?;
        Ok(roll)
    }

    pub fn set_reach(&mut self, reach: Reach) -> Result<()> {
        self.reach = reach;
        self.call()
    }

    /// Finds the hosts that are new, and reads what the others have left.
    pub fn call(&mut self) -> Result<()> {
        let sockets = file::list(&self.paths.run());
        for socket in sockets.filter(|path| path.extension() == Some("host".as_ref())) {
            let name = socket.file_stem().unwrap_or_default().to_string_lossy();
            let id = ConversationId(name.into_owned());
            if !self.watches.contains_key(&id)
                && let Some(watch) = Watch::open(self.paths, &id, None)
                && let Ok(conversation) = self.store.conversation(&id.0)
            {
                let entry = self.stored(conversation, Health::Answers);
                self.entries.insert(id.clone(), entry);
                self.watches.insert(id, watch);
            }
        }

        self.entries.retain(|id, _| self.watches.contains_key(id));
        self.entries
            .values_mut()
            .for_each(|entry| entry.read_marks(self.paths));
        if self.reach == Reach::All {
            for conversation in self.store.conversations()? {
                let id = conversation.id.clone();
                if !self.entries.contains_key(&id) {
                    self.entries
                        .insert(id, self.stored(conversation, Health::Gone));
                }
            }
        }
        Ok(())
    }

    fn stored(&self, conversation: Conversation, host: Health) -> Entry {
        let mut standing = StoredStanding::of(self.paths, &conversation.id).load();
        standing.cards.clear();
        standing.title.clone_from(&conversation.title);
        standing.sessions.retain(|session| {
            lock::is_held(&self.paths.session(session.info.id).join(files::LOCK))
        });
        if host == Health::OfEarlierRelease {
            let started = self.store.turn_started_ms(&conversation.id);
            standing.is_working = matches!(started, Ok(Some(_)));
        }
        let mut entry = Entry {
            project: self.paths.project_of(&conversation.workspace),
            is_unread: false,
            is_applied: false,
            conversation,
            standing,
            host,
        };
        entry.read_marks(self.paths);
        entry
    }

    pub fn sources(&self) -> impl Iterator<Item = Source<'_>> {
        let watches = self.watches.values().map(Watch::source);
        watches.chain([self.bell.source()])
    }

    /// Call when a source is ready, or the deadline has come.
    pub fn receive(&mut self) -> Result<()> {
        if self.bell.take() {
            self.call()?;
        }
        let mut ended = Vec::new();
        for (id, watch) in &mut self.watches {
            let Some(entry) = self.entries.get_mut(id) else {
                continue;
            };
            watch.transfer();
            while let Some(message) = watch.pop() {
                if let ToClient::Live(Live::Standing(standing)) = message {
                    let earlier = std::mem::replace(&mut entry.standing, *standing);
                    if earlier.is_working != entry.standing.is_working
                        && let Ok(conversation) = self.store.conversation(&id.0)
                    {
                        entry.conversation = conversation;
                    }
                    entry.read_marks(self.paths);
                }
            }
            let now = Instant::now();
            if self.reach == Reach::All && next_ping(watch, entry).is_some_and(|at| at <= now) {
                watch.send(Op::Ping);
            }
            entry.host = match watch.answer_due() {
                _ if watch.has_old_host() => Health::OfEarlierRelease,
                _ if !watch.is_open() => Health::Gone,
                Some(due) if due <= now => Health::Stuck,
                _ => Health::Answers,
            };
            ended.extend((!watch.is_open()).then(|| (id.clone(), entry.host)));
        }

        // The next host may have rung while the last one's connection seemed open.
        let has_successor = |(id, host): &(ConversationId, Health)| {
            *host == Health::Gone && self.paths.host_socket(id).exists()
        };
        let must_call = ended.iter().any(has_successor);
        for (id, host) in ended {
            self.watches.remove(&id);
            self.entries.remove(&id);
            if let Ok(conversation) = self.store.conversation(&id.0) {
                self.entries.insert(id, self.stored(conversation, host));
            }
        }
        if must_call { self.call() } else { Ok(()) }
    }

    /// `None` while nothing is owed and nothing works.
    pub fn deadline(&self) -> Option<Instant> {
        let each = self.watches.iter().filter_map(|(id, watch)| {
            let entry = self.entries.get(id).filter(|it| it.host != Health::Stuck)?;
            watch.answer_due().or(next_ping(watch, entry))
        });
        each.min().filter(|_| self.reach == Reach::All)
    }

    /// Asks the hosts whether they are still there, unless they have just said so.
    pub fn ping(&mut self, only: Option<&ConversationId>) {
        for (id, watch) in &mut self.watches {
            let is_due = only.map_or(watch.heard().elapsed() > LONGEST_SILENCE, |only| only == id);
            if is_due && watch.answer_due().is_none() {
                watch.send(Op::Ping);
            }
        }
    }

    /// Waits, for at most `limit`, until each host or the one named has answered or counts as stuck.
    pub fn settle(&mut self, only: Option<&ConversationId>, limit: Duration) -> Result<()> {
        let started = Instant::now();
        loop {
            self.receive()?;
            let watches = self.watches.iter();
            let awaited = watches.filter(|(id, _)| only.is_none_or(|only| only == *id));
            let last_due = awaited.filter_map(|(_, watch)| watch.answer_due()).max();
            let left = last_due.and_then(|due| due.checked_duration_since(Instant::now()));
            let Some((left, allowed)) = left.zip(limit.checked_sub(started.elapsed())) else {
                return self.receive();
            };
            poll::wait_among([], self.sources(), Some(left.min(allowed)))?;
        }
    }

    pub fn entry(&self, id: &ConversationId) -> Option<&Entry> {
        self.entries.get(id)
    }

    /// Those that need the person come first, and within a state the latest.
    pub fn entries(&self) -> Vec<&Entry> {
        let mut entries = Vec::from_iter(self.entries.values());
        entries.sort_by_cached_key(|entry| (entry.state(), Reverse(entry.conversation.updated_ms)));
        entries
    }
}

fn next_ping(watch: &Watch, entry: &Entry) -> Option<Instant> {
    let is_due = entry.state() == State::Working && watch.answer_due().is_none();
    is_due.then(|| watch.heard() + LONGEST_SILENCE)
}
