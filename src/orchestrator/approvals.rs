//! Where questions wait for their answers.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use anyhow::Result;
use tokio::sync::oneshot;

use super::Call;
use crate::protocol::approval::{Answer, Card, Decider, Question, Verdict};
use crate::protocol::event::{Event, Level};
use crate::protocol::{AgentId, CardId};
use crate::session::LocalFuture;
use crate::store::Journal;

/// A second model that answers in the person's place.
pub trait Reviewer {
    fn review<'a>(&'a self, question: &'a Question) -> LocalFuture<'a, Result<Verdict>>;
}

pub struct Approvals {
    journal: Rc<Journal>,
    pending: RefCell<BTreeMap<CardId, Pending>>,
    /// Whether a person will see a card, now or when they come back.
    pub is_attended: Cell<bool>,
    pub reviewer: RefCell<Option<Rc<dyn Reviewer>>>,
}

struct Pending {
    offered: Vec<Answer>,
    agent: Option<AgentId>,
    asker: oneshot::Sender<Verdict>,
}

/// Takes a card down when its asker stops waiting, however that happens.
struct Withdrawal<'a>(&'a Approvals, CardId);

impl Drop for Withdrawal<'_> {
    fn drop(&mut self) {
        self.0
            .settle(self.1, Verdict::refused_by(Decider::Withdrawn));
    }
}

impl Approvals {
    pub fn new(journal: Rc<Journal>) -> Self {
        Self {
            journal,
            pending: RefCell::default(),
            is_attended: Cell::new(true),
            reviewer: RefCell::default(),
        }
    }

    pub fn is_staffed(&self) -> bool {
        self.is_attended.get() || self.reviewer.borrow().is_some()
    }

    /// Asks the reviewer if there is one, and the person if there is not or it fails.
    pub async fn ask(&self, question: Question, call: &Call) -> Verdict {
        let reviewer = self.reviewer.borrow().clone();
        if let Some(reviewer) = reviewer {
            match call
                .cancel
                .run_until_cancelled(reviewer.review(&question))
                .await
            {
                None => return Verdict::refused_by(Decider::Withdrawn),
                Some(Ok(verdict)) => {
                    let (card, _) = self.post(question, call);
                    self.settle(card, verdict.clone());
                    return verdict;
                }
                Some(Err(error)) => self.journal.notice(
                    Level::Warning,
                    format!("The reviewer gave no answer: {error:#}"),
                ),
            }
        }
        self.ask_person(question, call).await
    }

    pub async fn ask_person(&self, question: Question, call: &Call) -> Verdict {
        let (card, answer) = self.post(question, call);
        let _withdrawal = Withdrawal(self, card);
        if !self.is_attended.get() {
            self.settle(card, Verdict::refused_by(Decider::Nobody));
        }
        let verdict = call
            .cancel
            .run_until_cancelled(answer)
            .await
            .and_then(Result::ok);
        verdict.unwrap_or(Verdict::refused_by(Decider::Withdrawn))
    }

    /// The first answer settles a card, and later ones find nothing.
    pub fn answer(&self, card: CardId, answer: Answer, message: Option<String>) {
        if self
            .pending
            .borrow()
            .get(&card)
            .is_some_and(|pending| pending.offered.contains(&answer))
        {
            self.settle(
                card,
                Verdict {
                    answer,
                    by: Decider::Person,
                    message,
                },
            );
        }
    }

    fn post(&self, question: Question, call: &Call) -> (CardId, oneshot::Receiver<Verdict>) {
        let (id, agent, (asker, answer)) = (
            CardId(self.journal.next_seq()),
            call.origin.agent(),
            oneshot::channel(),
        );
        let offered = question
            .choices
            .iter()
            .map(|choice| choice.answer)
            .collect();
        self.pending.borrow_mut().insert(
            id,
            Pending {
                offered,
                agent,
                asker,
            },
        );
        self.journal.record(
            agent,
            Event::ApprovalRequested {
                card: Card { id, question },
            },
        );
        (id, answer)
    }

    fn settle(&self, card: CardId, verdict: Verdict) {
        let pending = self.pending.borrow_mut().remove(&card);
        if let Some(Pending { agent, asker, .. }) = pending {
            self.journal.record(
                agent,
                Event::ApprovalSettled {
                    card,
                    verdict: verdict.clone(),
                },
            );
            let _ = asker.send(verdict);
        }
    }
}

impl Verdict {
    /// What came with a no, for the model.
    pub(super) fn remark(&self) -> Option<String> {
        let who = if self.by == Decider::Reviewer {
            "The reviewer"
        } else {
            "The person"
        };
        self.message
            .as_ref()
            .filter(|_| !self.answer.allows())
            .map(|message| format!("{who} said: {message}"))
    }

    /// Turns a no into the words that the model reads.
    pub(super) fn require(&self) -> Result<()> {
        let who = match self.by {
            _ if self.answer.allows() => return Ok(()),
            Decider::Person => "the person refused",
            Decider::Reviewer => "the reviewer refused",
            Decider::Nobody => "this needs an approval, and nobody is there to give one",
            Decider::Withdrawn => "the turn was interrupted before this was approved",
        };
        let message = self
            .message
            .as_ref()
            .map(|message| format!(", saying: {message}"));
        anyhow::bail!("nothing was done: {who}{}", message.unwrap_or_default())
    }
}
