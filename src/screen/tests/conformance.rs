//! The cursor, the margins and the modes, as a program finds them by asking. `^` stands for CSI.

use super::*;

const TALL: Size = Size { rows: 10, cols: 20 };

fn tall_after(output: &str) -> Emulator {
    let mut emulator = Emulator::new(TALL);
    emulator.emulate(output.replace('^', "\x1b[").as_bytes());
    emulator
}

fn replies(output: &str) -> String {
    let replies = tall_after(output).take_replies();
    String::from_utf8(replies).unwrap().replace("\x1b[", "^")
}

#[track_caller]
fn assert_cursors(table: &[(&str, &str)]) {
    for (output, position) in table {
        assert_eq!(
            replies(&format!("{output}^6n")),
            format!("^{position}R"),
            "{output:?}"
        );
    }
}

#[test]
fn a_soft_reset_drops_margins_modes_and_the_saved_cursor_but_moves_nothing() {
    assert_cursors(&[
        ("^3;5r^5;7H^!p", "5;7"),
        ("^3;5r^!p^5H\n", "6;1"),
        ("^3;5r^?6h^!p^3;5r^9H", "9;1"),
        ("^4;4H\x1b7^!p\x1b8", "1;1"),
        ("^?7l^!p^20Gab", "2;2"),
        ("^20Ga^!pb", "2;2"),
        ("^?1045h^!p^2H\x08", "2;1"),
        ("^3g^4G\x1bH^!p\r\t", "1;4"),
    ]);
    assert_eq!(replies("^?1004h^4h^!p^?1004$p^4$p"), "^?1004;1$y^4;2$y");
}

#[test]
fn setting_margins_homes_the_cursor_unless_they_are_no_region() {
    assert_cursors(&[
        ("^7;7H^3;5r", "1;1"),
        ("^7;7H^r", "1;1"),
        ("^7;7H^5;5r", "7;7"),
        ("^3;5r^6;2r^5H\n", "5;1"),
        ("^3;99r^10H^99A", "3;1"),
        ("^3;5r^5;5H\x1b#8^99B", "10;1"),
    ]);
}

#[test]
fn relative_moves_stop_at_the_margin_that_they_meet() {
    assert_cursors(&[
        ("^3;5r^8;2H^99A", "3;2"),
        ("^3;5r^2;2H^99A", "1;2"),
        ("^3;5r^1;2H^99B", "5;2"),
        ("^3;5r^6;2H^99E", "10;1"),
        ("^3;5r^4;2H^99F", "3;1"),
        ("^2;2H^e", "3;2"),
        ("^3;5r^4;2H^3e", "7;2"),
        ("^3;5r^4;2H^L", "4;1"),
        ("^3;5r^7;2H^M", "7;2"),
    ]);
    assert_eq!(tall_after("^3;5r^3Hx^H\x1bM").lines(), "\n\nx");
}

#[test]
fn origin_mode_addresses_and_reports_from_the_top_margin() {
    assert_cursors(&[
        ("^3;5r^?6h", "1;1"),
        ("^3;5r^?6h^9;2H", "3;2"),
        ("^3;5r^?6h^2d", "2;1"),
        ("^3;5r^?6h^9e", "3;1"),
        ("^3;5r^?6h\x1b7^?6l\x1b8^9H", "3;1"),
    ]);
    assert_eq!(tall_after("^?6h^3;5ra^2db").lines(), "\n\na\n b");
}

#[test]
fn the_saved_cursor_keeps_its_character_set_and_each_screen_its_style() {
    assert_eq!(tall_after("\x1b(0\x1b7\x1b(B\x1b8q").lines(), "─");
    let emulator = tall_after("^?1049h^31m\x1b7^?1049l");
    assert_eq!(emulator.terminal.screen().fgcolor(), vt100::Color::Default);
}

#[test]
fn a_resize_drops_the_margins() {
    let mut emulator = tall_after("^3;5r");
    emulator.resize(SMALL);
    emulator.feed(b"\x1b[9B\x1b[9A\x1b[6n");
    assert_eq!(emulator.take_replies(), b"\x1b[1;1R");
}

#[test]
fn modes_change_how_the_cursor_moves() {
    assert_cursors(&[
        ("^20hab\n", "2;1"),
        ("^20h^20lab\x0b", "2;3"),
        ("^?45h^20Gab^3D", "1;19"),
        ("^?45h^2H\x08", "2;1"),
        ("^?1045h^2H\x08", "1;20"),
        ("^?1045h^3;5r^3H\x08", "5;20"),
        ("^?1045h^?7l^2H\x08", "2;1"),
        ("^?7l^?7s^?7h^?7r^20Gab", "1;20"),
        ("^9G^2g\r\t", "1;9"),
    ]);
}

#[test]
fn a_mode_that_is_honoured_is_reported_as_it_was_left() {
    let modes = "4 20 ?1 ?6 ?7 ?9 ?25 ?45 ?47 ?66 ?1000 ?1002 ?1003 ?1004 ?1005 ?1006 ?1045 ?1047 ?1049 ?2004";
    let idle_modes = "?4 ?18 ?19";
    for mode in modes.split(' ').chain(idle_modes.split(' ')) {
        assert_eq!(
            replies(&format!("^{mode}h^{mode}$p^{mode}l^{mode}$p")),
            format!("^{mode};1$y^{mode};2$y")
        );
    }
}

#[test]
fn a_mode_that_is_not_honoured_is_never_reported_as_changed() {
    let fixed = [("2 ?3 ?5 ?42 ?67", 4), ("12 ?2", 3), ("99 ?69 ?2026", 0)];
    for (modes, state) in fixed {
        for mode in modes.split(' ') {
            assert_eq!(
                replies(&format!("^{mode}h^{mode}$p^{mode}l^{mode}$p")),
                format!("^{mode};{state}$y").repeat(2)
            );
        }
    }
}

#[test]
fn the_questions_of_a_vt220_are_answered() {
    assert_eq!(
        replies("\x1bZ^?15n^?25n^?26n^19t"),
        "^?62;22c^?13n^?21n^?27;0n^9;10;20t"
    );
}
