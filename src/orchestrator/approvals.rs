//! Where questions wait for their answers.

mod attendance;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use anyhow::Result;
use tokio::sync::oneshot;

use super::Call;
use crate::protocol::approval::{Answer, Card, Decider, Kind, Question, Verdict};
use crate::protocol::event::{Event, Level};
use crate::protocol::host::Role;
use crate::protocol::{AgentId, CardId, SessionId};
use crate::session::LocalFuture;
use crate::store::Journal;
pub use attendance::Source;
use attendance::{Answerer, Attendance};

const PLAN_MODE: &str =
    "Plan mode gave that no, not the person. Nothing can be changed until a plan is accepted.";

/// A second model that answers in the person's place.
pub trait Reviewer {
    fn review<'a>(&'a self, question: &'a Question) -> LocalFuture<'a, Result<Verdict>>;
}

pub struct Approvals {
    journal: Rc<Journal>,
    pending: RefCell<BTreeMap<CardId, Pending>>,
    attendance: RefCell<Attendance>,
    reviewer: RefCell<Option<Rc<dyn Reviewer>>>,
}

struct Pending {
    kind: Kind,
    offered: Vec<Answer>,
    source: Source,
    agent: Option<AgentId>,
    asker: oneshot::Sender<Verdict>,
}

/// Takes a card down when its asker stops waiting, however that happens.
struct Withdrawal<'a> {
    approvals: &'a Approvals,
    card: CardId,
}

impl Drop for Withdrawal<'_> {
    fn drop(&mut self) {
        let verdict = Verdict::refused_by(Decider::Withdrawn);
        self.approvals.close(self.card, verdict);
    }
}

impl Approvals {
    pub fn new(journal: Rc<Journal>) -> Self {
        Self {
            journal,
            pending: RefCell::default(),
            attendance: RefCell::default(),
            reviewer: RefCell::default(),
        }
    }

    pub fn set_reviewer(&self, reviewer: Option<Rc<dyn Reviewer>>) {
        self.reviewer.replace(reviewer);
    }

    /// Call when a client comes or goes, and when work starts, ends or changes hands. The cards
    /// that nobody can answer any longer are refused.
    pub fn update_attendance(
        &self,
        people_connected: usize,
        working_for: Role,
        live: &[SessionId],
    ) {
        self.attendance
            .borrow_mut()
            .update(people_connected, working_for, live);
        self.refuse_unanswerable();
    }

    /// Whether a card from `source` could get an answer.
    pub fn can_answer(&self, source: Source) -> bool {
        self.reviewer.borrow().is_some() || self.reaches_person(source)
    }

    /// Asks the reviewer if there is one, and the person if there is not or it fails.
    pub async fn ask(&self, question: Question, call: &Call) -> Verdict {
        let reviewer = self.reviewer.borrow().clone();
        let Some(reviewer) = reviewer else {
            return self.ask_person(question, call).await;
        };

        let review = reviewer.review(&question);
        match call.cancel.run_until_cancelled(review).await {
            None => Verdict::refused_by(Decider::Withdrawn),
            Some(Ok(verdict)) => {
                self.journal.together(|| {
                    let (card, _) = self.post(question, call);
                    self.close(card, verdict.clone());
                });
                verdict
            }
            Some(Err(error)) => {
                let text = format!("The reviewer gave no answer: {error:#}");
                self.journal.notice(Level::Warning, text);
                self.ask_person(question, call).await
            }
        }
    }

    pub async fn ask_person(&self, question: Question, call: &Call) -> Verdict {
        let (card, answer) = self.post(question, call);
        let _withdrawal = Withdrawal {
            approvals: self,
            card,
        };
        self.refuse_unanswerable();

        match call.cancel.run_until_cancelled(answer).await {
            Some(Ok(verdict)) => verdict,
            _ => Verdict::refused_by(Decider::Withdrawn),
        }
    }

    /// The first answer closes a card, and later ones find nothing. Tells whether this one did.
    pub fn answer(&self, card: CardId, answer: Answer, message: Option<String>) -> bool {
        let offers_it = |pending: &Pending| pending.offered.contains(&answer);
        let is_on_offer = self.pending.borrow().get(&card).is_some_and(offers_it);
        if is_on_offer {
            let verdict = Verdict {
                answer,
                by: Decider::Person,
                message,
            };
            self.close(card, verdict);
        }
        is_on_offer
    }

    /// Whether this answer would accept a plan.
    pub fn accepts_plan(&self, card: CardId, answer: Answer) -> bool {
        let is_plan = |pending: &Pending| pending.kind == Kind::Plan;
        answer == Answer::Once && self.pending.borrow().get(&card).is_some_and(is_plan)
    }

    pub fn reaches_person(&self, source: Source) -> bool {
        match self.attendance.borrow().answerer(source) {
            Answerer::PersonNow | Answerer::PersonOnReturn => true,
            Answerer::Nobody => false,
        }
    }

    fn refuse_unanswerable(&self) {
        let unanswerable: Vec<CardId> = self
            .pending
            .borrow()
            .iter()
            .filter(|(_, pending)| !self.reaches_person(pending.source))
            .map(|(card, _)| *card)
            .collect();
        for card in unanswerable {
            self.close(card, Verdict::refused_by(Decider::Nobody));
        }
    }

    fn post(&self, question: Question, call: &Call) -> (CardId, oneshot::Receiver<Verdict>) {
        let id = CardId(self.journal.next_seq());
        let agent = call.origin.agent();
        let (asker, answer) = oneshot::channel();

        let held_session = question.session.filter(|_| question.kind == Kind::Hold);
        let source = Source::of(call.origin, held_session);
        let offered = question.choices.iter().map(|choice| choice.answer);
        let pending = Pending {
            kind: question.kind,
            offered: offered.collect(),
            source,
            agent,
            asker,
        };
        self.pending.borrow_mut().insert(id, pending);

        let card = Card { id, question };
        self.journal
            .record(agent, Event::ApprovalRequested { card });
        (id, answer)
    }

    fn close(&self, card: CardId, verdict: Verdict) {
        let Some(pending) = self.pending.borrow_mut().remove(&card) else {
            return;
        };
        let event = Event::ApprovalSettled {
            card,
            verdict: verdict.clone(),
        };
        self.journal.record(pending.agent, event);
        let _ = pending.asker.send(verdict);
    }
}

impl Verdict {
    /// What came with a no, for the model.
    pub(super) fn remark(&self) -> Option<String> {
        if self.by == Decider::PlanMode {
            return Some(PLAN_MODE.to_owned());
        }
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
    pub fn require(&self) -> Result<()> {
        let who = match self.by {
            _ if self.answer.allows() => return Ok(()),
            Decider::Person => "the person refused",
            Decider::Reviewer => "the reviewer refused",
            Decider::Nobody => "this needs an approval, and nobody is there to give one",
            Decider::PlanMode => "plan mode is on",
            Decider::Withdrawn => "the turn was interrupted before this was approved",
        };
        let message = self
            .message
            .as_ref()
            .map(|message| format!(", saying: {message}"));
        anyhow::bail!("nothing was done: {who}{}", message.unwrap_or_default())
    }
}
