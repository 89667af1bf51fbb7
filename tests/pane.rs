//! Sessions beside the chat: the pane, `/ps`, and attaching from the interface.

use crate::support::tty::DETACH;
use crate::support::*;
use crate::{has, needs, world};

#[test]
fn the_pane_shows_a_session_and_takes_the_keyboard() {
    needs!("vim");
    let world = world!();
    let tty = Tty::spawn(world.perch(&["do the task"]), 40, 140);
    let model = &world.model;
    model.open_tty("vim -u NONE -N f");
    tty.wait_for("Ctrl+S type");
    model.type_in(1, "ifrom the agent\x1b");
    tty.wait_for("│from the agent");
    model.say("Yours.");
    tty.send("\x13");
    tty.wait_for("typing here");
    tty.send("ofrom the person");
    // Taking the keyboard resizes vim, which may then need one more key. This one changes no text.
    until("the person's line", || {
        tty.send("\x07u");
        tty.screen().contains("│from the person")
    });
    tty.send("\x1b:w\r");
    world.wait_for_file("f", "from the agent\nfrom the person\n");
    tty.send(DETACH);
    tty.wait_for("Ctrl+S type");
    tty.send("\x18");
    tty.wait_until("the full screen", |seen| {
        seen.text().starts_with("from the agent")
    });
    tty.send(DETACH);
    tty.wait_for("Yours.");
    tty.send("\x14");
    tty.wait_for_absence("Ctrl+S type");
}

#[test]
fn ps_previews_interrupts_and_kills() {
    let world = world!();
    let tty = world.chat();
    let model = &world.model;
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
