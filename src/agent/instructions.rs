//! The system prompt: perch's own words, the machine, the person's instructions and their skills.
//!
//! Nothing in it changes between requests, so servers can cache it.

use std::fmt::Write;

use anyhow::Result;

use crate::config::{BackendKind, spelling};
use crate::orchestrator::Orchestrator;
use crate::protocol::event::Level;
use crate::protocol::machine::{Site, Skill};
use crate::session::site::Reader;

const BASE: &str = include_str!("../../assets/system-prompt.md");

pub async fn system_prompt(orchestrator: &Orchestrator) -> Result<String> {
    let settings = orchestrator.settings();
    let (config, Site { workspace, shell, os, instructions, skills, warnings, .. }) =
        (&settings.config, settings.site().await?);
    let carries = match config.backend {
        BackendKind::Local => "Each command starts afresh in the workspace.",
        BackendKind::LocalPersistent => "cd, exports and functions carry from one command to the next.",
        BackendKind::Editor => "Commands run in the editor's terminal, and take no input.",
    };
    let (workspace, sandbox, policy) =
        (workspace.display(), spelling(config.sandbox_mode), spelling(config.approval_policy));
    let mut prompt = format!(
        "{BASE}\nWorkspace: {workspace}\nShell: {shell} on {os}. {carries}\nSandbox: {sandbox}. Approvals: {policy}.\n"
    );
    // The person's own file is on their own machine, where no command can have changed it.
    let mut reader = Reader { profile: None, warnings: warnings.clone() };
    for (file, text) in reader.instructions_in(&orchestrator.paths.config_dir).iter().chain(instructions) {
        write!(prompt, "\nThe person's instructions in {}:\n{text}\n", file.display())?;
    }
    reader.warnings.into_iter().for_each(|warning| orchestrator.say_once(Level::Warning, warning));
    if !skills.is_empty() {
        prompt += "\nSkills. When one fits the task, read its file first and follow it:\n";
    }
    for Skill { name, description, file } in skills {
        writeln!(prompt, "- {name} ({}): {description}", file.display())?;
    }
    Ok(prompt)
}
