//! Faults on purpose, and in `soak` at random.

mod soak;

use crate::support::world::{Running, binary};
use crate::support::*;
use crate::{has, needs, world};

#[test]
fn a_full_disk_is_reported_and_stops_no_session() {
    needs!("unshare");
    let world = world!();
    world.shell("mkdir $PERCH_HOME/state");
    let script = "mount -n -t tmpfs -o size=3m,mode=700 small $PERCH_HOME/state \
        && exec \"$0\" exec --json 'do the task'";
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
    let script = r#"mount -n -t tmpfs -o size=12m,mode=700 small $PERCH_HOME/state
        head -c 10000000 /dev/zero > $PERCH_HOME/state/ballast
        "$0" exec 'do the task'
        id=$("$0" conversations --json | grep -o '"id": *"[^"]*' | cut -d '"' -f 4)
        "$0" export --format jsonl "$id" > saved"#;
    let turn = Running::start(
        world
            .command("unshare")
            .args(["-rm", "sh", "-ec", script])
            .arg(binary()),
    );
    let too_long = "word ".repeat(600_000);
    let make_room = json!({"cmd": "rm $PERCH_HOME/state/ballast"});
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
    for client in &clients {
        client.wait_for("The first answer.");
    }
    clients[0].enter("again");
    world.model.say("The second answer.");
    for client in &clients {
        client.wait_for("The second answer.");
    }
    until("one host, and the turn's end", || {
        world.processes("perch-host").len() == 1 && world.events("turn_ended").len() == 2
    });
    assert_eq!(world.events("assistant").len(), 2);
}

#[test]
fn a_deleted_conversation_leaves_nothing_of_a_host_that_was_killed() {
    let world = World::unconfined();
    let id = world.detach(&["do the task"]);
    let _unanswered = world.model.request();
    world.kill("perch-host");
    until("its lock to be free", || {
        world.run(&["delete", &id]).code == 0
    });
    has!(world.shell("ls $PERCH_HOME/state/run"); not id);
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
    let _turn = world.turn();
    let model = &world.model;
    let cat = session_id(&model.open_tty("cat"));
    std::fs::remove_dir(world.path("")).unwrap();
    has!(model.exec("touch f"), "/work", "nothing was run");
    has!(model.call("read_file", json!({"path": "f"})), "can't enter");
    has!(model.type_in(cat, "alive\n"), "alive\nalive");
    std::fs::create_dir(world.path("")).unwrap();
    has!(model.exec("touch f"), "exited with code 0");
}

#[test]
fn a_turn_that_could_not_be_saved_is_saved_once_it_can_be_though_the_person_has_quit() {
    let world = World::unconfined();
    let turn = world.turn();
    world.model.peek(|_| ());
    let store = rusqlite::Connection::open(world.path("../perch/state/perch.db")).unwrap();
    let fill = "CREATE TRIGGER full BEFORE INSERT ON events
        BEGIN SELECT raise(FAIL, 'the disk is full'); END";
    store.execute_batch(fill).unwrap();
    world.model.say("An answer.");
    has!(turn.finish().stderr, "Could not save the conversation");
    assert!(world.events("assistant").is_empty());

    store.execute_batch("DROP TRIGGER full").unwrap();
    until("the host to go", || {
        world.processes("perch-host").is_empty()
    });
    assert_eq!(world.events("assistant")[0]["text"], "An answer.");
    assert_eq!(world.events("turn_ended").len(), 1);
}
