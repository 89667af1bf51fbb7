//! `perch trust`.

use anyhow::{Context, Result, ensure};

use super::{Setting, question, say};
use crate::config::Project;

const QUESTION: &str = "Settings can run programs outside the sandbox, and send your keys and code \
    elsewhere. Use exactly these?";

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
    ensure!(yes || question::ask(QUESTION)?, "not trusted");

    project.trust(&settings)?;
    say("Trusted.")
}
