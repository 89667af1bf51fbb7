//! Noticing a model that goes round in a circle.

use std::collections::{BTreeMap, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::LazyLock;

use regex::Regex;

use super::terms::Stop;
use crate::protocol::event::Cause;
use crate::protocol::model::{ToolCall, ToolResult};
use crate::protocol::tool::Action;
use crate::protocol::{SessionId, text};
use crate::tools;

/// The steps at which the model is told.
const NOTED_AT: [u32; 2] = [3, 7];
const LIMIT: u32 = 10;

/// What perch itself words differently in each result.
static INCIDENTAL: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"\AWall time: \S+|[sS]ession(_id=| ID | )[0-9]+").ok());

/// How many steps have made each call and got the same result, since anything new last happened.
/// So a test that fails alike after each of ten different edits is no circle, and two calls in
/// turn are.
#[derive(Default)]
pub struct Repetitions(HashMap<u64, u32>);

impl Repetitions {
    /// Takes the calls of one step. Gives a note for the model, if one is due.
    pub fn take<'a>(
        &mut self,
        step: impl Iterator<Item = (&'a ToolCall, &'a ToolResult)>,
        live: &[SessionId],
    ) -> Result<Option<String>, Stop> {
        let mut calls = BTreeMap::new();
        for (call, result) in step {
            let is_poll =
                matches!(call.action(), Action::Wait { session } if live.contains(&session));
            if !is_poll {
                calls.insert(digest(call, result), call);
            }
        }
        self.count(calls.keys());

        let counted = calls.iter().map(|(digest, call)| (self.0[digest], call));
        let Some((count, call)) = counted.max_by_key(|(count, _)| *count) else {
            return Ok(None);
        };
        let call = text::one_line(&format!("{} {}", call.name, call.arguments), 100);
        if count >= LIMIT {
            let why = format!(
                "the model repeated the same call {count} times with the same result, \
                 so the turn was ended: {call}"
            );
            return Err(Stop::new(Cause::Repetition, why));
        }
        Ok(NOTED_AT.contains(&count).then(|| {
            format!(
                "You have repeated the same call {count} times with the same result: {call}\n\
                 Do something else, or tell the person what is in the way. \
                 At {LIMIT} times the turn is ended."
            )
        }))
    }

    fn count<'a>(&mut self, digests: impl Iterator<Item = &'a u64>) {
        let known = self.0.len();
        for digest in digests {
            *self.0.entry(*digest).or_default() += 1;
        }
        if self.0.len() > known {
            for count in self.0.values_mut() {
                *count = 1;
            }
        }
    }
}

fn digest(call: &ToolCall, result: &ToolResult) -> u64 {
    let mut digest = DefaultHasher::new();
    match tools::read(call) {
        Ok(reading) => (reading.tool, reading.fields).hash(&mut digest),
        Err(_) => (&call.name, &call.arguments).hash(&mut digest),
    }
    match &*INCIDENTAL {
        Some(incidental) => incidental.replace_all(&result.text, "").hash(&mut digest),
        None => result.text.hash(&mut digest),
    }
    result.image.hash(&mut digest);
    digest.finish()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::CallId;

    /// The step at which the turn is ended, if it is within thirty.
    fn ended_at(tool: &str, arguments_at: impl Fn(u32) -> String) -> Option<u32> {
        let mut repetitions = Repetitions::default();
        (1..=30).find(|step| {
            let id = CallId(step.to_string());
            let mut call = ToolCall::new(id.clone(), tool, arguments_at(*step));
            tools::describe(&mut call);
            let result = ToolResult::new(id, format!("Wall time: 0.{step} seconds\nthe same"));
            let step = [(&call, &result)].into_iter();
            repetitions.take(step, &[SessionId(1)]).is_err()
        })
    }

    #[test]
    fn only_a_circle_ends_the_turn() {
        let command = |number| format!(r#"{{"cmd": "try {number}"}}"#);
        assert_eq!(ended_at("exec_command", |_| command(0)), Some(10));
        assert_eq!(ended_at("exec_command", |step| command(step % 2)), Some(19));
        assert_eq!(ended_at("exec_command", command), None);

        let poll = |session| format!(r#"{{"session_id": {session}}}"#);
        assert_eq!(ended_at("write_stdin", |_| poll(1)), None);
        assert_eq!(ended_at("write_stdin", |_| poll(2)), Some(10));
    }
}
