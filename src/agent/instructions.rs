//! The system prompt: perch's own words, the machine, the person's instructions and their skills.
//!
//! Nothing in it changes between requests, so servers can cache it.

use std::cell::RefCell;
use std::rc::Rc;

use anyhow::Result;
use tokio::sync::OnceCell;

use crate::config::{BackendKind, SandboxMode, spelling};
use crate::orchestrator::{Orchestrator, Settings};
use crate::protocol::event::Level;
use crate::protocol::machine::{MachineInfo, Skill};
use crate::session::machine_info::Reader;

const BASE: &str = include_str!("../../assets/system-prompt.md");
const DENIALS: &str = " A \"Sandbox denied\" line states what was refused and why. Don't work \
    around a denial: find a way that needs none, or tell the person.";
const ESCALATION: &str = " Unless they said no, you can also ask with sandbox_permissions, which \
    runs the command again from its start.";

/// One part of the prompt, under the name that `/context` gives it.
#[derive(Clone)]
pub struct Section {
    pub name: String,
    pub text: String,
}

/// They are read once for each state of the settings.
#[derive(Default)]
pub struct Instructions(RefCell<Rc<OnceCell<Vec<Section>>>>);

impl Instructions {
    pub async fn sections(&self, orchestrator: &Orchestrator) -> Result<Vec<Section>> {
        let known = Rc::clone(&self.0.borrow());
        Ok(known.get_or_try_init(|| read(orchestrator)).await?.clone())
    }

    pub fn forget(&self) {
        self.0.take();
    }
}

async fn read(orchestrator: &Orchestrator) -> Result<Vec<Section>> {
    let settings = orchestrator.settings();
    let machine = settings.machine_info().await?;
    let mut sections = vec![Section {
        name: "perch's instructions".to_owned(),
        text: own_words(&settings, machine),
    }];

    // The person's own file is on their own machine, where no command can have changed it.
    let mut reader = Reader {
        profile: None,
        warnings: machine.warnings.clone(),
    };
    let own = reader.instructions_in(&orchestrator.paths().config_dir);
    for warning in reader.warnings {
        orchestrator.notices().say_once(Level::Warning, warning);
    }
    for (file, text) in own.iter().chain(&machine.instructions) {
        let name = file.display().to_string();
        let text = format!("\nThe person's instructions in {name}:\n{text}\n");
        sections.push(Section { name, text });
    }

    if !machine.skills.is_empty() {
        sections.push(list_of(&machine.skills));
    }
    Ok(sections)
}

fn list_of(skills: &[Skill]) -> Section {
    let mut text =
        "\nSkills. When one fits the task, read its file first and follow it:\n".to_owned();
    for skill in skills {
        let file = skill.file.display();
        text += &format!("- {} ({file}): {}\n", skill.name, skill.description);
    }
    let name = "The list of skills".to_owned();
    Section { name, text }
}

fn own_words(settings: &Settings, machine: &MachineInfo) -> String {
    let config = &settings.config;
    let carries = match config.backend {
        BackendKind::Local => "Each command starts afresh in the workspace.",
        BackendKind::LocalPersistent => {
            "cd, exports and functions carry from one command to the next."
        }
        BackendKind::Editor => "Commands run in the editor's terminal, and take no input.",
    };
    let mut text = format!(
        "{BASE}\nWorkspace: {}\nShell: {} on {}. {carries}\nSandbox: {}. Approvals: {}.",
        machine.workspace.display(),
        machine.shell,
        machine.os,
        spelling(config.sandbox_mode),
        spelling(config.approval_policy),
    );

    if config.sandbox_mode != SandboxMode::DangerFullAccess {
        text += DENIALS;
    }
    if settings.can_escalate() {
        text += ESCALATION;
    }
    text + "\n"
}
