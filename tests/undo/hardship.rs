//! The record and its undo under a limit, a full disk and `kill -9`.

use rustix::process::Signal;

use super::assert_same;
use crate::support::world::binary;
use crate::support::*;
use crate::{has, needs, world};

#[test]
fn the_oldest_turn_makes_room_and_what_can_not_be_kept_is_named() {
    let world = world!();
    world.set("undo_limit = '1M'");
    world.shell("for f in a b c; do head -c 400000 /dev/urandom > $f; done; cat a b c > huge");
    for name in ["a", "b", "c"] {
        has!(world.agent(&format!("rm {name}")); not "beyond undo");
        assert!(world.kept_bytes() <= 1 << 20, "{}", world.kept_bytes());
    }
    has!(
        world.agent("rm huge"),
        "exited with code 0",
        "beyond undo: huge"
    );

    has!(world.undo(&[]), "can't be restored: huge");
    has!(world.undo(&[]), "Restored 1 file: c");
    has!(world.undo(&[]), "Restored 1 file: b");
    has!(
        world.undo(&[]),
        "dropped from the record",
        "No file was changed"
    );
}

#[test]
fn a_change_that_can_not_be_kept_is_held_for_a_card() {
    let world = world!();
    world.set("undo_limit = 100000");
    world.shell("head -c 400000 /dev/zero | tee one > two");
    let tty = world.chat();
    world.model.start_exec("rm one");
    has!(
        tty.answer("n"),
        "Let rm remove one?",
        "can't be undone: undo_limit has no room"
    );
    has!(world.model.result(), "exited with code 1"; not "Files:");
    assert!(world.path("one").exists());

    world.model.start_exec("rm one; : > two");
    tty.answer("y");
    has!(
        world.model.result(),
        "exited with code 0",
        "beyond undo: one, two"
    );
    tty.wait_for("beyond undo: one, two");
}

#[test]
fn a_killed_keeper_loses_nothing() {
    let world = world!();
    world.shell("seq 9 > a; seq 9 > b");
    let before = world.tree();
    world.play(|model| {
        model.start_exec("rm a; exec > b; echo cut; touch ready; sleep 1000");
        world.wait_for_file("ready", "");
        world.kill("perch-keeper");
        has!(model.result(), "Process lost");
    });
    has!(world.undo(&[]), "Session 1 was cut off");
    assert_same(&world.tree(), &before, "undone");
}

#[test]
fn an_undo_that_is_killed_finishes_the_next_time() {
    let world = world!();
    world.shell("mkdir d; seq 600 | split -l1 -a3 - d/; cp -r d e; cp -r d f; chmod 555 d");
    let before = world.tree();
    world.agent("echo earlier > earlier");
    let earlier = world.tree();
    world.play(|model| {
        model.exec("chmod 755 d; sed -i s/^/x/ d/*; mv e moved");
        model.exec("sed -i s/^/y/ d/*; rm -r f");
    });
    let after = world.tree();

    // Each attempt gets further than the last.
    for (name, content) in [("d/aab", "2\n"), ("e/aab", "2\n"), ("f/aab", "2\n")] {
        let undo = world.start(&["undo", "--yes"]);
        while world.read(name) != content {
            std::thread::yield_now();
        }
        undo.signal(Signal::KILL);
        if undo.finish().stdout.contains("Restored") {
            world.run(&["redo", "--yes"]).passed();
        }
        assert_eq!(world.shell("grep -LE '^(yx)?[0-9]+$' d/* || true"), "");
    }
    has!(world.undo(&[]), "Restored");
    assert_same(&world.tree(), &earlier, "finished");

    world.run(&["redo", "--yes"]).passed();
    assert_same(&world.tree(), &after, "redone");
    world.undo(&[]);
    world.undo(&[]);
    assert_same(&world.tree(), &before, "both undone");
}

#[test]
fn on_a_full_disk_every_file_stays_whole_and_the_second_try_works() {
    needs!("unshare");
    let world = world!(Confinement::Landlock);
    if !Confinement::Namespaces.can_be_tested() {
        return;
    }
    let script = r#"mount -n -t tmpfs -o size=1m small $PWD; cd $PWD
        head -c 100000 /dev/urandom | tee ../whole > big; echo old > a
        "$0" sandbox -- sh -c 'echo new > a; echo short > big'
        cat /dev/zero > filler || truncate -s -8192 filler
        "$0" undo --yes 2>&1 || echo "refused with $(cat big), $(ls -A | xargs)"
        rm filler; "$0" undo --yes; cmp big ../whole; cat a"#;
    let mut command = world.command("unshare");
    command.args(["-rm", "bash", "-ec", script]).arg(binary());
    let ran = world::Running::start(&mut command).finish();
    has!(
        ran.passed(),
        "stopped with every file whole: No space left",
        "refused with short, a big filler\n",
        "cut short, and this finishes it",
        "Restored 1 file: big.\nold\n"
    );
}
