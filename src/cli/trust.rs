//! `perch trust`.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use super::{Setting, question, say};
use crate::config::{Offer, Part, Project};
use crate::sandbox::profile;
use crate::session::guidance::Site;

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

    let offers = project.untrusted(&named_outside(setting)?)?;
    if offers.is_empty() {
        return say("Nothing of this repository waits to be trusted.");
    }
    say(&format!("{}\n", Offer::show(&offers)))?;
    ensure!(yes || question::ask(QUESTION)?, "not trusted");

    project.trust(&offers)?;
    say("Trusted.")
}

pub fn mention_servers(setting: &Setting) -> Result<()> {
    let project = Project::of(&setting.paths, &setting.folder()?);
    let offers = project.map(|project| project.untrusted(&[])).transpose()?;
    if offers
        .iter()
        .flatten()
        .any(|offer| offer.part == Part::Servers)
    {
        say("This repository's .mcp.json is not used as it is now; `perch trust` shows it.")?;
    }
    Ok(())
}

/// The files outside the repository that its instructions import.
fn named_outside(setting: &Setting) -> Result<Vec<PathBuf>> {
    let workspace = setting.folder()?;
    let site = Site {
        paths: &setting.paths,
        workspace: &workspace,
        guard: &profile::for_reading(&setting.config()?.machine(), &setting.paths, &workspace)?,
    };
    Ok(site.survey("").guidance.unwrap_or_default().outside)
}
