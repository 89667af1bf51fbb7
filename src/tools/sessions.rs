//! What the tools that run and use sessions share.

use anyhow::{Context, Result};
use regex::{Regex, RegexBuilder};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::arguments;
use super::tool::Answer;
use crate::orchestrator::Escalation;
use crate::protocol::tool::Outcome;
use crate::session::Update;

// They are left out of the schema where no command can leave the sandbox.
#[derive(Deserialize, JsonSchema)]
pub struct EscalationArguments {
    /// require_escalated asks to run outside the sandbox.
    sandbox_permissions: Option<SandboxPermissions>,
    /// Why it must leave the sandbox; shown to the person.
    justification: Option<String>,
    /// First words that the person may allow for good.
    #[schemars(with = "Option<Vec<String>>")]
    prefix_rule: Option<Value>,
}

#[derive(PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum SandboxPermissions {
    UseDefault,
    RequireEscalated,
}

impl EscalationArguments {
    pub fn into_escalation(self) -> Option<Escalation> {
        if self.sandbox_permissions != Some(SandboxPermissions::RequireEscalated) {
            return None;
        }
        // It is only a suggestion, so one that can't be read does not fail the call.
        let read = |rule: Value| arguments::words(&rule).or_else(|| shlex::split(rule.as_str()?));
        Some(Escalation {
            justification: self.justification,
            prefix: self.prefix_rule.and_then(read).unwrap_or_default(),
        })
    }
}

impl Answer for Update {
    fn text(&self) -> String {
        self.header() + self.output()
    }

    fn outcome(&self) -> Outcome {
        Outcome::Session {
            session: self.session(),
            facts: self.facts().to_vec(),
            is_screen: self.is_screen(),
        }
    }
}

/// What is not a valid regex, such as `(Pdb`, is looked for as it is.
pub fn pattern(name: &str, written: Option<&str>) -> Result<Option<Regex>> {
    let Some(written) = written else {
        return Ok(None);
    };
    let build = |pattern: &str| RegexBuilder::new(pattern).multi_line(true).build();
    let pattern = build(written).or_else(|_| build(&regex::escape(written)));
    Ok(Some(
        pattern.with_context(|| format!("{name} is too large"))?,
    ))
}

/// One that matches no output at all, such as `^`, would end every wait before it began.
pub fn wait_for(written: Option<&str>) -> Result<Option<Regex>> {
    Ok(pattern("wait_for", written)?.filter(|pattern| !pattern.is_match("")))
}
