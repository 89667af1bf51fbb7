//! Reading and editing files, and taking changes back.

use std::fs;

use crate::support::*;
use crate::{has, world};

pub fn edit(world: &World, path: &str, old: &str, new: &str) -> String {
    world.model.call(
        "edit_file",
        json!({"path": path, "old_string": old, "new_string": new}),
    )
}

pub fn patch(world: &World, body: &str) -> String {
    world.model.call(
        "apply_patch",
        json!({"patch": format!("*** Begin Patch\n{body}\n*** End Patch")}),
    )
}

#[test]
fn an_edit_changes_only_the_intended_bytes() {
    let world = world!();
    let _turn = world.turn();
    let table: [(&[u8], &[u8]); 7] = [
        (b"one\r\ntwo\r\n", b"1\r\n2\r\ntwo\r\n"),
        (b"one\ntwo\r\nthree\n", b"1\n2\ntwo\r\nthree\n"),
        (b"\xef\xbb\xbfone\ntwo\n", b"\xef\xbb\xbf1\n2\ntwo\n"),
        (b"one\ntwo", b"1\n2\ntwo"),
        (b"one\rtwo\r", b"1\r2\rtwo\r"),
        (b"one\ncaf\xe9\n", b"1\n2\ncaf\xe9\n"),
        (
            b"\xff\xfeo\0n\0e\0\r\0\n\0",
            b"\xff\xfe1\0\r\0\n\x002\0\r\0\n\0",
        ),
    ];
    for (before, after) in table {
        for change in [
            |world: &World| edit(world, "f", "one\n", "1\n2\n"),
            |world: &World| patch(world, "*** Update File: f\n@@\n-one\n+1\n+2"),
        ] {
            world.write("f", before);
            assert_eq!(
                (
                    change(&world).as_str(),
                    &fs::read(world.path("f")).unwrap()[..]
                ),
                ("Changed f", after)
            );
        }
    }
    world.write("f", b"one\ncaf\xe9\n");
    has!(
        edit(&world, "f", "one", "漢"),
        "nothing was changed",
        "not UTF-8"
    );
    assert_eq!(fs::read(world.path("f")).unwrap(), b"one\ncaf\xe9\n");
}

#[test]
fn modes_attributes_and_links_stay() {
    let world = world!();
    world.shell("mkdir real; for f in script private linked real/target; do echo old > $f; done; chmod 755 script; chmod 600 private; ln linked twin; ln -s real folder; ln -s target real/link");
    let has_attributes = rustix::fs::setxattr(
        world.path("linked"),
        "user.note",
        b"kept",
        rustix::fs::XattrFlags::empty(),
    )
    .is_ok();
    let _turn = world.turn();
    for name in ["script", "private", "linked", "folder/link"] {
        has!(edit(&world, name, "old", "new"), "Changed");
    }
    assert_eq!(
        world.shell("stat -c %a script private; cat twin real/target; readlink real/link"),
        "755\n600\nnew\nnew\ntarget\n"
    );
    assert_eq!(
        rustix::fs::getxattr(world.path("linked"), "user.note", &mut [0; 8][..]).is_ok(),
        has_attributes
    );
}

#[test]
fn an_edit_through_a_link_to_outside_shows_the_real_path_and_the_diff() {
    let world = world!();
    world.shell("echo old > $OUTSIDE/f; ln -s $OUTSIDE/f link");
    let tty = world.chat();
    for (key, content, told) in [
        ("n", "old\n", "Sandbox denied: write"),
        ("y", "new\n", "Sandbox held: write"),
    ] {
        world.model.start_calls(&[(
            "edit_file",
            json!({"path": "link", "old_string": "old", "new_string": "new"}),
        )]);
        has!(
            tty.answer(key),
            format!("Let the agent write {}?", world.name("../outside/f")),
            "1 - old 1 + new"
        );
        has!(world.model.result(), told);
        assert!(world.read("../outside/f") == content && world.path("link").is_symlink());
    }
}

#[test]
fn under_untrusted_an_edit_is_shown_first_and_must_still_be_the_same() {
    let world = world!();
    world.set("approval_policy = \"untrusted\"");
    world.write("f", "old\n");
    let tty = world.chat();
    world.model.start_calls(&[(
        "edit_file",
        json!({"path": "f", "old_string": "old", "new_string": "new"}),
    )]);
    tty.wait_for("Make this change?");
    world.write("f", "old\nadded meanwhile\n");
    tty.answer("a");
    has!(world.model.result(), "changed while the edit waited");
    assert_eq!(edit(&world, "f", "old", "new"), "Changed f");
}

#[test]
fn a_card_shows_a_long_diff_to_its_end_or_the_edit_is_refused() {
    let world = world!();
    world.set("approval_policy = \"untrusted\"");
    let (_tty, line) = (world.chat(), format!("old {}\n", "x".repeat(1000)));
    let edit_all =
        json!({"path": "f", "old_string": "old", "new_string": "new", "replace_all": true});
    world.write("f", line.repeat(1100));
    has!(
        world.model.call("edit_file", edit_all.clone()),
        "nothing was changed",
        "limit of 2 MiB"
    );
    world.write("f", line.repeat(150) + "old at the very end");
    world.model.start_calls(&[("edit_file", edit_all)]);
    let card = eventually("the card", || world.events("approval_requested").pop());
    assert!(card.to_string().contains("+new at the very end") && !world.read("f").contains("new"));
}

#[test]
fn a_patch_applies_whole_or_not_at_all() {
    let world = world!();
    world.shell("echo a > a; echo b > b; echo c > c; chmod 755 c; echo x > $OUTSIDE/x");
    let (_turn, listing) = (world.turn(), || world.shell("grep -r '' . | sort; ls"));
    let (before, sound) = (
        listing(),
        "*** Add File: new/deep/n\n+n\n*** Update File: a\n-a\n+A\n*** Delete File: b\n*** Update File: c\n*** Move to: d\n-c\n+D",
    );
    for (flaw, reason) in [
        ("*** Update File: a\n-missing", "was not found"),
        ("*** Delete File: ../outside/x", "Sandbox denied: remove"),
        (
            "*** Add File: ../outside/y\n+y",
            "this tool never leaves the sandbox",
        ),
        ("stray", "line 12"),
    ] {
        has!(patch(&world, &format!("{sound}\n{flaw}")), reason);
        assert_eq!(listing(), before);
    }
    has!(
        world.model.exec(&format!(
            "cd . && apply_patch <<'EOF'\n*** Begin Patch\n{sound}\n*** End Patch\nEOF\n"
        )),
        "Changed a",
        "Deleted b",
        "Created new/deep/n"
    );
    assert_eq!(
        listing() + &world.shell("stat -c %a d"),
        "./a:A\n./d:D\n./new/deep/n:n\na\nd\nnew\n755\n"
    );
}

#[test]
fn a_loosely_written_patch_is_applied_as_meant_or_refused() {
    let world = World::unconfined();
    world.write("f", "1\n2\n");
    let _turn = world.turn();
    patch(
        &world,
        "*** Add File: a\n+a\n\n+b\n\n*** End Patch\nAnd:\n*** Begin Patch\n*** Add File: b\n+c",
    );
    has!(
        patch(&world, "*** Update File: f\n@@ -1,0 +2,1 @@\n+between"),
        "line numbers are not used"
    );
    assert_eq!(
        ["a", "b", "f"].map(|name| world.read(name)),
        ["a\n\nb\n", "c\n", "1\n2\n"]
    );
}

#[test]
fn a_match_that_is_missing_or_ambiguous_is_refused_with_the_nearest_lines() {
    let world = world!();
    world.write(
        "f",
        "fn one() {\n    total += 1;\n}\nfn two() {\n    total += 1;\n}\n",
    );
    let _turn = world.turn();
    has!(
        edit(&world, "f", "total += 1;", "x"),
        "matches in 2 places",
        "2\t    total",
        "5\t    total"
    );
    has!(
        edit(&world, "f", "fn twoo() {\n  total += 1;", "x"),
        "nearest lines",
        "4\tfn two() {"
    );
    world.model.call(
        "edit_file",
        json!({"path": "f", "old_string": "total", "new_string": "sum", "replace_all": true}),
    );
    assert_eq!(world.read("f").matches("sum").count(), 2);
}

#[test]
fn overwriting_what_the_model_has_not_seen_is_refused() {
    let world = world!();
    world.write("f", "one\r\n");
    let (_turn, read) = (world.turn(), || {
        world.model.call("read_file", json!({"path": "f"}))
    });
    has!(edit(&world, "f", "", "mine\n"), "you have not read it");
    assert_eq!(read(), "1\tone\n");
    world.write("f", "one\r\nby the person\r\n");
    has!(
        edit(&world, "f", "", "mine\n"),
        "changed since you read it; read it again"
    );
    edit(&world, "f", "one", "two");
    has!(patch(&world, "*** Add File: f\n+mine"), "read it");
    read();
    has!(
        world.model.call(
            "edit_file",
            json!({"path": "f", "old_text": "two", "new_string": "x"})
        ),
        "old_string is missing"
    );
    assert_eq!(
        (
            edit(&world, "f", "", "mine\n").as_str(),
            world.read("f").as_str()
        ),
        ("Changed f", "mine\r\n")
    );
}

#[test]
fn read_file_gives_ranges_and_quick_refusals() {
    let world = world!();
    world.shell(
        "seq 5000 > long; mkfifo pipe; truncate -s 1G huge; printf 'a\\0\\1\\2\\3b' > binary; : > empty",
    );
    let (_turn, read) = (world.turn(), |arguments| {
        world.model.call("read_file", arguments)
    });
    assert_eq!(
        read(json!({"path": "long", "offset": 10, "limit": 2})),
        "10\t10\n11\t11\n(lines 10 to 11 of 5000; go on with offset=12)"
    );
    for (path, reason) in [
        ("pipe", "not a regular file"),
        ("huge", "larger than the limit"),
        ("binary", "not a text file"),
        (".", "a folder"),
        ("missing", "No such file"),
        ("empty", "is empty"),
    ] {
        has!(read(json!({"path": path})), reason; not "Sandbox");
    }
}

#[test]
fn edits_and_commands_of_one_reply_keep_their_order() {
    let world = world!();
    let _turn = world.turn();
    world.model.start_calls(&[
        (
            "edit_file",
            json!({"path": "f", "old_string": "", "new_string": "written"}),
        ),
        ("exec_command", json!({"cmd": "cat f"})),
    ]);
    assert_eq!(output_of(&world.model.result()), "written");
    world.model.start_calls(&[
        ("exec_command", json!({"cmd": "sleep 0.3; cp f copy"})),
        (
            "edit_file",
            json!({"path": "f", "old_string": "written", "new_string": "later"}),
        ),
    ]);
    assert_eq!(
        (world.model.result().as_str(), world.read("copy").as_str()),
        ("Changed f", "written")
    );
}
