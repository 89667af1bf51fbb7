//! Each path at ten times its usual size. `PERCH_TIMES` gives another factor, to see how it grows.

use super::capped::{Capped, lines};
use crate::support::model::{delta, finish};
use crate::support::*;
use crate::{has, needs, world};

/// A row has the usual size, and what to do with a size.
macro_rules! paths {
    ($($(#[$mark:meta])* $name:ident: $usual:expr, $try:expr;)*) => {$(
        #[test]
        $(#[$mark])*
        fn $name() {
            needs!("prlimit", "python3", "git");
            let times = std::env::var("PERCH_TIMES").map_or(10, |times| times.parse().unwrap());
            let try_size: fn(&Capped, usize) = $try;
            try_size(&Capped::new(world!()), $usual * times);
        }
    )*};
}

paths! {
    #[ignore = "slow in a debug build"]
    prompt: 200_000, |world, bytes| has!(world.ask(&["--stdin", "see"], &lines(bytes)), "answered");
    #[ignore = "slow in a debug build"]
    prompt_full_of_names: 5000, |world, count| {
        let names = (0..count).map(|number| format!("@name{number} `code` "));
        has!(world.ask(&[], &String::from_iter(names)), "answered");
    };
    #[ignore = "slow in a debug build"]
    attachments: 5, |world, count| {
        world.write_many("f{}", count, &lines(4000));
        let names = (0..count).map(|number| format!("@f{number:06} "));
        has!(world.ask(&[], &String::from_iter(names)), "f000004 holds", "answered");
    };
    #[ignore = "slow in a debug build"]
    image: 1000, |world, height| {
        world.write_picture("p.png", 2000, height);
        has!(world.ask(&[], "see @p.png"), "data:image/", "answered");
    };
    #[ignore = "slow in a debug build"]
    instructions_and_skills: 20, |world, count| {
        world.write_many(".claude/rules/{}.md", count, &lines(4000));
        world.write_many(".claude/commands/c{}.md", count, &lines(4000));
        world.write_many(".agents/skills/s{}/SKILL.md", count, &lines(4000));
        has!(world.ask(&[], "hello"), "s000019", "answered");
    };
    #[ignore = "slow in a debug build"]
    settings: 300, |world, count| {
        let rules = Vec::from_iter((0..count).map(|number| format!("Bash(tool{number} run:*)")));
        world.write("../home/.claude/settings.json", json!({"permissions": {"deny": rules}}).to_string());
        world.run(&["import", "--yes"]).passed();
        has!(world.exec(&format!("tool{} run", count - 1)), "forbid");
    };

    #[ignore = "slow in a debug build"]
    read_and_edit: 500_000, |world, bytes| {
        world.write("f", lines(bytes));
        world.during_turn(|model| {
            has!(model.call("read_file", json!({"path": "f", "offset": bytes / 50})), "compute");
            let edit = |old: &str| {
                model.call("edit_file", json!({"path": "f", "old_string": old, "new_string": "x", "replace_all": true}))
            };
            has!(edit("compute"), "Changed f");
            has!(edit(&lines(2000)); not "Changed f");
        });
    };
    #[ignore = "slow in a debug build"]
    patch_of_many_hunks: 200, |world, count| {
        let text = lines(count * 410);
        world.write("f", &text);
        let hunks = text.lines().step_by(10).map(|line| format!("@@\n-{line}\n+changed\n"));
        has!(patch(world, format!("*** Update File: f\n{}", String::from_iter(hunks))), "Changed f");
    };
    #[ignore = "slow in a debug build"]
    patch_of_many_files: 100, |world, count| {
        let files = (0..count).map(|number| format!("*** Add File: new/{number}\n+text\n"));
        has!(patch(world, files.collect()), "new/0");
    };
    #[ignore = "slow in a debug build"]
    output: 5_000_000, |world, bytes| flood(world, "seq -f 'error %.0f: no' 1e9", bytes);
    #[ignore = "slow in a debug build"]
    output_on_one_line: 5_000_000, |world, bytes| flood(world, "tr '\\0' x < /dev/zero", bytes);
    #[ignore = "slow in a debug build"]
    script: 500, |world, count| {
        world.set("rules.forbid = ['rm']");
        has!(world.exec(&"true a && :\n".repeat(count)), "code 0");
    };
    git_config_with_a_long_header: 3000, |world, count| {
        let config = format!("[{}]\n{}", "a".repeat(count), "b\n".repeat(count));
        has!(world.replace_git_config(config), "Sandbox denied"; not "replaced");
    };
    #[ignore = "slow in a debug build"]
    many_calls: 20, |world, count| {
        world.write("f", lines(4000));
        world.during_turn(|model| {
            let read = |line| ("read_file", json!({"path": "f", "limit": line}));
            model.start_calls(&Vec::from_iter((1..=count).map(read)));
            assert_eq!(model.peek(|request| request.results().len()), count);
        });
    };

    #[ignore = "slow in a debug build"]
    reply: 40_000, |world, bytes| stream(world, &"Some *words* of a reply.\n\n- `one`\n- two\n\n".repeat(bytes / 42));
    #[ignore = "slow in a debug build"]
    reply_of_code: 40_000, |world, bytes| stream(world, &format!("```rust\n{}\n```", lines(bytes)));
    #[ignore = "slow in a debug build"]
    reply_of_a_table: 500, |world, rows| {
        let head = format!("|{}|", "a long title ".repeat(rows)) + &"b|".repeat(29);
        stream(world, &format!("{head}\n|{}\n{}", "-|".repeat(30), "|c|d|\n".repeat(rows)));
    };
    #[ignore = "slow in a debug build"]
    call_in_small_pieces: 40_000, |world, bytes| {
        let arguments = json!({"path": "f", "old_string": "", "new_string": lines(bytes)}).to_string();
        let piece = |function| delta(json!({"tool_calls": [{"index": 0, "id": "c", "function": function}]}));
        let mut events = vec![piece(json!({"name": "edit_file"}))];
        events.extend(pieces(&arguments).map(|text| piece(json!({"arguments": text}))));
        events.push(finish("tool_calls"));
        world.during_turn(|model| model.request().begin(&events));
        assert_eq!(world.read("f").len(), bytes);
    };
    #[ignore = "slow in a debug build"]
    mcp_tools: 200, |world, count| {
        world.add_server(count, 0);
        has!(world.call_server(), "look");
    };
    #[ignore = "slow in a debug build"]
    mcp_result: 1_500_000, |world, bytes| {
        world.add_server(0, bytes);
        has!(world.call_server(), "bytes left out");
    };
    #[ignore = "slow in a debug build"]
    page: 2000, |world, count| {
        let row = "<tr><td><a href=next>A <b>link</b></a><td><ul><li>An item</ul>";
        has!(world.fetch("text/html", format!("<table><tr><th>A<th>B{}", row.repeat(count))), "page 1 of");
    };
    page_of_deep_quotes: 2000, |world, count| {
        has!(world.fetch("text/html", "<blockquote>".repeat(500) + &"<p>x".repeat(count)), "too long as text");
    };
    page_with_one_long_cell: 3000, |world, count| {
        let page = format!("<table><tr><th>{}{}", "x".repeat(count), "<tr><td>y".repeat(count / 10));
        has!(world.fetch("text/html", page), "page 1 of");
    };
    page_of_unclosed_tags: 20_000, |world, count| has!(world.fetch("text/html", "<div>".repeat(count)), "512 deep");

    #[ignore = "slow in a debug build"]
    diff_and_undo_of_many_files: 500, |world, count| {
        world.write_many("src/{}", count, &lines(2000));
        review_and_undo(world, count);
    };
    #[ignore = "slow in a debug build"]
    diff_and_undo_of_large_files: 400_000, |world, bytes| {
        world.write_many("src/{}", 3, &lines(bytes));
        review_and_undo(world, 3);
    };
    #[ignore = "slow in a debug build"]
    worktree: 300, |world, count| {
        world.write_many("src/{}", count, &lines(2000));
        world.make_repository();
        let turn = world.start(&["exec", "--worktree", "w", "do the task"]);
        has!(world.model.exec(CHANGE_ALL), "code 0");
        world.model.say("done");
        turn.finish();
        let applied = world.run(&["apply", "--yes", &world.conversation()]);
        has!(applied.passed(), format!("Applied {count} files"));
    };
    #[ignore = "slow in a debug build"]
    long_conversation: 50, |world, steps| {
        world.set("context_window = 128000");
        world.during_turn(|model| {
            for step in 0..steps {
                model.exec(&format!("echo step {step}"));
            }
        });
        let id = world.conversation();
        has!(world.run(&["export", &id]).passed(), format!("step {}", steps - 1));
        world.tui(&["resume", &id]).wait_for("done");
    };
    #[ignore = "slow in a debug build"]
    board: 10, |world, count| {
        for number in 0..count {
            world.ask(&[], &format!("task {number}"));
        }
        Tty::spawn(world.perch(&["board"]), 40, 110).wait_for(&format!("task {}", count - 1));
    };
}

const CHANGE_ALL: &str = "find src -type f | xargs sed -i s/compute/changed/";

fn patch(world: &Capped, body: String) -> String {
    let patch = format!("*** Begin Patch\n{body}*** End Patch");
    world.call("apply_patch", json!({"patch": patch}))
}

fn flood(world: &Capped, source: &str, bytes: usize) {
    world.during_turn(|model| {
        for (session, tty) in [(1, false), (2, true)] {
            let command = format!("{source} | head -c {bytes}; echo THE-END");
            has!(
                model.exec_with(&command, json!({"tty": tty})),
                "Output cut",
                "THE-END"
            );
            has!(
                model.write(session, json!({"search": "THE.END"})),
                "THE-END"
            );
        }
    });
    has!(world.run(&["logs", "1"]).stdout, "THE-END");
}

/// Of about a token each.
fn pieces(text: &str) -> impl Iterator<Item = &str> {
    let chunks = text.as_bytes().chunks(5);
    chunks.map(|chunk| str::from_utf8(chunk).unwrap())
}

fn stream(world: &Capped, reply: &str) {
    let tty = world.tui(&["do the task"]);
    let reply = format!("{reply}\n\nTHE-END");
    let events = pieces(&reply).map(|text| delta(json!({"content": text})));
    let events = Vec::from_iter(events.chain([finish("stop")]));
    world.model.request().begin(&events);
    tty.wait_for("THE-END");
}

fn review_and_undo(world: &Capped, files: usize) {
    let before = world.shell("cat src/* | cksum");
    has!(world.exec(CHANGE_ALL), "code 0");
    let tty = world.tui(&["--continue"]);
    tty.enter("/diff");
    tty.wait_for(&format!("❯{files} files"));
    assert_eq!(world.run(&["undo", "--yes"]).code, 0);
    assert_eq!(world.shell("cat src/* | cksum"), before);
}
