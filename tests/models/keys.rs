//! Keys that a command prints.

use crate::has;
use crate::support::*;

const COUNTING: &str = "echo run >> runs; echo dummy-key-$(wc -l < runs); echo 'user: me'";

fn key_sent(world: &World) -> String {
    world.model.peek(|request| {
        request
            .head
            .lines()
            .find(|line| line.contains("dummy-key"))
            .unwrap_or_default()
            .to_owned()
    })
}

#[test]
fn key_command_is_run_once_and_again_after_a_401() {
    let world = World::unconfined();
    world.set(&format!("providers.mock.key_command = {COUNTING:?}"));
    let turn = world.start(&["exec", "hello"]);
    has!(world.model.exec("env"); not "dummy-key");
    assert_eq!(key_sent(&world), "authorization: Bearer dummy-key-1");
    let expired = |key: &str| {
        world.model.request().refuse(
            401,
            "",
            &json!({"error": {"message": format!("{key} has expired")}}),
        )
    };
    expired("dummy-key-1");
    assert_eq!(key_sent(&world), "authorization: Bearer dummy-key-2");
    world.model.exec("true");
    for key in ["dummy-key-2", "dummy-key-3"] {
        expired(key);
    }
    let ran = turn.finish();
    has!(ran.stderr, "check key_command in [providers.mock]"; not "dummy-key");
    assert_eq!(
        (ran.code, world.read("../home/runs").lines().count()),
        (1, 3)
    );
    has!(world.all_state(); not "dummy-key");
}

#[test]
fn the_key_goes_in_the_header_that_the_server_wants() {
    for (api, header, sent) in [
        (
            "messages",
            "Authorization",
            "authorization: Bearer dummy-key",
        ),
        ("responses", "api-key", "api-key: dummy-key"),
    ] {
        let world = World::unconfined();
        world.set(&format!("[providers.mock]\nwire_api = \"{api}\"\nkey_header = \"{header}\"\nkey_command = 'printf \" dummy-key\\r\\n\"'"));
        let _turn = world.turn();
        assert_eq!(key_sent(&world), sent);
    }
}

#[test]
fn a_command_that_gives_no_key_says_why_and_nothing_is_sent() {
    let table = [
        (
            "echo 'the vault is locked' >&2; exit 3",
            "exit status: 3: the vault is locked",
        ),
        ("true", "it printed nothing"),
        ("echo sk-ant-oat01-dummy", "Claude subscription"),
    ];
    for (line, reason) in table {
        let world = World::unconfined();
        world.set(&format!("providers.mock.key_command = {line:?}"));
        let ran = world.run(&["exec", "hello"]);
        has!(ran.stderr, reason);
        assert!(ran.code == 1 && !world.model.has_request());
    }
}

#[test]
fn an_interrupt_ends_a_command_that_waits() {
    let world = World::unconfined();
    world.set("providers.mock.key_command = 'touch asked; sleep 300'");
    let turn = world.turn();
    world.wait_for_file("../home/asked", "");
    turn.signal(rustix::process::Signal::INT);
    assert_eq!(turn.finish().code, 130);
    until("its end", || world.processes("sleep").is_empty());
}
