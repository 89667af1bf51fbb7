//! A long conversation beside a short one.

use std::time::Duration;

use crate::agents::{Agent, Bench};
use crate::own::echo;
use crate::support::tty::EMPTY_COMPOSER;
use crate::support::*;
use crate::{in_turns, milliseconds};

const LAST_WORDS: &str = "That was all.";

#[derive(PartialEq)]
enum History {
    Whole,
    /// So that its requests are as small as a new one's.
    Compacted,
}

/// One real step, a reply and a command, stored again until the transcript has `count` entries.
fn with_entries(count: usize, history: History) -> Bench {
    let bench = Bench::new(Agent::Perch);
    let world = &bench.world;
    let turn = world.turn();
    let command = json!({"cmd": "yes 'a line of output' | head -20"}).to_string();
    let call = ("the-call".to_owned(), "exec_command", command);
    world.model.request().reply("Some **words**.", &[call]);
    world.model.say(LAST_WORDS);
    turn.finish();
    wait_for_no_host(world);

    let conversation = world.conversation();
    let exported = world.run(&["export", "--format", "jsonl", &conversation]);
    let events: Vec<&str> = exported.stdout.lines().collect();
    let position = |kind| events.iter().position(|it| it.contains(kind)).unwrap();
    let step = position(r#""type":"assistant""#)..position(r#""type":"tool_result""#) + 1;
    let steps = (0..count / 2).flat_map(|index| {
        let renamed = move |event: &&str| event.replace("the-call", &format!("call-{index}"));
        events[step.clone()].iter().map(renamed)
    });
    let owned = |events: &[&str]| Vec::from_iter(events.iter().map(|event| event.to_string()));
    let mut all = owned(&events[..step.start]);
    all.extend(steps.chain(owned(&events[step.end..])));
    if history == History::Compacted {
        let end = all.len() + 1;
        let event =
            json!({"type": "compacted", "time_ms": 0, "summary": "Notes.", "keep_from": end});
        all.push(event.to_string());
    }

    let mut store = rusqlite::Connection::open(world.path("../perch/state/perch.db")).unwrap();
    let transaction = store.transaction().unwrap();
    for (event, seq) in all.iter().zip(1..) {
        let sql = "REPLACE INTO events VALUES (?1, ?2, json_set(?3, '$.seq', ?2))";
        transaction
            .execute(sql, (&conversation, seq, event))
            .unwrap();
    }
    transaction.commit().unwrap();
    bench
}

fn wait_for_no_host(world: &World) {
    until("the host's exit", || {
        world.processes("perch-host").is_empty()
    });
}

/// From the start until the conversation's end shows and a key has its echo; the same for a new
/// conversation; and for each, until its host is ready, which a message waits for.
pub fn resuming() -> [f64; 4] {
    let (long, new) = (
        with_entries(10_000, History::Whole),
        Bench::new(Agent::Perch),
    );
    let open = |bench: &Bench, arguments: &[&str], shown: &str| {
        let mut tty = None;
        let to_key = milliseconds(|| {
            let tty = tty.insert(bench.terminal(arguments));
            tty.wait_for(shown);
            tty.wait_for(EMPTY_COMPOSER);
            tty.send("z");
            tty.wait_for("› z");
        });
        let rest = milliseconds(|| _ = tty.take().unwrap().wait_for("mock-model ·"));
        wait_for_no_host(&bench.world);
        std::thread::sleep(Duration::from_millis(300));
        (to_key, to_key + rest)
    };
    in_turns(9, || {
        let (to_key, to_all) = open(&long, &["resume", "--last"], LAST_WORDS);
        let (to_key_when_new, to_all_when_new) = open(&new, &[], "mock-model");
        [to_key, to_key_when_new, to_all, to_all_when_new]
    })
}

fn in_a_turn(count: usize) -> (Bench, Tty) {
    let bench = with_entries(count, History::Compacted);
    let tty = bench.world.tui(&["resume", "--last"]);
    tty.enter("go on");
    (bench, tty)
}

/// While a reply is being streamed.
pub fn composer_echo(count: usize) -> f64 {
    let (bench, tty) = in_a_turn(count);
    let mut request = bench.world.model.request();
    request.begin(&[]);
    let is_over = std::sync::atomic::AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_over.load(std::sync::atomic::Ordering::SeqCst) {
                request.go_on(&[
                    json!({"type": "response.output_text.delta", "delta": "more words "}),
                ]);
                std::thread::sleep(Duration::from_millis(30));
            }
        });
        (
            echo(&tty),
            is_over.store(true, std::sync::atomic::Ordering::SeqCst),
        )
            .0
    })
}

pub fn call_overhead(count: usize) -> f64 {
    let (bench, _tty) = in_a_turn(count);
    bench.true_calls()
}
