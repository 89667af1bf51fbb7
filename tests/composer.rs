//! Writing a message: pastes, newlines, completion, history and the queue.

use crate::has;
use crate::support::*;

const PNG: &[u8] = b"\x89PNG\r\n\x1a\npixels";

#[test]
fn a_large_paste_is_one_intact_draft_with_or_without_brackets() {
    let world = World::unconfined();
    let (tty, pasted) = (
        world.tui(&[]),
        (1..=500)
            .map(|number| format!("\tline {number}\té\r\n"))
            .collect::<String>(),
    );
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
