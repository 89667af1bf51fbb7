//! What a tool can reach while it serves one call.

use std::cell::RefCell;
use std::rc::Rc;

use anyhow::{Context as _, Result};

use super::Allowance;
use super::files::Files;
use super::mcp::{Listed, McpServers};
use crate::orchestrator::{Call, Orchestrator};
use crate::protocol::event::Event;
use crate::session::{Budget, LocalFuture};
use crate::web::Fetched;

pub trait SubAgents {
    /// Works on it with a history of its own, and gives the final answer.
    fn spawn<'a>(&'a self, errand: Errand, call: &'a Call) -> LocalFuture<'a, Result<String>>;
}

pub struct Errand {
    pub task: String,
    /// The name of one of the person's own.
    pub agent: Option<String>,
    pub has_worktree: bool,
}

/// The agent that makes a call.
pub struct Caller {
    pub call: Call,
    pub context_window: u64,
    /// Only the main agent has them.
    pub sub_agents: Option<Rc<dyn SubAgents>>,
}

pub struct Context {
    caller: Caller,
    kit: Rc<Kit>,
}

/// What one agent's tools work with, from call to call.
pub(super) struct Kit {
    pub orchestrator: Rc<Orchestrator>,
    pub servers: Rc<McpServers>,
    pub allowance: Allowance,
    pub files: Files,
    /// By the URL that was asked for, so that its later pages need no second fetch.
    pub last_fetched: RefCell<Option<(String, Rc<Fetched>)>>,
}

impl Kit {
    pub fn can_use(&self, listed: &Listed) -> bool {
        let is_planning = self.orchestrator.settings().config.plan;
        self.allowance.offers(&listed.name) && (listed.is_read_only() || !is_planning)
    }
}

impl Context {
    pub(super) fn new(caller: Caller, kit: Rc<Kit>) -> Self {
        Self { caller, kit }
    }

    pub(super) fn kit(&self) -> &Kit {
        &self.kit
    }

    /// Who asked, and the token that Esc cancels.
    pub fn call(&self) -> &Call {
        &self.caller.call
    }

    /// Commands, sessions, cards and the settings.
    pub fn orchestrator(&self) -> &Orchestrator {
        &self.kit.orchestrator
    }

    /// Reads and edits, in the sandbox.
    pub fn files(&self) -> &Files {
        &self.kit.files
    }

    pub fn sub_agents(&self) -> Result<&dyn SubAgents> {
        let sub_agents = self.caller.sub_agents.as_deref();
        sub_agents.context("only the main agent starts others")
    }

    /// The room for a result of `tokens`, or of the usual number, in the caller's window.
    pub fn budget(&self, tokens: Option<u64>) -> Budget {
        Budget::resolve(tokens, self.caller.context_window)
    }

    pub fn record(&self, event: Event) {
        let agent = self.call().origin.agent();
        self.orchestrator().journal().record(agent, event);
    }

    pub(super) fn is_main_agent(&self) -> bool {
        self.caller.sub_agents.is_some()
    }
}
