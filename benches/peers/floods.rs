//! 200 MB of output, read by each agent and by a reader that only drops it.

use std::io::Read;
use std::process::Stdio;

use portable_pty::{CommandBuilder, PtySize};

use crate::agents::{Agent, Bench};
use crate::support::world::Running;
use crate::support::*;
use crate::{in_turns, milliseconds};

/// Writes 200 MB, 4 kB at a time.
pub const FLOOD: &str = "yes 'Compiling a crate of the usual name v0.1.0 (some/folder/of/the/project)' | head -n 2777778";
/// Writes the same from a file, in far less time than either agent takes to read it.
pub const FLOOD_FROM_FILE: &str = "cat build.log";
/// As much, in cargo's colours.
pub const COLOURED_FLOOD: &str = "yes '\x1b[1m\x1b[32m   Compiling\x1b[0m a crate v0.1.0 (some/folder/of/the/big/project)' | head -n 2702703";
const RUNS: usize = 7;

#[derive(Clone, Copy, PartialEq)]
pub enum Through {
    Pipe,
    Pty,
}

struct Reader {
    agent: Agent,
    // Dropped before the world that it runs in.
    _turn: Running,
    bench: Bench,
}

impl Reader {
    fn new(agent: Agent) -> Self {
        let bench = Bench::new(agent);
        bench.world.shell(&format!(
            "echo build.log > .gitignore; {FLOOD} > build.log; sync build.log"
        ));
        Self {
            agent,
            _turn: bench.turn(),
            bench,
        }
    }

    fn time(&self, command: &str, through: Through) -> f64 {
        let (command, tty) = (format!("{command}; echo the-end"), through == Through::Pty);
        let (time, result) = self.bench.call(
            "exec_command",
            json!({"cmd": command, "tty": tty, "yield_time_ms": 30_000}),
        );
        let has_end = self.agent == Agent::Codex || result.contains("project)\nthe-end");
        assert!(result.contains("exited with code 0") && has_end, "{result}");
        time
    }
}

/// The times of perch, of Codex, and of a reader that drops the bytes.
pub fn three_ways(command: &str, through: Through) -> [f64; 3] {
    let (perch, codex) = (Reader::new(Agent::Perch), Agent::codex().map(Reader::new));
    let time = |reader: &Reader| reader.time(command, through);
    let bare = || milliseconds(|| drop_output(&perch.bench.world, command, through));
    in_turns(RUNS, || {
        [time(&perch), codex.as_ref().map_or(f64::NAN, time), bare()]
    })
}

fn drop_output(world: &World, command: &str, through: Through) {
    let drain = |mut output: Box<dyn Read>| {
        let (mut buffer, mut total) = (vec![0; 256 << 10], 0);
        while let Ok(count @ 1..) = output.read(&mut buffer) {
            total += count;
        }
        assert!(total >= 200_000_000);
    };
    match through {
        Through::Pipe => {
            let mut child = world
                .command("sh")
                .args(["-c", command])
                .stdout(Stdio::piped())
                .spawn()
                .unwrap();
            let output = child.stdout.take().unwrap();
            rustix::pipe::fcntl_setpipe_size(&output, 1 << 20).unwrap();
            drain(Box::new(output));
            child.wait().unwrap();
        }
        Through::Pty => {
            let pty = portable_pty::native_pty_system()
                .openpty(PtySize::default())
                .unwrap();
            let mut shell = CommandBuilder::new("sh");
            shell.args(["-c", command]);
            let mut child = pty.slave.spawn_command(shell).unwrap();
            drop(pty.slave);
            drain(pty.master.try_clone_reader().unwrap());
            child.wait().unwrap();
        }
    }
}
