//! `perch trust`.

use std::io::IsTerminal;

use anyhow::{Context, Result, ensure};

use super::{Setting, say};
use crate::config::Project;

pub fn run(setting: &Setting, yes: bool, revoke: bool) -> Result<()> {
    let project = Project::of(&setting.paths, &setting.folder()?)
        .context("this folder's .perch holds your own settings")?;
    if revoke {
        project.revoke()?;
        return say(
            "The repository's settings no longer apply to conversations \
                    that are opened from now on.",
        );
    }

    let file = project.file.display();
    let Some(settings) = project.untrusted()? else {
        return say(&format!("Nothing waits to be trusted in {file}."));
    };
    say(&format!("{file}:\n\n{}\n", settings.trim_end()))?;
    if !yes {
        confirm()?;
    }

    project.trust(&settings)?;
    say("Trusted.")
}

fn confirm() -> Result<()> {
    ensure!(
        std::io::stdin().is_terminal(),
        "there is nobody to ask; pass --yes once you have read them"
    );
    say(
        "Settings can run programs outside the sandbox, and send your keys and code elsewhere. \
         Use exactly these? [y/N]",
    )?;

    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer)?;
    let answer = answer.trim().to_lowercase();
    ensure!(answer == "y" || answer == "yes", "not trusted");
    Ok(())
}
