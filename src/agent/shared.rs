//! What the main agent and its sub-agents have in common.

use std::cell::{Cell, RefCell, RefMut};
use std::rc::Rc;

use anyhow::Result;

use super::instructions::Instructions;
use super::memory::Memory;
use super::model::{ActiveModel, ModelChoice};
use super::reviewer::ModelReviewer;
use super::sub_agents::Roster;
use super::terms::Agreed;
use crate::config::Review;
use crate::orchestrator::{Orchestrator, Reviewer};
use crate::protocol::Workspace;
use crate::protocol::event::Level;
use crate::protocol::guidance::Guidance;
use crate::provider::Model;
use crate::session::guidance::Personal;
use crate::store::Journal;
use crate::tools::{Allowance, McpServers, Surroundings, Toolbox};
use crate::worktree::Lender;

pub struct Shared {
    orchestrator: Rc<Orchestrator>,
    servers: Rc<McpServers>,
    memory: Rc<Memory>,
    models: Rc<ModelChoice>,
    instructions: Instructions,
    terms: Rc<RefCell<Agreed>>,
    roster: Rc<Roster>,
    /// As it was before this host ran a command.
    lender: Option<Lender>,
    /// At the main agent's last step under this host.
    was_planning: Cell<Option<bool>>,
}

impl Shared {
    pub fn new(orchestrator: Rc<Orchestrator>, memory: Rc<Memory>) -> Self {
        let hearer = Rc::clone(&orchestrator);
        let servers = McpServers::new(Surroundings {
            paths: orchestrator.paths().clone(),
            workspace: orchestrator.workspace().folder_here().into(),
            warn: Box::new(move |text| hearer.notices().say_once(Level::Warning, text)),
        });
        let shared = Self {
            servers: Rc::new(servers),
            was_planning: Cell::new(None),
            lender: orchestrator.workspace().local_folder().and_then(Lender::of),
            orchestrator,
            memory,
            models: Rc::default(),
            instructions: Instructions::default(),
            terms: Rc::default(),
            roster: Rc::default(),
        };
        shared.follow_settings();
        shared.follow_turn();
        shared
    }

    /// For a sub-agent that has a workspace of its own.
    pub fn branch_into(&self, workspace: &Workspace) -> Result<Self> {
        Ok(Self {
            orchestrator: self.orchestrator.branch_into(workspace)?,
            instructions: Instructions::default(),
            was_planning: Cell::new(None),
            lender: None,
            servers: Rc::clone(&self.servers),
            memory: Rc::clone(&self.memory),
            models: Rc::clone(&self.models),
            terms: Rc::clone(&self.terms),
            roster: Rc::clone(&self.roster),
        })
    }

    pub fn follow_settings(&self) {
        let config = &self.orchestrator.settings().config;
        self.servers.follow_settings(config);
        self.instructions.forget();

        let endpoint = config.endpoint(self.orchestrator.paths());
        let reviewer = match &endpoint {
            Ok(endpoint) if config.review != Review::Off => {
                let mut endpoint = endpoint.clone();
                endpoint.model = config.review_model.clone().or(endpoint.model);
                let reviewer = ModelReviewer::new(endpoint, self.journal(), &self.memory);
                Some(Rc::new(reviewer) as Rc<dyn Reviewer>)
            }
            _ => None,
        };
        self.orchestrator.approvals().set_reviewer(reviewer);
        self.models.choose(endpoint);
    }

    /// Asks the server about the model the first time, and applies what earlier requests taught.
    pub async fn learn<'a>(&self, active: &'a ActiveModel) -> Result<&'a Model> {
        let provider = active.provider();
        let model = provider.learn_model().await?;
        let effort = provider.endpoint().reasoning_effort.as_deref();
        for habit in self.memory.lessons().habits(&model.origin, effort) {
            provider.adopt(habit);
        }

        if let Some(warning) = active.cramped_warning() {
            self.orchestrator
                .notices()
                .say_once(Level::Warning, warning);
        }
        // The status line has waited for its name and its window.
        self.orchestrator.changed().notify_one();
        Ok(model)
    }

    pub fn new_toolbox(&self) -> Toolbox {
        self.toolbox_with(Allowance::default())
    }

    pub fn toolbox_with(&self, allowance: Allowance) -> Toolbox {
        Toolbox::new(
            Rc::clone(&self.orchestrator),
            Rc::clone(&self.servers),
            allowance,
        )
    }

    pub fn servers(&self) -> &McpServers {
        &self.servers
    }

    /// Reads some of the person's own files.
    pub async fn personal(&self, read: fn(Personal) -> Guidance) -> Result<Guidance> {
        let paths = self.orchestrator.paths().clone();
        let settings = self.orchestrator.settings().config.machine();
        let workspace = self.orchestrator.workspace().local_folder();
        let workspace = workspace.unwrap_or(&paths.home).to_owned();
        let work = move || Personal::new(&paths, &settings, &workspace).map(read);
        tokio::task::spawn_blocking(work).await?
    }

    /// Whether plan mode is on, if that has changed since the last time.
    pub fn take_change_of_mode(&self) -> Option<bool> {
        let is_planning = self.orchestrator.settings().config.plan;
        let earlier = self.was_planning.replace(Some(is_planning))?;
        (earlier != is_planning).then_some(is_planning)
    }

    pub fn model(&self) -> Result<Rc<ActiveModel>> {
        self.models.current()
    }

    pub fn models(&self) -> &ModelChoice {
        &self.models
    }

    pub fn orchestrator(&self) -> &Orchestrator {
        &self.orchestrator
    }

    pub fn journal(&self) -> &Rc<Journal> {
        self.orchestrator.journal()
    }

    /// Call when a message of the person's may have been taken up.
    pub fn follow_turn(&self) {
        let turn = self.memory.dialogue().turn();
        self.orchestrator.changes().follow_turn(turn);
    }

    pub fn memory(&self) -> &Memory {
        &self.memory
    }

    pub fn instructions(&self) -> &Instructions {
        &self.instructions
    }

    pub fn terms(&self) -> RefMut<'_, Agreed> {
        self.terms.borrow_mut()
    }

    pub fn lender(&self) -> Option<&Lender> {
        self.lender.as_ref()
    }

    pub fn roster(&self) -> &Roster {
        &self.roster
    }
}
