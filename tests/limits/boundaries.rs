//! Each stated limit, at its number and at one more.

use super::capped::{Capped, lines, padded};
use crate::approvals::escalated;
use crate::support::model::{delta, finish};
use crate::support::*;
use crate::{has, needs, world};

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

/// A row has the limit, what shows that it was kept to, what is said past it, and how to try a size.
macro_rules! boundaries {
    ($($(#[$mark:meta])* $name:ident: $limit:expr, $within:expr, $past:expr, $try:expr;)*) => {$(
        #[test]
        $(#[$mark])*
        fn $name() {
            needs!("prlimit", "python3", "git");
            let try_size: fn(&Capped, usize) -> String = $try;
            let world = Capped::new(world!());
            // The few rows that need the sandbox turn it on.
            world.set("sandbox_mode = 'danger-full-access'\ncheckpoints = false");
            has!(try_size(&world, $limit), $within; not $past);
            has!(try_size(&world, $limit + 1), $past);
        }
    )*};
}

boundaries! {
    #[ignore = "slow in a debug build"]
    prompt: 8 * MIB, "answered", "limit of 8 MiB", |world, bytes| world.ask(&[], &"x".repeat(bytes));
    #[ignore = "slow in a debug build"]
    prompt_that_json_makes_six_times_as_long: 8 * MIB, "answered", "limit of 8 MiB",
        |world, bytes| world.ask(&[], &"\x01".repeat(bytes));
    #[ignore = "slow in a debug build"]
    prompt_with_a_file: 63 * MIB / 12 / KIB - 1, "exported", "limit of 63 MiB", |world, kib| {
        world.write("f", "text");
        let said = world.ask(&[], &padded("@f ", "\x01", kib * KIB));
        let is_whole = json!(world.events("assistant")).to_string().contains("answered");
        if is_whole && said.contains("answered") { "exported".to_owned() } else { said }
    };
    #[ignore = "slow in a debug build"]
    draft: 2 * MIB, " lines", "limit of 2 MiB", paste;
    settings: MIB, "answered", "limit of 1 MiB", |world, bytes| {
        let file = "../perch/config.toml";
        world.write(file, padded(&world.read(file), "#", bytes));
        world.ask(&[], "hello")
    };
    servers_file: MIB, "listed", "limit of 1 MiB", |world, bytes| {
        world.write(".mcp.json", padded(r#"{"mcpServers": {"listed": {"command": "true"}}}"#, " ", bytes));
        let ran = world.run(&["trust"]);
        ran.stdout + &ran.stderr
    };
    output_schema: 256 * KIB, "answered", "limit of 256 KiB", |world, bytes| {
        world.write("schema", padded(r#"{"type": "string"}"#, " ", bytes));
        world.ask(&["--output-schema", "schema"], "hello")
    };

    instructions: 128 * KIB, "THE-RULE", "limit of 128 KiB", |world, bytes| {
        world.write("AGENTS.md", padded("THE-RULE", "x", bytes));
        world.ask(&[], "hello")
    };
    #[ignore = "slow in a debug build"]
    instructions_together: 128, "answered", "limit of 16 MiB", |world, count| {
        world.write_many(".claude/rules/{}.md", count, &"x".repeat(128 * KIB));
        world.ask(&[], "hello")
    };
    imports: 5, "THE-RULE", "only 5 deep", |world, depth| {
        world.write("AGENTS.md", "@1.md");
        for level in 1..depth {
            world.write(&format!("{level}.md"), format!("@{}.md", level + 1));
        }
        world.write(&format!("{depth}.md"), "THE-RULE");
        world.ask(&[], "hello")
    };
    #[ignore = "slow in a debug build"]
    files_in_a_folder: 2000, "answered", "over 2000 files", |world, count| {
        world.write_many(".claude/rules/{}.md", count, "A rule.");
        world.ask(&[], "hello")
    };
    #[ignore = "slow in a debug build"]
    skills: 100, "s000099", "limit of 100", |world, count| {
        world.write_many(".agents/skills/s{}/SKILL.md", count, "A skill.");
        world.ask(&[], "hello")
    };
    description: 1536, "éé", "é…", |world, chars| {
        let skill = format!("---\ndescription: {}\n---\n", "é".repeat(chars));
        world.write(".agents/skills/s/SKILL.md", skill);
        world.ask(&[], "hello")
    };

    attached_file: 128 * KIB, "f holds", "limit of 128 KiB", |world, bytes| {
        world.write("f", lines(bytes));
        world.ask(&[], "see @f")
    };
    attached_together: 200 * KIB, "g holds", "g is too long to attach", |world, bytes| {
        world.write("f", lines(100 * KIB));
        world.write("g", lines(bytes - 100 * KIB));
        world.ask(&[], "see @f @g")
    };
    attached_files: 50, "f000049 holds", "limit of 50", |world, count| {
        world.write_many("f{}", count, "text");
        let twice = (0..count).map(|number| format!("@f{number:06} ").repeat(2));
        world.ask(&[], &String::from_iter(twice))
    };
    #[ignore = "slow in a debug build"]
    image_file: 16 * MIB, "image/png", "limit of 16 MiB", padded_image;
    #[ignore = "slow in a debug build"]
    image_as_sent: 3750 * KIB, "as it was", "made again", |world, bytes| {
        let is_whole = padded_image(world, bytes).len() > bytes;
        if is_whole { "as it was" } else { "made again" }.to_owned()
    };
    image_side: 2000, "as it was", "made again", |world, pixels| {
        world.write_picture("p.png", pixels, 2);
        let is_whole = world.ask(&[], "see @p.png").contains(&world.shell("base64 -w0 p.png"));
        if is_whole { "as it was" } else { "made again" }.to_owned()
    };

    #[ignore = "slow in a debug build"]
    file_that_is_read: 16 * MIB, "1\tlet", "limit of 16 MiB", |world, bytes| read(world, lines(bytes));
    #[ignore = "slow in a debug build"]
    file_that_is_edited: 16 * MIB, "Changed f", "limit of 16 MiB", |world, bytes| {
        world.write("f", lines(bytes));
        world.call("edit_file", json!({"path": "f", "old_string": "_00000007", "new_string": "_seventh_"}))
    };
    diff_of_a_file: 256 * KIB, "xEND", "left out", |world, bytes| {
        create_with_diff_of(world, bytes);
        world.run(&["export", "--format", "jsonl", &world.conversation()]).passed()
    };
    #[ignore = "slow in a debug build"]
    diff_for_a_card: 2 * MIB, "approv", "limit of 2 MiB", |world, bytes| {
        world.set("approval_policy = 'untrusted'");
        create_with_diff_of(world, bytes)
    };
    lines_of_a_read: 2000, "2000\tx", "offset=2001", |world, count| read(world, "x\n".repeat(count));
    line_of_a_read: 2000, "1\tx", "1 more bytes", |world, bytes| read(world, "x".repeat(bytes));
    command: 127 * KIB, "code 0", "limit of 127 KiB", |world, bytes| world.exec(&padded("true #", "x", bytes));
    output: 6000 * 4, "code 0", "Output cut", |world, bytes| {
        world.write("f", lines(bytes));
        world.exec("cat f")
    };
    #[ignore = "slow in a debug build"]
    output_that_is_asked_for: 50_000 * 4, "code 0", "Output cut", |world, bytes| {
        world.write("f", lines(bytes));
        world.call("exec_command", json!({"cmd": "cat f", "max_output_tokens": 1e9}))
    };
    #[ignore = "slow in a debug build"]
    tokens_of_a_read: 20_000 * 4, "1\tx", "more bytes", |world, bytes| {
        world.write("f", "x".repeat(bytes));
        world.call("read_file", json!({"path": "f", "limit": 1}))
    };
    #[ignore = "slow in a debug build"]
    screen_rows: 500, "as asked", "clamped", |world, rows| screen(world, rows, 80);
    #[ignore = "slow in a debug build"]
    screen_columns: 1000, "as asked", "clamped", |world, columns| screen(world, 24, columns);
    hook: 8 * KIB, "xEND", "xEN\n", |world, bytes| {
        world.write("said", "x".repeat(bytes - 3) + "END");
        world.set("hooks.before_tool = [{ command = 'cat said; false' }]");
        world.exec("true") + "\n"
    };
    server_instructions: 4 * KIB, "xxxx", "1 bytes left out", |world, bytes| {
        world.add_server_with(0, 0, &"x".repeat(bytes));
        world.ask(&[], "hello")
    };
    request_to_review: 48 * KIB, "judge", "not reviewed", |world, bytes| {
        world.set("sandbox_mode = 'workspace-write'\nreview = 'on'\nreview_model = 'judge'");
        world.during_turn(|model| {
            model.start_calls(&[escalated(&padded("true #", "x", bytes))]);
            if model.peek(|request| !request.results().is_empty()) {
                return "not reviewed".to_owned();
            }
            let asked = model.peek(model::Request::text);
            model.say(r#"{"allow": false, "reason": "No."}"#);
            asked
        })
    };
    // The pipe itself holds 64 KiB.
    #[ignore = "slow in a debug build"]
    unread_input: 4 * MIB + 64 * KIB - 1, "queued", "not sent", |world, bytes| {
        world.during_turn(|model| {
            let started = model.exec_with("sleep 1000", json!({"stdin": true, "yield_time_ms": 0}));
            let send = |chars| model.write(session_id(&started), json!({"chars": chars, "yield_time_ms": 0}));
            send("x".repeat(bytes));
            send("x".to_owned())
        })
    };
    // In KiB and one short, since these limits count the few bytes around the text too.
    #[ignore = "slow in a debug build"]
    mcp_result: 16 * KIB - 1, "bytes left out", "16777216 bytes", |world, kib| {
        world.add_server(0, kib * KIB);
        world.call_server()
    };
    #[ignore = "slow in a debug build"]
    diff_of_an_apply: 2 * KIB - 1, "+xxxx", "only its files are listed", |world, kib| {
        if !world.path(".git").exists() {
            world.make_repository();
        }
        let name = format!("w{kib}");
        let turn = world.start(&["exec", "--worktree", &name, "do the task"]);
        world.model.exec(&format!("head -c {kib}K /dev/zero | tr '\\0' x > f"));
        world.model.say("done");
        turn.finish();
        world.run(&["apply", &name]).stdout
    };
    #[ignore = "slow in a debug build"]
    reply: 16 * KIB - 1, "exit 0", "limit of 16 MiB", |world, kib| {
        let turn = world.start(&["exec", "hello"]);
        let piece = delta(json!({"content": "x".repeat(kib * KIB / 2)}));
        world.model.request().begin(&[piece.clone(), piece, finish("stop")]);
        let ran = turn.finish();
        format!("exit {}: {}", ran.code, ran.stderr)
    };

    #[ignore = "slow in a debug build"]
    page: 5 * MIB, "THE-PAGE", "limit of 5 MiB",
        |world, bytes| world.fetch("text/html", padded("THE-PAGE<!--", "x", bytes));
    #[ignore = "slow in a debug build"]
    page_as_text: 2 * MIB, "page 1 of", "limit of 2 MiB", |world, bytes| world.fetch("text/plain", lines(bytes));
    // `html`, `body` and the text are levels too.
    page_depth: 512, "THE-PAGE", "more than 512 deep",
        |world, depth| world.fetch("text/html", "<div>".repeat(depth - 3) + "THE-PAGE");
    redirects: 10, "THE-PAGE", "more than 10 times", redirected;

    receipts: 6, "000005/new", "and 1 more", |world, count| {
        world.write_many("../outside/{}/f", count, "");
        world.sandboxed("for folder in $OUTSIDE/*; do touch $folder/new; done 2>&-")
    };
    ports: 16, "all listed", "16 listed", |world, count| {
        world.set("sandbox_mode = 'workspace-write'");
        world.write("listen.py", format!("import socket\nall = [socket.create_server(('127.0.0.1', 0)) for _ in range({count})]\ninput('ready')"));
        match world.during_turn(|model| model.open_tty("python3 listen.py")).matches("published at").count() {
            listed if listed == count => "all listed".to_owned(),
            listed => format!("{listed} listed"),
        }
    };
    #[ignore = "slow in a debug build"]
    folders_searched: 200_000, "ran", "200000 folders", |world, count| {
        world.shell(&format!("mkdir -p many; cd many; seq 2 {count} | xargs mkdir -p"));
        world.set("sandbox.deny_read = ['many/**/*.pem']");
        world.sandboxed("echo ran")
    };
    #[ignore = "slow in a debug build"]
    recorded_paths: 500_000, "recorded", "beyond undo", |world, count| {
        world.set("checkpoints = true");
        let said = world.sandboxed(&format!("mkdir {count} && cd {count} && seq 2 {count} | xargs touch"));
        if said.is_empty() { "recorded".to_owned() } else { said }
    };
    #[ignore = "slow in a debug build"]
    files_of_a_checkpoint: 300_000, "restore", "more than 300000 files", |world, count| {
        world.set("checkpoints = true");
        world.shell(&format!("seq {count} | xargs touch"));
        // The first copy may outlast a turn's patience, and the last walk outlasts the turn.
        for command in ["true", "echo changed > 1"] {
            world.exec(command);
            until("the host's exit", || world.processes("perch-host").is_empty());
        }
        let ran = world.run(&["undo", "--yes"]);
        ran.stdout + &ran.stderr
    };
    #[ignore = "slow in a debug build"]
    hidden_matches: 2000, "ran", "2000 matches", |world, count| {
        world.write_many("keys/{}.pem", count, "");
        world.set("sandbox.deny_read = ['**/*.pem']");
        world.sandboxed("echo ran")
    };
    #[ignore = "slow in a debug build"]
    git_config: 4 * MIB, "replaced", "Sandbox denied", |world, bytes| world.replace_git_config(padded("", "#", bytes));
    proxy_headers: 64 * KIB, "403", "limit of 64 KiB", |world, bytes| {
        let start = format!("GET http://localhost:{}/ HTTP/1.1\r\nx: ", mock_host());
        world.write("request", padded(&start, "x", bytes - 4) + "\r\n\r\n");
        world.sandboxed("exec 3<>/dev/tcp/127.0.0.1/${http_proxy##*:}; cat request >&3; cat <&3")
    };
    #[ignore = "slow in a debug build"]
    file_that_an_undo_merges: 4 * MIB, "merged", "left", |world, bytes| {
        world.set("sandbox_mode = 'workspace-write'\ncheckpoints = true");
        world.write("f", lines(bytes));
        world.exec("sed -i 1s/let/LET/ f");
        world.shell("sed -i 9s/let/var/ f");
        world.run(&["undo", "--yes"]);
        let text = world.read("f");
        assert!(text.contains("var"));
        if text.starts_with("let") { "merged" } else { "left" }.to_owned()
    };
}

fn paste(world: &Capped, bytes: usize) -> String {
    let tty = world.tui(&[]);
    tty.send(format!("\x1b[200~{}\x1b[201~", lines(bytes)));
    tty.wait_until("the paste or its refusal", |seen| {
        [" lines", "limit"]
            .iter()
            .any(|word| seen.text().contains(word))
    })
}

/// Decoders pass over what follows a picture's end.
fn padded_image(world: &Capped, bytes: usize) -> String {
    world.write_picture("p.png", 8, 8);
    world.shell(&format!("truncate -s {bytes} p.png"));
    world.ask(&[], "see @p.png")
}

fn create_with_diff_of(world: &Capped, bytes: usize) -> String {
    let line = "x".repeat(bytes - "--- /dev/null\n+++ f\n@@ -0,0 +1 @@\n+END\n".len()) + "END\n";
    world.shell("rm -f f");
    world.call(
        "edit_file",
        json!({"path": "f", "old_string": "", "new_string": line}),
    )
}

fn read(world: &Capped, contents: String) -> String {
    world.write("f", contents);
    world.call("read_file", json!({"path": "f"}))
}

/// A session takes the size of a terminal that attaches to it.
fn screen(world: &Capped, rows: usize, columns: usize) -> String {
    let turn = world.start(&["exec", "do the task"]);
    let id = session_id(
        &world
            .model
            .open_tty("rm -f size; echo ready; read; stty size > size"),
    );
    let tty = Tty::spawn(
        world.perch(&["attach", &id.to_string()]),
        rows as u16,
        columns as u16,
    );
    tty.wait_for("ready");
    tty.send("\r");
    world.wait_for_file("size", "\n");
    world.model.say("done");
    turn.finish();
    match world.read("size").trim() {
        size if size == format!("{rows} {columns}") => "as asked",
        size if size == format!("{} {}", rows.min(500), columns.min(1000)) => "clamped",
        size => size,
    }
    .to_owned()
}

fn redirected(world: &Capped, count: usize) -> String {
    let url = |port| format!("http://127.0.0.1:{port}/");
    let mut port = crate::web::site(vec![("/", crate::web::ok("text/plain"), "THE-PAGE".into())]);
    for _ in 0..count {
        let status = format!("302 Found\r\nlocation: {}", url(port));
        port = crate::web::site(vec![("/", status, Vec::new())]);
    }
    world.call("fetch_url", json!({"url": url(port)}))
}
