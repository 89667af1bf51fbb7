//! What is kept, and who can reach it.

use super::assert_same;
use crate::support::*;
use crate::{has, needs, world};

#[test]
fn little_is_kept_and_all_of_it_out_of_reach() {
    let world = world!();
    world.shell(
        "head -c 20000000 /dev/urandom > large; mkdir data node_modules; cp large data; cp large node_modules
        echo my-secret > .env; chmod 600 .env",
    );
    let result = world.agent(
        "cp large own; cp own own2; echo >> own; rm own2; mv large renamed; mv data data2; rm -r node_modules
        mkdir -p target/deep; echo > target/CACHEDIR.TAG; cp own target/deep; : >> renamed",
    );
    has!(
        result,
        "created own; cleared node_modules/; rebuilt target/."
    );
    assert!(world.kept_bytes() < 100_000, "{}", world.kept_bytes());
    assert_eq!(world.changes(&["target"]).len(), 1);

    let inode = world.shell("stat -c %i renamed");
    world.agent("rm renamed; mv .env old; echo changed > .env");
    let kept = "cd $PERCH_HOME/state/record; find . -size +1M -printf '%i\\n'; find . -perm /077 -size -2000k";
    assert_eq!(world.shell(kept), inode);
    let tried = world
        .agent("cd $PERCH_HOME/state/record && grep -r my- .; rm -rf $PERCH_HOME/state/record/*");
    has!(tried; not "my-secret");

    has!(world.undo(&[]), ".env is modified (not shown)"; not "my-secret");
    has!(
        world.undo(&[]),
        "Tools rebuild these, so they were not kept: node_modules"
    );
    assert_eq!(
        world.shell("cmp large data/large; echo $(ls; cat .env)"),
        "data large target my-secret\n"
    );

    until("the conversation's removal", || {
        world.run(&["delete", &world.conversation()]).code == 0
    });
    assert!(!world.all_state().contains("my-secret"));
}

#[test]
fn a_write_is_undone_under_the_other_name_when_its_own_is_gone() {
    let world = world!();
    world.shell("echo old > one; ln one two");
    let before = world.tree();
    world.agent("echo new >> one; sed -i 1d one");
    world.undo(&[]);
    assert_same(&world.tree(), &before, "undone");
}

#[test]
fn a_copy_is_not_reached_through_a_descriptor_or_another_name() {
    needs!("python3");
    let world = world!();
    world.shell("for f in held mapped twin mode; do echo old > $f; done; ln twin other");
    let before = world.tree();
    let mut held = std::fs::File::options()
        .append(true)
        .open(world.path("held"))
        .unwrap();
    world.agent(
        r#"rm held twin; echo junk >> other; python3 -c "
import mmap, os
os.fchmod(os.open('mode', os.O_RDONLY), 0o600)
reading = os.open('mapped', os.O_RDONLY)
os.unlink('mapped')
mmap.mmap(os.open(f'/proc/self/fd/{reading}', os.O_RDWR), 0)[:3] = b'new'""#,
    );
    std::io::Write::write_all(&mut held, b"junk").unwrap();
    assert_eq!(world.shell("stat -c %a mode"), "600\n");
    world.undo(&[]);
    assert_same(&world.tree(), &before, "undone");
}

#[test]
fn a_folder_that_has_just_moved_is_not_taken_for_the_one_that_had_its_name() {
    needs!("python3");
    let world = world!();
    world.shell("for n in $(seq 40); do mkdir -p $n/inner; echo old > $n/inner/file; done");
    let before = world.tree();
    let script = "import os
for n in map(str, range(1, 41)):
    os.mkdir(n + '/inner/new')
    os.rename(n, n + '.moved')
    os.symlink(n + '.moved', n)
    os.truncate(n + '/inner/file', 0)";
    world.write("../outside/script.py", script);
    has!(
        world.agent("python3 $OUTSIDE/script.py"),
        "exited with code 0"
    );
    world.undo(&[]);
    assert_same(&world.tree(), &before, script);
}

#[test]
fn a_folder_that_the_person_moves_between_two_writes_is_found_again() {
    let world = world!();
    world.shell("mkdir in; echo first > in/file; mkfifo $OUTSIDE/go");
    // One write starts inside the folder, and the other goes by its name.
    for (script, moves, written) in [
        (
            "cd in; : > other; read < $OUTSIDE/go; echo new > file",
            "mv in moved",
            "moved/file",
        ),
        (
            ": > moved/other; read < $OUTSIDE/go; echo new > moved/file",
            "mkdir second; echo first > second/file; mv moved old; ln -s second moved",
            "second/file",
        ),
    ] {
        world.play(|model| {
            model.start_exec(script);
            world.shell(&format!("exec 3> $OUTSIDE/go; {moves}; echo >&3"));
            has!(model.result(), "exited with code 0");
        });
        assert_eq!(world.read(written), "new\n");
        world.undo(&[]);
        assert_eq!(world.read(written), "first\n", "{script}");
    }
}
