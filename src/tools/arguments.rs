//! A call's arguments, as loosely typed as models really send them.

use anyhow::{Context, Result, anyhow, bail};
use regex::{Regex, RegexBuilder};
use serde_json::{Map, Value, json};

pub struct Arguments(pub Map<String, Value>);

impl Arguments {
    pub fn parse(tool: &str, text: &str) -> Result<Self> {
        let parsed = match serde_json::from_str(text) {
            _ if text.trim().is_empty() => Ok(json!({})),
            Err(_) if tool == "apply_patch" && text.trim_start().starts_with("***") => {
                Ok(json!({"patch": text}))
            }
            // Encoded twice.
            Ok(Value::String(inner)) => serde_json::from_str(&inner),
            parsed => parsed,
        };
        match parsed.context("the arguments are not valid JSON, so nothing was done")? {
            Value::Object(fields) => Ok(Self(fields)),
            Value::Null => Ok(Self(Map::new())),
            _ => bail!("the arguments must be a JSON object"),
        }
    }

    /// The first of `names` is the documented one.
    pub fn get(&self, names: &[&str]) -> Option<&Value> {
        names.iter().find_map(|name| self.0.get(*name).filter(|value| !value.is_null()))
    }

    /// Keeps an empty string.
    pub fn raw_text(&self, names: &[&str]) -> Result<Option<String>> {
        match self.get(names) {
            None => Ok(None),
            Some(Value::String(text)) => Ok(Some(text.clone())),
            Some(value @ (Value::Number(_) | Value::Bool(_))) => Ok(Some(value.to_string())),
            Some(_) => bail!("{} must be a string", names[0]),
        }
    }

    /// An empty string counts as left out.
    pub fn text(&self, names: &[&str]) -> Result<Option<String>> {
        Ok(self.raw_text(names)?.filter(|text| !text.is_empty()))
    }

    pub fn required(&self, names: &[&str]) -> Result<String> {
        self.text(names)?.with_context(|| format!("{} is missing", names[0]))
    }

    pub fn number(&self, names: &[&str]) -> Result<Option<u64>> {
        let parse = |text: String| {
            text.trim().parse::<f64>().ok().filter(|number| *number >= 0.0).map(|number| number as u64)
        };
        let number =
            self.text(names).ok().and_then(|text| text.map_or(Some(None), |text| parse(text).map(Some)));
        number.ok_or_else(|| anyhow!("{} must be a number, zero or more", names[0]))
    }

    pub fn flag(&self, names: &[&str]) -> Result<Option<bool>> {
        match self.text(names)?.map(|text| text.trim().to_lowercase()).as_deref() {
            None => Ok(None),
            Some("true" | "1" | "yes") => Ok(Some(true)),
            Some("false" | "0" | "no") => Ok(Some(false)),
            Some(_) => bail!("{} must be true or false", names[0]),
        }
    }

    /// An array of strings, or the text of one.
    pub fn words(&self, names: &[&str]) -> Option<Vec<String>> {
        match self.get(names)? {
            Value::String(text) => serde_json::from_str(text).ok(),
            value => serde_json::from_value(value.clone()).ok(),
        }
    }

    /// What is not a valid regex, such as `(Pdb`, is looked for as it is.
    pub fn pattern(&self) -> Result<Option<Regex>> {
        let build = |pattern: &str| RegexBuilder::new(pattern).multi_line(true).build();
        let pattern = self
            .text(&["wait_for"])?
            .map(|pattern| build(&pattern).or_else(|_| build(&regex::escape(&pattern))));
        // One that matches no output at all, such as `^`, would end every wait before it began.
        Ok(pattern.transpose().context("wait_for is too large")?.filter(|pattern| !pattern.is_match("")))
    }
}
