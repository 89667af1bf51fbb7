//! The search that a model's server runs by itself.

use serde_json::Value;

use super::{Habit, Provider, Target, ToolSpec};
use crate::config::WireApi;
use crate::config::presets::Vendor;

pub const NAME: &str = "web_search";

impl Provider {
    /// `wanted` is the setting. Unset, only servers that are known to have a search are asked for one.
    pub fn web_search(&self, wanted: Option<bool>) -> Option<ToolSpec> {
        let endpoint = self.endpoint();
        let is_known = matches!(
            endpoint.vendor,
            Vendor::Anthropic | Vendor::OpenAi | Vendor::ChatGpt
        );
        let is_offered = endpoint.wire_api != WireApi::Chat && wanted.unwrap_or(is_known);
        is_offered.then(|| ToolSpec::new(NAME, "", Value::Null))
    }
}

/// The tools that perch runs, and whether the search goes with them.
pub(super) fn split<'a>(tools: &'a [ToolSpec], target: &Target) -> (Vec<&'a ToolSpec>, bool) {
    let (search, own): (Vec<_>, _) = tools.iter().partition(|tool| tool.name == NAME);
    let is_refused = target.has(Habit::Without(NAME.to_owned()));
    (own, !search.is_empty() && !is_refused)
}
