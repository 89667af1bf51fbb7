mod conformance;
mod floods;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const SMALL: Size = Size { rows: 4, cols: 20 };

fn after(bytes: &str) -> Emulator {
    let mut emulator = Emulator::new(SMALL);
    emulator.emulate(bytes.as_bytes());
    emulator
}

#[test]
fn sequences_that_vt100_lacks_draw_as_in_xterm() {
    let table = [
        ("x\x1b[9b\x1b[15`!", "xxxxxxxxxx    !"),
        ("\x1b[?7l0123456789abcdefghijKLM", "0123456789abcdefghiM"),
        ("world\r\x1b[4hhello \x1b[4lW", "hello World"),
        ("a\x1b[sbc\x1b[uX", "aXc"),
        ("a\x1bDb\x1bEc", "a\n b\nc"),
        ("\t\tx\x1b[2Zy", "        y       x"),
        ("\x1b[3g\x1b[4G\x1bH\r\tx", "   x"),
        ("\x1b(0lqk\x1b(Bq\x1b)0\x0ex\x0fx", "┌─┐q│x"),
        ("shell\x1b[?1049hvim", "shell"),
    ];
    for (bytes, lines) in table {
        assert_eq!(after(bytes).lines(), lines, "{bytes:?}");
    }
}

#[test]
fn queries_are_answered_in_order_however_they_are_split() {
    let queries = b"ab\x1b[c\x1b]10;?\x07\x1b]11;?\x1b\\\x1b[6n";
    for size in 1..queries.len() {
        let mut emulator = Emulator::new(SMALL);
        for chunk in queries.chunks(size) {
            emulator.feed(chunk);
        }
        let replies = String::from_utf8(emulator.take_replies()).unwrap();
        assert_eq!(
            replies,
            "\x1b[?62;22c\x1b]10;rgb:e5e5/e5e5/e5e5\x07\x1b]11;rgb:0000/0000/0000\x1b\\\x1b[1;3R"
        );
    }
}

#[test]
fn history_holds_whole_lines_and_what_was_cleared() {
    let long = "w".repeat(30);
    let mut emulator = after(&format!(
        "{long}\r\n\x1b[31mred\x1b[m\r\n\r\nc\r\nd\x1b[H\x1b[2Je"
    ));
    assert_eq!(
        String::from_utf8(emulator.take_history()).unwrap(),
        format!("{long}\nred\n\nc\nd\n")
    );
    assert_eq!(emulator.lines(), "e");
}

#[test]
fn a_wide_character_cut_by_a_resize_can_be_overwritten() {
    for then in ["\x1b[1;19Hx", "\x1b[1;19H\x1b[K", "\x1b[1;19H\x1b[X"] {
        let mut emulator = after("keep\x1b[1;19H漢");
        emulator.terminal.resize(Size { rows: 4, cols: 19 });
        emulator.emulate(then.as_bytes());
        assert!(emulator.lines().starts_with("keep"));
    }
}

#[test]
fn an_emoji_stays_narrow_on_a_screen_of_one_column() {
    let mut emulator = Emulator::new(Size { rows: 2, cols: 1 });
    emulator.emulate("❤\u{fe0f}".as_bytes());
    assert_eq!(emulator.lines(), "❤");
}

#[test]
fn a_full_screen_shows_its_cursor_and_highlighted_item() {
    let screen = after("\x1b[?1049hone\r\n\x1b[7mtwo 2\x1b[m\r\nthree")
        .full_screen()
        .unwrap();
    assert_eq!(
        (screen.text.as_str(), screen.cursor),
        ("one\ntwo 2\nthree", Some((3, 6)))
    );
    assert_eq!(screen.highlighted, [(2, "two 2".to_owned())]);
}

#[test]
fn a_screen_past_the_limit_is_clamped() {
    assert_eq!(
        Emulator::new(Size {
            rows: u16::MAX,
            cols: u16::MAX
        })
        .size(),
        Size {
            rows: 500,
            cols: 1000
        }
    );
}

#[test]
fn a_first_frame_restores_modes_and_carries_no_query_or_title() {
    let emulator = after(
        "\x1b[?1h\x1b[?2004h\x1b[?1002h\x1b[?1006h\x1b[?1004h\x1b]52;c;YQ==\x07\x1b]0;title\x07\x1b[6n\x1b[32mhi",
    );
    let mut frame = String::new();
    Viewer::default().update(&emulator, |text| frame = text);
    for mode in ["?1h", "?2004h", "?1002h", "?1006h", "?1004h", "32mhi"] {
        assert!(frame.contains(mode), "{mode} in {frame:?}");
    }
    assert!(
        !frame.contains("\x1b]") && !frame.contains("6n"),
        "{frame:?}"
    );
}

#[test]
fn a_frame_keeps_the_unchanged_start_of_a_wrapped_lines_second_row() {
    let mut emulator = after("");
    let mut viewer = Viewer::default();
    let mut seen = after("");
    for line in [
        "0123456789012345678Asame and more",
        "\x1b[H0123456789012345678Bsame\x1b[K",
    ] {
        emulator.emulate(line.as_bytes());
        viewer.update(&emulator, |frame| seen.emulate(frame.as_bytes()));
    }
    assert_eq!(seen.lines(), "0123456789012345678Bsame");
}

#[test]
fn pipe_output_is_cleaned() {
    let bytes =
        b"\x1b[1;32mok\x1b[0m\r\n10%\r55%\r100%\nlong\r\x1b[Kx\n\xff\x1b]0;never ends\nnext";
    assert_eq!(plain::clean(bytes), "ok\n100%\nx\n\u{fffd}\nnext");
}

fn pieces() -> impl Strategy<Value = Vec<String>> {
    let sequences = vec![
        "\x1b[2;3r",
        "\x1b[r",
        "\x1b[?7l",
        "\x1b[?7h",
        "\x1b[4h",
        "\x1b[4l",
        "\x1b(0",
        "\x1b(B",
        "\x1b[?1049h",
        "\x1b[?1049l",
        "\x1b[44m",
        "\x1b[m",
        "\x1b[H",
        "\x1b[2J",
        "\x1b[",
        "\x1b]0;",
        "\x07",
        "\r",
        "\n",
        "漢",
        "e\u{301}",
        "\x1b[9Z",
        "\x1b[99@",
        "\x1b[99P",
        "\x1b[9L",
        "\x1bM",
        "\x1b[?6h",
        "\x1b[99b",
        "\x08",
        "\x1b[!p",
        "\x1bc",
        "\x1b7",
        "\x1b8",
        "\x1b#8",
        "\x1b[20h",
        "\x1b[3g",
        "\x1b[?45h",
        "\x1b[?1045h",
        "\x1b[?47h",
        "\x1b[65535D",
        "\x1b[65535e",
        "\x1b[65535;65535H",
    ];
    prop::collection::vec(
        prop_oneof![
            prop::sample::select(sequences).prop_map(String::from),
            "([a-z]{0,25}\r\n){0,14}"
        ],
        0..12,
    )
}

fn appearance(emulator: &Emulator) -> impl PartialEq + std::fmt::Debug {
    let screen = emulator.terminal.screen();
    let cells = (0..SMALL.rows)
        .flat_map(|row| (0..SMALL.cols).filter_map(move |column| screen.cell(row, column)));
    let cells: Vec<_> = cells
        .map(|cell| (cell.contents().trim().to_owned(), cell.bgcolor()))
        .collect();
    (cells, screen.cursor_position())
}

fn seeded() -> ProptestConfig {
    ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn frames_keep_a_viewer_in_step_while_keys_are_echoed(
        pieces in pieces(),
        keys in prop::collection::vec("[a-z 漢é\u{301}]{0,3}", 36)
    ) {
        let mut emulator = Emulator::new(SMALL);
        let mut viewer = Viewer::default();
        let mut seen = Emulator::new(SMALL);
        for (piece, keys) in pieces.iter().zip(keys.chunks(3)) {
            for output in [piece].into_iter().chain(keys) {
                emulator.emulate(output.as_bytes());
                viewer.update(&emulator, |frame| seen.emulate(frame.as_bytes()));
                prop_assert_eq!(appearance(&seen), appearance(&emulator));
            }
        }
    }

    #[test]
    fn no_output_at_any_size_panics(
        pieces in pieces(),
        sizes in prop::collection::vec((0..6u16, 0..6u16), 12)
    ) {
        let mut emulator = Emulator::new(SMALL);
        let mut viewer = Viewer::default();
        for (piece, (rows, cols)) in pieces.iter().zip(sizes) {
            emulator.feed_skipping_floods(piece.as_bytes());
            emulator.terminal.resize(Size { rows, cols });
            viewer.update(&emulator, drop);
            emulator.full_screen();
            emulator.painted(Reading::Keys);
            prop_assert_eq!(emulator.size(), clamp(Size { rows, cols }));
        }
    }
}
