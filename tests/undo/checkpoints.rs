//! Undo where there is no witness.

use super::interface::{diff, finish_turn};
use crate::support::*;
use crate::{has, needs, world};

#[test]
fn undo_takes_back_a_turn_and_spares_git_and_later_edits() {
    needs!("git");
    let world = World::unconfined();
    world.shell("echo ignored > .gitignore; mkdir folder; for f in edited removed shared folder/deep; do echo old > $f; done; chmod 755 removed; head -c 5000000 /dev/zero > large");
    world.make_repository();
    world.shell("echo staged >> tracked; git add tracked; echo mine > untracked");
    let git =
        || world.shell("cat .git/index | cksum; git rev-list --all; find .git -type f | sort");
    let git_before = git();

    let tty = world.chat();
    finish_turn(&world, &tty, "echo first turn > kept", "One.");
    tty.enter("again");
    world.model.call(
        "edit_file",
        json!({"path": "edited", "old_string": "old", "new_string": "new"}),
    );
    finish_turn(
        &world,
        &tty,
        "rm -r removed folder large; echo agent >> shared; echo agent >> untracked; mkdir new; touch new/created ignored; ln -s kept link",
        "Two.",
    );
    has!(diff(&tty, ""), "kept (new)", "1 + first turn", "1 - old", "removed (deleted)"; not "ignored (new)", "staged");

    world.shell("echo person >> shared");
    tty.enter("/undo");
    tty.wait_for("Take back");
    assert_eq!(world.read("edited"), "new\n");
    tty.answer("y");
    has!(
        tty::unwrapped(&tty.wait_for("Restored 7 files")),
        "can't be restored: large"
    );
    let expected = "edited\nfolder\nignored\nkept\nremoved\nshared\ntracked\nuntracked\nold\nold\nmine\nold\nperson\n755\n";
    assert_eq!(
        world.shell("ls; cat edited folder/deep untracked shared; stat -c %a removed"),
        expected
    );
    assert_eq!(git(), git_before);
    tty.enter("/undo");
    has!(tty.answer("y"), "It never restores ignored files");
    tty.wait_for("Restored 1 file: kept");
    tty.enter("/redo");
    tty.answer("y");
    world.wait_for_file("kept", "first turn");
    tty.enter("and now?");
    has!(world.model.request().text(), "took back", "and now?");
}

#[test]
fn undo_never_removes_a_file_that_only_stopped_being_ignored() {
    let world = World::unconfined();
    world.shell("echo precious > .gitignore; echo mine > precious; sleep 0.05");
    world.agent(": > .gitignore");
    has!(world.undo(&[]), "Restored 1 file: .gitignore");
    assert_eq!(world.read("precious"), "mine\n");
}

#[test]
fn undo_loses_nothing_that_was_moved_or_that_changed_its_kind() {
    let world = world!(Confinement::LandlockUnwitnessed);
    world.shell("echo .env > .gitignore; mkdir folder; for f in .env tool renamed folder/inner; do echo $f > $f; done; sleep 0.05");
    world.agent("mv .env app.conf; mv renamed new; mv tool t; mkdir tool; mv t tool/main; mv folder/inner i; rmdir folder; mv i folder");
    has!(world.undo(&[]), "Restored 6 files");
    assert_eq!(
        world.shell("grep -r '' * | sort"),
        "app.conf:.env\nfolder/inner:folder/inner\nrenamed:renamed\ntool:tool\n"
    );
}

#[test]
fn a_command_that_leaves_the_sandbox_and_a_formatter_get_checkpoints_of_their_own() {
    let world = world!();
    world.set("[[hooks.after_tool]]\ntools = ['edit_file']\ncommand = 'sed -i s/new/NEW/ f'");
    world.write("f", "old\n");
    let tty = world.chat();
    let model = &world.model;
    model.exec("echo inside > made");
    model.call(
        "edit_file",
        json!({"path": "f", "old_string": "old", "new_string": "new"}),
    );
    let leaving =
        json!({"cmd": "echo outside | tee made >> f", "sandbox_permissions": "require_escalated"});
    model.start_calls(&[("exec_command", leaving)]);
    tty.answer("y");
    model.result();
    world.write("mine", "");
    finish_turn(&world, &tty, "echo last | tee -a made >> f", "Done.");
    assert_eq!(world.read("f"), "NEW\noutside\nlast\n");

    assert_eq!(world.changes(&["made"])[1]["session"], 2);
    has!(world.undo(&[]), "a checkpoint stands in"; not "left as they are");
    assert_eq!(world.shell("echo $(ls; cat f)"), "f mine old\n");
}

#[test]
fn where_undo_can_not_know_it_says_so() {
    let world = World::unconfined();
    world.set_env("HOME", world.name(""));
    world.agent("touch made");
    has!(
        world.undo(&[]),
        "is not known: no checkpoints are kept of a whole home folder"
    );

    let world = World::unconfined();
    let _turn = world.turn();
    world.model.exec("touch made");
    world.kill("perch-host");
    has!(
        world.run(&["undo"]).stdout,
        "is not known: its checkpoint is not complete"
    );
}
