//! Instruction files, their imports, and rules.

use crate::support::*;
use crate::{has, world};

fn write_all(world: &World, files: &[(&str, &str)]) {
    for (name, text) in files {
        world.write(name, text);
    }
}

#[test]
fn both_agents_files_are_read_and_context_names_what_is_not() {
    let world = World::unconfined();
    write_all(
        &world,
        &[
            ("../home/.codex/AGENTS.md", "OF-CODEX"),
            ("../home/.claude/CLAUDE.md", "OF-CLAUDE"),
            ("../home/.claude/rules/own.md", "OWN-RULE"),
            (
                "AGENTS.override.md",
                "OVERRIDE @./docs/a.md `@docs/quoted.md` @./gone.md @types/node",
            ),
            ("AGENTS.md", "OVERRIDDEN"),
            ("docs/a.md", "\u{feff}IMPORTED @b.md\r\n"),
            ("docs/b.md", "DEEPER @a.md"),
            ("docs/quoted.md", "QUOTED"),
            (".claude/claude.md", "IN-DOT-CLAUDE"),
            ("CLAUDE.local.md", "LOCAL"),
            (
                ".claude/rules/deep/always.MD",
                "---\r\nauthor: x\r\n---\r\nALWAYS",
            ),
            (".claude/rules/api.md", "---\npaths: api/**\n---\nSCOPED"),
        ],
    );
    let (system, ..) = world.first_request("hello");
    let order = [
        "OF-CODEX",
        "OWN-RULE",
        "OVERRIDE",
        "IMPORTED",
        "DEEPER",
        "IN-DOT-CLAUDE",
        "ALWAYS",
        "LOCAL",
    ];
    assert!(order.map(|word| system.find(word).expect(word)).is_sorted());
    assert_eq!(system.matches("IMPORTED").count(), 1);
    has!(system; not "OF-CLAUDE", "OVERRIDDEN", "QUOTED", "SCOPED", "author");

    has!(
        world.run(&["exec", "/context"]).passed(),
        world.name("docs/b.md"),
        "api.md, for api/**",
        format!("AGENTS.md is not used: {} takes its place", world.name("AGENTS.override.md")),
        ".claude/CLAUDE.md is not used: ",
        "imports ./gone.md, which is no file";
        not "types/node"
    );

    world.write("../perch/AGENTS.md", "OF-PERCH");
    world.shell("rm AGENTS.override.md; echo '@AGENTS.md ADDED' > CLAUDE.md");
    has!(world.first_request("hello").0, "OF-PERCH", "OVERRIDDEN", "ADDED"; not "OF-CODEX");
}

#[test]
fn an_import_leaves_the_repository_only_once_trusted_and_never_reaches_a_secret() {
    // With no sandbox, what one would hide is hidden all the same.
    for world in [World::unconfined(), world!()] {
        write_all(
            &world,
            &[
                (
                    "CLAUDE.md",
                    "@../outside/a.md @link.md @~/.aws/credentials @../perch/config.toml",
                ),
                ("../outside/a.md", "OUTSIDE"),
                ("../outside/b.md", "LINKED"),
                ("../outside/c.md", "LATER"),
                ("../home/.aws/credentials", "SECRET"),
            ],
        );
        world.shell("ln -s ../outside/b.md link.md");
        let (system, _, ran) = world.first_request("hello");
        has!(system; not "OUTSIDE", "LINKED", "SECRET", "mock-model");
        has!(
            ran.stderr,
            "a.md is not used: the repository names it, and it is outside",
            "credentials is not used"
        );

        has!(world.run(&["trust", "--yes"]).passed(), "outside/a.md", "outside/b.md"; not ".aws");
        world.shell("echo ' @../outside/c.md' >> CLAUDE.md");
        has!(world.first_request("hello").0, "OUTSIDE", "LINKED"; not "LATER", "SECRET", "mock-model");

        world.run(&["trust", "--revoke"]).passed();
        has!(world.first_request("hello").0; not "OUTSIDE");
    }
}

#[test]
fn a_folders_instructions_and_a_files_rules_arrive_once_when_they_are_touched() {
    let world = World::unconfined();
    write_all(
        &world,
        &[
            ("api/CLAUDE.md", "OF-API"),
            ("api/v1/AGENTS.md", "OF-V1"),
            ("api/v1/a.rs", ""),
            ("web/AGENTS.md", "OF-WEB"),
            ("cli/AGENTS.md", "OF-CLI"),
            ("node_modules/x/AGENTS.md", "OF-A-DEPENDENCY"),
            (
                ".claude/rules/sql.md",
                "---\npaths:\n  - \"**/*.sql\"\n---\nFOR-SQL",
            ),
        ],
    );
    let (turn, model) = (world.turn(), &world.model);
    let sent = || model.peek(|request| request.text());
    model.exec("cat node_modules/x/AGENTS.md > /dev/null");
    has!(sent(); not "OF-API", "OF-A-DEPENDENCY");
    model.call("read_file", json!({"path": "api/v1/a.rs"}));
    has!(sent(), "OF-API", "OF-V1"; not "OF-WEB", "FOR-SQL");
    model.exec("cd web && ls");
    has!(sent(), "OF-WEB"; not "OF-CLI");
    model.call(
        "apply_patch",
        json!({"patch": "*** Begin Patch\n*** Add File: cli/new/a.sql\n+x\n*** End Patch"}),
    );
    has!(sent(), "OF-CLI", "FOR-SQL");
    model.say("done");
    turn.finish();

    until("the host's exit", || {
        world.processes("perch-host").is_empty()
    });
    let _turn = world.start(&["--continue", "-p", "again"]);
    model.exec("ls api");
    assert_eq!(sent().matches("OF-API").count(), 1);
}

#[test]
fn a_file_that_a_message_names_goes_with_it_unless_it_is_secret_or_came_on_stdin() {
    let world = world!();
    write_all(
        &world,
        &[
            ("src/main.js", "THE-CODE"),
            ("other", "OTHER"),
            ("../home/.netrc", "SECRET"),
        ],
    );
    let arguments = ["-p", "explain @src/main.js, @~/.netrc and @nobody"];
    let turn = world::Running::with_input(&mut world.perch(&arguments), b"piped @other");
    has!(
        world.model.peek(|request| request.last_message()),
        "src/main.js holds:\n```\nTHE-CODE\n```",
        "piped @other";
        not "SECRET", "OTHER"
    );
    world.model.say("It is code.");
    let ran = turn.finish();
    assert_eq!(ran.stdout, "It is code.\n");
    has!(ran.stderr, ".netrc is not attached");
}
