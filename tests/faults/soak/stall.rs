//! A model server that falls silent at any point of a reply, before a call or after it.

use std::io::Read;

use super::Scenario;
use super::conversation::Conversation;
use super::model::{Step, order_command, ordered_call};
use super::stage::Stage;
use super::tally::Fault;
use crate::has;
use crate::support::model::Request;
use crate::support::replies::{self, Ending};
use crate::support::*;

pub const SCENARIO: Scenario = Scenario {
    name: "stall",
    play,
    usual_faults: 4,
    percent: 14,
    faults_per_world: 50,
};

const FAULTS: [Fault; 5] = [
    Fault::StallResumed,
    Fault::StallTimedOut,
    Fault::StallBrokenOff,
    Fault::StallInterrupted,
    Fault::HostKilled,
];

/// A reply of which only the start has been sent.
struct Stalled {
    request: Request,
    /// `None` if not even the headers were sent.
    sent: Option<usize>,
    events: Vec<Value>,
}

fn play(stage: &Stage) {
    // On a busy machine the short limit can pass before the model has been heard.
    stage.world.set("providers.mock.max_retries = 10");
    let conversation = Conversation::open(stage, &[]);
    while stage.wants_faults() {
        stall_a_turn(stage, &conversation);
    }
    // The socket of a host that was killed stays until the conversation has a new one.
    conversation.complete(conversation.send("go on"));
    stage.check_the_ledger();
    stage.check_nothing_is_left();
    conversation.check_nothing_was_lost();
}

fn stall_a_turn(stage: &Stage, conversation: &Conversation) {
    let fault = stage.random.pick(&FAULTS);
    let limit_ms = match fault {
        Fault::StallTimedOut => 300,
        _ => 2 * PATIENCE.as_millis(),
    };
    let limit = format!("providers.mock.stall_timeout_ms={limit_ms}");
    let job = stage.job("true");
    let step = stage
        .random
        .pick(&[Step::BeforeTheCall, Step::BeforeTheCall, Step::AfterTheCall]);
    let runs_so_far = usize::from(step == Step::AfterTheCall);
    let intercepted = stage.model.intercept(step);
    let turn = conversation.send_with(&["-c", &limit], &order_command(&job.command));
    let request = intercepted.recv_timeout(PATIENCE).expect("no request came");
    let stalled = Stalled::begin(stage, request, job.number);

    stage.random.pause();
    match fault {
        Fault::StallResumed => stalled.resume(),
        Fault::StallBrokenOff => drop(stalled),
        Fault::StallTimedOut => stalled.wait_for_hang_up(),
        Fault::StallInterrupted => {
            stage.world.run(&["kill", &conversation.id]).passed();
            stalled.wait_for_hang_up();
            assert_eq!(conversation.finish(turn).code, 130);
            stage.count_fault(fault);
            return stage.check_runs(&job, runs_so_far..=runs_so_far);
        }
        _ => {
            conversation.kill_host();
            conversation.finish(turn);
            return stage.check_runs(&job, runs_so_far..=runs_so_far);
        }
    }
    has!(conversation.complete(turn), "exited with code 0");
    stage.check_runs(&job, 1..=1);
    stage.count_fault(fault);
}

impl Stalled {
    /// It may have the whole of its call, and lack only the word that it is over.
    fn begin(stage: &Stage, mut request: Request, number: usize) -> Self {
        let ordered = ordered_call(&request);
        let calls = ordered
            .iter()
            .map(|(tool, arguments)| (format!("stalled{number}"), &**tool, arguments.to_string()));
        let events = replies::events(&request, "Well.", &Vec::from_iter(calls), Ending::Complete);
        let is_the_end = |event: &Value| event["choices"][0]["finish_reason"].is_string();
        let before_the_end = events.iter().position(is_the_end).unwrap();

        let sent = stage.random.below(before_the_end + 2).checked_sub(1);
        if let Some(count) = sent {
            request.begin(&events[..count]);
        }
        Self {
            request,
            sent,
            events,
        }
    }

    fn resume(mut self) {
        match self.sent {
            Some(count) => self.request.go_on(&self.events[count..]),
            None => self.request.begin(&self.events),
        }
    }

    /// A request that is given up and left open would go on costing money.
    fn wait_for_hang_up(mut self) {
        let stream = &mut self.request.stream;
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        let end = stream.read(&mut [0]).map_err(|error| error.kind());
        let has_hung_up = matches!(end, Ok(0) | Err(std::io::ErrorKind::ConnectionReset));
        assert!(has_hung_up, "the request was left open: {end:?}");
    }
}
