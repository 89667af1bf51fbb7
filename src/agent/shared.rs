//! What the main agent and its sub-agents have in common.

use std::cell::{RefCell, RefMut};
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
use crate::protocol::event::Level;
use crate::provider::Model;
use crate::store::Journal;
use crate::tools::{McpServers, Toolbox};

pub struct Shared {
    orchestrator: Rc<Orchestrator>,
    servers: Rc<McpServers>,
    memory: Rc<Memory>,
    models: ModelChoice,
    instructions: Instructions,
    terms: RefCell<Agreed>,
    roster: Roster,
}

impl Shared {
    pub fn new(orchestrator: Rc<Orchestrator>, memory: Rc<Memory>) -> Self {
        let shared = Self {
            servers: Rc::new(McpServers::start(Rc::clone(&orchestrator))),
            orchestrator,
            memory,
            models: ModelChoice::default(),
            instructions: Instructions::default(),
            terms: RefCell::default(),
            roster: Roster::default(),
        };
        shared.follow_settings();
        shared.follow_turn();
        shared
    }

    pub fn follow_settings(&self) {
        self.servers.follow_settings();
        self.instructions.forget();

        let config = &self.orchestrator.settings().config;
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
        Toolbox::new(Rc::clone(&self.orchestrator), Rc::clone(&self.servers))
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

    pub fn roster(&self) -> &Roster {
        &self.roster
    }
}
