//! Cards of several conversations that wait in the inbox, and are answered amid faults.

use super::Scenario;
use super::conversation::Conversation;
use super::leaks::{id_of, keepers, running_sessions};
use super::model::order_command;
use super::stage::Stage;
use super::tally::{Fault, Work};
use crate::board::inbox::{self, card_of, cards};
use crate::has;
use crate::support::*;

pub const SCENARIO: Scenario = Scenario {
    name: "inbox",
    play,
    usual_faults: 4,
    percent: 16,
    faults_per_world: 50,
};

const CONVERSATIONS: usize = 3;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Answer {
    Approve,
    Deny,
}

const ANSWERS: [Answer; 2] = [Answer::Approve, Answer::Deny];

/// A command whose write outside the sandbox waits for a card.
struct Held<'a> {
    stage: &'a Stage,
    conversation: &'a Conversation<'a>,
    file: String,
    card: Value,
}

fn play(stage: &Stage) {
    let conversations = [(); CONVERSATIONS].map(|()| Conversation::open(stage, &[]));
    let mut waiting = Vec::from_iter(conversations.iter().map(|it| Held::start(stage, it)));

    while stage.wants_faults() {
        let held = waiting.swap_remove(stage.random.below(CONVERSATIONS));
        held.settle_amid_a_fault();
        let listed = cards(&stage.world);
        let are_listed = waiting.iter().all(|other| listed.contains(&other.card));
        assert!(are_listed && listed.len() == waiting.len(), "{listed:?}");
        waiting.push(Held::start(stage, held.conversation));
    }

    stage.check_the_ledger();
    stage.check_nothing_is_left();
    for held in waiting {
        assert_eq!(held.writes(), 0, "a card that nobody answered let it go on");
    }
    conversations
        .iter()
        .for_each(check_each_card_was_settled_once);
}

fn check_each_card_was_settled_once(conversation: &Conversation) {
    let stored = conversation.export();
    let (asked, settled) = ("approval_requested", "approval_settled");
    let asked = Vec::from_iter(
        stored
            .events(asked)
            .iter()
            .map(|it| it["card"]["id"].clone()),
    );
    let settled = Vec::from_iter(stored.events(settled).iter().map(|it| it["card"].clone()));
    assert_eq!(asked, settled);
}

impl<'a> Held<'a> {
    fn start(stage: &'a Stage, conversation: &'a Conversation<'a>) -> Self {
        let file = format!("f{}", stage.new_number());
        let job = stage.job(&format!("echo >> $OUTSIDE/{file}"));
        let message = order_command(&job.command);
        stage
            .world
            .detach(&["--resume", &conversation.id, &message]);
        Self {
            stage,
            conversation,
            file,
            card: card_of(&stage.world, &conversation.id),
        }
    }

    fn writes(&self) -> usize {
        let name = format!("../outside/{}", self.file);
        self.stage.world.read(&name).len()
    }

    fn session(&self) -> u64 {
        self.card["session"].as_u64().unwrap()
    }

    fn give(&self, answer: Answer, card: &Value) -> Running {
        let verb = match answer {
            Answer::Approve => "approve",
            Answer::Deny => "deny",
        };
        self.stage.world.start(&[verb, inbox::id_of(card)])
    }

    fn settle_amid_a_fault(&self) {
        let (stage, world) = (self.stage, &self.stage.world);
        let answer = stage.random.pick(&ANSWERS);
        let taken = match stage.random.below(4) {
            0 => Some(self.race_answers()),
            1 => Some(self.kill_the_answerer(answer)),
            2 => Some(self.kill_the_host(answer)),
            _ => {
                stage.kill(keepers(world).remove(&self.session()), Fault::KeeperKilled);
                None
            }
        };
        world.run(&["wait", &self.conversation.id]).passed();

        let expected = usize::from(taken == Some(Answer::Approve));
        assert_eq!(self.writes(), expected, "after {taken:?}: {}", self.card);
        let late = self.give(Answer::Approve, &self.card).finish();
        has!(late.stderr, "no longer waits");
        stage.count(Work::CardsAnswered, usize::from(taken.is_some()));
    }

    fn race_answers(&self) -> Answer {
        let answers = [(); 3].map(|()| self.stage.random.pick(&ANSWERS));
        let racers = answers.map(|answer| (answer, self.give(answer, &self.card)));
        let won = |(answer, racer): (_, Running)| (racer.finish().code == 0).then_some(answer);
        let winners = Vec::from_iter(racers.into_iter().filter_map(won));
        assert_eq!(winners.len(), 1, "{winners:?} were taken");
        self.stage.count_fault(Fault::AnswersRaced);
        winners[0]
    }

    /// The opposite answer follows, and is taken only if the first was not.
    fn kill_the_answerer(&self, first: Answer) -> Answer {
        let mut answerer = self.give(first, &self.card);
        self.stage.random.pause();
        let _ = answerer.child.kill();
        let code = answerer.finish().code;
        if code < 0 {
            self.stage.count_fault(Fault::AnswererKilled);
        }

        let second = ANSWERS[usize::from(first == ANSWERS[0])];
        if self.give(second, &self.card).finish().code != 0 {
            return first;
        }
        assert_ne!(code, 0, "both answers were taken");
        second
    }

    /// The next host asks again, unless the answer had reached the command.
    fn kill_the_host(&self, answer: Answer) -> Answer {
        let (stage, world) = (self.stage, &self.stage.world);
        let answerer = stage
            .random
            .one_in(2)
            .then(|| self.give(answer, &self.card));
        stage.random.pause();
        self.conversation.kill_host();
        answerer.map(Running::finish);

        world.detach(&["--resume", &self.conversation.id, "go on"]);
        until("the command's end", || {
            for card in cards(world) {
                if card["conversation"] == self.conversation.id {
                    self.give(answer, &card).finish();
                }
            }
            let running = running_sessions(world);
            running.iter().all(|it| id_of(it) != self.session())
        });
        answer
    }
}
