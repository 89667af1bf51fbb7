//! What is known of a model: from the settings, from its server, or from perch's own table.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;

use crate::protocol::model::Usage;

const TABLE: &str = include_str!("../../assets/models.toml");

/// A `[models.NAME]` table. `None` is not known.
#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ModelFacts {
    pub context_window: Option<u64>,
    pub max_output_tokens: Option<u64>,
    pub vision: Option<bool>,
    pub reasoning: Option<Reasoning>,
    pub patch: Option<PatchForm>,
    pub price: Option<Price>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reasoning {
    None,
    /// It decides how long to think, and takes a level of effort.
    Effort,
    /// It thinks only when it is given a number of tokens for that.
    Budget,
}

/// How `apply_patch` is offered.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PatchForm {
    Json,
    /// As plain text that follows a grammar, which only the Responses API has.
    Freeform,
}

/// For a million tokens.
#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    pub input: Dollars,
    pub output: Dollars,
    pub cached: Option<Dollars>,
    pub cache_write: Option<Dollars>,
    pub long: Option<Surcharge>,
}

/// The factors on all of a request that has more than `above` tokens of input.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Surcharge {
    above: u64,
    input: f64,
    output: f64,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(try_from = "f64")]
pub struct Dollars(pub f64);

impl TryFrom<f64> for Dollars {
    type Error = &'static str;

    fn try_from(amount: f64) -> Result<Self, Self::Error> {
        let is_amount = amount.is_finite() && amount >= 0.0;
        is_amount
            .then_some(Self(amount))
            .ok_or("expected an amount in US dollars, such as 2.50")
    }
}

impl ModelFacts {
    /// What perch's own table has for the model, and for the families that it is in.
    pub fn built_in(name: &str) -> Self {
        static ROWS: LazyLock<BTreeMap<String, ModelFacts>> =
            LazyLock::new(|| toml::from_str(TABLE).unwrap_or_default());
        let name = plain_name(name);
        let covers = |row: &str| match row.strip_suffix('*') {
            Some(family) => name.starts_with(family),
            None => name == row,
        };
        // In reverse order, a name comes before its family, and a family before a wider one.
        let rows = ROWS
            .iter()
            .rev()
            .filter(|(row, _)| covers(&row.replace('.', "-")));
        rows.fold(Self::default(), |known, (_, facts)| known.or(*facts))
    }

    /// These, with the gaps filled from `other`.
    pub fn or(self, other: Self) -> Self {
        Self {
            context_window: self.context_window.or(other.context_window),
            max_output_tokens: self.max_output_tokens.or(other.max_output_tokens),
            vision: self.vision.or(other.vision),
            reasoning: self.reasoning.or(other.reasoning),
            patch: self.patch.or(other.patch),
            price: self.price.or(other.price),
        }
    }
}

/// Without what gateways and clouds put around it: a vendor, a region, a date or a version.
fn plain_name(name: &str) -> String {
    static WRAPPING: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new(
            r"^.*(/|anthropic\.|openai\.)|([-@][0-9]{4}-?[0-9]{2}-?[0-9]{2})?(-v[0-9](:[0-9])?)?$",
        )
        .ok()
    });
    let name = name.trim().to_lowercase();
    WRAPPING
        .as_ref()
        .map_or(name.as_str().into(), |wrapping| {
            wrapping.replace_all(&name, "")
        })
        .replace('.', "-")
}

impl Price {
    pub fn of(&self, usage: &Usage) -> f64 {
        let fresh = usage
            .input_tokens
            .saturating_sub(usage.cached_tokens)
            .saturating_sub(usage.cache_write_tokens);
        let input = fresh as f64 * self.input.0
            + usage.cached_tokens as f64 * self.cached.unwrap_or(self.input).0
            + usage.cache_write_tokens as f64 * self.cache_write.unwrap_or(self.input).0;
        let output = usage.output_tokens as f64 * self.output.0;
        match self.long.filter(|long| usage.input_tokens > long.above) {
            Some(long) => (input * long.input + output * long.output) / 1e6,
            None => (input + output) / 1e6,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_model_is_found_however_a_cloud_spells_it_and_a_newer_one_gets_no_price() {
        toml::from_str::<BTreeMap<String, ModelFacts>>(TABLE).unwrap();
        let haiku = ModelFacts::built_in("claude-haiku-4-5");
        assert_eq!(
            (haiku.context_window, haiku.reasoning),
            (Some(200_000), Some(Reasoning::Budget))
        );
        for name in [
            "anthropic/claude-haiku-4.5",
            "us.anthropic.claude-haiku-4-5-20251001-v1:0",
            "claude-haiku-4-5@20251001",
            " Claude-Haiku-4-5",
        ] {
            assert_eq!(ModelFacts::built_in(name), haiku, "{name}");
        }
        let newer = ModelFacts::built_in("claude-opus-5-9");
        assert_eq!(
            (newer.reasoning, newer.price),
            (Some(Reasoning::Effort), None)
        );
        assert_eq!(
            ModelFacts::built_in("gpt-5.4-mini").context_window,
            Some(272_000)
        );
        assert_eq!(ModelFacts::built_in("llama"), ModelFacts::default());
    }

    #[test]
    fn each_kind_of_token_has_its_price_and_a_long_prompt_its_surcharge() {
        let price = ModelFacts::built_in("gpt-6.2-sol").price.unwrap();
        let usage = Usage {
            cached_tokens: 100_000,
            cache_write_tokens: 40_000,
            output_tokens: 1000,
            ..Usage::default()
        };
        assert_eq!(
            price.of(&Usage {
                input_tokens: 150_000,
                ..usage
            }),
            0.14
        );
        assert_eq!(
            price.of(&Usage {
                input_tokens: 340_000,
                ..usage
            }),
            1.035
        );
    }
}
