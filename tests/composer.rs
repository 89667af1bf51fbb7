//! Writing a message: pastes, newlines, completion, history and the queue.

use rustix::process::Signal;

use crate::has;
use crate::support::*;

const PNG: &[u8] = b"\x89PNG\r\n\x1a\npixels";

#[test]
fn a_large_paste_is_one_intact_draft_with_or_without_brackets() {
    let world = World::unconfined();
    let tty = world.tui(&[]);
    let pasted: String = (1..=500)
        .map(|number| format!("\tline {number}\té\r\n"))
        .collect();
    for (start, end) in [("\x1b[200~", "\x1b[201~"), ("", "")] {
        tty.send(format!("{start}{pasted}{end}"));
        tty.wait_for("500 lines");
        // What follows an unbracketed paste at once is more of it, so this is a key that can't be.
        until("the key", || {
            tty.send("\x1b[13u");
            !tty.wait_until("anything", |_| true).contains("500 lines")
        });
        assert_eq!(
            world.model.peek(|request| request.last_message()),
            pasted.replace('\r', "").trim_end()
        );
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
fn a_queued_message_that_is_sent_as_it_is_taken_back_stays_out_of_the_draft() {
    let world = World::unconfined();
    world.shell("mkfifo go");
    let tty = world.chat();
    world.model.start_exec("read < go");
    tty.wait_for("read < go");
    tty.enter("use tabs");
    tty.wait_for("queued: use tabs");

    // The client is stopped while the message goes out, so it reads the key before it hears of that.
    tty.signal(Signal::STOP);
    until("the stop", || {
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", tty.child.id()));
        stat.unwrap().contains(") T ")
    });
    tty.send("\x1b[1;3A");
    world.shell("echo > go");
    assert_eq!(
        world.model.peek(|request| request.last_message()),
        "use tabs"
    );
    tty.signal(Signal::CONT);

    world.model.say("Tabs it is.");
    tty.wait_for("Tabs it is.");
    tty.enter("thanks");
    assert_eq!(world.model.request().last_message(), "thanks");
}

#[test]
fn a_path_starts_a_message_and_an_unknown_command_keeps_its_draft() {
    let world = World::unconfined();
    let tty = world.tui(&[]);
    tty.send("/add-dir x\r");
    has!(tty.wait_for("There is no command /add-dir"), "› /add-dir x");

    tty.send("\x03");
    tty.enter("/tmp is full, why?");
    let request = world.model.request();
    assert_eq!(request.last_message(), "/tmp is full, why?");
    has!(request.text(); not "add-dir");
}

#[test]
fn a_setting_that_is_refused_is_not_said_to_apply() {
    let world = World::unconfined();
    let tty = world.tui(&[]);
    tty.enter("/set keys.pane=nokey");
    has!(tty.wait_for("is not a key"); not "Keys and looks change");
    tty.enter("/set keys.pane=f2");
    tty.wait_for("Keys and looks change");
}

#[test]
fn keys_work_in_a_cyrillic_layout_and_on_the_keypad() {
    const CTRL_C: &str = "\x1b[1089::99;5u";
    const KEYPAD_LEFT: &str = "\x1b[57417u";
    const KEYPAD_1: &str = "\x1b[57400;129u";
    const KEYPAD_ENTER: &str = "\x1b[57414u";

    let world = World::unconfined();
    let tty = world.tui(&[]);
    // Without this request a terminal does not say which key is in that place.
    tty.wait_for_bytes("\x1b[=4;2u");
    tty.send(format!(
        "черновик{CTRL_C}да{KEYPAD_LEFT}{KEYPAD_1}{KEYPAD_ENTER}"
    ));
    assert_eq!(world.model.request().last_message(), "д1а");
}

#[test]
fn a_megabyte_on_one_line_is_edited_at_both_ends_and_sent_whole() {
    let world = World::unconfined();
    world.set("context_window = 10000000");
    let tty = world.tui(&[]);
    let pasted = "日本語の文章。".repeat(50_000);
    tty.send(format!("\x1b[200~{pasted}\x1b[201~end\x01start"));
    tty.wait_for("› start日");
    tty.send("\r");
    assert!(world.model.request().last_message() == format!("start{pasted}end"));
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
