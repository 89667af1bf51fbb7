//! The system prompt: perch's own words, the machine, the person's instructions and their skills.
//!
//! Nothing in it changes between requests, so servers can cache it.

use std::fmt::Write;

use anyhow::Result;

use crate::config::{BackendKind, SandboxMode, spelling};
use crate::orchestrator::{Orchestrator, Settings};
use crate::protocol::event::Level;
use crate::protocol::machine::{MachineInfo, Skill};
use crate::session::machine_info::Reader;

const BASE: &str = include_str!("../../assets/system-prompt.md");
const DENIALS: &str = " A \"Sandbox denied\" line states what was refused and why. Don't work around a denial: \
    find a way that needs none, or tell the person.";
const ESCALATION: &str = " Unless they said no, you can also ask with sandbox_permissions, which runs the command again from its start.";

/// One part of the prompt, under the name that `/context` gives it.
#[derive(Clone)]
pub struct Section {
    pub name: String,
    pub text: String,
}

pub async fn sections(orchestrator: &Orchestrator) -> Result<Vec<Section>> {
    let settings = orchestrator.settings();
    let machine_info = settings.machine_info().await?;
    let mut sections = vec![Section {
        name: "perch's instructions".to_owned(),
        text: own_words(&settings, machine_info),
    }];
    // The person's own file is on their own machine, where no command can have changed it.
    let mut reader = Reader {
        profile: None,
        warnings: machine_info.warnings.clone(),
    };
    for (file, text) in reader
        .instructions_in(&orchestrator.paths.config_dir)
        .iter()
        .chain(&machine_info.instructions)
    {
        let name = file.display().to_string();
        sections.push(Section {
            text: format!("\nThe person's instructions in {name}:\n{text}\n"),
            name,
        });
    }
    reader
        .warnings
        .into_iter()
        .for_each(|warning| orchestrator.say_once(Level::Warning, warning));
    if !machine_info.skills.is_empty() {
        let mut text =
            "\nSkills. When one fits the task, read its file first and follow it:\n".to_owned();
        for Skill {
            name,
            description,
            file,
        } in &machine_info.skills
        {
            writeln!(text, "- {name} ({}): {description}", file.display())?;
        }
        sections.push(Section {
            name: "The list of skills".to_owned(),
            text,
        });
    }
    Ok(sections)
}

fn own_words(
    settings: &Settings,
    MachineInfo {
        workspace,
        shell,
        os,
        ..
    }: &MachineInfo,
) -> String {
    let config = &settings.config;
    let carries = match config.backend {
        BackendKind::Local => "Each command starts afresh in the workspace.",
        BackendKind::LocalPersistent => {
            "cd, exports and functions carry from one command to the next."
        }
        BackendKind::Editor => "Commands run in the editor's terminal, and take no input.",
    };
    let workspace = workspace.display();
    let sandbox = spelling(config.sandbox_mode);
    let policy = spelling(config.approval_policy);
    let denials = if config.sandbox_mode == SandboxMode::DangerFullAccess {
        ""
    } else {
        DENIALS
    };
    let escalation = if settings.can_escalate() {
        ESCALATION
    } else {
        ""
    };
    format!(
        "{BASE}\nWorkspace: {workspace}\nShell: {shell} on {os}. {carries}\nSandbox: {sandbox}. Approvals: {policy}.{denials}{escalation}\n"
    )
}
