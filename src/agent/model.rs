//! The model that the settings choose.

use std::cell::RefCell;
use std::rc::Rc;

use anyhow::{Result, anyhow};

use super::window::{Measurements, Window};
use crate::config::presets::{Endpoint, Vendor};
use crate::provider::Provider;

/// In less, a file or two leave no room for the task.
const WORKABLE_WINDOW: u64 = 16_000;

/// Holds the reason while no model is set up.
pub struct ModelChoice(RefCell<Result<Rc<ActiveModel>, String>>);

/// A model's server, and what requests have shown of its window.
pub struct ActiveModel {
    provider: Provider,
    measurements: Measurements,
}

impl Default for ModelChoice {
    fn default() -> Self {
        Self(RefCell::new(Err("no model is chosen".to_owned())))
    }
}

impl ModelChoice {
    pub fn current(&self) -> Result<Rc<ActiveModel>> {
        self.0.borrow().clone().map_err(|reason| anyhow!(reason))
    }

    /// The same model keeps its key, and what has been learned of it.
    pub fn choose(&self, endpoint: Result<Endpoint>) {
        let chosen = match (endpoint, self.current()) {
            (Ok(endpoint), Ok(same)) if *same.provider.endpoint() == endpoint => Ok(same),
            (Ok(endpoint), _) => Ok(ActiveModel::new(endpoint)),
            (Err(error), _) => Err(format!("{error:#}")),
        };
        *self.0.borrow_mut() = chosen;
    }

    /// The person was told to give a local server a larger window, and may have.
    pub fn ask_again_if_cramped(&self) {
        if let Ok(model) = self.current()
            && model.provider.is_on_this_machine()
            && model.is_cramped_by_server()
        {
            *self.0.borrow_mut() = Ok(ActiveModel::new(model.provider.endpoint().clone()));
        }
    }
}

impl ActiveModel {
    pub fn new(endpoint: Endpoint) -> Rc<Self> {
        Rc::new(Self {
            provider: Provider::new(endpoint),
            measurements: Measurements::default(),
        })
    }

    pub fn provider(&self) -> &Provider {
        &self.provider
    }

    pub fn window(&self) -> Window<'_> {
        let stated = match self.provider.model() {
            Some(model) => model.context_window,
            None => self.provider.endpoint().spare_context_window,
        };
        self.measurements.window(stated)
    }

    fn is_cramped_by_server(&self) -> bool {
        self.provider.has_learned_model()
            && self
                .provider
                .model()
                .is_some_and(|model| model.context_window < WORKABLE_WINDOW && !model.is_window_set)
    }

    /// What to tell the person, if the window is too small to work in.
    pub fn cramped_warning(&self) -> Option<String> {
        let model = self.provider.model()?;
        if model.context_window >= WORKABLE_WINDOW {
            return None;
        }
        let fix = match model.vendor {
            _ if model.is_window_set => {
                "That is the context_window in your settings; raise it if the model has more"
            }
            Vendor::Ollama => {
                "Start Ollama with OLLAMA_CONTEXT_LENGTH=64000, \
                 or raise the context length in its settings"
            }
            Vendor::LmStudio => "Load it in LM Studio with a Context Length of 32768 or more",
            Vendor::LlamaCpp => "Start llama-server with --ctx-size 32768 or more",
            _ => "Give the server a larger context, or choose another model",
        };
        Some(format!(
            "{} has a window of {} tokens, which is too small for most work. {fix}.",
            model.name, model.context_window
        ))
    }
}
