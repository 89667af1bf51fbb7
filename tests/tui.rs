//! The interface: its transcript, and the terminal that it leaves behind.

use base64::Engine;
use rustix::process::Signal;

use crate::support::model::{delta, finish};
use crate::support::tty::{DETACH, ESC, Seen};
use crate::support::world::binary;
use crate::support::*;
use crate::{has, needs, world};

const PAGE_UP: &str = "\x1b[5~";

fn wait_for_copy(tty: &Tty, text: &str) {
    tty.wait_for_bytes(&format!(
        "\x1b]52;c;{}\x07",
        base64::engine::general_purpose::STANDARD.encode(text)
    ));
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
        .filter_map(|line| {
            line.trim()
                .strip_prefix("line ")?
                .split('.')
                .next()?
                .parse()
                .ok()
        })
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
        std::fs::read_to_string(format!("/proc/{}/stat", tty.child.id()))
            .unwrap()
            .contains(") T ")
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
    command
        .args(["-c", "trap '' HUP; \"$0\" 'do the task'; echo $? > ended"])
        .arg(binary());
    let mut tty = Tty::spawn(command, 24, 80);
    world
        .model
        .exec_with("echo up; sleep 300", json!({"wait_for": "up"}));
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
    for number in 151..=300 {
        request.go_on(&[delta(json!({"content": numbered(number..=number)}))]);
    }
    request.go_on(&[finish("stop")]);
    drop(request);
    assert_eq!(shown_numbers(&tty.wait_for_absence("Working"))[0], place);
    assert!(
        place < 125 && count_bytes(&tty, "\x1b[2J") == clears && count_bytes(&tty, "\x1b[3J") == 0
    );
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
            .args(
                [binary(), "do the task".into()]
                    .iter()
                    .filter(|_| !is_under_tmux),
            )
            .env("PERCH", binary());
        let tty = Tty::spawn(command, 24, 80);
        world.model.say(&numbered(1..=200));
        tty.wait_for("line 200.");
        tty.enter("!vim -u NONE");
        tty.wait_for("detaches");
        tty.send(DETACH);
        // Vim's screen joins the transcript a moment later, and would push the last page up.
        tty.wait_for("│ ~");
        // tmux passes a frame on in parts, from the top. The composer's echo shows that all have come.
        let mut typed = "›".to_owned();
        let mut shown_after = |key: &str| {
            typed += " x";
            tty.send(format!("{key}x "));
            shown_numbers(&tty.wait_for(&typed))
        };
        let mut reached = shown_after("\x1b[1;5H");
        while let Some(&last @ ..200) = reached.last() {
            let shown = shown_after("\x1b[6~");
            assert!(
                shown[0] <= last + 1 && shown.last() > Some(&last),
                "{shown:?}"
            );
            reached.extend(shown.into_iter().filter(|number| *number > last));
        }
        assert_eq!(reached, (1..=200).collect::<Vec<_>>());
    }
}

#[test]
fn copying_gives_the_source_with_no_margins() {
    let world = World::unconfined();
    let tty = Tty::spawn(world.perch(&["do the task"]), 40, 80);
    let command = format!("echo {} \\\n\tend", "word ".repeat(40));
    let yaml = "top:\n  list:\n    - one  \n    - \"two\"";
    let answer = format!("Run **this**:\n\n```sh\n{command}\n```\n\n```yaml\n{yaml}\n```");
    world.model.exec(&command);
    world.model.say(&answer);
    let screen = tty.wait_until("the answer", |seen| {
        seen.text().contains("\"two\"") && !seen.text().contains("Working")
    });
    let row = |part: &str| {
        screen
            .lines()
            .collect::<Vec<_>>()
            .iter()
            .rposition(|line| line.contains(part))
            .unwrap()
            + 1
    };
    let first = row("echo word");
    let last = row("\"two\"");
    tty.send(format!(
        "\x1b[<0;1;{first}M\x1b[<32;80;{last}M\x1b[<0;80;{last}m"
    ));
    wait_for_copy(&tty, &format!("{command}\n\n{yaml}"));
    for (line, copied) in [
        ("/copy", &*answer),
        ("/copy code", yaml),
        ("/copy code 1", &command),
        ("/copy command", &command),
    ] {
        tty.enter(line);
        wait_for_copy(&tty, copied);
    }
}

#[test]
fn each_message_appears_once_at_any_size() {
    let world = World::unconfined();
    let tty = Tty::spawn(world.perch(&["first message"]), 40, 120);
    let mut request = world.model.request();
    request.begin(&[]);
    for (step, (rows, cols)) in [(40, 40), (1, 1), (2, 5), (40, 120)]
        .into_iter()
        .cycle()
        .take(12)
        .enumerate()
    {
        tty.resize(rows, cols);
        request.go_on(&[delta(
            json!({"content": format!("part{step}- {}", "filler ".repeat(5))}),
        )]);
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
fn text_from_a_model_or_a_program_never_steers_the_terminal() {
    let world = World::unconfined();
    let tty = world.chat();
    let hostile = "\x1b]0;title\x07\x1b]52;c;eA==\x07";
    world.model.exec(&format!("printf '{hostile}'"));
    world.model.open_tty(&format!("printf '{hostile}'; cat"));
    world.model.say(&format!("{hostile} said"));
    tty.wait_for("said");
    tty.send("\x18");
    tty.wait_for("detaches");
    assert_eq!(
        count_bytes(&tty, "\x1b]0;") + count_bytes(&tty, "\x1b]52;"),
        0
    );
    has!(world.run(&["ps", "--all"]).stdout + &world.run(&["export", &world.conversation()]).stdout + &world.run(&["logs", "1"]).stdout; not ESC);
}

#[test]
fn the_background_is_asked_for_only_when_the_theme_is_auto() {
    let questions = |theme: &str| {
        let world = World::unconfined();
        world.set(&format!("tui.theme = '{theme}'"));
        let tty = world.tui(&[]);
        tty.wait_for_bytes("\x1b[?u");
        tty.send("x");
        tty.wait_for("› x");
        count_bytes(&tty, "\x1b]11;?")
    };
    assert_eq!(["auto", "dark"].map(questions), [1, 0]);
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
        [
            vt100::Color::Idx(75),
            vt100::Color::Idx(25),
            vt100::Color::Idx(6),
            vt100::Color::Default
        ]
    );
}

#[test]
fn esc_on_a_card_leaves_its_command_held_until_the_card_is_opened_again_and_answered() {
    needs!("git");
    let world = world!();
    world.make_repository();
    world.write("new", "text");
    let tty = world.chat();
    world.model.start_exec("git add new; echo $? > status");
    tty.wait_for("ready for your answer");

    tty.send(ESC);
    tty.wait_for("Interrupted.");
    has!(tty.wait_for("Alt+A or /answer opens"); not "Approval", "has ended");

    // With no turn left to end, Esc is still no answer.
    tty.send("\x1ba");
    tty.wait_for("Approval");
    tty.send(ESC);
    tty.wait_for_absence("Approval");
    tty.enter("/answer");
    tty.wait_for("ready for your answer");
    assert!(world.events("approval_settled").is_empty());

    tty.answer("a");
    world.wait_for_file("status", "0");
    assert_eq!(world.shell("git diff --cached --name-only").trim(), "new");
}
