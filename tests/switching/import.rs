//! `perch import`, and the hooks that it brings.

use crate::support::*;
use crate::{has, world};

fn hook(matcher: &str, command: &str) -> Value {
    json!({"matcher": matcher, "hooks": [{"type": "command", "command": command}]})
}

#[test]
fn import_shows_asks_carries_over_and_names_the_rest() {
    let world = world!();
    let servers = json!({
        "issues": {"type": "stdio", "command": "true", "env": {"API_TOKEN": "dummy-literal"}},
        "db": {"command": "true", "args": ["--api-key", "dummy-a", "--token=dummy-b"], "env": {"DB": "postgres://u:dummy-c@db/x"}},
        "old": {"type": "sse", "url": "http://127.0.0.1:1/sse"},
    });
    let state = json!({"oauthAccount": {"token": "dummy-sign-in"}, "mcpServers": servers});
    world.write("../home/.claude.json", state.to_string());
    let settings = json!({
        "permissions": {
            "allow": ["Bash(npm test:*)", "Bash(make)", "mcp__issues__search", "mcp__db"],
            "deny": ["Bash(git push *)", "Edit(./Cargo.lock)", "mcp__db__drop_*"],
        },
        "hooks": {"SessionStart": [hook("", "true")]},
        "env": {"ANTHROPIC_AUTH_TOKEN": "dummy-sign-in"},
    });
    world.write(
        "../home/.claude/settings.json",
        format!("\u{feff}{settings}\r\n"),
    );
    world.write(
        ".claude/settings.json",
        r#"{"permissions": {"deny": ["Bash(touch:*)"]}}"#,
    );
    world.write(".claude/settings.local.json", "{broken");
    world.write("../home/.codex/auth.json", r#"{"token": "dummy-sign-in"}"#);
    world.write(
        "../home/.codex/config.toml",
        "model = 'x'\n[mcp_servers.docs]\ncommand = 'true'\nstartup_timeout_ms = 1500\nrequired = true",
    );
    world.write(
        "../home/.codex/rules/default.rules",
        "# prefix_rule(pattern = ['no'])\nprefix_rule(\n  pattern = ['gh', ['pr', \"issue\"]],\n  decision = \"prompt\",\n)\nprefix_rule(pattern = NAMED)\n\
         prefix_rule(\n  # pattern = ['a'],\n  pattern = ['a', 'b'], justification = 'see #1, decision = \"allow\"', decision = 'forbidden')",
    );
    let theirs = || world.shell("find ../home/.c* .claude -type f | sort | xargs cat");
    let (before, own) = (theirs(), world.read("../perch/config.toml"));

    let shown = world.run(&["import"]);
    has!(shown.stderr, "pass --yes");
    assert_eq!(world.read("../perch/config.toml"), own);
    has!(
        shown.stdout,
        "[mcp_servers.issues]",
        "the server old: perch has only stdio",
        "allow Bash(make): a rule of perch's would allow more",
        "deny Edit(./Cargo.lock): perch has no such rule",
        "a SessionStart hook: ",
        "required of the server docs",
        "rule 2: ",
        "all of it: it is not JSON";
        not "dummy-"
    );

    world.run(&["import", "--yes"]).passed();
    let now = world.read("../perch/config.toml");
    has!(now, "dummy-literal", "startup_timeout_sec = 2", "allow = [\"search\"]"; not "dummy-sign-in", "touch", "\"*\"");
    let rules = &now.parse::<toml::Table>().unwrap()["rules"];
    assert_eq!(
        json!(rules),
        json!({"allow": ["npm test"], "ask": ["gh pr", "gh issue"], "forbid": ["a b", "git push"]})
    );
    assert_eq!(theirs(), before);
    has!(world.run(&["import"]).passed(), "nothing new");

    let _turn = world.turn();
    has!(world.model.exec("touch f"), "rules forbid");
}

#[test]
fn a_repositorys_guards_hold_for_a_workspace_below_its_root() {
    let world = world!();
    let guard = hook("Write", "\"$CLAUDE_PROJECT_DIR\"/.claude/guard");
    let settings =
        json!({"permissions": {"deny": ["Read(./.env)"]}, "hooks": {"PreToolUse": [guard]}});
    world.write(".claude/settings.json", settings.to_string());
    world.write_program(".claude/guard", "#!/bin/sh\necho Guarded. >&2; exit 2");
    world.write(".env", "dummy-secret");
    world.write(".git/HEAD", "ref: refs/heads/main");
    world.write("sub/f", "");
    world.run(&["-C", "sub", "import", "--yes"]).passed();

    let (_turn, model) = (world.start(&["-C", "sub", "exec", "go"]), &world.model);
    has!(model.exec("cat ../.env; echo over"), "over"; not "dummy-secret");
    let edit = json!({"path": "g", "old_string": "", "new_string": "x"});
    has!(model.call("edit_file", edit), "Guarded.");
}

#[test]
fn an_imported_hook_reads_and_answers_as_it_did_for_its_own_agent() {
    let world = World::unconfined();
    let deny = json!({"hookSpecificOutput": {"permissionDecision": "deny", "permissionDecisionReason": "Not that file."}});
    let hooks = json!({
        "PreToolUse": [
            hook("Bash", "tee \"$CLAUDE_PROJECT_DIR/../bash\" | grep -q 'rm -rf' && { echo No removing. >&2; exit 2; }; exit 1"),
            hook("Edit|Write", &format!("grep -q '\"file_path\":\"/[^\"]*/locked\"' && echo '{deny}'; true")),
        ],
        "PostToolUse": [hook("Write", "echo unheard; echo Lint fails. >&2; exit 2")],
        "Stop": [hook("", "cat > ../new; mv ../new ../stop")],
    });
    world.write(
        "../home/.claude/settings.json",
        json!({"hooks": hooks}).to_string(),
    );
    let of_codex = json!({"hooks": {"PreToolUse": [hook("^apply_patch$", "cat > ../patch")]}});
    world.write("../home/.codex/hooks.json", of_codex.to_string());
    world.run(&["import", "--yes"]).passed();

    let (turn, model) = (world.start(&["exec", "do the task"]), &world.model);
    has!(
        model.exec("rm -rf x"),
        "hook refused this call: No removing."
    );
    has!(model.exec("echo ran"), "Output:\nran");
    has!(
        world.read("../bash"),
        r#""hook_event_name":"PreToolUse","tool_name":"Bash","tool_input":{"command":"echo ran"}"#
    );

    let patch = "*** Begin Patch\n*** Add File: free\n+x\n*** Add File: locked\n+x\n*** End Patch";
    has!(
        model.call("apply_patch", json!({"patch": patch})),
        "Not that file."
    );
    let written = model.call(
        "edit_file",
        json!({"path": "free", "old_string": "", "new_string": "x"}),
    );
    assert_eq!(written, "Created free\nThe person's hook said: Lint fails.");
    has!(
        world.read("../patch"),
        r#""tool_name":"apply_patch""#,
        "*** Add File: free"
    );
    model.say("All done.");
    has!(turn.finish().stderr, "before_tool hook failed");
    world.wait_for_file("../stop", r#""last_assistant_message":"All done.""#);
}
