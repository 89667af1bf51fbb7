use std::process::Command;

use crate::desk::{Desk, is_wine};
use crate::support::{Running, binary, can_run};
use crate::{has, needs};

const KINDS: &[&str] = if cfg!(windows) {
    &["restricted-token", "appcontainer"]
} else {
    &["auto"]
};

fn has_sandbox(desk: &Desk) -> bool {
    can_run(
        desk.run(&["doctor"]).code == 0,
        "no sandbox can be enforced here",
    )
}

#[test]
fn a_write_outside_is_stopped_or_nothing_runs() {
    let desk = Desk::new();
    if !is_wine() && !has_sandbox(&desk) {
        return;
    }
    let (program, outside) = (
        binary().display().to_string(),
        desk.root.join("outside").join("file"),
    );
    for kind in KINDS {
        let confinement = format!("sandbox.confinement={kind}");
        let write = [
            &program,
            "__probe",
            "write",
            kind,
            outside.to_str().unwrap(),
        ];
        let options = [
            "-c",
            "sandbox_mode=workspace-write",
            "-c",
            &confinement,
            "sandbox",
            "--",
        ];
        let ran = desk.run(&[&options[..], &write].concat());

        assert!(!outside.exists());
        assert_eq!(desk.path(kind).exists(), !is_wine(), "{}", ran.stderr);
        let expected = if is_wine() {
            "no sandbox can be enforced"
        } else {
            "Sandbox denied"
        };
        has!(ran.stderr, expected);
    }
}

#[test]
fn with_no_sandbox_a_command_has_the_callers_streams_and_exit_code() {
    let desk = Desk::new();
    let program = binary().display().to_string();
    let mut count = desk.perch(&["sandbox", "--", &program, "__probe", "count"]);
    has!(
        Running::with_input(&mut count, b"a\nb\n").finish().passed(),
        "line-2-b"
    );
    assert_eq!(
        desk.run(&["sandbox", "--", &program, "--no-such-flag"])
            .code,
        2
    );
    assert_eq!(desk.run(&["sandbox", "--", "no-such-program"]).code, 127);
}

#[test]
fn the_self_test_fails_only_where_no_sandbox_can_be_enforced() {
    let desk = Desk::new();
    if !is_wine() && !has_sandbox(&desk) {
        return;
    }
    let ran = desk.run(&["doctor", "--self-test"]);
    let failures = Vec::from_iter(ran.stdout.lines().filter(|line| line.contains("FAIL")));
    assert_eq!(
        (failures.len(), ran.code),
        (is_wine().into(), is_wine().into()),
        "{}",
        ran.stdout
    );
    for failure in failures {
        has!(failure, "A sandbox can be enforced");
    }
    has!(ran.stdout, "ok    It survives a killed host", "ok    It can be attached to"; not "perch-self-test-");
}

#[cfg(windows)]
#[test]
fn permissions_are_as_they_were_once_the_conversation_has_ended() {
    let desk = Desk::new();
    if !has_sandbox(&desk) {
        return;
    }
    desk.write("deep/file", "");
    let listing = || {
        Command::new("icacls")
            .arg(desk.path(""))
            .arg("/t")
            .output()
            .unwrap()
            .stdout
    };
    let before = listing();
    for kind in KINDS {
        let confinement = format!("sandbox.confinement={kind}");
        let turn = desk.start(&[
            "-c",
            "sandbox_mode=workspace-write",
            "-c",
            &confinement,
            "exec",
            "do the task",
        ]);
        has!(desk.model.exec(r"echo x> deep\file"), "exited with code 0");
        assert_ne!(listing(), before);
        desk.model.say("done");
        turn.finish().passed();
        crate::support::until("the warden's end", || desk.services().is_empty());
        assert_eq!(listing(), before);
    }
}

/// Runs a script beside the helpers for Windows' sandboxes, which do their work on any system.
fn with_helpers(program: &str, options: &[&str], script: &str) -> String {
    let desk = Desk::new();
    desk.write(
        "captured-output.cjs",
        include_str!("../../assets/windows/captured-output.cjs"),
    );
    desk.write(
        "helpers/sitecustomize.py",
        include_str!("../../assets/windows/sitecustomize.py"),
    );
    desk.write("own/sitecustomize.py", "print('own')");
    desk.write("script", script);
    let mut command = Command::new(program);
    let modules = std::env::join_paths(["helpers", "own"].map(|name| desk.path(name))).unwrap();
    command
        .args(options)
        .arg("script")
        .current_dir(desk.path(""))
        .env("PYTHONPATH", modules);
    for variable in ["TEMP", "TMP", "TMPDIR"] {
        command.env(variable, desk.root.join("outside"));
    }
    let printed = Running::start(&mut command).finish().passed();
    assert_eq!(desk.root.join("outside").read_dir().unwrap().count(), 0);
    printed
}

#[test]
fn nodes_helper_gives_children_files_and_keeps_what_the_calls_promise() {
    needs!("node");
    let is_file = "console.log(require('child_process').execFileSync(node, ['-p', 'fs.fstatSync(1).isFile()']) + '')";
    let script = format!(
        "{}\n{is_file}",
        include_str!("../../assets/self-test/children.cjs")
    );
    has!(
        with_helpers("node", &["--require", "./captured-output.cjs"], &script),
        "children work",
        "true"
    );
}

#[cfg(unix)]
#[test]
fn pythons_helper_opens_only_temporary_folders_and_runs_the_persons_own_module() {
    needs!("python3");
    let script = "import os, tempfile\nos.umask(0)\nos.mkdir('kept', 0o700)\n\
        with tempfile.TemporaryDirectory() as made:\n  print([oct(os.stat(it).st_mode)[-3:] for it in (made, 'kept')])";
    assert_eq!(
        with_helpers("python3", &[], script),
        "own\n['777', '700']\n"
    );
}
