//! Which model a provider's requests are for, and all that is known of it.

use super::client::is_loopback;
use super::listing::{self, Listed};
use super::{Failure, Provider};
use crate::config::presets::{Endpoint, Vendor};
use crate::config::{ModelFacts, Price, spelling};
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
    /// The settings go before what the server `reported`, and that before perch's table.
    fn new(endpoint: &Endpoint, name: String, reported: ModelFacts, vendor: Vendor) -> Self {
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

        let facts = set.or(general).or(reported).or(built_in);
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
    pub fn model(&self) -> Option<&Model> {
        if let Some(model) = self.learned_model.get() {
            return Some(model);
        }

        let endpoint = self.endpoint();
        let presume = || {
            let name = endpoint.model.clone()?;
            let reported = ModelFacts::default();
            Some(Model::new(endpoint, name, reported, endpoint.vendor))
        };
        self.presumed_model.get_or_init(presume).as_ref()
    }

    pub fn has_learned_model(&self) -> bool {
        self.learned_model.initialized()
    }

    /// Asks the server, the first time.
    pub async fn learn_model(&self) -> Result<&Model, Failure> {
        let learn = async || {
            let (Listed { name, facts, .. }, vendor) = listing::look_up(&self.server).await?;
            Ok(Model::new(self.endpoint(), name, facts, vendor))
        };
        self.learned_model.get_or_try_init(learn).await
    }

    /// Less those that are known to be of no use to an agent.
    pub async fn list_models(&self) -> Result<Vec<String>, Failure> {
        let list = async |key: Option<&str>| listing::all(&self.server, key).await;
        let (listed, _) = self.server.with_key(list).await?;
        let useful = listed.into_iter().filter(|model| model.calls_tools);
        Ok(useful.map(|model| model.name).collect())
    }

    pub fn is_on_this_machine(&self) -> bool {
        is_loopback(&self.endpoint().base_url)
    }

    /// A price that the person set goes before the server's own figure.
    pub(super) fn cost(&self, model: &Model, usage: &Usage) -> Option<f64> {
        let set = self.endpoint().models.get(&model.name);
        if let Some(price) = set.and_then(|set| set.price) {
            return Some(price.of(usage));
        }
        let by_list_price = model.facts.price.map(|price| price.of(usage));
        usage.cost_usd.or(by_list_price)
    }
}
