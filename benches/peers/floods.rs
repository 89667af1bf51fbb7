//! 200 MB of output, read by each agent and by bare readers.

use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;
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

/// The times of perch, of Codex, of a reader that drops the bytes, and of one that stores them.
pub fn four_ways(command: &str, through: Through) -> [f64; 4] {
    let (perch, codex) = (Reader::new(Agent::Perch), Agent::codex().map(Reader::new));
    let world = &perch.bench.world;
    let time = |reader: &Reader| reader.time(command, through);
    let dropping = || milliseconds(|| read_bare(world, command, through, |_| ()));
    let storing = || {
        let folder = tempfile::tempdir_in(&world.root).unwrap();
        milliseconds(|| read_bare(world, command, through, store_in(folder.path())))
    };
    // Nothing that a reader does shows beside the cost of a PTY.
    let storing = || {
        if through == Through::Pipe {
            storing()
        } else {
            f64::NAN
        }
    };
    in_turns(RUNS, || {
        [
            time(&perch),
            codex.as_ref().map_or(f64::NAN, time),
            dropping(),
            storing(),
        ]
    })
}

/// Keeps as much as perch does: the last four files of 8 MiB.
fn store_in(folder: &Path) -> impl FnMut(&[u8]) {
    let path = |number: usize| folder.join((number % 4).to_string());
    let (mut file, mut stored) = (File::create(path(0)).unwrap(), 0);
    move |bytes| {
        file.write_all(bytes).unwrap();
        let before = stored >> 23;
        stored += bytes.len();
        if stored >> 23 > before {
            let _ = std::fs::remove_file(path(before + 1));
            file = File::create_new(path(before + 1)).unwrap();
        }
    }
}

fn read_bare(world: &World, command: &str, through: Through, mut take: impl FnMut(&[u8])) {
    let mut drain = |mut output: Box<dyn Read>| {
        let (mut room, mut total) = (vec![0; (512 + 4) << 10], 0);
        // Aligned, for the same reason as the keeper's.
        let padding = room.as_ptr().align_offset(4 << 10);
        let buffer = &mut room[padding..];
        while let Ok(count @ 1..) = output.read(buffer) {
            take(&buffer[..count]);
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
            rustix::pipe::fcntl_setpipe_size(&output, 512 << 10).unwrap();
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
