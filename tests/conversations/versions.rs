//! Clients and hosts of other releases, played over a conversation's socket.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;

use crate::has;
use crate::support::*;

struct Peer(BufReader<UnixStream>);

impl Peer {
    fn new(stream: UnixStream) -> Self {
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        Self(BufReader::new(stream))
    }

    /// A script that has said hello to the conversation's host.
    fn client(world: &World, version: u32) -> Self {
        let mut client = Self::new(UnixStream::connect(host_socket(world)).unwrap());
        client.send(json!({"type": "hello", "version": version, "attended": false}));
        assert_eq!(client.read().unwrap()["live"]["version"], 2);
        client
    }

    fn send(&mut self, message: Value) {
        let line = format!("{message}\n");
        let _ = self.0.get_mut().write_all(line.as_bytes());
    }

    /// `None` once the other end has hung up.
    fn read(&mut self) -> Option<Value> {
        let mut line = String::new();
        match self.0.read_line(&mut line) {
            Err(error) if error.kind() == std::io::ErrorKind::ConnectionReset => None,
            read => (read.unwrap() > 0).then(|| serde_json::from_str(&line).unwrap()),
        }
    }

    fn refuse(&mut self, text: &str) {
        self.send(json!({"live": {"type": "reply", "level": "error", "text": text}}));
    }

    fn record(&mut self, mut event: Value) {
        event["seq"] = json!(1);
        event["time_ms"] = json!(1);
        self.send(json!({"record": event}));
    }
}

fn host_socket(world: &World) -> PathBuf {
    world.path(&format!("../perch/state/run/{}.host", world.conversation()))
}

fn world_with_a_live_host() -> World {
    let world = World::unconfined();
    let turn = world.start(&["exec", "--keep", "first"]);
    let arguments = json!({"wait_for": "up"});
    world.model.exec_with("echo up; sleep 300", arguments);
    world.model.say("done");
    turn.finish().passed();
    world
}

/// Serves one client as a host of version 1 does. Tells whether it was sent a message.
fn play_old_host(listener: &UnixListener, knows_terms: bool) -> bool {
    let mut host = Peer::new(listener.accept().unwrap().0);
    let mut has_message = false;
    while let Some(op) = host.read() {
        match op["type"].as_str().unwrap() {
            "hello" => host.send(json!({"live": {"type": "welcome", "version": 1}})),
            "configure" => host.refuse("That setting can't be used"),
            "terms" if knows_terms && op["output_schema"]["type"].is_number() => {
                host.refuse("It is not a JSON Schema that can be used");
            }
            "revoke" => host.refuse(&format!(
                "There is no permission {}; /permissions lists them",
                op["number"]
            )),
            "submit" => {
                has_message = true;
                host.record(json!({"type": "user_message", "text": op["text"]}));
                host.record(json!({"type": "turn_started"}));
                host.record(json!({"type": "assistant", "text": "the answer", "calls": []}));
                host.record(json!({"type": "turn_ended", "outcome": {"status": "completed"}}));
            }
            _ => {}
        }
    }
    has_message
}

#[test]
fn exec_under_an_old_host_runs_only_on_the_settings_and_limits_that_it_asked_for() {
    let world = World::unconfined();
    let turn = world.turn();
    world.model.say("done");
    turn.finish().passed();
    until("the host's exit", || {
        world.processes("perch-host").is_empty()
    });
    let id = world.conversation();
    let listener = UnixListener::bind(host_socket(&world)).unwrap();

    let cases: [(&[&str], bool, Option<&str>); 4] = [
        (&[], false, None),
        (&["--max-steps", "1"], true, None),
        (&["--max-steps", "1"], false, Some("can't limit a turn")),
        (&["-m", "other"], true, Some("That setting can't be used")),
    ];
    for (flags, knows_terms, refusal) in cases {
        let script = world.start(&[&["exec", "--resume", &id, "second"], flags].concat());
        assert_eq!(play_old_host(&listener, knows_terms), refusal.is_none());

        let ran = script.finish();
        if let Some(reason) = refusal {
            has!(ran.stderr, reason);
            assert_eq!(ran.code, 1);
        } else {
            assert_eq!(ran.passed(), "the answer\n");
        }
    }
}

#[test]
fn an_old_script_is_served_and_is_hung_up_on_when_its_setting_is_refused() {
    let world = world_with_a_live_host();
    let mut script = Peer::client(&world, 1);
    script.send(json!({"type": "submit", "text": "second"}));
    world.model.say("done");
    while let Some(message) = script.read() {
        assert!(message["response"].is_null());
        if message["record"]["type"] == "turn_ended" {
            break;
        }
    }

    script.send(json!({"type": "configure", "overrides": ["sandbox_mode=maybe"]}));
    script.send(json!({"type": "submit", "text": "third"}));
    let last_words = Value::from_iter(std::iter::from_fn(|| script.read()));
    has!(last_words.to_string(), "unknown value `maybe`");
    assert_eq!(world.events("user_message").len(), 2);
}

#[test]
fn each_operation_gets_one_response_even_one_from_a_later_release() {
    let world = world_with_a_live_host();
    let mut client = Peer::client(&world, 3);
    let cases = [
        (json!({"type": "list_permissions"}), "done"),
        (json!({"type": "teleport"}), "refused"),
        (
            json!({"type": "kill", "session": "not a number"}),
            "refused",
        ),
        (json!({"type": "kill", "session": 99}), "refused"),
        (json!({"type": "submit", "text": " "}), "refused"),
        (json!({"type": "list_models"}), "done"),
        (json!({"type": "interrupt"}), "done"),
    ];
    for (op_id, (mut op, status)) in cases.into_iter().enumerate() {
        op["op_id"] = json!(op_id);
        client.send(op);

        let mut messages = std::iter::from_fn(|| client.read());
        let response = messages.find_map(|message| message.get("response").cloned());
        let response = response.unwrap();
        assert_eq!(response["op_id"], op_id);
        assert_eq!(response["status"], status, "{response}");
    }
}
