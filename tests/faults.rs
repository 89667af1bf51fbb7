//! Faults at random, and on purpose.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rustix::process::{Pid, Signal};

use crate::support::model::Item;
use crate::support::tty::DETACH;
use crate::support::world::{Running, binary};
use crate::support::*;
use crate::{has, needs, world};

const ESC_KEY: &str = "\x1b[27u";
const MOST_SLEEPERS: usize = 6;

/// xorshift, so that a seed means the same run everywhere.
struct Random(u64);

impl Random {
    fn below(&mut self, limit: usize) -> usize {
        self.0 ^= self.0 << 13;
        self.0 ^= self.0 >> 7;
        self.0 ^= self.0 << 17;
        (self.0 % limit as u64) as usize
    }
}

/// Answers a message that ends in `KIND-NUMBER` with a command of that kind, which notes that it ran.
fn play_model(model: Model, is_over: &AtomicBool) {
    let mut calls = 0;
    while !is_over.load(Ordering::SeqCst) {
        let Some(request) = model.request_within(Duration::from_millis(20)) else {
            continue;
        };
        let kind = if let (Some(Item::User(text)), false) =
            (request.items.last(), request.body["tools"].is_null())
        {
            text.rsplit([' ', '\n'])
                .next()
                .unwrap()
                .split('-')
                .next()
                .unwrap()
                .to_owned()
        } else {
            String::new()
        };
        let (rest, tty) = match kind.as_str() {
            "quick" => ("true", false),
            "flood" => ("yes 'a line of a flood' | head -c 3000000", calls % 2 == 0),
            "held" => ("touch $OUTSIDE/f", false),
            "sleeper" => ("echo up; exec cat", true),
            "slow" => ("sleep 0.3", false),
            _ => {
                request.reply("ok", &[]);
                continue;
            }
        };
        calls += 1;
        request.reply(
            "",
            &[(
                format!("c{calls}"),
                "exec_command",
                json!({"cmd": format!("echo {calls} >> ran; {rest}"), "tty": tty}).to_string(),
            )],
        );
    }
}

fn live_sleepers(world: &World) -> BTreeSet<u64> {
    let running: Vec<Value> = serde_json::from_str(&world.run(&["ps", "--json"]).stdout).unwrap();
    running
        .iter()
        .filter(|session| session["command"].as_str().unwrap().ends_with("exec cat"))
        .map(|session| session["id"].as_u64().unwrap())
        .collect()
}

/// Each keeper, by the session whose lock it holds.
fn keepers(world: &World) -> BTreeMap<u64, Pid> {
    let session = |pid: Pid| {
        std::fs::read_link(format!("/proc/{pid}/fd/2"))
            .ok()?
            .parent()?
            .file_name()?
            .to_str()?
            .parse()
            .ok()
    };
    world
        .processes("perch-keeper")
        .into_iter()
        .filter_map(|pid| Some((session(pid)?, pid)))
        .collect()
}

/// `PERCH_SOAK_FAULTS=1000` makes it long, and `PERCH_SOAK_SEED` another run.
#[test]
fn soak() {
    let number =
        |name: &str, usual: u64| std::env::var(name).map_or(usual, |text| text.parse().unwrap());
    let (mut world, model, is_over) = (world!(), Model::start(), AtomicBool::new(false));
    world.set("context_window = 6000");
    let model = std::mem::replace(&mut world.model, model);
    std::thread::scope(|scope| {
        scope.spawn(|| play_model(model, &is_over));
        let soaked = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            run_soak(
                &world,
                number("PERCH_SOAK_FAULTS", 30),
                Random(number("PERCH_SOAK_SEED", 1) * 0x9e37_79b9 + 1),
            )
        }));
        is_over.store(true, Ordering::SeqCst);
        soaked.unwrap();
    });
}

fn run_soak(world: &World, faults: u64, mut random: Random) {
    let (mut tty, mut sent, mut acknowledged, mut temps) =
        (world.tui(&["quick-0"]), 0, Vec::new(), BTreeSet::new());
    tty.wait_for("ok");
    let conversation = world.conversation();
    for fault in 0..faults {
        for _ in 0..=random.below(2) {
            let sleepers = live_sleepers(world);
            match (random.below(10), sleepers.first()) {
                (0, _) => tty.send(ESC_KEY),
                (1, _) => tty.resize(20 + random.below(30) as u16, 70 + random.below(80) as u16),
                (2, Some(id)) => {
                    let mut viewer = Tty::spawn(
                        world.perch(&["attach", &id.to_string()]),
                        5 + random.below(40) as u16,
                        40 + random.below(90) as u16,
                    );
                    viewer.wait_for("detaches");
                    viewer.send(format!("typed\r{DETACH}"));
                    viewer.wait_for_exit();
                }
                (3, _) if tty.screen().contains("Approval") => {
                    tty.wait_until("an armed card, or none", |seen| {
                        !seen.text().contains("keys go to the draft")
                    });
                    tty.send(["y", "n"][random.below(2)]);
                    std::thread::sleep(Duration::from_millis(550));
                }
                _ => {
                    sent += 1;
                    let kinds = [
                        "quick",
                        "flood",
                        "held",
                        "slow",
                        if sleepers.len() < MOST_SLEEPERS {
                            "sleeper"
                        } else {
                            "quick"
                        },
                    ];
                    let message = format!("{}-{sent}", kinds[random.below(kinds.len())]);
                    tty.send(format!("\x15{message}\r"));
                    let is_taken = |screen: &str| {
                        screen.contains("› Message")
                            && screen.lines().any(|line| {
                                line.contains(&format!("› {message}"))
                                    || line.contains(&format!("queued: {message} "))
                            })
                    };
                    let screen = tty.wait_until("the message", |seen| {
                        is_taken(&seen.text())
                            || seen.text().contains("Approval")
                            || seen.text().contains("› Message")
                                && !seen.text().contains("Working")
                                && seen.text().contains(&message)
                    });
                    acknowledged.extend(is_taken(&screen).then_some(message));
                }
            }
        }
        let mut must_live = live_sleepers(world);
        std::thread::sleep(Duration::from_millis(random.below(25) as u64));
        temps.extend(
            world
                .path("../perch/state/run")
                .read_dir()
                .unwrap()
                .filter_map(|entry| entry.ok()?.path().join("temp").read_link().ok()),
        );
        let kill = |pids: Vec<Pid>| {
            pids.into_iter()
                .for_each(|pid| _ = rustix::process::kill_process(pid, Signal::KILL))
        };
        match (random.below(8), keepers(world).pop_first()) {
            (0..2, Some((id, pid))) => {
                must_live.remove(&id);
                kill(vec![pid]);
                until("the loss", || !live_sleepers(world).contains(&id));
            }
            (2, _) if !world.processes("perch-warden").is_empty() => {
                world.kill("perch-warden");
                until("their loss", || {
                    live_sleepers(world).is_disjoint(&must_live)
                });
                must_live.clear();
            }
            (choice, _) => {
                if choice % 2 == 0 {
                    world.kill("perch-host");
                }
                if choice != 4 {
                    drop(tty);
                    tty = world.tui(&["resume", &conversation]);
                } else {
                    // A message that is typed before the client has noticed is never acknowledged.
                    until("a new host", || !world.processes("perch-host").is_empty());
                }
            }
        }
        let lost: Vec<u64> = must_live
            .difference(&live_sleepers(world))
            .copied()
            .collect();
        // One that was being registered as its host died never had a keeper.
        assert!(
            lost.iter()
                .all(|id| world.run(&["logs", &id.to_string()]).stdout.is_empty()),
            "fault {fault} ended sessions {lost:?}"
        );
    }

    until("the end of the last turn", || {
        tty.send(ESC_KEY);
        world.events("turn_started").len() == world.events("turn_ended").len()
            && !tty.screen().contains("Approval")
    });
    let running = || {
        world
            .sessions()
            .iter()
            .filter(|session| session["state"] == "running")
            .map(|session| session["id"].as_u64().unwrap())
            .collect::<Vec<_>>()
    };
    until("the ledger to agree with the process table", || {
        running() == keepers(world).into_keys().collect::<Vec<_>>()
    });
    let stored: BTreeSet<String> = [world.events("user_message"), world.events("queued")]
        .concat()
        .iter()
        .map(|event| event["text"].as_str().unwrap().to_owned())
        .collect();
    assert!(
        acknowledged.len() as u64 > faults / 3
            && acknowledged.iter().all(|message| stored.contains(message)),
        "{acknowledged:?}"
    );
    let ran = world.read("ran");
    assert!(
        ran.lines().count() as u64 > faults / 4
            && ran.lines().count() == ran.lines().collect::<BTreeSet<_>>().len(),
        "{ran}"
    );
    drop(tty);
    until("every process to go", || {
        world.run(&["clean"]).code == 0 && world.processes("*").is_empty()
    });
    let store = rusqlite::Connection::open(world.path("../perch/state/perch.db")).unwrap();
    assert_eq!(
        store
            .query_one("PRAGMA integrity_check", [], |row| row.get::<_, String>(0))
            .unwrap(),
        "ok"
    );
    assert_eq!(
        world.shell("cd $PERCH_HOME/state; find . -type s; ls run | grep -v '.lock$' || true"),
        ""
    );
    assert!(
        temps.iter().all(|temp| !temp.exists())
            && !std::fs::read_to_string("/proc/self/mountinfo")
                .unwrap()
                .contains(world.root.to_str().unwrap())
    );
    println!(
        "{faults} faults, {} messages acknowledged, {} commands",
        acknowledged.len(),
        ran.lines().count()
    );
}

#[test]
fn a_full_disk_is_reported_and_stops_no_session() {
    needs!("unshare");
    let world = world!();
    world.shell("mkdir $PERCH_HOME/state");
    let script = "mount -t tmpfs -o size=3m,mode=700 small $PERCH_HOME/state && exec \"$0\" exec --json 'do the task'";
    let turn = Running::start(
        world
            .command("unshare")
            .args(["-rm", "sh", "-c", script])
            .arg(binary()),
    );
    let result = world
        .model
        .exec("head -c 9000000 /dev/zero | tr '\\0' x; touch finished");
    has!(result, "exited with code 0");
    world.model.say("done");
    let ran = turn.finish();
    has!(
        ran.stdout,
        "Some output could not be saved: No space left",
        "\"completed\""
    );
    assert!(world.path("finished").exists());
}

#[test]
fn what_a_full_disk_refuses_of_a_conversation_is_saved_once_there_is_room() {
    needs!("unshare");
    // The sandbox's namespaces are not used, but they show that this user can mount a disk.
    let world = world!();
    world.set("sandbox_mode = \"danger-full-access\"\ncontext_window = 10000000");
    world.shell("mkdir $PERCH_HOME/state");
    let script = r#"mount -t tmpfs -o size=12m,mode=700 small $PERCH_HOME/state
        head -c 10000000 /dev/zero > $PERCH_HOME/state/ballast
        "$0" exec 'do the task'
        "$0" export --format jsonl "$("$0" conversations --json | grep -o '"id": *"[^"]*' | cut -d '"' -f 4)" > saved"#;
    let turn = Running::start(
        world
            .command("unshare")
            .args(["-rm", "sh", "-ec", script])
            .arg(binary()),
    );
    let (too_long, make_room) = (
        "word ".repeat(600_000),
        json!({"cmd": "rm $PERCH_HOME/state/ballast"}),
    );
    world.model.request().reply(
        &too_long,
        &[("c".to_owned(), "exec_command", make_room.to_string())],
    );
    world.model.say("done");
    let ran = turn.finish();
    has!(
        ran.stderr,
        "Could not save the conversation: database or disk is full"
    );
    assert!(
        ran.code == 0
            && world.read("saved").contains(&too_long)
            && world.read("saved").contains("done")
    );
}

#[test]
fn clients_that_resume_at_once_share_one_host() {
    let world = World::unconfined();
    let turn = world.turn();
    world.model.say("The first answer.");
    turn.finish().passed();
    let clients = [(); 4].map(|()| world.terminal(&["resume", "--last"]));
    clients
        .iter()
        .for_each(|client| _ = client.wait_for("The first answer."));
    clients[0].enter("again");
    world.model.say("The second answer.");
    clients
        .iter()
        .for_each(|client| _ = client.wait_for("The second answer."));
    until("one host, and the turn's end", || {
        world.processes("perch-host").len() == 1 && world.events("turn_ended").len() == 2
    });
    assert_eq!(world.events("assistant").len(), 2);
}

#[test]
fn a_home_too_long_for_a_socket_address_works() {
    let world = world!();
    let home = format!("../{}", ["a rather long folder name"; 9].join("/"));
    world.write(
        &format!("{home}/config.toml"),
        world.read("../perch/config.toml"),
    );
    world.set_env("PERCH_HOME", world.name(&home));
    let _turn = world.turn();
    world.model.open_tty("echo reached; cat");
    world.terminal(&["attach", "1"]).wait_for("reached");
    world.tui(&["resume", "--last"]);
}

#[test]
fn a_workspace_that_is_deleted_underfoot_is_named_and_can_come_back() {
    let world = world!();
    let (_turn, model) = (world.turn(), &world.model);
    let cat = session_id(&model.open_tty("cat"));
    std::fs::remove_dir(world.path("")).unwrap();
    has!(model.exec("touch f"), "/work", "nothing was run");
    has!(model.call("read_file", json!({"path": "f"})), "can't enter");
    has!(model.type_in(cat, "alive\n"), "alive\nalive");
    std::fs::create_dir(world.path("")).unwrap();
    has!(model.exec("touch f"), "exited with code 0");
}
