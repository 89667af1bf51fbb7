//! What happens when another process of perch is stuck, or is of a later release.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;

use rustix::process::{Signal, kill_process};

use crate::has;
use crate::support::world::Running;
use crate::support::*;

fn start_long_command(world: &World) -> u32 {
    let soon = json!({"yield_time_ms": 250});
    session_id(&world.model.exec_with("exec sleep 600", soon))
}

#[test]
fn a_stopped_keeper_holds_up_no_turn_and_is_heard_again_when_it_goes_on() {
    let world = World::unconfined();
    let turn = world.turn();
    let id = start_long_command(&world);
    let keepers = world.processes("perch-keeper");
    let signal_keepers = |signal| {
        for keeper in &keepers {
            let _ = kill_process(*keeper, signal);
        }
    };

    signal_keepers(Signal::STOP);
    let stop = json!({"signal": "TERM", "yield_time_ms": 250});
    let result = world.model.write(id, stop);
    has!(result, "can't be reached", "Process running");

    signal_keepers(Signal::CONT);
    until("the session's end", || world.states() == ["killed"]);
    world.model.say("done");
    has!(turn.finish().stdout, "Its keeper does not answer");
}

#[test]
fn a_keeper_answers_a_request_that_it_does_not_know() {
    let world = World::unconfined();
    let _turn = world.turn();
    let id = start_long_command(&world);

    let socket = world.path(&format!("../perch/state/sessions/{id}/socket"));
    let mut keeper = UnixStream::connect(socket).unwrap();
    keeper.set_read_timeout(Some(PATIENCE)).unwrap();
    writeln!(keeper, r#"{{"type":"of_a_later_release"}}"#).unwrap();
    writeln!(keeper, r#"{{"type":"subscribe","version":2}}"#).unwrap();

    let mut line = String::new();
    BufReader::new(keeper).read_line(&mut line).unwrap();
    let message: Value = serde_json::from_str(&line).unwrap();
    assert_eq!(message["handled"], 2);
    has!(line, "A request was not carried out");
}

#[test]
fn a_far_machine_says_why_it_refuses_an_opening_that_it_cannot_read() {
    let world = World::unconfined();
    for (version, cause) in [(1, "can't read these settings"), (999, "too old")] {
        let mut command = world.perch(&["exec-server"]);
        let mut server = Running::start(command.stdin(std::process::Stdio::piped()));
        let opening = json!({"type": "open", "version": version, "of_a_later_release": true});
        writeln!(server.child.stdin.as_mut().unwrap(), "{opening}").unwrap();

        until("the refusal", || server.stdout().ends_with("}\n"));
        has!(
            server.stdout(),
            "refused",
            cause,
            "install the same release"
        );
    }
}
