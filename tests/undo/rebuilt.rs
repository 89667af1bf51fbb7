//! Folders that tools rebuild, of which no copy is kept.

use super::assert_same;
use crate::{has, world};

/// In the order in which Python makes it, with time for the record to settle before the mark.
const VENV: &str =
    "venv() { mkdir -p $1/lib $1/bin; sleep 0.2; echo > $1/pyvenv.cfg; echo > $1/bin/python; }";

#[test]
fn one_goes_with_its_project_unless_somebody_has_used_it() {
    let world = world!();
    let made = format!("{VENV}; mkdir p; echo code > p/main; venv p/v");
    has!(world.agent(&made), "created p/"; not "bin");
    has!(world.undo(&[]), "p/v/, which tools rebuild, is deleted");
    assert_eq!(world.shell("ls"), "");

    world.agent(&made);
    // A file's times are as coarse as the kernel's tick.
    world.shell("sleep 0.02; echo mine > p/v/lib/notes");
    world.undo(&[]);
    assert_eq!(world.shell("ls p; cat p/v/lib/notes"), "v\nmine\n");
}

#[test]
fn code_beside_a_python_environment_is_kept() {
    let world = world!();
    world.shell("mkdir app empty; echo precious > app/main.py");
    world.agent(&format!("{VENV}; venv app; venv empty"));
    let before = world.tree();
    world.agent("rm -r app");
    world.undo(&[]);
    assert_same(&world.tree(), &before, "undone");

    world.undo(&[]);
    world.run(&["redo", "--yes"]).passed();
    assert_same(&world.tree(), &before, "redone");
}

#[test]
fn what_can_not_come_back_is_named_and_costs_nothing_else() {
    let world = world!();
    world.shell(&format!("{VENV}; venv v; mkdir d; echo 1 > d/a"));
    world.agent("mv d node_modules; echo 2 > node_modules/a; echo > db-wal");
    world.agent(&format!("{VENV}; mv v old; venv v"));
    world.shell("rm db-wal");

    has!(
        world.undo(&[]),
        "so they were not kept: v.",
        "No file was changed"
    );
    assert_eq!(world.shell("ls v/bin old/bin | grep -c python"), "2\n");
    has!(
        world.undo(&[]),
        "gone already",
        "db-wal",
        "Restored 1 file: d/a"
    );
    assert_eq!(world.read("d/a"), "1\n");
}
