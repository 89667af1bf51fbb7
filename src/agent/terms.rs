//! What a turn may spend, and the shape that its answer must have.

use anyhow::{Result, anyhow};
use serde_json::Value;

use crate::config::Config;
use crate::protocol::event::Cause;
use crate::protocol::host::Terms;
use crate::protocol::text::{self, dollars};

const MAX_CORRECTIONS: u32 = 2;
const MAX_NAMED_FAULTS: usize = 5;

/// Ends a turn in which nothing broke.
#[derive(Debug, thiserror::Error)]
#[error("{why}")]
pub struct Stop {
    cause: Cause,
    why: String,
}

impl Stop {
    pub fn new(cause: Cause, why: String) -> Self {
        Self { cause, why }
    }

    pub fn cause(&self) -> Cause {
        self.cause
    }
}

/// One turn's terms, and how much of them is used. Sub-agents share it.
#[derive(Default)]
pub struct Agreed {
    max_steps: Option<u64>,
    max_cost: Option<f64>,
    schema: Option<AnswerSchema>,
    is_announced: bool,
    is_under_way: bool,
    steps: u64,
    corrections: u32,
}

impl Agreed {
    pub fn new(terms: Terms) -> Result<Self> {
        Ok(Self {
            max_steps: terms.max_steps,
            max_cost: terms.max_cost,
            schema: terms.output_schema.map(AnswerSchema::new).transpose()?,
            ..Self::default()
        })
    }

    pub fn has_any(&self) -> bool {
        self.max_steps.is_some() || self.max_cost.is_some() || self.schema.is_some()
    }

    /// A script's terms must not bind a message that comes later, so that waits for its own turn.
    pub fn admits_messages(&self) -> bool {
        !self.has_any() || !self.is_under_way
    }

    pub fn begin_turn(&mut self) {
        self.steps = 0;
        self.corrections = 0;
        self.is_under_way = false;
    }

    /// Counts a request that is about to be made, unless a limit has been reached. `spent` is the
    /// turn's cost so far, if that is known.
    pub fn allow_step(&mut self, config: &Config, spent: Option<f64>) -> Result<(), Stop> {
        if let Some(limit) = self.max_steps.or(config.max_steps.map(u64::from))
            && self.steps >= limit
        {
            let steps = text::count(limit as usize, "step");
            let why = format!("the turn reached its limit of {steps} (max_steps)");
            return Err(Stop::new(Cause::MaxSteps, why));
        }
        if let Some(limit) = self.max_cost.or(config.max_cost.map(|limit| limit.0)) {
            check_cost(spent, limit)?;
        }
        self.steps += 1;
        Ok(())
    }

    /// The turn's own message has been put before the model.
    pub fn close_first_step(&mut self) {
        self.is_under_way = true;
    }

    /// What the model must be told of the terms, the first time.
    pub fn take_announcement(&mut self) -> Option<String> {
        if std::mem::replace(&mut self.is_announced, true) {
            return None;
        }
        self.schema.as_ref().map(AnswerSchema::demand)
    }

    /// Held to a schema, some models call no tools. So the server enforces it only after a wrong answer.
    pub fn enforced_schema(&self) -> Option<&Value> {
        self.schema
            .as_ref()
            .filter(|_| self.corrections > 0)
            .map(|schema| &schema.schema)
    }

    /// What to tell the model, if `answer` won't do.
    pub fn correction(&mut self, answer: &str) -> Result<Option<String>, Stop> {
        let Some(schema) = &self.schema else {
            return Ok(None);
        };
        let Err(faults) = schema.read(answer) else {
            return Ok(None);
        };
        self.corrections += 1;
        if self.corrections > MAX_CORRECTIONS {
            return Err(Stop::new(
                Cause::OutputSchema,
                format!("the answer does not fit the output schema: {faults}"),
            ));
        }
        Ok(Some(format!(
            "That answer can't be used: {faults}\n{}",
            schema.demand()
        )))
    }
}

fn check_cost(spent: Option<f64>, limit: f64) -> Result<(), Stop> {
    let why = match spent {
        Some(spent) if spent < limit || spent == 0.0 => return Ok(()),
        Some(spent) => format!(
            "the turn has cost {}, which reaches its limit of {} (max_cost)",
            dollars(spent),
            dollars(limit)
        ),
        None => "the turn has a limit on its cost (max_cost), and the cost is not known: the \
                 server counts no tokens, or the model needs a price in [models.NAME]"
            .to_owned(),
    };
    Err(Stop::new(Cause::MaxCost, why))
}

pub struct AnswerSchema {
    schema: Value,
    validator: jsonschema::Validator,
}

impl AnswerSchema {
    pub fn new(schema: Value) -> Result<Self> {
        let validator = jsonschema::validator_for(&schema)
            .map_err(|error| anyhow!("it is not a JSON Schema that can be used: {error}"))?;
        Ok(Self { schema, validator })
    }

    fn demand(&self) -> String {
        format!(
            "A script reads your final answer to this message. It must be JSON alone, \
             and fit this schema:\n{}",
            self.schema
        )
    }

    /// The JSON of an answer that fits, without the code fence that models like to put around it.
    pub fn read<'a>(&self, answer: &'a str) -> Result<&'a str, String> {
        let fenced = answer
            .trim()
            .strip_prefix("```")
            .and_then(|rest| rest.strip_suffix("```")?.split_once('\n'));
        let json = fenced.map_or(answer, |(_, inside)| inside).trim();
        let value =
            serde_json::from_str(json).map_err(|error| format!("it is not JSON ({error})"))?;
        let fault = |error: jsonschema::ValidationError| {
            text::one_line(&format!("at \"{}\", {error}", error.instance_path()), 200)
        };
        let faults: Vec<String> = self
            .validator
            .iter_errors(&value)
            .take(MAX_NAMED_FAULTS)
            .map(fault)
            .collect();
        if faults.is_empty() {
            Ok(json)
        } else {
            Err(faults.join("; "))
        }
    }
}
