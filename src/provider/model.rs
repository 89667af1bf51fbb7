//! Which model a provider's requests are for, and all that is known of it.

use super::{Failure, Provider, listing};
use crate::config::presets::{Endpoint, Vendor};
use crate::config::{ModelFacts, Price, spelling};
use crate::policy::hosts::Destination;
use crate::protocol::model::Usage;

#[derive(Clone, Default)]
pub struct Model {
    pub name: String,
    /// The provider, API and model. Reasoning goes back only to where it came from.
    pub origin: String,
    /// As the settings say, or as the server shows itself to be.
    pub vendor: Vendor,
    pub context_window: u64,
    /// By the person, and not by the server or perch's table.
    pub is_window_set: bool,
    pub facts: ModelFacts,
}

impl Model {
    /// The settings go before what the server `told`, and that before perch's table.
    fn new(endpoint: &Endpoint, name: String, told: ModelFacts, vendor: Vendor) -> Self {
        let set = endpoint.models.get(&name).copied().unwrap_or_default();
        // A plan, or the person's own machine, charges nothing for a token.
        let is_free = matches!(
            vendor,
            Vendor::ChatGpt | Vendor::Ollama | Vendor::LmStudio | Vendor::LlamaCpp
        );
        let general = ModelFacts {
            context_window: endpoint.context_window,
            price: is_free.then(Price::default),
            ..ModelFacts::default()
        };
        let mut built_in = ModelFacts::built_in(&name);
        if vendor == Vendor::ChatGpt {
            // Nothing says that a plan has the API's whole window.
            built_in.context_window = None;
        }
        let facts = set.or(general).or(told).or(built_in);
        Self {
            origin: format!("{}/{}/{name}", endpoint.name, spelling(endpoint.wire_api)),
            vendor,
            context_window: facts
                .context_window
                .unwrap_or(endpoint.spare_context_window),
            is_window_set: set.or(general).context_window.is_some(),
            name,
            facts,
        }
    }
}

impl Provider {
    /// As far as it is known without asking the server.
    pub fn model(&self) -> Option<Model> {
        let endpoint = self.endpoint();
        let presumed = || {
            Some(Model::new(
                endpoint,
                endpoint.model.clone()?,
                ModelFacts::default(),
                endpoint.vendor,
            ))
        };
        self.model.get().cloned().or_else(presumed)
    }

    pub fn has_learned_model(&self) -> bool {
        self.model.initialized()
    }

    /// Asks the server, the first time.
    pub async fn learn_model(&self) -> Result<&Model, Failure> {
        let learn = async || {
            let (listed, vendor) = listing::look_up(&self.server).await?;
            Ok(Model::new(
                self.endpoint(),
                listed.name,
                listed.facts,
                vendor,
            ))
        };
        self.model.get_or_try_init(learn).await
    }

    /// Less those that are known to be of no use to an agent.
    pub async fn list_models(&self) -> Result<Vec<String>, Failure> {
        let (listed, _) = self
            .server
            .with_key(async |key| listing::all(&self.server, key).await)
            .await?;
        Ok(listed
            .into_iter()
            .filter(|model| model.calls_tools)
            .map(|model| model.name)
            .collect())
    }

    pub fn is_on_this_machine(&self) -> bool {
        let host = self.endpoint().base_url.host_str().unwrap_or_default();
        Destination::new(host, 0).is_some_and(|host| host.is_localhost())
    }

    /// A price that the person set goes before the server's own figure.
    pub(super) fn cost(&self, model: &Model, usage: &Usage) -> Option<f64> {
        let set = self
            .endpoint()
            .models
            .get(&model.name)
            .and_then(|set| set.price);
        let by = |price: Price| price.of(usage);
        set.map(by).or(usage.cost_usd).or(model.facts.price.map(by))
    }
}
