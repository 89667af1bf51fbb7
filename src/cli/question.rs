//! A question on the command line.

use std::io::IsTerminal;

use anyhow::{Result, ensure};

use super::say;

/// Tells whether the answer was yes.
pub fn ask(question: &str) -> Result<bool> {
    ensure!(
        std::io::stdin().is_terminal(),
        "there is nobody to ask; pass --yes once you have read this"
    );
    say(&format!("{question} [y/N]"))?;

    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer)?;
    Ok(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()))
}
