//! Sub-agents. Each is a task with a history of its own, which goes when it has answered.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;

use anyhow::{Result, bail};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::history::History;
use super::loan::Loan;
use super::role::Role;
use super::shared::Shared;
use super::worker::Worker;
use crate::orchestrator::Call;
use crate::protocol::AgentId;
use crate::protocol::event::Event;
use crate::session::{LocalFuture, Origin};
use crate::tools::{Allowance, Errand, SubAgents};

const MAX_AT_ONCE: usize = 4;

/// Those that are at work.
pub struct Roster {
    working: RefCell<BTreeSet<AgentId>>,
    places: Semaphore,
}

pub struct Spawner(Rc<Shared>);

impl Default for Roster {
    fn default() -> Self {
        Self {
            working: RefCell::default(),
            places: Semaphore::new(MAX_AT_ONCE),
        }
    }
}

impl Roster {
    /// Who hears of a session. The main agent inherits those of a sub-agent that has finished.
    pub fn heir_of(&self, origin: Origin) -> Option<AgentId> {
        let working = self.working.borrow();
        origin.agent().filter(|agent| working.contains(agent))
    }
}

impl Spawner {
    pub fn new(shared: &Rc<Shared>) -> Self {
        Self(Rc::clone(shared))
    }
}

impl SubAgents for Spawner {
    fn spawn<'a>(&'a self, errand: Errand, call: &'a Call) -> LocalFuture<'a, Result<String>> {
        Box::pin(async move {
            let role = match &errand.agent {
                Some(name) => Some(call.unless_interrupted(Role::named(name, &self.0)).await?),
                None => None,
            };
            let (shared, cancel) = (Rc::clone(&self.0), call.cancel.clone());
            tokio::task::spawn_local(async move {
                let _place = shared.roster().places.acquire().await?;
                if !errand.has_worktree {
                    return work_on(errand.task, role, &shared, cancel).await;
                }
                let loan = Loan::take(&shared, &errand.task).await?;
                let answer = work_on(errand.task, role, loan.shared(), cancel).await;
                let fate = loan.end().await;
                match answer {
                    Ok(answer) => Ok(format!("{answer}\n\n{fate}")),
                    Err(error) => bail!("{error:#}\n{fate}"),
                }
            })
            .await?
        })
    }
}

async fn work_on(
    task: String,
    role: Option<Role>,
    shared: &Rc<Shared>,
    cancel: CancellationToken,
) -> Result<String> {
    let roster = shared.roster();
    let journal = shared.journal();
    let id = AgentId(journal.next_seq());
    let history = Rc::new(History::new(Some(id)));
    journal.follow(&history);
    journal.record(Some(id), Event::UserMessage(task.into()));

    let allowance = role.as_ref().map(|role| Allowance::of(&role.agent));
    let tools = shared.toolbox_with(allowance.unwrap_or_default());
    roster.working.borrow_mut().insert(id);
    let worker = Worker::new(shared, &history, &tools, &cancel);
    let answer = worker.in_role(role.as_ref()).work().await;
    roster.working.borrow_mut().remove(&id);

    let mut left = String::new();
    for session in shared.orchestrator().sessions().live() {
        if session.origin() == Origin::SubAgent(id) {
            left += &format!("\nIt left session {} running.", session.info().label());
        }
    }
    match answer {
        Ok(answer) if answer.trim().is_empty() => {
            Ok(format!("The sub-agent gave no answer.{left}"))
        }
        Ok(answer) => Ok(answer + &left),
        Err(error) => bail!("{error:#}{left}"),
    }
}
