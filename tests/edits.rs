//! An edit lands as the model meant it, or is refused.

use std::fs;

use crate::files::{edit, patch};
use crate::has;
use crate::support::*;

/// Each row is a file, its hunks, and the file afterwards or a part of the refusal.
fn check_hunks(table: &[(&str, &str, Result<&str, &str>)]) {
    let world = World::unconfined();
    let _turn = world.turn();
    for (before, hunks, expected) in table {
        world.write("f", before);
        let result = patch(&world, &format!("*** Update File: f\n{hunks}"));
        assert_eq!(
            world.read("f"),
            expected.unwrap_or(before),
            "{hunks}\n{result}"
        );
        has!(result, expected.err().unwrap_or("Changed f"));
    }
}

#[test]
fn new_lines_get_the_files_indentation_or_are_refused() {
    check_hunks(&[
        (
            "all:\n\tcc a\n",
            " all:\n-    cc a\n+    cc b\n+    cc c",
            Ok("all:\n\tcc b\n\tcc c\n"),
        ),
        ("if a:\n    b\n", "-\tb\n+\tc", Ok("if a:\n    c\n")),
        (
            "    if a:\n        b\n",
            " if a:\n     b\n+    c\n+d",
            Ok("    if a:\n        b\n        c\n    d\n"),
        ),
        (
            "if a:\n\tb\n",
            "-  b\n+  if c:\n+    b",
            Err("not indented as the file is"),
        ),
        ("a\n  b\n", " a\n b\n+c", Err("not indented as the file is")),
        ("\ta\n\tb\n", "   a\n-  b", Ok("\ta\n")),
    ]);
    let world = World::unconfined();
    world.write("f", "if a:\n    b\n");
    let _turn = world.turn();
    has!(
        edit(&world, "f", "  b", "  b\n  c"),
        "not indented as the file is",
        "2\t    b"
    );
    assert_eq!(edit(&world, "f", "    b", "    b\n    c"), "Changed f");
}

#[test]
fn a_header_leads_to_one_place_or_the_hunk_is_refused() {
    let classes = "class A:\n def f():\n  x\nclass B:\n def f():\n  x\n";
    check_hunks(&[
        (
            classes,
            "@@ def f():\n-  x\n+  y",
            Err("matches in 2 places"),
        ),
        (classes, "@@ def f():\n+  y", Err("matches in 2 places")),
        (
            classes,
            "@@ class A:\n@@ def f():\n-  x",
            Ok("class A:\n def f():\nclass B:\n def f():\n  x\n"),
        ),
        (
            classes,
            "@@ class B\n@@ def f\n-  x",
            Ok("class A:\n def f():\n  x\nclass B:\n def f():\n"),
        ),
        (
            "def get_all():\n x\ndef get():\n x\n",
            "@@ def get\n- x",
            Ok("def get_all():\n x\ndef get():\n"),
        ),
        (
            "def get_all():\n x\n",
            "@@ def get\n- x",
            Err("the @@ line of hunk 1 was not found"),
        ),
        ("f:\n x\n y\n x\n", "@@ f:\n- x", Err("matches in 2 places")),
        (
            "f:\n x\ng:\n y\n",
            "@@ f:\n- y",
            Err("under its @@ line, hunk 1 was not found"),
        ),
        ("f:\n x\ng:\n y\n", "@@ f:\n g:\n- y", Ok("f:\n x\ng:\n")),
        (
            "f:\n  x\ng:\n x\n",
            "@@ f:\n- x\n+ y",
            Ok("f:\n  y\ng:\n x\n"),
        ),
        ("f:\n x\n y\n z\n", "@@ f:\n- x\n@@ f:\n- z", Ok("f:\n y\n")),
        ("[a]\nx\n[b]\nx\n", "@@ [a]\n-x", Ok("[a]\n[b]\nx\n")),
        ("x\n", " x", Err("has a line that starts with - or +")),
    ]);
}

#[test]
fn a_header_that_nearly_every_line_holds_is_refused() {
    check_hunks(&[(
        &"{\"id\": 1}\n".repeat(400),
        "@@ \"id\"\n+{}",
        Err("matches 400 lines"),
    )]);
}

#[test]
fn overwriting_needs_every_line_to_have_been_seen() {
    let world = World::unconfined();
    world.shell("seq 3000 > f; echo other > other");
    let (_turn, read) = (world.turn(), |arguments| {
        world.model.call("read_file", arguments)
    });
    read(json!({"path": "f", "limit": 3}));
    has!(
        edit(&world, "f", "", "mine"),
        "lines that you have not seen",
        "offset=4"
    );
    for body in [
        "*** Add File: f\n+mine",
        "*** Delete File: f\n*** Add File: f\n+mine",
        "*** Update File: other\n*** Move to: f",
    ] {
        has!(patch(&world, body), "lines that you have not seen");
    }
    has!(
        patch(&world, "*** Update File: f\n-7\n*** Add File: f\n+mine"),
        "would be lost"
    );
    read(json!({"path": "f", "offset": 2000}));
    has!(edit(&world, "f", "", "mine"), "offset=4");
    assert_eq!(world.read("f"), world.shell("seq 3000"));
    read(json!({"path": "f", "offset": 4}));
    assert_eq!(edit(&world, "f", "", "mine"), "Changed f");

    has!(
        patch(
            &world,
            "*** Update File: other\n*** Move to: moved\n*** Add File: other\n+new"
        ),
        "Created"
    );
    has!(edit(&world, "moved", "", "mine"), "you have not read it");

    world.write("wide", format!("a\n{}\n", "x".repeat(3000)));
    read(json!({"path": "wide"}));
    has!(edit(&world, "wide", "", "mine"), "offset=2, limit=1");
    has!(
        read(json!({"path": "wide", "offset": 2, "limit": 1})),
        "x".repeat(3000)
    );
    assert_eq!(edit(&world, "wide", "", "mine"), "Changed wide");
}

#[test]
fn an_encoding_is_never_guessed_or_mixed() {
    let world = World::unconfined();
    let (_turn, read) = (world.turn(), || {
        world.model.call("read_file", json!({"path": "f"}))
    });
    let stray = b"caf\xc3\xa9\n\xff one\n";
    world.write("f", stray);
    has!(read(), "not UTF-8: from line 2", "1\tcafé\n2\t\u{fffd} one");
    for (old, new) in [("one", "déjà"), ("\u{fffd}", "x"), ("", "café\n")] {
        has!(
            edit(&world, "f", old, new),
            "nothing was changed",
            "not UTF-8"
        );
        assert_eq!(fs::read(world.path("f")).unwrap(), stray);
    }
    edit(&world, "f", "\u{fffd} one", "\u{fffd} two");
    assert_eq!(
        fs::read(world.path("f")).unwrap(),
        b"caf\xc3\xa9\n\xff two\n"
    );

    // In Shift-JIS, the second byte of the first character is that of `A`.
    world.write("f", b"\x83A\x83C = 1\n");
    has!(read(), "not UTF-8", "iconv");
    has!(edit(&world, "f", "A", "B"), "nothing was changed");
    edit(&world, "f", "= 1", "= 2");
    assert_eq!(fs::read(world.path("f")).unwrap(), b"\x83A\x83C = 2\n");

    world.write("f", b"o\0n\0e\0");
    has!(read(), "encoding is unknown");
}
