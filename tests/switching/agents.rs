//! Named sub-agents.

use crate::has;
use crate::support::*;

#[test]
fn a_named_agent_has_its_own_prompt_model_and_tools() {
    let world = World::with_server(Server::Anthropic);
    world.write(
        ".claude/agents/checker.md",
        "---\nname: checker\ndescription: Checks: all of it\ntools: Read, Grep\nmodel: haiku\n---\nBE-STRICT",
    );
    world.write(
        "../home/.codex/agents/any.toml",
        "name = 'far'\r\ndeveloper_instructions = 'BE-BRIEF'\r\nmodel = 'gpt-5'\r\nsandbox_mode = 'read-only'",
    );
    let (turn, model) = (world.start(&["exec", "do the task"]), &world.model);
    has!(model.peek(|request| request.text()), "- checker: Checks: all of it"; not "BE-STRICT");
    has!(
        model.call("spawn_agent", json!({"task": "t", "agent": "nobody"})),
        "there is no agent",
        "checker"
    );

    model.start_calls(&[(
        "spawn_agent",
        json!({"prompt": "look", "subagent_type": "checker"}),
    )]);
    model.peek(|request| {
        assert_eq!(request.body["model"], "claude-haiku-4-5");
        assert_eq!(request.tools(), " exec_command  read_file ");
        has!(request.system, "BE-STRICT");
    });
    has!(model.exec("echo found | grep f"), "found");
    has!(model.exec("touch f"), "only plain commands that read");
    let edit = json!({"path": "f", "old_string": "", "new_string": "x"});
    has!(model.call("edit_file", edit), "don't include edit_file");
    model.say("It is fine.");
    assert_eq!(model.result(), "It is fine.");

    model.start_calls(&[("spawn_agent", json!({"task": "t", "agent": "far"}))]);
    assert_eq!(
        model.peek(|request| request.body["model"].clone()),
        "claude-sonnet-5-6"
    );
    has!(model.peek(|request| request.system.clone()), "BE-BRIEF");
    has!(model.exec("touch f"), "only plain commands that read");
    model.say("Here.");
    model.say("done");
    has!(turn.finish().stderr, "this server lists no gpt-5");
    assert!(!world.path("f").exists());
}
