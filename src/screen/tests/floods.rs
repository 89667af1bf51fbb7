//! Skipping a flood must look as if it had been emulated.

use super::*;

/// What simple lines are made of.
const SIMPLE: &[&str] = &[
    "\x1b[m",
    "\x1b[0m",
    "\x1b[1m",
    "\x1b[2m",
    "\x1b[22m",
    "\x1b[01;31m",
    "\x1b[39m",
    "\x1b[44m",
    "\x1b[49m",
    "\x1b[7m",
    "\x1b[38;5;0m",
    "\x1b[48:2:1:2:3m",
    "\x1b[38m",
    "\x1b[K",
    "\x1b[0K",
    "\t",
    " ",
    "✓",
    "é",
    "漢",
    "🎉",
];

/// What comes close to that.
const NOT_SIMPLE: &[&str] = &[
    "\x1b[1K",
    "\x1b[2K",
    "\x1b[0;K",
    "\x1b[>4;2m",
    "\x1b[3",
    "\x1b",
    "\x7f",
    "\u{85}",
    "\u{301}",
    "❤\u{fe0f}",
    "\u{fffd}",
    "\u{17d8}",
    "\r",
    "\n",
];

fn flood() -> impl Strategy<Value = String> {
    let part = prop_oneof![
        30 => "[a-z~]{1,12}",
        50 => prop::sample::select(SIMPLE).prop_map(String::from),
        1 => prop::sample::select(NOT_SIMPLE).prop_map(String::from),
    ];
    let line = prop::collection::vec(part, 0..7).prop_map(|parts| parts.concat() + "\r\n");
    prop::collection::vec(line, 0..40).prop_map(|lines| lines.concat())
}

fn history(emulator: &mut Emulator) -> String {
    String::from_utf8(emulator.take_history()).unwrap()
}

#[test]
fn the_lines_of_usual_programs_are_not_emulated() {
    for line in [
        "plain",
        "\x1b[1m\x1b[32m   Compiling\x1b[0m a crate v0.1.0",
        "a \x1b[01;31m\x1b[Kmatch\x1b[m\x1b[K of grep",
        "\x1b[32m✓\x1b[39m 漢字",
        "ok\tpackage",
    ] {
        let output = format!("{line}\r\n").repeat(1000);
        let (mut quick, mut slow) = (Emulator::new(SMALL), after(&output));
        quick.feed_skipping_floods(output.as_bytes());
        assert!(
            quick.terminal.printed * 100 < slow.terminal.printed,
            "{line:?}"
        );
        assert_eq!(history(&mut quick), history(&mut slow));
    }
}

#[test]
fn a_repeat_after_a_flood_repeats_its_last_character() {
    let mut emulator = Emulator::new(SMALL);
    emulator.feed(("a\r\n".repeat(9) + "✓" + &"\r\n".repeat(9) + "\x1b[2b").as_bytes());
    assert_eq!(emulator.lines().trim(), "✓✓");
}

#[test]
fn a_character_that_is_cut_between_reads_loses_nothing_after_it() {
    let text = "é é✓ 🎉é";
    for cut in 0..text.len() {
        let mut emulator = Emulator::new(SMALL);
        emulator.feed(&text.as_bytes()[..cut]);
        emulator.feed(&text.as_bytes()[cut..]);
        assert_eq!(emulator.lines(), text);
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn skipping_a_flood_gives_the_same_screen_and_history(
        stretches in prop::collection::vec((flood(), pieces()), 1..3),
        (rows, cols) in (1..6u16, 1..40u16),
        read_bytes in 100..3000usize,
    ) {
        let output: String = stretches
            .into_iter()
            .map(|(flood, pieces)| flood + &pieces.concat())
            .collect();
        let mut quick = Emulator::new(Size { rows, cols });
        let mut slow = Emulator::new(Size { rows, cols });
        for read in output.as_bytes().chunks(read_bytes) {
            quick.feed_skipping_floods(read);
            slow.emulate(read);
            prop_assert_eq!(
                quick.terminal.screen().state_formatted(),
                slow.terminal.screen().state_formatted()
            );
        }
        // Cells that were erased in colour end an emulated line as spaces.
        let has_erasing = output.contains(['K', 'J']);
        let lines = |history: String| -> Vec<String> {
            let lines = history.split('\n');
            lines.map(|line| if has_erasing { line.trim_end() } else { line }.to_owned()).collect()
        };
        prop_assert_eq!(lines(history(&mut quick)), lines(history(&mut slow)));
    }
}
