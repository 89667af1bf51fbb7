//! The interface: its composer, its transcript, its panes, and the terminal that it leaves behind.

use base64::Engine;
use rustix::process::Signal;

use crate::support::model::{delta, finish};
use crate::support::tty::{DETACH, ESC, Seen};
use crate::support::world::{KEY, binary};
use crate::support::*;
use crate::{has, needs, world};

const PAGE_UP: &str = "\x1b[5~";
const PNG: &[u8] = b"\x89PNG\r\n\x1a\npixels";

fn wait_for_copy(tty: &Tty, text: &str) {
    tty.wait_for_bytes(&format!("\x1b]52;c;{}\x07", base64::engine::general_purpose::STANDARD.encode(text)));
}

fn count_bytes(tty: &Tty, code: &str) -> usize {
    tty.look(|seen| memchr::memmem::find_iter(&seen.bytes, code).count())
}

fn numbered(range: std::ops::RangeInclusive<u32>) -> String {
    range.map(|number| format!("line {number}.\n")).collect()
}

fn shown_numbers(screen: &str) -> Vec<u32> {
    screen
        .lines()
        .filter_map(|line| line.trim().strip_prefix("line ")?.split('.').next()?.parse().ok())
        .collect()
}

#[test]
fn the_terminal_is_restored_on_every_way_out() {
    let world = World::unconfined();
    let ways: [fn(&Tty); 5] = [
        |tty| tty.enter("/quit"),
        |tty| tty.send("\x03\x03"),
        |tty| tty.send("\x04"),
        |tty| tty.signal(Signal::TERM),
        |tty| tty.signal(Signal::INT),
    ];
    for leave in ways {
        let mut tty = world.tui(&[]);
        leave(&tty);
        tty.wait_for_exit();
        tty.assert_restored();
    }
    for delay in 0..20 {
        let mut tty = world.terminal(&[]);
        std::thread::sleep(std::time::Duration::from_millis(delay));
        until("the exit on Ctrl+C during start-up", || {
            tty.send("\x03");
            tty.child.try_wait().unwrap().is_some()
        });
        tty.assert_restored();
    }
    assert_eq!(world.run(&["conversations", "--json"]).stdout, "[]\n");
}

#[test]
fn suspending_restores_the_terminal_and_resuming_redraws() {
    let world = World::unconfined();
    let tty = world.tui(&[]);
    tty.send("a draft\x1a");
    tty.assert_restored();
    until("the stop", || {
        std::fs::read_to_string(format!("/proc/{}/stat", tty.child.id())).unwrap().contains(") T ")
    });
    tty.signal(Signal::CONT);
    tty.wait_until("the screen again", |seen| {
        seen.text().contains("› a draft") && seen.parser.screen().bracketed_paste()
    });
}

#[test]
fn a_closed_terminal_ends_the_client_and_no_session_even_with_hangups_ignored() {
    let world = World::unconfined();
    let mut command = world.command("sh");
    command.args(["-c", "trap '' HUP; \"$0\" 'do the task'; echo $? > ended"]).arg(binary());
    let mut tty = Tty::spawn(command, 24, 80);
    world.model.exec_with("echo up; sleep 300", json!({"wait_for": "up"}));
    tty.wait_for("1 session");
    tty.hang_up();
    world.wait_for_file("ended", "0");
    assert_eq!(world.states(), ["running"]);
}

#[test]
fn streaming_clears_nothing_and_the_reading_position_holds() {
    let world = World::unconfined();
    let tty = Tty::spawn(world.perch(&["do the task"]), 24, 80);
    let mut request = world.model.request();
    request.begin(&[delta(json!({"content": numbered(1..=150)}))]);
    tty.wait_for("line 150.");
    let clears = count_bytes(&tty, "\x1b[2J");
    tty.send(format!("{PAGE_UP}\x1b[<64;5;5M"));
    tty.send("x");
    let place = shown_numbers(&tty.wait_for("› x"))[0];
    (151..=300).for_each(|number| request.go_on(&[delta(json!({"content": numbered(number..=number)}))]));
    request.go_on(&[finish("stop")]);
    drop(request);
    assert_eq!(shown_numbers(&tty.wait_for_absence("Working"))[0], place);
    assert!(place < 125 && count_bytes(&tty, "\x1b[2J") == clears && count_bytes(&tty, "\x1b[3J") == 0);
    tty.send("\x1b[1;5F");
    tty.wait_for("line 300.");
}

#[test]
fn every_line_can_be_reached_in_order_after_an_attach_also_under_tmux() {
    needs!("vim", "tmux");
    for is_under_tmux in [false, true] {
        let world = World::unconfined();
        let mut command = world.command(if is_under_tmux { "tmux" } else { "env" });
        command.args(
            [
                "-S",
                "socket",
                "-f",
                "/dev/null",
                "new",
                "exec \"$PERCH\" 'do the task'",
                ";",
                "set",
                "destroy-unattached",
            ]
            .iter()
            .filter(|_| is_under_tmux),
        );
        command
            .args([binary(), "do the task".into()].iter().filter(|_| !is_under_tmux))
            .env("PERCH", binary());
        let tty = Tty::spawn(command, 24, 80);
        world.model.say(&numbered(1..=200));
        tty.wait_for("line 200.");
        tty.enter("!vim -u NONE");
        tty.wait_for("detaches");
        tty.send(DETACH);
        tty.wait_for("mock-model ·");
        tty.send("\x1b[1;5H");
        let mut reached = shown_numbers(&tty.wait_for("line 1."));
        while let Some(&last @ ..200) = reached.last() {
            tty.send("\x1b[6~");
            let shown = shown_numbers(&tty.wait_until("the next page", |seen| {
                shown_numbers(&seen.text()).last() > Some(&last)
                    && shown_numbers(&seen.text()).windows(2).all(|pair| pair[0] + 1 == pair[1])
            }));
            assert!(shown[0] <= last + 1, "{shown:?}");
            reached.extend(shown.into_iter().filter(|number| *number > last));
        }
        assert_eq!(reached, (1..=200).collect::<Vec<_>>());
    }
}

#[test]
fn copying_gives_the_source_with_no_margins() {
    let world = World::unconfined();
    let tty = Tty::spawn(world.perch(&["do the task"]), 40, 80);
    let (command, yaml) =
        (format!("echo {} \\\n\tend", "word ".repeat(40)), "top:\n  list:\n    - one  \n    - \"two\"");
    let answer = format!("Run **this**:\n\n```sh\n{command}\n```\n\n```yaml\n{yaml}\n```");
    world.model.exec(&command);
    world.model.say(&answer);
    let screen = tty
        .wait_until("the answer", |seen| seen.text().contains("\"two\"") && !seen.text().contains("Working"));
    let row = |part: &str| {
        screen.lines().collect::<Vec<_>>().iter().rposition(|line| line.contains(part)).unwrap() + 1
    };
    let (first, last) = (row("echo word"), row("\"two\""));
    tty.send(format!("\x1b[<0;1;{first}M\x1b[<32;80;{last}M\x1b[<0;80;{last}m"));
    wait_for_copy(&tty, &format!("{command}\n\n{yaml}"));
    for (line, copied) in
        [("/copy", &*answer), ("/copy code", yaml), ("/copy code 1", &command), ("/copy command", &command)]
    {
        tty.enter(line);
        wait_for_copy(&tty, copied);
    }
}

#[test]
fn a_large_paste_is_one_intact_draft_with_or_without_brackets() {
    let world = World::unconfined();
    let (tty, pasted) =
        (world.tui(&[]), (1..=500).map(|number| format!("\tline {number}\té\r\n")).collect::<String>());
    for (start, end) in [("\x1b[200~", "\x1b[201~"), ("", "")] {
        tty.send(format!("{start}{pasted}{end}"));
        tty.wait_for("500 lines");
        // What follows an unbracketed paste at once is more of it, so this is a key that can't be.
        until("the key", || {
            tty.send("\x1b[13u");
            !tty.wait_until("anything", |_| true).contains("500 lines")
        });
        assert_eq!(world.model.peek(|request| request.last_message()), pasted.replace('\r', "").trim_end());
        world.model.say("got it");
        tty.wait_for_absence("Working");
    }
}

#[test]
fn each_newline_key_adds_a_line_and_the_hint_names_one_that_works() {
    let world = World::unconfined();
    let tty = world.tui(&[]);
    tty.wait_for("Ctrl+J new line");
    tty.send("\x1b[?1u");
    tty.wait_for("Shift+Enter new line");
    tty.send("a\x1b[13;2ub\x1b\rc\n漢👩‍👩‍👧\x7fe\u{301}");
    tty.wait_until("the caret", |seen| {
        seen.text().contains("漢e\u{301}") && seen.parser.screen().cursor_position().1 == 5
    });
    tty.send("\r");
    assert_eq!(world.model.request().last_message(), "a\nb\nc\n漢e\u{301}");
}

#[test]
fn each_message_appears_once_at_any_size() {
    let world = World::unconfined();
    let tty = Tty::spawn(world.perch(&["first message"]), 40, 120);
    let mut request = world.model.request();
    request.begin(&[]);
    for (step, (rows, cols)) in [(40, 40), (1, 1), (2, 5), (40, 120)].into_iter().cycle().take(12).enumerate()
    {
        tty.resize(rows, cols);
        request.go_on(&[delta(json!({"content": format!("part{step}- {}", "filler ".repeat(5))}))]);
        tty.send("\x0c");
        let is_right = |seen: &Seen| {
            ["first message".to_owned(), "mock-model".to_owned()]
                .into_iter()
                .chain((0..=step).map(|part| format!("part{part}-")))
                .all(|part| seen.text().matches(&part).count() == 1)
        };
        tty.wait_until("each part once", |seen| rows < 40 || is_right(seen));
    }
}

#[test]
fn files_are_completed_without_ignored_ones_and_images_are_attached() {
    let world = World::unconfined();
    world.write(".gitignore", "built/\n");
    world.write("built/picture.png", PNG);
    world.write("art/my picture.png", PNG);
    let tty = world.tui(&[]);
    tty.send("look at @pict");
    has!(tty.wait_for("art/my picture.png"); not "built/");
    tty.send("\t\r");
    let request = world.model.request();
    assert_eq!(request.last_message(), "look at @\"art/my picture.png\"");
    has!(request.text(), "data:image/png;base64,iVBORw0KGgpwaXhlbHM=");
}

#[test]
fn a_queued_message_can_be_edited_and_steers_the_next_step() {
    let world = World::unconfined();
    world.shell("mkfifo go");
    let tty = world.chat();
    world.model.start_exec("read < go");
    tty.wait_for("read < go");
    tty.enter("use tabs");
    tty.wait_for("queued: use tabs");
    tty.send("\x1b[1;3A\x17spaces\r");
    tty.wait_for("queued: use spaces");
    world.shell("echo > go");
    let request = world.model.request();
    assert!(
        request.last_message() == "use spaces"
            && request.results().len() == 1
            && !request.text().contains("tabs")
    );
}

#[test]
fn history_an_editor_and_rebound_keys_work() {
    let world = World::unconfined();
    world.write_program("../editor", "#!/bin/sh\necho ', edited' >> \"$1\"\n");
    world.set_env("EDITOR", world.name("../editor"));
    world.set("keys.editor = \"f2\"");
    for message in ["an old apple", "a newer pear"] {
        let turn = world.start(&["exec", message]);
        world.model.say("done");
        turn.finish();
    }
    let tty = world.tui(&[]);
    tty.send("\x1b[A");
    tty.wait_for("› a newer pear");
    tty.send("\x12appl\r");
    tty.wait_for("› an old apple");
    tty.send("\x07\x1bOQ");
    has!(tty.wait_for("› an old apple, edited"); not "edited, edited");
}

#[test]
fn long_output_and_reasoning_unfold_and_search_finds_what_is_folded() {
    let world = World::unconfined();
    let tty = world.chat();
    world.model.exec("seq 1001 1020");
    world.model.request().begin(&[
        delta(json!({"reasoning_content": "early thought\nlate thought"})),
        delta(json!({"content": "Done."})),
        finish("stop"),
    ]);
    has!(tty.wait_for("Done."), "│ 1020", "14 more rows", "late thought"; not "│ 1002", "early thought");
    tty.send("\x0f");
    has!(tty.wait_for("│ 1002"), "early thought");
    tty.send("\x0f");
    tty.wait_for_absence("│ 1002");
    tty.send("/search 1002\r");
    has!(tty.wait_for("│ 1002"); not "early thought");
}

#[test]
fn the_pane_shows_a_session_and_takes_the_keyboard() {
    needs!("vim");
    let world = world!();
    let (tty, model) = (Tty::spawn(world.perch(&["do the task"]), 40, 140), &world.model);
    model.open_tty("vim -u NONE -N f");
    tty.wait_for("Ctrl+S type");
    model.type_in(1, "ifrom the agent\x1b");
    tty.wait_for("│from the agent");
    model.say("Yours.");
    tty.send("\x13");
    tty.wait_for("typing here");
    tty.send("ofrom the person");
    tty.wait_for("│from the person");
    tty.send(format!("\x1b:w\r{DETACH}"));
    world.wait_for_file("f", "from the agent\nfrom the person\n");
    tty.wait_for("Ctrl+S type");
    tty.send("\x18");
    tty.wait_until("the full screen", |seen| seen.text().starts_with("from the agent"));
    tty.send(DETACH);
    tty.wait_for("Yours.");
    tty.send("\x14");
    tty.wait_for_absence("Ctrl+S type");
}

#[test]
fn ps_previews_interrupts_and_kills() {
    let world = world!();
    let (tty, model) = (world.chat(), &world.model);
    for name in ["alpha", "beta"] {
        model.exec_with(
            &format!("echo {name} | tr a-z A-Z; exec sleep 300"),
            json!({"wait_for": "A$", "tty": name == "beta"}),
        );
    }
    tty.enter("/ps");
    has!(tty.wait_for("│ALPHA"), "running ·", "sandboxed");
    tty.send("\x1b[B");
    tty.wait_for("│BETA");
    tty.send("i");
    tty.wait_for("│ALPHA");
    tty.send("x");
    tty.wait_for("Stopped session 1");
    assert_eq!(world.states(), ["killed", "exited"]);
}

#[test]
fn an_attached_person_is_brought_to_the_card_that_holds_their_command_and_back() {
    let world = world!();
    let tty = world.tui(&[]);
    tty.enter("!PS1='ready> ' bash --norc");
    tty.wait_for("detaches");
    tty.send("touch $OUTSIDE/f; echo made$?\r");
    tty.answer("y");
    tty.wait_until("the shell again", |seen| {
        seen.text().starts_with("ready> ") && seen.text().contains("made0")
    });
}

#[test]
fn first_run_offers_a_choice_contacts_nothing_and_saves_it() {
    let world = world!();
    std::fs::remove_file(world.path("../perch/config.toml")).unwrap();
    let tty = world.terminal(&[]);
    has!(tty.wait_for("Choose a model server"), "Anthropic", "Ollama", "Take the tour", "no model");
    tty.enter("!echo works$((1+1)); touch $PERCH_HOME/config.toml");
    tty.wait_for("works2");
    tty.wait_for("Sandbox denied");
    tty.enter("/model");
    tty.wait_for("Choose a model server");
    tty.send("another\r");
    tty.wait_for("address");
    tty.send(format!("http://127.0.0.1:{}/v1\r", world.model.port));
    tty.wait_for("The key for");
    tty.send("dummy-typed-key");
    has!(tty.wait_for("•••••••••••••••"); not "dummy-typed");
    tty.send("\r");
    tty.wait_for("Using custom");
    assert!(!world.model.has_request());
    drop(tty);
    assert_eq!(
        world
            .shell("stat -c %a $PERCH_HOME/state/keys/custom; grep -c dummy $PERCH_HOME/config.toml || true"),
        "600\n0\n"
    );

    let tty = world.terminal(&["hello"]);
    let request = world.model.request();
    has!(request.head, "Bearer dummy-typed-key");
    assert_eq!(request.body["model"], "listed-first");
    request.reply("Hi.", &[]);
    tty.wait_for("listed-first ·");
}

#[test]
fn a_well_known_key_is_all_the_set_up_that_is_needed() {
    let world = World::unconfined();
    // Only the address is redirected, by a second table that leaves the choice to the key.
    world.write("../perch/config.toml", format!("providers.anthropic.base_url = \"http://127.0.0.1:{0}/v1\"\nproviders.openai.base_url = \"http://127.0.0.1:{0}/v1\"", world.model.port));
    world.set_env("OPENAI_API_KEY", KEY);
    let tty = world.terminal(&["hello"]);
    has!(world.model.request().head, "POST /v1/responses", KEY);
    has!(tty.wait_for("gpt-"); not "Choose");
}

#[test]
fn a_refused_key_is_one_clear_line_and_the_message_is_kept() {
    let world = World::unconfined();
    let tty = world.chat();
    world.model.request().refuse(401, "", &json!({"error": {"message": format!("Incorrect key {KEY}")}}));
    has!(tty.wait_for("/retry"), "refused the key: check MOCK_KEY"; not KEY);
    tty.enter("/retry");
    assert_eq!(world.model.request().last_message(), "do the task");
    has!(world.all_state(), "refused the key"; not KEY);
}

#[test]
fn text_from_a_model_or_a_program_never_steers_the_terminal() {
    let world = World::unconfined();
    let (tty, hostile) = (world.chat(), "\x1b]0;title\x07\x1b]52;c;eA==\x07");
    world.model.exec(&format!("printf '{hostile}'"));
    world.model.open_tty(&format!("printf '{hostile}'; cat"));
    world.model.say(&format!("{hostile} said"));
    tty.wait_for("said");
    tty.send("\x18");
    tty.wait_for("detaches");
    assert_eq!(count_bytes(&tty, "\x1b]0;") + count_bytes(&tty, "\x1b]52;"), 0);
    has!(world.run(&["ps", "--all"]).stdout + &world.run(&["export", &world.conversation()]).stdout + &world.run(&["logs", "1"]).stdout; not ESC);
}

#[test]
fn colours_follow_the_background_and_no_color() {
    let colours = |variable: &str, value: &str, reply: &str| {
        let world = World::unconfined();
        world.set_env(variable, value);
        let tty = world.tui(&[]);
        tty.send(format!("\x1b]11;rgb:{reply}/{reply}/{reply}\x07x"));
        has!(tty.wait_for("› x"); not "rgb");
        tty.look(|seen| seen.parser.screen().cell(39, 0).unwrap().fgcolor())
    };
    let seen = [
        colours("A", "", "0000"),
        colours("A", "", "ffff"),
        colours("TERM", "linux", "0000"),
        colours("NO_COLOR", "1", "0000"),
    ];
    assert_eq!(
        seen,
        [vt100::Color::Idx(75), vt100::Color::Idx(25), vt100::Color::Idx(6), vt100::Color::Default]
    );
}

#[test]
fn a_tour_that_is_hung_up_on_with_a_message_queued_leaves_nothing() {
    needs!("vim");
    let world = world!();
    let mut tty = Tty::spawn(world.perch(&["tour"]), 45, 110);
    tty.wait_for("Send me any message to go on.");
    tty.enter("go on");
    tty.wait_for("tick 1");
    tty.enter("and on");
    let screen = tty.wait_for("queued: and on");
    let scratch = &screen[screen.find("/var/tmp/perch-tour-").unwrap()..];
    let scratch = std::path::Path::new(scratch.trim_end()).parent().unwrap();
    assert!(scratch.exists());
    tty.signal(rustix::process::Signal::HUP);
    tty.wait_for_exit();
    assert!(!scratch.exists());
}

#[test]
fn the_tour_walks_through_the_real_product_and_leaves_nothing() {
    needs!("vim");
    let world = world!();
    world.set("sandbox_mode = \"read-only\"");
    let mut tty = Tty::spawn(world.perch(&["tour"]), 45, 110);
    has!(tty.wait_for("Send me any message to go on."), "scripted-tour", "I am a script");
    tty.send("\x18");
    tty.wait_for("detaches");
    tty.send(format!("my words{DETACH}"));
    tty.wait_for("scripted-tour");
    tty.enter("go on");
    tty.wait_for("tick 1");
    tty.send(ESC);
    tty.wait_for("Interrupted.");
    tty.enter("go on");
    tty.wait_for("listed in deny_read");
    let card = tty.answer("y");
    tty.wait_for("leave with /quit");
    tty.enter("/quit");
    tty.wait_for("Press Enter to come back");
    tty.send("\r");
    tty.wait_for("2 sessions");
    tty.enter("/attach 1");
    tty.wait_for("my words");
    tty.send(DETACH);
    tty.wait_for("scripted-tour");
    tty.enter("/quit");
    assert!(tty.wait_for_exit().success());
    let scratch = card.split("Let it write ").nth(1).unwrap().split("/outside").next().unwrap();
    assert!(
        scratch.starts_with("/var/tmp/perch-tour-")
            && !std::path::Path::new(scratch).exists()
            && world.sessions().is_empty()
    );
}
