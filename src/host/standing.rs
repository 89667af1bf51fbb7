//! Keeping the conversation's standing true, for those who watch and for when the host has gone.

use std::path::Path;
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::turns::Owner;
use super::{Host, blocking};
use crate::os;
use crate::protocol::changes::Selection;
use crate::protocol::diff::{self, Counts};
use crate::protocol::host::Live;
use crate::protocol::session::Input;
use crate::protocol::standing::Standing;

/// During a turn, at most one part in this many of the time goes to counting lines.
const REST_PER_COUNT: u32 = 20;
const LEAST_REST: Duration = Duration::from_secs(1);

impl Host {
    pub(super) fn standing(&self) -> Standing {
        let mut sessions = self.live_sessions();
        // It changes with each key, and is no news to a watcher.
        for session in sessions.iter_mut().filter(|it| !it.needs_person()) {
            session.input = Input::NotWanted;
        }
        Standing {
            is_working: self.turns.is_running(),
            sessions,
            cost_usd: self.agent.cost_usd(),
            is_looked_at: self.clients.is_anyone_looking(),
            ..self.tally.standing()
        }
    }

    pub(super) fn show_standing(&self) {
        if !self.tally.has_title() && !self.journal.is_empty() {
            let stored = self
                .journal
                .store()
                .conversation(&self.journal.conversation().0);
            self.tally
                .set_title(stored.map(|it| it.title).unwrap_or_default());
        }
        let standing = self.standing();
        let Some(earlier) = self.shown.update_standing(&standing) else {
            return;
        };
        if standing.is_looked_at && !earlier.is_looked_at {
            self.stored_standing.mark_read();
        }
        // Only a host that dies needs what happens within a turn, and that is worth no write per step.
        if !(self.journal.is_empty() || earlier.is_working && standing.is_working) {
            let _ = self.stored_standing.save(&standing);
        }
        self.clients
            .tell_watchers(Live::Standing(Box::new(standing)));
    }

    /// Call at the end of a turn. A script that is still there has the answer.
    pub(super) fn mark_if_unseen(&self) {
        let is_taken =
            matches!(self.turns.owner(), Some(Owner::Script(id)) if self.clients.has(id));
        if !is_taken && !self.clients.is_anyone_looking() {
            self.stored_standing.mark_unread();
        }
    }

    pub(super) fn count_lines_if_due(self: &Rc<Self>) {
        if self.tally.needs_count().get() && !self.is_counting.replace(true) {
            self.spawn(async |host| {
                host.count_lines().await;
                host.is_counting.set(false);
                os::process::release_free_memory();
            });
        }
    }

    async fn count_lines(&self) {
        let mut rest = LEAST_REST;
        while self.tally.needs_count().get() {
            if self.turns.is_running() {
                let _ = tokio::time::timeout(rest, self.turns.freed()).await;
            }
            self.tally.needs_count().set(false);
            let started = Instant::now();
            if let Some(text) = self.net_diff(Selection::default()).await {
                self.tally.set_lines(Counts::of(&diff::parse(&text)));
            }
            self.read_branch().await;
            rest = LEAST_REST.max(started.elapsed() * REST_PER_COUNT);
        }
    }

    pub(super) async fn read_branch(&self) {
        if let Some(folder) = self.orchestrator.workspace().local_folder() {
            let folder = folder.to_owned();
            let read = blocking::run("reading the branch", move || Ok(branch_at(&folder)));
            self.tally.set_branch(read.await.unwrap_or_default());
            self.tally.changed.notify_one();
        }
    }
}

fn branch_at(folder: &Path) -> Option<String> {
    let dot_git = os::repository_root(folder)?.join(".git");
    let git = os::follow_pointer(&dot_git, "gitdir:").unwrap_or(dot_git);
    let head = os::text_file::read(&git.join("HEAD"), 4096).ok()?;
    let branch = head.trim().strip_prefix("ref: refs/heads/")?;
    // That is all that the file says where git keeps its references in tables.
    (branch != ".invalid").then(|| branch.to_owned())
}
