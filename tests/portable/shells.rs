use crate::desk::{Desk, perch_line};
use crate::support::{find_program, json, output_of};
use crate::{has, needs};

#[test]
fn powershell_gets_a_command_as_it_was_written_and_gives_back_its_exit_code() {
    needs!("pwsh");
    let desk = Desk::new();
    let shell = format!("shell='{}'", find_program("pwsh").unwrap().display());
    let turn = desk.start(&[
        "-c",
        &shell,
        "-c",
        "rules.forbid=['rm']",
        "-c",
        "approval_policy=never",
        "exec",
        "do the task",
    ]);
    desk.write("kept", "");
    has!(
        desk.model.exec("Write-Output a; Remove-Item kept"),
        "rules forbid"
    );
    has!(
        desk.model.exec("Write-Output (Remove-Item kept)"),
        "can't be read well enough"
    );
    assert!(desk.path("kept").exists());
    desk.model.say("done");
    turn.finish().passed();

    let turn = desk.start(&["-c", &shell, "exec", "do the task"]);
    let run = |line: &str| desk.model.exec_with(line, json!({"yield_time_ms": 90_000}));
    let quotes = run("$n = 'é ''x'' \"y\" \\'\n\"$n|$(1 + 1)\" # the end");
    assert_eq!(output_of(&quotes), r#"é 'x' "y" \|2"#);
    has!(
        run(&format!("& {}", perch_line("--no-such-flag"))),
        "exited with code 2"
    );
    has!(run("Get-Item missing"), "exited with code 1", "missing");
    has!(run("Read-Host name"), "exited with code 1");
    desk.model.say("done");
    turn.finish().passed();
}

#[cfg(windows)]
#[test]
fn cmd_gets_a_line_as_it_was_written_and_refuses_more_than_one() {
    let desk = Desk::new();
    let turn = desk.turn();
    assert_eq!(
        output_of(&desk.model.exec(r#"echo "a & b" \"c\"&& echo d"#)),
        "\"a & b\" \\\"c\\\"\nd"
    );
    has!(desk.model.exec("exit 7"), "exited with code 7");
    has!(desk.model.exec("echo a\necho b"), "only the first line");
    has!(
        desk.model.exec(&format!("echo {}", "x".repeat(40_000))),
        "32,766"
    );
    desk.model.say("done");
    turn.finish().passed();
}

#[test]
fn a_hook_runs_in_the_systems_shell() {
    let desk = Desk::new();
    desk.set("[[hooks.before_tool]]\ncommand = 'echo \"not now\"&& exit 2'");
    let turn = desk.turn();
    has!(desk.model.exec("echo ran> ran.txt"), "not now");
    desk.model.say("done");
    turn.finish();
    assert!(!desk.path("ran.txt").exists());
}
