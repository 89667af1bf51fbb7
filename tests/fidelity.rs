//! perch's screen against tmux's, for the bytes that real programs wrote. `recordings/record.sh` makes them.

use crate::support::*;

macro_rules! recordings {
    ($($name:literal),*) => {
        [$(($name, &include_bytes!(concat!("recordings/", $name, ".bytes"))[..], include_str!(concat!("recordings/", $name, ".txt")))),*]
    };
}

#[test]
fn an_attached_person_sees_what_tmux_shows() {
    let world = World::unconfined();
    let _turn = world.turn();
    for (name, bytes, expected) in
        recordings!("vim", "nano", "less", "htop", "dialog", "python", "git")
    {
        world.write(name, bytes);
        let session = session_id(
            &world
                .model
                .open_tty(&format!("stty raw -echo; cat {name}; cat > /dev/null")),
        );
        let tty = Tty::spawn(world.perch(&["attach", &session.to_string()]), 40, 120);
        tty.wait_for("detaches");
        tty.send(" ");
        tty.wait_until(&format!("{name}:\n{expected}\n"), |seen| {
            seen.text().trim_end() == expected.trim_end()
        });
    }
}

#[test]
fn a_smaller_window_loses_no_line_output() {
    let world = World::unconfined();
    let _turn = world.turn();
    let long = "0123456789".repeat(11);
    world.model.open_tty(&format!("echo {long}; seq 30; read"));
    let tty = Tty::spawn(world.perch(&["attach", "1"]), 10, 40);
    tty.wait_for("30");
    tty.send("\r");
    until("its end", || world.states() == ["exited"]);
    assert_eq!(
        world.run(&["logs", "1"]).stdout.trim_end(),
        format!("{long}\n{}", world.shell("seq 30").trim_end())
    );
}
