//! The system prompt: perch's own words, the machine, the person's instructions and their skills.
//!
//! Nothing in it changes between requests, so servers can cache it.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::Result;
use tokio::sync::OnceCell;

use super::shared::Shared;
use crate::config::{BackendKind, Registration, SandboxMode, spelling};
use crate::orchestrator::{Orchestrator, Settings};
use crate::protocol::event::Level;
use crate::protocol::guidance::{Document, Guidance, NamedAgent, PassedOver, first_of_each_name};
use crate::protocol::machine::{MachineInfo, Skill};

const BASE: &str = include_str!("../../assets/system-prompt.md");
const DENIALS: &str = " A \"Sandbox denied\" line states what was refused and why. Don't work \
    around a denial: find a way that needs none, or tell the person.";
const ESCALATION: &str = " Unless they said no, you can also ask with sandbox_permissions, which \
    runs the command again from its start.";

const IN_WORKTREE: &str = "The workspace is a git worktree with a branch of its own, and may lack \
    ignored files such as installed packages. Stay in it: your work is brought over for you.\n";

pub const PLANNING: &str = "Plan mode is on: the sandbox lets nothing change the workspace, and only \
    $TMPDIR is writable. Read, run what only looks, and settle what is unclear. Then give a plan: what \
    you will change and where, and how you will check it. Give it with propose_plan if you have that tool.";

/// One part of the prompt, under the name that `/context` gives it.
#[derive(Clone)]
pub struct Section {
    pub name: String,
    pub text: String,
}

/// They are read once for each state of the settings.
#[derive(Default)]
pub struct Instructions {
    loaded: RefCell<Rc<OnceCell<Rc<Loaded>>>>,
    /// Of all that has been read since.
    passed_over: RefCell<Vec<PassedOver>>,
    outside: RefCell<Vec<PathBuf>>,
}

pub struct Loaded {
    pub sections: Vec<Section>,
    pub agents: Vec<NamedAgent>,
    /// Rules that arrive once a file of theirs is touched.
    pub scoped: Vec<Document>,
    /// What holds in the folders that have been touched.
    pub by_folder: RefCell<HashMap<PathBuf, Vec<Document>>>,
}

impl Instructions {
    pub async fn loaded(&self, shared: &Shared) -> Result<Rc<Loaded>> {
        let known = Rc::clone(&self.loaded.borrow());
        Ok(Rc::clone(
            known.get_or_try_init(|| self.load(shared)).await?,
        ))
    }

    pub fn forget(&self) {
        self.loaded.take();
        self.passed_over.take();
        self.outside.take();
    }

    /// Keeps what was passed over for `/context`, and warns of the faults among it.
    pub fn note(&self, found: &Guidance, orchestrator: &Orchestrator) {
        for warning in found.warnings() {
            orchestrator.notices().say_once(Level::Warning, warning);
        }
        let mut passed_over = self.passed_over.borrow_mut();
        for passed in &found.passed_over {
            if !passed_over.contains(passed) {
                passed_over.push(passed.clone());
            }
        }
        self.note_outside(&found.outside);
    }

    pub fn note_outside(&self, files: &[PathBuf]) {
        self.outside.borrow_mut().extend_from_slice(files);
    }

    pub fn passed_over(&self) -> Vec<PassedOver> {
        self.passed_over.borrow().clone()
    }

    /// The files outside the repository that it has named, and that wait to be trusted.
    pub fn outside(&self) -> Vec<PathBuf> {
        self.outside.borrow().clone()
    }

    async fn load(&self, shared: &Shared) -> Result<Rc<Loaded>> {
        let orchestrator = shared.orchestrator();
        let settings = orchestrator.settings();
        let personal = shared.personal(|own| own.survey());
        let (machine, mut found) = tokio::try_join!(settings.machine_info(), personal)?;
        for warning in &machine.warnings {
            orchestrator
                .notices()
                .say_once(Level::Warning, warning.clone());
        }

        let mut of_project = machine.guidance.clone().unwrap_or_default();
        // The project's agents go before the person's, as they do in Claude Code.
        let agents = [&mut of_project, &mut found].map(|one| std::mem::take(&mut one.agents));
        found.extend(of_project);
        let agents = first_of_each_name(
            agents.concat(),
            |one| (&one.name, &one.file),
            &mut found.passed_over,
        );
        self.note(&found, orchestrator);

        let (scoped, own): (Vec<_>, Vec<_>) = found
            .documents
            .into_iter()
            .partition(|one| one.scope.is_some());
        let mut sections = vec![Section {
            name: "perch's instructions".to_owned(),
            text: own_words(&settings, machine),
        }];
        if Registration::of(orchestrator.paths(), &orchestrator.workspace().label()).is_some() {
            sections[0].text += IN_WORKTREE;
        }
        let own = own.iter().map(|one| (&one.file, &one.text));
        for (file, text) in own.chain(machine.instructions.iter().map(|(file, text)| (file, text)))
        {
            let name = file.display().to_string();
            if sections.iter().all(|section| section.name != name) {
                let text = format!("\n{}{text}\n", heading(file));
                sections.push(Section { name, text });
            }
        }
        if !machine.skills.is_empty() {
            sections.push(list_of(&machine.skills));
        }
        Ok(Rc::new(Loaded {
            sections,
            agents,
            scoped,
            by_folder: RefCell::default(),
        }))
    }
}

/// The line before a file's text.
pub fn heading(file: &Path) -> String {
    format!("The person's instructions in {}:\n", file.display())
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
    if config.plan {
        text.extend(["\n", PLANNING]);
    }
    text + "\n"
}
