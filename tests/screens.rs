//! What the model sees of programs that paint the ordinary screen, and of those that only seem to.

use crate::support::*;
use crate::{has, needs};

const DOWN: &str = "\x1b[B";
const SCREEN: &str = "Full-screen program";

fn highlights(result: &str) -> Vec<&str> {
    let facts = result
        .lines()
        .filter_map(|line| line.strip_prefix("Highlighted in row "));
    facts.map(|fact| fact.split_once(": ").unwrap().1).collect()
}

#[test]
fn dialogs_come_as_trimmed_screens_with_the_selection_and_the_focused_button() {
    needs!("dialog");
    let world = World::unconfined();
    let _turn = world.turn();
    let model = &world.model;
    let first = model.open_tty(
        "echo before; dialog --backtitle Shop --menu Fruit 12 40 3 a Apple b Banana 2>choice
        dialog --yesno Sure 6 30; echo answered $?; read; echo bye",
    );
    has!(first, SCREEN, "Output:\nbefore\n[the screen now]\n Shop", "are blank]"; not "\n\n\n\n");
    assert_eq!(highlights(&first), ["a Apple", "< OK >"]);
    let moved = model.type_in(1, DOWN);
    has!(moved, "Fruit", "Apple"; not "before");
    assert_eq!(highlights(&moved), ["b Banana", "< OK >"]);
    has!(
        model.write(1, json!({"yield_time_ms": 0})),
        "(screen unchanged)"
    );

    let second = model.type_in(1, "\n");
    has!(second, SCREEN, "Sure"; not "Fruit", "\n\n\n\n");
    assert_eq!(highlights(&second), ["< Yes >"]);
    assert_eq!(highlights(&model.type_in(1, "\t")), ["< No >"]);
    let after = model.type_in(1, "\n");
    has!(after; not SCREEN);
    assert_eq!(output_of(&after), "answered 1");
    assert_eq!(output_of(&model.type_in(1, "\n")).trim(), "bye");
    assert_eq!(world.read("choice"), "b");
}

#[test]
fn a_shell_gives_lines_before_and_after_a_program_that_paints() {
    needs!("top");
    let world = World::unconfined();
    let _turn = world.turn();
    let model = &world.model;
    model.open_tty("PS1='$ ' bash --norc");
    let type_until =
        |chars: &str, pattern: &str| model.write(1, json!({"chars": chars, "wait_for": pattern}));
    has!(model.type_in(1, "printf '\\e[7mloud\\e[m\\n'; clear; echo one\n"), "\none\n$"; not SCREEN);
    type_until("top -d 600 -p $$\n", "PID +USER");
    has!(model.type_in(1, " "), SCREEN, "load average");
    has!(type_until("q", r"^\$ ?$"); not SCREEN, "\n\n\n\n");
    assert_eq!(
        output_of(&model.type_in(1, "echo two\n")),
        "$ echo two\ntwo\n$"
    );
}

#[test]
fn a_menu_that_redraws_its_lines_shows_each_selection() {
    const MENU: &str = r#"echo intro; at=1
        while :; do
          for item in 1 2 3; do [ $item = $at ] && printf "\e[$1m"; printf "item $item\e[m\n"; done
          read -rsn1 key; [ "$key" = j ] || break
          at=$((at + 1)); printf "\e[3A$2"
        done
        printf '\e[3A\e[J'; echo chose $at; read; echo bye"#;
    let world = World::unconfined();
    world.write("menu", MENU);
    let _turn = world.turn();
    let model = &world.model;
    for style in ["7", r"44 '\e[J'", "36"] {
        let first = model.open_tty(&format!("bash menu {style}"));
        let id = session_id(&first);
        assert_eq!(output_of(&first), "intro\nitem 1\nitem 2\nitem 3");
        assert!(style == "36" || highlights(&first) == ["item 1"], "{first}");
        for item in ["item 2", "item 3"] {
            let moved = model.type_in(id, "j");
            assert_eq!(highlights(&moved), [item], "{moved}");
            assert_eq!(output_of(&moved), output_of(&first));
        }
        assert_eq!(output_of(&model.type_in(id, "\n")), "chose 3");
    }
}

#[test]
fn progress_bars_and_line_editors_stay_lines() {
    needs!("zsh", "node");
    let world = World::unconfined();
    let _turn = world.turn();
    let model = &world.model;
    let bars = [
        r"printf '\e[?25la 1%%\nb 1%%\n\e[2Aa 9%%\nb 9%%\n'",
        r"printf 'a 1%%\n\e7\e[40;1H\e[42mb 9%%\e[m\e8'",
        r"printf 'old\n\e[2J\e[Hb 9%%\n'",
    ];
    for bar in bars {
        has!(model.open_tty(&format!("{bar}; read")), "b 9%"; not SCREEN);
    }
    for shell in ["bash --norc", "zsh -f"] {
        let id = session_id(&model.open_tty(shell));
        has!(model.type_in(id, "printf '\\e[7mloud\\e[m'\n"), "loud"; not SCREEN);
        has!(model.type_in(id, &format!("echo {}\x01", "x".repeat(200))), "xxx"; not SCREEN);
    }
    let node = session_id(&model.exec_with("node", json!({"tty": true, "wait_for": "^> "})));
    has!(model.write(node, json!({"chars": "6 * 7", "wait_for": "42"})), "42"; not SCREEN);
}

#[test]
fn lines_that_scroll_off_a_painted_screen_are_told_once() {
    let world = World::unconfined();
    let _turn = world.turn();
    let model = &world.model;
    let first = model.open_tty(r"seq 100; printf '\e[7mpick\e[m\n'; read -rsn1; seq 101 200");
    has!(first, SCREEN);
    let both = format!(
        "{}\n{}",
        output_of(&first),
        output_of(&model.type_in(1, "x"))
    );
    let numbers: Vec<u32> = both.lines().filter_map(|line| line.parse().ok()).collect();
    assert_eq!(numbers, (1..=200).collect::<Vec<_>>());
}
