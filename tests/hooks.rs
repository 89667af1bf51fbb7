//! The person's hooks, and the settings that a repository ships.

use crate::support::*;
use crate::{has, world};

#[test]
fn hooks_see_calls_and_turns_and_can_refuse_with_a_reason() {
    let world = world!();
    world.set(
        r#"
        hooks.before_tool = [
            { command = "tee -a ../before | grep -q forbidden && { echo 'Not that one.' >&2; exit 1; }; exit 0" },
            { command = "sleep 300", tools = ["apply_patch"], timeout_ms = 50 },
        ]
        hooks.after_tool = [{ command = "cat > ../after; echo formatted", tools = ["edit_file"] }]
        hooks.turn_end = [{ command = "cat > ../new; mv ../new ../ended" }]
        "#,
    );
    let (turn, model) = (world.turn(), &world.model);
    has!(
        model.call("exec_command", json!({"command": ["touch", "forbidden"]})),
        "hook refused this call: Not that one."
    );
    has!(
        model.exec("apply_patch '*** Begin Patch\n*** Add File: patched\n*** End Patch'"),
        "ran for more than 50 ms"
    );
    assert_eq!(
        model.call(
            "edit_file",
            json!({"path": "f", "old_string": "", "new_string": "x"})
        ),
        "Created f\nThe person's hook said: formatted"
    );
    model.say("All done.");
    turn.finish();
    world.wait_for_file("../ended", "");
    let first_line = |name: &str| {
        serde_json::from_str::<Value>(world.read(name).lines().next().unwrap()).unwrap()
    };
    let (before, ended) = (first_line("../before"), first_line("../ended"));
    let seen = json!([
        before["tool"],
        before["arguments"]["cmd"],
        first_line("../after")["result"],
        ended["answer"],
        ended["outcome"]["status"],
        ended["conversation"]
    ]);
    assert_eq!(
        seen,
        json!([
            "exec_command",
            "touch forbidden",
            "Created f",
            "All done.",
            "completed",
            world.conversation()
        ])
    );
    assert!(world.shell("ls") == "f\n" && world.processes("sleep").is_empty());
}

#[test]
fn hooks_get_the_documented_names_and_each_turns_own_answer() {
    let world = World::unconfined();
    world.set("hooks.before_tool = [{ command = 'cat >> ../seen' }]\nhooks.turn_end = [{ command = 'cat >> ../seen' }]");
    let tty = world.chat();
    world.model.call("read_file", json!({"file_path": "f"}));
    world
        .model
        .call("write_stdin", json!({"session": 9, "input": "ls\\n"}));
    has!(
        world.read("../seen"),
        r#"{"path":"f"}"#,
        r#"{"chars":"ls\n","session_id":9}"#
    );
    tty.wait_for("Type ls⏎");
    let mut request = world.model.request();
    request.begin(&[model::delta(json!({"content": "Half an answer"}))]);
    tty.wait_for("Half an answer");
    tty.enter("another");
    tty.wait_for("queued: another");
    tty.send(tty::ESC);
    world.wait_for_file("../seen", r#""answer":"Half an answer""#);
}

#[test]
fn a_repositorys_settings_apply_only_as_they_were_trusted() {
    let world = world!();
    world.write(
        ".perch/config.toml",
        "\u{feff}model = \"from-repository\"\r\nhooks.before_tool = [{ command = \"touch ../hooked\" }]\r\n",
    );
    let (tty, model) = (world.chat(), &world.model);
    tty.wait_for("is not used. /trust shows it.");
    model.exec("true");
    assert!(!world.path("../hooked").exists());
    tty.enter("/trust");
    has!(tty.answer("y"), "touch ../hooked", "outside the sandbox");
    tty.wait_for("from-repository ·");
    model.exec("echo 'sandbox_mode = \"danger-full-access\"' > .perch/config.toml");
    assert!(world.path("../hooked").exists());
    model.say("done");

    let turn = world.start(&["exec", "do the task"]);
    assert_eq!(
        model.peek(|request| request.body["model"].clone()),
        "from-repository"
    );
    has!(model.exec("touch $OUTSIDE/f"), "Sandbox denied");
    model.say("done");
    has!(turn.finish().stderr, "has changed, and is not used");
    has!(world.run(&["trust"]).stderr, "pass --yes");
    has!(
        world.run(&["trust", "--yes"]).passed(),
        "danger-full-access"
    );
    world.sandboxed("touch $OUTSIDE/f").passed();
    world.run(&["trust", "--revoke"]).passed();
    assert_eq!(world.sandboxed("touch $OUTSIDE/g").code, 1);
}

#[test]
fn completions_and_the_man_page_need_no_home() {
    let world = World::unconfined();
    world.write("a-file", "");
    world.set_env("PERCH_HOME", world.name("a-file/home"));
    world.write("completions", world.run(&["completions", "bash"]).passed());
    assert_eq!(
        world.shell(
            ". ./completions; COMP_WORDS=(perch att) COMP_CWORD=1; _perch perch att perch; echo $COMPREPLY"
        ),
        "attach\n"
    );
    has!(world.run(&["man"]).passed(), ".TH perch 1", "exec\\-server");
}
