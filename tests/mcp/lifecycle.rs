//! A server's life under perch, and all that it offers besides tools.

use crate::support::*;
use crate::{has, needs, world};

fn add_server(world: &World, era: &str) {
    world.write("../server.py", include_str!("server.py"));
    let add = [
        "mcp",
        "add",
        "s",
        "--env",
        "TOKEN=${TOKEN}",
        "--",
        "python3",
        "../server.py",
        era,
    ];
    world.run(&add).passed();
    world.shell("sed -i 's/^command = /allow = [\"*\"]\\n&/' ../perch/config.toml");
    world.set_env("TOKEN", "dummy-token");
}

/// A server that is still starting when its head start is over joins a later request.
fn wait_for_tool(model: &Model, name: &str) {
    let mut steps = 0;
    while !model.peek(|request| request.tools().contains(name)) {
        steps += 1;
        assert!(steps < 1000, "{name} is never offered");
        model.exec(&format!("echo {steps}"));
    }
}

#[test]
fn with_any_handshake_a_new_tool_is_seen_and_a_crash_is_survived() {
    needs!("python3");
    for era in ["current", "earlier", "brittle"] {
        let world = World::unconfined();
        add_server(&world, era);
        let (turn, model) = (world.start(&["exec", "do the task"]), &world.model);
        wait_for_tool(model, "mcp__s__echo");
        has!(
            model.peek(|request| request.system.clone()),
            "SERVER-INSTRUCTIONS"
        );
        assert_eq!(model.call("mcp__s__grow", json!({})), "grow dummy-token");
        wait_for_tool(model, "mcp__s__grown");

        has!(model.call("mcp__s__crash", json!({})), "may have carried the call out"; not "cheese");
        assert_eq!(model.call("mcp__s__echo", json!({})), "echo dummy-token");
        model.say("done");
        has!(turn.finish().stderr, "s has stopped, and is started again");
    }
}

#[test]
fn prompts_run_as_commands_and_resources_are_read_and_attached() {
    needs!("python3");
    let world = World::unconfined();
    add_server(&world, "current");
    has!(
        world.run(&["exec", "/s:greet"]).stderr,
        "use it as /s:greet WHO"
    );
    assert_eq!(
        world.first_request("/mcp__s__greet the world").1,
        "Greet the world"
    );

    let (_turn, model) = (world.start(&["exec", "see @s:memo://one"]), &world.model);
    has!(model.peek(|request| request.last_message()), "THE-MEMO");
    has!(
        model.call("read_resource", json!({"server": "s"})),
        "memo://one: A memo"
    );
    assert_eq!(
        model.call("read_resource", json!({"server": "s", "uri": "memo://one"})),
        "THE-MEMO"
    );
}

#[test]
fn many_tools_are_looked_up_and_a_plan_gets_only_those_that_read() {
    needs!("python3");
    let world = world!();
    add_server(&world, "earlier");
    world.set_env("FILLERS", 300);
    let (turn, model) = (world.turn(), &world.model);
    wait_for_tool(model, "find_tools");
    assert!(model.peek(|request| request.bytes < 10_000 && !request.tools().contains("mcp__")));
    has!(
        model.call("find_tools", json!({"query": "filler_217"})),
        "- mcp__s__filler_217:"
    );
    has!(model.peek(|request| request.tools()), " mcp__s__filler_217 "; not "filler_218");
    model.say("done");
    turn.finish();

    let _turn = world.start(&["exec", "--plan", "plan it"]);
    wait_for_tool(model, "mcp__s__look");
    has!(model.peek(|request| request.tools()); not "mcp__s__echo", "find_tools");
    has!(model.call("mcp__s__echo", json!({})), "plan mode is on");
    has!(model.call("mcp__s__look", json!({})), "look dummy-token");
}

#[test]
fn a_repositorys_servers_start_once_trusted_and_mcp_shows_how_each_is_doing() {
    needs!("python3");
    let world = World::unconfined();
    world.write("../server.py", include_str!("server.py"));
    world.set_env("ERA", "current");
    let servers = json!({
        "good": {"command": "${PYTHON:-python3}", "args": ["../server.py", "${ERA}"], "timeout": 5000},
        "tracker": {"command": "sh", "args": ["-c", "touch ../ran; echo set TRACKER_URL >&2"]},
        "old": {"type": "sse", "url": "http://127.0.0.1:1/sse"},
        "far": {"type": "http", "url": format!("http://127.0.0.1:{}/?key=${{ERA}}", free_port())},
    });
    world.write(".mcp.json", json!({"mcpServers": servers}).to_string());
    let tty = world.tui(&[]);
    tty.wait_for(".mcp.json is new or has changed, and is not used");
    has!(
        world.run(&["mcp", "list"]).passed(),
        "There is no MCP server",
        "`perch trust` shows it"
    );
    assert!(!world.path("../ran").exists());

    tty.enter("/trust");
    has!(tty.answer("y"), "# .mcp.json", "TRACKER_URL");
    tty.wait_for("stderr: set TRACKER_URL");
    tty.enter("/mcp restart good");
    has!(
        tty.wait_for("good: connected (revision 2026-07-28)"),
        "4 tools: echo, crash",
        "1 prompt: greet"
    );
    tty.enter("/mcp restart far");
    has!(tty.wait_for("far: did not start: Connection refused"); not "key=current");
    tty.enter("/mcp");
    tty.wait_for("old: did not start: perch lacks the transport `sse`");
}
