//! Small programs for trials, which behave the same on every system and under every shell.

use std::io::{self, BufRead, Write};
use std::process::ExitCode;

use anyhow::{Result, bail};

use super::{remark, say};

pub const WRITTEN: &str = "written by a trial";

pub fn main() -> Result<ExitCode> {
    let words = Vec::from_iter(std::env::args_os().skip(2));
    match &words[..] {
        [verb, files @ ..] if verb == "write" => {
            let mut code = ExitCode::SUCCESS;
            for file in files {
                if let Err(error) = std::fs::write(file, WRITTEN) {
                    remark(&format!("'{}': {error}", file.display()));
                    code = ExitCode::FAILURE;
                }
            }
            Ok(code)
        }
        [verb, file] if verb == "remove" => {
            Ok(std::fs::remove_file(file).map(|()| ExitCode::SUCCESS)?)
        }
        [verb] if verb == "count" => count_lines().map(|()| ExitCode::SUCCESS),
        _ => bail!("this is for perch's own use"),
    }
}

/// The numbers show that one process has had all of the lines.
fn count_lines() -> Result<()> {
    let mut lines = io::stdin().lock().lines().zip(1..);
    loop {
        write!(io::stdout(), "ready> ")?;
        io::stdout().flush()?;
        let Some((line, number)) = lines.next() else {
            return Ok(());
        };
        say(&format!("line-{number}-{}", line?))?;
    }
}
