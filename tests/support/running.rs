//! A program that a test has started, and what it printed.

use std::fs;
use std::io::Write;
use std::process::{Child, Command, Stdio};

use serde_json::Value;

use crate::support::eventually;

/// A finished run of the binary.
pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

/// `perch exec`, under way.
pub struct Running {
    pub child: Child,
    files: [tempfile::NamedTempFile; 2],
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let files = [(); 2].map(|()| tempfile::NamedTempFile::new().unwrap());
        Self {
            child: command
                .stdout(files[0].reopen().unwrap())
                .stderr(files[1].reopen().unwrap())
                .spawn()
                .unwrap(),
            files,
        }
    }

    pub fn with_input(command: &mut Command, input: &[u8]) -> Self {
        let mut running = Self::start(command.stdin(Stdio::piped()));
        let _ = running.child.stdin.take().unwrap().write_all(input);
        running
    }

    pub fn stdout(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.files[0]).unwrap()).into_owned()
    }

    #[cfg(unix)]
    pub fn signal(&self, signal: rustix::process::Signal) {
        let pid = rustix::process::Pid::from_child(&self.child);
        rustix::process::kill_process(pid, signal).unwrap();
    }

    #[track_caller]
    pub fn finish(mut self) -> Ran {
        let code = eventually("the command's exit", || self.child.try_wait().unwrap())
            .code()
            .unwrap_or(-1);
        Ran {
            code,
            stdout: self.stdout(),
            stderr: String::from_utf8_lossy(&fs::read(&self.files[1]).unwrap()).into_owned(),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Ran {
    pub fn events(&self, kind: &str) -> Vec<Value> {
        self.stdout
            .lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap())
            .filter(|event| event["type"] == kind)
            .collect()
    }

    /// Its output, once it is known to have passed with no receipt.
    #[track_caller]
    pub fn passed(self) -> String {
        assert!(
            self.code == 0 && !self.stderr.contains("Sandbox "),
            "exit {}\n{}{}",
            self.code,
            self.stdout,
            self.stderr
        );
        self.stdout
    }
}
