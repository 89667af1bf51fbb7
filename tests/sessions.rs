//! What the model can do with `exec_command` and `write_stdin`.

use crate::support::world::KEY;
use crate::support::*;
use crate::{has, needs, world};

#[test]
fn a_result_has_the_time_the_exit_code_and_the_output() {
    let world = world!();
    let turn = world.start(&["exec", "do the task"]);
    let model = &world.model;
    let result = model.exec("echo out; echo err >&2; exit 3");
    assert!(
        regex::Regex::new(
            r"^Wall time: \d+\.\d{3} seconds\nProcess exited with code 3\nOutput:\nout\nerr\n$"
        )
        .unwrap()
        .is_match(&result),
        "{result}"
    );
    model.say("All done.");
    let ran = turn.finish();
    assert_eq!((ran.code, ran.stdout.as_str()), (0, "All done.\n"));
    has!(ran.stderr, "$ echo out", "exit 3");
}

#[test]
fn the_environment_is_pinned_and_has_no_key() {
    let world = world!();
    world.set_env("GITHUB_TOKEN", "dummy-token");
    world.set("env = { PAGER = \"more\", MINE = \"set\" }");
    let _turn = world.turn();
    let model = &world.model;
    has!(model.exec("env; cat /proc/*/environ"), "\nTERM=dumb", "NO_COLOR=1", "GIT_PAGER=cat", "\nPAGER=more", "MINE=set", "PERCH_SESSION_ID=1", "PERCH_SANDBOX_MODE=workspace-write"; not KEY, "dummy-token");
    has!(model.open_tty("env"), "TERM=xterm-256color"; not "NO_COLOR");
    has!(
        model.peek(|request| request.head.clone()),
        format!("authorization: Bearer {KEY}")
    );
    has!(world.all_state(); not KEY);
}

#[test]
fn stdin_signals_and_closing_reach_one_session_each() {
    let world = world!();
    let _turn = world.turn();
    let model = &world.model;
    let cat = model.exec_with("cat", json!({"stdin": true}));
    has!(cat, "Waiting for input.");
    let [sleeper, bystander] = [(); 2]
        .map(|()| session_id(&model.exec_with("echo up; sleep 300", json!({"wait_for": "up"}))));
    assert_eq!(
        output_of(&model.type_in(session_id(&cat), "a line\n")),
        "a line"
    );
    has!(
        model.write(session_id(&cat), json!({"close_stdin": true})),
        "exited with code 0"
    );
    has!(model.type_in(sleeper, "text\n"), "has no open stdin");
    has!(
        model.type_in(sleeper, "\u{3}"),
        "exited with code 130",
        "SIGINT"
    );
    has!(model.call("write_stdin", json!({})), format!("Session {bystander} (pipes, running)"); not format!("Session {sleeper}"));
    has!(
        model.write(bystander, json!({"signal": "term"})),
        "exited with code 143",
        "killed"
    );
    has!(model.type_in(99, ""), "there is no session 99");
}

#[test]
fn loosely_typed_arguments_are_understood() {
    let world = world!();
    let _turn = world.turn();
    let model = &world.model;
    has!(
        model.call(
            "exec_command",
            json!({"command": ["bash", "-lc", "echo a b"], "workdir": "", "shell": "false", "wait_for": "^", "timeout_ms": null})
        ),
        "\na b\n"
    );
    has!(
        model.call("exec_command", json!({"cmd": ["echo", "$HOME; x"]})),
        "\n$HOME; x\n"
    );
    let cat = model.call(
        "exec_command",
        json!({"cmd": "cat", "tty": "True", "yield_time_ms": "200000.0"})
            .to_string()
            .into(),
    );
    has!(
        model.call(
            "write_stdin",
            json!({"session_id": session_id(&cat).to_string(), "chars": "(hi\\n", "wait_for": "(hi"})
        ),
        "(hi\n(hi"
    );
    has!(
        model.call("exec_command", json!({"cmd": "true", "tty": "perhaps"})),
        "tty must be true or false"
    );
    has!(
        model.call("bash", json!({})),
        "there is no tool",
        "exec_command"
    );
}

#[test]
fn what_can_not_start_leaves_no_session() {
    let world = world!();
    world.write_program("script", "#!/no/such/interpreter\n");
    let _turn = world.turn();
    let model = &world.model;
    has!(model.exec_with("true", json!({"shell": "./script"})), "could not start", "interpreter"; not "Sandbox");
    has!(
        model.exec_with("touch marker", json!({"workdir": "mistyped"})),
        world.name("mistyped"),
        "nothing was run"
    );
    has!(model.exec(&"x".repeat(200_000)), "limit of 127 KiB");
    assert!(
        world.sessions().is_empty()
            && !world.path("marker").exists()
            && !world.path("../home/marker").exists()
    );
    let direct = world.run(&["sandbox", "--", "./script"]);
    assert_eq!(direct.code, 127);
    has!(direct.stderr, "could not start", "interpreter"; not "Sandbox");
}

#[test]
fn a_timeout_kills_and_says_so() {
    let world = world!();
    let _turn = world.turn();
    world.model.exec("true");
    has!(
        world
            .model
            .exec_with("echo begun; sleep 300", json!({"timeout_ms": 4000})),
        "exited with code 143",
        "Timed out after",
        "SIGTERM",
        "begun"
    );
    assert_eq!(world.states(), ["exited", "killed"]);
}

#[test]
fn one_call_waits_for_a_slow_command_and_a_cap_is_reported() {
    let world = world!();
    let _turn = world.turn();
    has!(
        world
            .model
            .exec_with("sleep 1; echo ok", json!({"yield_time_ms": 9_000_000})),
        "exited with code 0",
        "ok",
        "at most 600000 ms"
    );
}

#[test]
fn a_sandboxed_command_outlives_idle_threads() {
    let world = world!();
    let _turn = world.turn();
    // The runtime retires an idle thread after ten seconds.
    has!(
        world.model.exec("sleep 12; echo lived"),
        "exited with code 0",
        "lived"
    );
}

#[test]
fn the_sixty_fifth_session_is_refused_and_none_is_evicted() {
    let world = world!();
    let _turn = world.turn();
    world.model.start_calls(&vec![
        (
            "exec_command",
            json!({"cmd": "exec sleep 300", "yield_time_ms": 0})
        );
        64
    ]);
    has!(world.model.exec("true"), "64 sessions are running");
    assert_eq!(world.states(), ["running"; 64]);
}

#[test]
fn line_output_is_clean_text_since_the_last_read() {
    let world = world!();
    let _turn = world.turn();
    let model = &world.model;
    let script = r"printf '\033[31mred\033[0m\n'; printf '1%%\r50%%\r100%%\n'; printf 'a\377\000b\n'; read x; echo got $x; read x";
    for kind in ["tty", "stdin"] {
        let first = model.exec_with(script, json!({kind: true}));
        assert!(
            output_of(&first).starts_with("red\n100%\na") && !first.contains(['\x1b', '\r', '\0']),
            "{first:?}"
        );
        has!(model.type_in(session_id(&first), "more\n"), "got more"; not "red");
        assert_eq!(output_of(&model.type_in(session_id(&first), "")), "");
    }
    has!(model.exec("head -c 300000 /dev/urandom; echo; echo end"), "exited with code 0", "end"; not "\x1b");
    has!(model.open_tty("head -c 300000 /dev/urandom"), "exited with code 0"; not "\x1b");
}

#[test]
fn long_output_comes_as_head_and_tail_and_can_be_read_again() {
    let world = world!();
    let _turn = world.turn();
    let model = &world.model;
    for (id, tty) in [(1, false), (2, true)] {
        let result = model.exec_with("seq 5000", json!({"tty": tty, "max_output_tokens": 100}));
        let shown = output_of(&result)
            .lines()
            .filter(|line| line.parse::<u32>().is_ok())
            .count();
        let next: u32 = result
            .split("from_line=")
            .nth(1)
            .unwrap()
            .lines()
            .next()
            .unwrap()
            .parse()
            .unwrap();
        has!(
            result,
            "Output:\n1\n2\n",
            "\n4999\n5000\n",
            format!("\n{}\n[… {} lines", next - 1, 5000 - shown)
        );
        has!(
            model.write(id, json!({"from_line": 2500, "max_output_tokens": 50})),
            "Output:\n2500\n2501\n",
            "More with from_line=2540"
        );
        assert_eq!(
            world.run(&["logs", &id.to_string()]).stdout,
            world.shell("seq 5000")
        );
    }
}

#[test]
fn a_flood_is_capped_in_memory_and_on_disk() {
    let world = world!();
    let _turn = world.turn();
    let model = &world.model;
    let floods = [
        "yes 'a line of a build log, as long as they usually are' | head -c 60000000",
        "head -c 50000000 /dev/zero | tr '\\0' x",
    ];
    for (flood, tty) in floods
        .iter()
        .flat_map(|flood| [(flood, false), (flood, true)])
    {
        let result = model.exec_with(
            &format!("echo first; {flood}; echo; echo last; read"),
            json!({"tty": tty, "stdin": true, "wait_for": "^last"}),
        );
        assert!(result.len() < 30_000);
        has!(result, "Output:\nfirst\n", "left out", "\nlast");
        let kept: u64 = world
            .path(&format!("../perch/state/sessions/{}", session_id(&result)))
            .read_dir()
            .unwrap()
            .map(|file| file.unwrap().metadata().unwrap().len())
            .sum();
        assert!(kept < 35 << 20, "{kept}");
        for pid in [
            world.processes("perch-keeper"),
            world.processes("perch-host"),
        ]
        .concat()
        {
            let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
            let kibibytes: u64 = status
                .split("RssAnon:")
                .nth(1)
                .unwrap()
                .split_whitespace()
                .next()
                .unwrap()
                .parse()
                .unwrap();
            assert!(kibibytes < 40_000, "{status}");
        }
    }
    has!(
        world.run(&["logs", "1"]).stdout[..2 << 20],
        "first\n",
        "bytes are no longer kept"
    );
}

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
fn what_a_command_leaves_running_stays_listed_and_can_be_killed() {
    let world = world!();
    let _turn = world.turn();
    let model = &world.model;
    let leftovers = [
        "sleep 300 &",
        "setsid sleep 300 &",
        "nohup sleep 300 >/dev/null 2>&1 &",
        "while :; do echo more; sleep 0.01; done &",
    ];
    for (leftover, tty) in leftovers
        .iter()
        .flat_map(|leftover| [(leftover, false), (leftover, true)])
    {
        let result = model.exec_with(&format!("{leftover} echo hi"), json!({"tty": tty}));
        has!(
            result,
            "exited with code 0",
            "Left running with session ID",
            "hi"
        );
        assert_eq!(world.states().pop().unwrap(), "running");
        world
            .run(&["kill", &session_id(&result).to_string()])
            .passed();
        assert!(world.processes("sleep").is_empty());
    }
}

#[test]
fn killing_ends_a_tree_that_ignores_signals() {
    for world in [World::unconfined(), world!()] {
        let _turn = world.turn();
        let stubborn = "trap '' HUP TERM; (setsid sleep 301 &); echo up; sleep 302";
        let [first, _] = [false, true].map(|tty| {
            session_id(
                &world
                    .model
                    .exec_with(stubborn, json!({"wait_for": "up", "tty": tty})),
            )
        });
        until("four sleepers", || world.processes("sleep").len() == 4);
        has!(
            world.run(&["kill", &first.to_string()]).passed(),
            "Stopped session 1"
        );
        assert_eq!(
            (world.processes("sleep").len(), world.states()),
            (2, vec!["killed".to_owned(), "running".to_owned()])
        );
        world.kill("perch-keeper");
        until("the end of the second tree", || {
            world.processes("sleep").is_empty()
        });
        assert_eq!(world.states(), ["killed", "lost"]);
    }
}

#[test]
fn a_half_typed_line_is_never_run() {
    let world = world!();
    let turn = world.turn();
    let shell = session_id(&world.model.open_tty("bash --norc"));
    has!(world.model.type_in(shell, "touch marker"), "touch marker");
    world.model.say("done");
    turn.finish().passed();
    assert_eq!(world.states(), ["killed"]);
    assert!(!world.path("marker").exists());
}

#[test]
fn exec_keeps_its_sessions_only_when_asked() {
    let world = world!();
    let turn = world.start(&["exec", "--keep", "start it"]);
    world
        .model
        .exec_with("echo up; sleep 300", json!({"wait_for": "up"}));
    world.model.say("started");
    turn.finish().passed();
    let listed = &serde_json::from_str::<Value>(&world.run(&["ps", "--json"]).stdout).unwrap()[0];
    let fields =
        ["id", "command", "state", "tty", "conversation"].map(|field| listed[field].clone());
    assert_eq!(
        json!(fields),
        json!([
            1,
            "echo up; sleep 300",
            "running",
            false,
            world.conversation()
        ])
    );
    has!(world.run(&["clean"]).passed(), "Stopped session 1");
    assert_eq!(world.run(&["ps", "--json"]).stdout, "[]\n");
}

#[test]
fn the_login_shell_is_read_once_and_its_noise_is_survived() {
    needs!("zsh");
    for (shell, file) in [("bash", ".bash_profile"), ("zsh", ".zshrc")] {
        let world = world!();
        world.set_env("SHELL", find_program(shell).unwrap().display());
        world.write_program("../home/tools/mine", "#!/bin/sh\necho my tool\n");
        let start_up = "echo noise; echo x >> ~/count; export PATH=~/tools:$PATH ODD='a\n\"b'; greet() { echo \"hello $1\"; }; alias hi='greet you' printf=false\n";
        world.write(&format!("../home/{file}"), start_up);
        let _turn = world.turn();
        let model = &world.model;
        assert_eq!(
            output_of(&model.exec("mine; greet me; hi; echo \"$ODD\" $#")),
            "my tool\nhello me\nhello you\na\n\"b 0",
            "{shell}"
        );
        has!(
            model.exec_with("greet me", json!({"login": false})),
            "not found"
        );
        assert_eq!(world.read("../home/count"), "x\n");
    }
}

#[test]
fn a_start_up_file_that_hangs_is_survived() {
    let world = world!();
    world.write("../home/.bash_profile", "sleep 300\n");
    let turn = world.turn();
    has!(world.model.exec("echo works"), "works");
    until("the warning", || {
        turn.stdout().contains("start-up files ran for more than")
    });
    until("the end of the start-up file", || {
        world.processes("sleep").is_empty()
    });
}

#[test]
fn the_persistent_back_end_carries_shell_state() {
    needs!("zsh", "python3");
    for shell in ["bash", "zsh"] {
        let world = world!();
        world.set(&format!(
            "backend = \"local-persistent\"\nshell = \"{}\"",
            find_program(shell).unwrap().display()
        ));
        world.shell("mkdir sub; python3 -m venv --without-pip env");
        let _turn = world.turn();
        let model = &world.model;
        has!(
            model.exec("source env/bin/activate; cd sub; export CARRIED=yes; twice() { echo $1$1; }; exit 4"),
            "exited with code 4"
        );
        let expected = format!(
            "{}\nyes\nabab\n{}",
            world.name("sub"),
            world.name("env/bin/python")
        );
        assert_eq!(
            output_of(&model.exec("pwd; echo $CARRIED; twice ab; command -v python")),
            expected
        );
        let earlier = session_id(&model.exec_with("read", json!({"stdin": true})));
        model.exec("deactivate; unset CARRIED");
        has!(model.type_in(earlier, "\n"), "exited with code 0");
        has!(model.exec("echo \"[$CARRIED$VIRTUAL_ENV] $PATH\""), "[] /"; not "work/env/bin");
    }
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

#[test]
fn a_new_host_does_not_record_an_end_a_second_time() {
    let world = World::unconfined();
    let tty = world.tui(&[]);
    tty.enter("!echo got-$((6 * 7))");
    tty.wait_for("got-42");
    until("the end", || world.events("session_report").len() == 1);
    drop(tty);
    until("the host's exit", || {
        world.processes("perch-host").is_empty()
    });

    let _turn = world.start(&["exec", "--resume", &world.conversation(), "go on"]);
    has!(
        world.model.request().last_message(),
        "which the person ran",
        "42"
    );
    assert_eq!(world.events("session_report").len(), 1);
}
