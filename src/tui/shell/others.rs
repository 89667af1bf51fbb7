//! The conversations that the window does not show: hearing of them, and going between them.

use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};

use super::Shell;
use super::board::Board;
use super::front::Front;
use super::tab::Tab;
use crate::client::roll::{Entry, Health, Reach, Roll, State};
use crate::client::tasks::{self, Origin};
use crate::config::Paths;
use crate::protocol::host::Op;
use crate::protocol::{ConversationId, role};
use crate::store::Store;
use crate::tui::Leaving;
use crate::worktree::Naming;

/// The board's first frame waits this long for hosts, so that it begins with the right one selected.
const FIRST_ANSWERS: Duration = Duration::from_millis(40);

/// A task from the board whose conversation is being made. A worktree can take seconds.
pub struct Starting {
    task: String,
    thread: JoinHandle<Result<ConversationId>>,
}

impl<'a> Shell<'a> {
    pub(super) fn call_roll(&mut self, reach: Reach) -> Result<&mut Roll<'a>> {
        let roll = match self.roll.take() {
            Some(mut roll) => roll.set_reach(reach).map(|()| roll)?,
            None => Roll::open(self.paths, self.store, reach)?,
        };
        Ok(self.roll.insert(roll))
    }

    pub(super) fn hear_others(&mut self) -> Result<()> {
        for tab in &mut self.hidden {
            tab.on_host_while_hidden(&mut self.window);
        }
        let Some(roll) = &mut self.roll else {
            return Ok(());
        };
        roll.receive()?;

        let is_listed = |entry: &&Entry| {
            let is_here =
                |tab: &Tab| tab.conversation.id == entry.conversation.id && tab.is_in_use();
            !entry.standing.title.is_empty() || self.hidden.iter().any(is_here)
        };
        let entries = Vec::from_iter(roll.entries().into_iter().filter(is_listed).cloned());
        let earlier = self.window.roster.entries();
        let has_new_need = entries.iter().any(|entry| is_new_need(entry, earlier));
        self.window.roster.refill(entries);
        if has_new_need {
            self.terminal.notify(
                self.window.config.tui.notify,
                "another conversation needs you",
            );
        }
        Ok(())
    }

    pub(super) fn title(&self) -> String {
        let roster = &self.window.roster;
        let is_shown = |entry: &&Entry| Some(&entry.conversation.id) == self.front.conversation();
        let name = match (roster.entries().iter().find(is_shown), &self.front) {
            (Some(entry), _) => &format!("perch: {}", entry.standing.title),
            (None, Front::Board(_)) => "perch board",
            (None, Front::Conversation(_)) => "perch",
        };
        match roster.call_for_help(None) {
            Some(call) => format!("({call}) {name}"),
            None => name.to_owned(),
        }
    }

    pub(super) fn toggle_board(&mut self) -> Result<()> {
        let Front::Conversation(tab) = &self.front else {
            match self.hidden.last() {
                Some(last) => return self.visit(&last.conversation.id.clone(), None),
                None => self.leaving = Some(Leaving::Quit),
            }
            return Ok(());
        };
        let own = self.store.conversation(&tab.conversation.id.0)?;
        // Another conversation's settings, such as a wider sandbox, are not for every new task.
        self.origin.workspace = self.paths.project_of(&own.workspace);

        let board = Front::Board(Box::new(Board::new(&self.window)));
        if let Front::Conversation(mut tab) = std::mem::replace(&mut self.front, board) {
            tab.hide();
            self.hidden.push(*tab);
        }
        std::mem::swap(&mut self.front.view().chat.draft, &mut self.task_draft);
        self.fill_board()?;

        let roster = &mut self.window.roster;
        if roster.call_for_help(Some(&own.id)).is_none() && !own.title.is_empty() {
            roster.selected = Some(own.id);
        }
        Ok(())
    }

    pub(super) fn fill_board(&mut self) -> Result<()> {
        let roll = self.call_roll(Reach::All)?;
        roll.ping(None);
        roll.settle(None, FIRST_ANSWERS)?;
        self.hear_others()?;

        let roster = &mut self.window.roster;
        roster.folder = Some(self.origin.workspace.clone());
        roster.has_way_back = !self.hidden.is_empty();
        roster.select(0);
        Ok(())
    }

    /// From the board, or from another conversation.
    pub(super) fn visit(&mut self, id: &ConversationId, op: Option<Op>) -> Result<()> {
        self.ensure_answers(id)?;
        let mut tab = match self.place_among_hidden(id) {
            Some(index) => {
                self.hidden[index].show(self.paths, &mut self.window)?;
                self.hidden.remove(index)
            }
            None => Tab::open(
                self.paths,
                self.store.conversation(&id.0)?,
                &mut self.window,
            )?,
        };
        if let Some(op) = op {
            tab.view.chat.reviewed = Default::default();
            tab.view.chat.viewport.go_to_end();
            tab.host.send(op);
        }

        let is_new_here = tab.view.chat.draft.editor().is_empty();
        match self.front {
            Front::Board(ref mut board) => {
                std::mem::swap(&mut board.view.chat.draft, &mut self.task_draft)
            }
            // What was cut to make room for the command can still be brought back.
            Front::Conversation(ref mut left) if is_new_here => {
                std::mem::swap(&mut left.view.chat.draft, &mut tab.view.chat.draft);
            }
            Front::Conversation(_) => {}
        }
        self.front = Front::Conversation(Box::new(tab));
        self.hidden.retain(Tab::is_in_use);
        self.call_roll(Reach::Live)?;
        self.hear_others()
    }

    pub(super) fn place_among_hidden(&self, id: &ConversationId) -> Option<usize> {
        let mut hidden = self.hidden.iter();
        hidden.position(|tab| tab.conversation.id == *id)
    }

    /// Opening a conversation whose host is stuck would hold up the whole window.
    fn ensure_answers(&mut self, id: &ConversationId) -> Result<()> {
        let Some(roll) = &mut self.roll else {
            return Ok(());
        };
        roll.ping(Some(id));
        roll.settle(Some(id), Duration::MAX)?;
        let is_stuck = roll.entry(id).is_some_and(|it| it.host == Health::Stuck);
        ensure!(
            !is_stuck,
            "the host of {id} does not answer; {}",
            role::how_to_find(role::HOST)
        );
        Ok(())
    }

    pub(super) fn start_task(&mut self, task: String) {
        let naming = self
            .window
            .roster
            .wants_worktree
            .then(|| Naming::After(task.clone()));
        let (paths, origin, text) = (self.paths.clone(), self.origin.clone(), task.clone());
        let thread = std::thread::spawn(move || start(&paths, &origin, naming.as_ref(), text));
        self.starting.push(Starting { task, thread });
        self.window.flash("Starting it");
    }

    /// A task that could not be started goes back to the field.
    pub(super) fn take_started(&mut self) {
        let finished = self.starting.extract_if(.., |it| it.thread.is_finished());
        for Starting { task, thread } in Vec::from_iter(finished) {
            let started = thread
                .join()
                .unwrap_or_else(|_| Err(anyhow!("it could not be started")));
            match started {
                Ok(id) => self.window.flash(format!("Started {id}")),
                Err(error) => {
                    let draft = match &mut self.front {
                        Front::Board(board) => &mut board.view.chat.draft,
                        Front::Conversation(_) => &mut self.task_draft,
                    };
                    draft.put_in_front(vec![task]);
                    self.front.view().chat.report(&error);
                }
            }
        }
    }

    /// A task that was sent just before the person left is still started.
    pub(super) fn finish_starting(&mut self) {
        for starting in self.starting.drain(..) {
            let _ = starting.thread.join();
        }
    }
}

fn start(
    paths: &Paths,
    origin: &Origin,
    worktree: Option<&Naming>,
    task: String,
) -> Result<ConversationId> {
    origin.config(paths)?.endpoint(paths)?;
    let conversation = origin.start(paths, &Store::open(&paths.database())?, worktree)?;
    tasks::give(paths, &conversation, task)?;
    Ok(conversation.id)
}

/// A window that shows the conversation says so itself.
fn is_new_need(entry: &Entry, earlier: &[Entry]) -> bool {
    let is_known = |known: &Entry| {
        known.conversation.id == entry.conversation.id && known.state() != State::NeedsYou
    };
    entry.state() == State::NeedsYou && !entry.standing.is_looked_at && earlier.iter().any(is_known)
}
