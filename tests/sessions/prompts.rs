//! Programs that wait for input, and telling that they do.

use super::*;

#[test]
fn a_prompt_is_told_from_a_computation_and_from_a_pipeline() {
    needs!("python3");
    let world = world!();
    let _turn = world.turn();
    let model = &world.model;
    let repl = model.open_tty("python3 -q");
    has!(repl, "Waiting for input.", ">>>");
    let repl = session_id(&repl);
    has!(
        model.type_in(repl, "6 * 7\n"),
        "Waiting for input.",
        "\n42\n"
    );
    has!(
        model.type_in(repl, "import time; time.sleep(1); print('sle' + 'pt')\n"),
        "slept"
    );
    has!(
        model.type_in(repl, "sum(range(30_000_000))\n"),
        "449999985000000"
    );
    has!(
        model.write(
            repl,
            json!({"chars": "time.sleep(0.3); print('done'); time.sleep(300)\n", "wait_for": "done"})
        ),
        "Matched wait_for.",
        "\ndone"
    );
    has!(
        model.open_tty("(sleep 1; echo late) | cat"),
        "exited with code 0",
        "late"
    );
}

#[test]
fn programs_that_poll_are_seen_to_wait() {
    needs!("node", "vim");
    let world = world!();
    let _turn = world.turn();
    let model = &world.model;
    let node = session_id(&model.exec_with("node", json!({"tty": true, "wait_for": "^> "})));
    has!(
        model.type_in(
            node,
            "for (const t = Date.now(); Date.now() - t < 1000;); 6 * 7\n"
        ),
        "Waiting for input.",
        "42"
    );
    let vim = model.open_tty("vim -u NONE file.txt");
    has!(
        vim,
        "Waiting for input.",
        "Full-screen program, 120x40, cursor at row 1, column 1",
        "file.txt"
    );
    has!(
        model.type_in(session_id(&vim), "ione\ntwo"),
        "Output:\none\ntwo\n~",
        "cursor at row 2, column 4"
    );
    has!(
        model.write(session_id(&vim), json!({"yield_time_ms": 0})),
        "(screen unchanged)"
    );
}

#[test]
fn a_menu_comes_with_its_highlighted_item() {
    needs!("dialog");
    let world = world!();
    let _turn = world.turn();
    let model = &world.model;
    let menu =
        session_id(&model.open_tty(
            "dialog --keep-tite --no-shadow --menu Fruit 12 40 3 a Apple b Banana 2>choice",
        ));
    let moved = model.type_in(menu, "\x1b[B");
    assert!(
        moved
            .lines()
            .any(|line| line.starts_with("Highlighted") && line.contains("Banana")),
        "{moved}"
    );
    assert!(
        !moved
            .lines()
            .any(|line| line.starts_with("Highlighted") && line.contains("Apple")),
        "{moved}"
    );
    model.type_in(menu, "\n");
    assert_eq!(world.read("choice"), "b");
}

#[test]
fn the_model_debugs_rebases_and_waits_for_a_server_with_no_sleeps() {
    needs!("python3", "vim", "git");
    let world = world!();
    world.make_repository();
    world.shell(
        "echo two >> tracked; git commit -qam second; echo three >> tracked; git commit -qam third",
    );
    world.write("bug.py", "total = 1\ntotal *= 21\ntotal *= 2\n");
    let tty = world.chat();
    let model = &world.model;

    let pdb = session_id(&model.open_tty("python3 -m pdb bug.py"));
    has!(
        model.type_in(pdb, "next\n"),
        "-> total *= 21",
        "Waiting for input."
    );
    model.type_in(pdb, "next\n");
    has!(model.type_in(pdb, "p total\n"), "\n21\n");
    has!(model.type_in(pdb, "quit\n"), "exited with code 0");

    model.start_calls(&[(
        "exec_command",
        json!({"cmd": "GIT_EDITOR='vim -u NONE' git rebase -i HEAD~2", "tty": true}),
    )]);
    tty.answer("y");
    let editor = model.result();
    has!(editor, "Full-screen program", "pick", "third");
    has!(
        model.type_in(session_id(&editor), "jcwfixup\x1b:wq\n"),
        "exited with code 0",
        "Successfully rebased"
    );
    assert_eq!(world.shell("git log --format=%s"), "second\nfirst\n");

    let port = free_port();
    has!(
        model.exec_with(
            &format!("python3 -u -m http.server -b 127.0.0.1 {port}"),
            json!({"wait_for": "Serving HTTP"})
        ),
        "Matched wait_for.",
        format!("published at localhost:{port}")
    );
}

#[test]
fn queries_are_answered_in_order_with_nobody_attached() {
    needs!("python3");
    let world = world!();
    world.write(
        "ask.py",
        r#"
import os, tty
tty.setraw(0)
for piece in [b"ab\x1b", b"[c\x1b[6", b"n\x1b]10;?\x07\x1b]11;?\x1b", b"\\\x1b[6n"]:
    os.write(1, piece)
got = b""
while got.count(b"R") < 2:
    got += os.read(0, 100)
open("replies", "wb").write(got)
"#,
    );
    let _turn = world.turn();
    assert_eq!(output_of(&world.model.open_tty("python3 ask.py")), "ab");
    let expected = regex::Regex::new(
        r"^\x1b\[\?[\d;]+c\x1b\[1;3R\x1b\]10;rgb:[0-9a-f/]+\x07\x1b\]11;rgb:[0-9a-f/]+\x1b\\\x1b\[1;3R$",
    )
    .unwrap();
    assert!(
        expected.is_match(&world.read("replies")),
        "{:?}",
        world.read("replies")
    );
}

#[test]
fn the_result_of_a_prompt_that_the_person_answers_shows_in_the_transcript() {
    let world = World::unconfined();
    let tty = world.chat();
    world
        .model
        .open_tty("read -p 'A number: ' number; echo twice is $((number * 2))");
    world.model.say("Please answer it.");
    tty.wait_for("Please answer it.");

    tty.enter("/attach 1");
    tty.wait_for("detaches");
    tty.send("21\r");
    tty.wait_for("has ended");
    tty.wait_for("twice is 42");
}
