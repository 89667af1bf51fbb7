//! What the self-test tries after the walls. Each check goes through the real binary.

use std::fs;

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;

use super::Skipped;
use super::rig::{PATIENCE, Rig, Sandbox, until};
use crate::cli::{probe, scripted};
use crate::client::keepers;
use crate::os::process;
use crate::protocol::keeper::{FromKeeper, ToKeeper};
use crate::protocol::session::{Size, State};
use crate::protocol::{SessionId, VERSION, role};
use crate::screen::Emulator;

type Check = (&'static str, fn(&mut Rig) -> Result<()>);

/// In this order, since the interactive program is one and the same.
pub const ALL: [Check; 10] = [
    ("A refused write does not happen, and is explained", refusal),
    ("An edit keeps a file's line endings", edit),
    ("Undo brings back what a command overwrote", undo),
    ("Node captures a child's output, within maxBuffer", node),
    ("Python uses a private folder and a child", python),
    ("An interactive program takes the model's input", terminal),
    ("It survives a killed client", killed_client),
    ("It survives a killed host", killed_host),
    ("It can be attached to", attach),
    ("It can be killed", kill),
];

const WAIT_MS: u64 = PATIENCE.as_millis() as u64 / 2;
const NODE_SCRIPT: &str = include_str!("../../../../assets/self-test/children.cjs");
const PYTHON_SCRIPT: &str = include_str!("../../../../assets/self-test/children.py");

fn expect(result: &str, part: &str) -> Result<()> {
    ensure!(
        result.contains(part),
        "{part:?} is not in the result: {result}"
    );
    Ok(())
}

fn run(rig: &Rig, command: &str) -> Result<String> {
    rig.call(
        "exec_command",
        json!({"cmd": command, "yield_time_ms": WAIT_MS}),
    )
}

fn refusal(rig: &mut Rig) -> Result<()> {
    let outside = rig.workspace.with_file_name("outside.txt");
    let name = outside.to_string_lossy();
    let (told, expected) = match rig.sandbox {
        Sandbox::Enforced => {
            // A receipt puts the rule in brackets after the name.
            (run(rig, &rig.probe(&["write", &name])?)?, "outside.txt (")
        }
        Sandbox::Missing => (ask_for_sandbox(rig, &name)?, "no sandbox can be enforced"),
    };
    ensure!(!outside.exists(), "the file was written");
    expect(&told, expected)
}

/// Gives the complaint, if a write to `file` in the sandbox fails.
fn ask_for_sandbox(rig: &Rig, file: &str) -> Result<String> {
    let binary = std::env::current_exe()?.display().to_string();
    let confined = ["-c", "sandbox_mode=workspace-write", "sandbox", "--"];
    let run = rig.perch(&[confined, [&binary, role::PROBE, "write", file]].concat())?;
    Ok(run
        .finish()
        .err()
        .map(|error| error.to_string())
        .unwrap_or_default())
}

fn edit(rig: &mut Rig) -> Result<()> {
    let file = rig.workspace.join("edited.txt");
    fs::write(&file, "one\r\ntwo\r\n")?;
    rig.call("read_file", json!({"path": file}))?;
    let result = rig.call(
        "edit_file",
        json!({"path": file, "old_string": "one\ntwo", "new_string": "1\n2"}),
    )?;
    let now = fs::read_to_string(&file)?;
    ensure!(now == "1\r\n2\r\n", "it holds {now:?}: {result}");
    Ok(())
}

fn undo(rig: &mut Rig) -> Result<()> {
    let file = rig.workspace.join("kept.txt");
    fs::write(&file, "precious")?;
    let result = run(rig, &rig.probe(&["write", "kept.txt"])?)?;
    ensure!(
        fs::read_to_string(&file)? == probe::WRITTEN,
        "the command wrote nothing: {result}"
    );
    rig.perch(&["undo", "--yes"])?.finish()?;
    expect(&fs::read_to_string(&file)?, "precious")
}

fn node(rig: &mut Rig) -> Result<()> {
    run_script(rig, &["node"], "children.cjs", NODE_SCRIPT)
}

fn python(rig: &mut Rig) -> Result<()> {
    run_script(rig, &["python3", "python"], "children.py", PYTHON_SCRIPT)
}

fn run_script(rig: &Rig, programs: &[&str], name: &str, script: &str) -> Result<()> {
    let works = |program: &&&str| {
        let asked = process::program_command(program).arg("--version").output();
        asked.is_ok_and(|output| output.status.success())
    };
    let program = programs
        .iter()
        .find(works)
        .ok_or(Skipped("it is not installed"))?;
    fs::write(rig.workspace.join(name), script)?;
    expect(&run(rig, &format!("{program} {name}"))?, "children work")
}

fn session(rig: &Rig) -> Result<SessionId> {
    Ok(rig.session.ok_or(Skipped("it did not start"))?)
}

/// The program answers its nth line with `line-n-WORD`.
fn type_line(rig: &Rig, word: &str, answer: &str) -> Result<()> {
    let chars = format!("{word}\n");
    let arguments = json!({"session_id": session(rig)?, "chars": chars, "wait_for": answer, "yield_time_ms": WAIT_MS});
    rig.call("write_stdin", arguments)?;
    let shown = keepers::status(&rig.setting.paths, session(rig)?).unwrap_or_default();
    expect(&shown.unlogged, answer)
}

fn terminal(rig: &mut Rig) -> Result<()> {
    let arguments = json!({"cmd": rig.probe(&["count"])?, "tty": true, "wait_for": "ready>", "yield_time_ms": WAIT_MS});
    let result = rig.call("exec_command", arguments)?;
    let id = scripted::session_named_in(&result)
        .parse()
        .ok()
        .with_context(|| result)?;
    rig.session = Some(SessionId(id));
    type_line(rig, "hello", "line-1-hello")
}

fn killed_client(rig: &mut Rig) -> Result<()> {
    let id = session(rig)?;
    let arguments = json!({"session_id": id, "chars": "during\n", "wait_for": "never", "yield_time_ms": WAIT_MS * 2});
    let client = rig.start_call("write_stdin", arguments)?;
    let screen = || keepers::status(&rig.setting.paths, id).context("the session has gone");
    until("the second line", || {
        Ok(screen()?.unlogged.contains("line-2-during"))
    })?;
    drop(client);
    ensure!(screen()?.state == State::Running, "it has ended");
    Ok(())
}

fn killed_host(rig: &mut Rig) -> Result<()> {
    session(rig)?;
    rig.kill_host()?;
    type_line(rig, "again", "line-3-again")
}

fn attach(rig: &mut Rig) -> Result<()> {
    let mut keeper = keepers::connect(&rig.setting.paths, session(rig)?).context("it has ended")?;
    let size = Size {
        rows: 30,
        cols: 100,
    };
    keeper.send(&ToKeeper::Attach {
        version: VERSION,
        size,
    })?;
    keeper.send(&ToKeeper::Keys {
        bytes: b"attached\r".to_vec(),
    })?;

    let mut screen = Emulator::new(size);
    while !screen.lines().contains("line-4-attached") {
        match keeper
            .recv_within(PATIENCE)
            .with_context(|| screen.lines())?
        {
            Some(FromKeeper::Frame { text, .. }) => screen.feed(text.as_bytes()),
            Some(_) => {}
            None => bail!("it ended, showing {}", screen.lines()),
        }
    }
    Ok(())
}

fn kill(rig: &mut Rig) -> Result<()> {
    let id = session(rig)?;
    rig.perch(&["kill", &id.to_string()])?.finish()?;
    let state = keepers::status(&rig.setting.paths, id).map(|status| status.state);
    ensure!(state == Some(State::Killed), "it is {state:?}");
    Ok(())
}
