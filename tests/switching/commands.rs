//! Markdown commands and skills, as `/name arguments`.

use crate::has;
use crate::support::*;

#[test]
fn commands_and_skills_of_both_agents_run_in_exec() {
    let world = World::unconfined();
    let description = "It is long. ".repeat(40) + "THE-END";
    for (name, text) in [
        (
            ".claude/commands/fix.md",
            "---\r\nallowed-tools: Bash(git:*)\r\n---\r\nFix $1 in $2. @NOTES @../outside/f",
        ),
        (".claude/commands/git/log.md", "Sum up: !`git log`"),
        (".claude/commands/own.md", "SHADOWED"),
        ("../perch/commands/own.md", "Own: $ARGUMENTS"),
        ("../home/.codex/prompts/draft.md", "Draft $TITLE"),
        (".codex/prompts/sync.md", "SYNC"),
        (".codex/skills/group/inner/SKILL.md", "INNER"),
        (".codex/skills/.system/bundled/SKILL.md", "BUNDLED"),
        (".claude/skills/loose.md", "LOOSE"),
        (".claude/settings.json", "{}"),
        ("NOTES", "THE-NOTES"),
        ("../outside/f", "OUTSIDE"),
        (
            ".claude/skills/long/SKILL.md",
            &format!("---\ndescription: {description}\n---\nSTEPS $ARGUMENTS"),
        ),
        (
            ".claude/skills/deploy/SKILL.md",
            "---\ndescription: Ships.\ndisable-model-invocation: true\n---\nSHIP",
        ),
    ] {
        world.write(name, text);
    }

    let (system, message, _) = world.first_request("/fix 12 'the parser'");
    has!(system, description; not "deploy", "bundled");
    has!(message, "Fix 12 in the parser.", "THE-NOTES"; not "allowed-tools", "OUTSIDE");
    assert_eq!(
        world.events("user_message")[0]["text"],
        "/fix 12 'the parser'"
    );
    for (typed, expected) in [
        ("/own a b", "Own: a b"),
        ("/git:log", "Run those first"),
        ("/prompts:draft TITLE='a b'", "Draft a b"),
        ("/sync", "SYNC"),
        ("/inner", "INNER"),
        ("/long x", "STEPS x"),
        ("/deploy", ".claude/skills/deploy.\n\nSHIP"),
        ("/review main", "as the change: \"main\""),
        ("/init", "Write an AGENTS.md"),
        ("/unknown words", "/unknown words"),
    ] {
        has!(world.first_request(typed).1, expected);
    }
    has!(
        world.run(&["exec", "/context"]).stdout,
        "/own /draft",
        "fix.md is used without its `allowed-tools`",
        "SKILL.md is kept from the model",
        "loose.md is not used: a skill is a folder",
        "settings.json is read only by `perch import`",
        "commands/own.md is not used"
    );
}

#[test]
fn the_interface_offers_a_command_as_soon_as_it_is_written() {
    let world = World::unconfined();
    let tty = world.tui(&[]);
    world.write(".claude/commands/status.md", "Clashes.");
    world.write(
        ".claude/commands/ship.md",
        "---\ndescription: Ships it\nargument-hint: [where]\n---\nShip to $1.",
    );
    tty.send("/s");
    has!(tty.wait_for("Ships it"), "/ship [where]", "/prompts:status");
    tty.send("hi\tmars\r");
    assert_eq!(
        world.model.peek(|request| request.last_message()),
        "Ship to mars."
    );
    world.model.say("Shipped.");
    has!(tty.wait_for("Shipped."), "› /ship mars"; not "Ship to");

    tty.send("/nothing here\r");
    tty.wait_for("There is no command /nothing");
    tty.wait_for("› /nothing here");
    assert!(!world.model.has_request());
}
