//! Noticing a model that goes round in a circle.

use std::collections::{BTreeMap, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::LazyLock;

use regex::Regex;

use super::terms::Stop;
use crate::protocol::event::Cause;
use crate::protocol::model::{ToolCall, ToolResult};
use crate::protocol::{SessionId, text};
use crate::tools;

/// The steps at which the model is told.
const NOTED_AT: [u32; 2] = [3, 7];
const LIMIT: u32 = 10;

/// How many steps have made each call and got the same result, since anything new last happened.
/// So a test that fails alike after each of ten different edits is no circle, and two calls in turn are.
#[derive(Default)]
pub struct Repetitions(HashMap<u64, u32>);

impl Repetitions {
    /// Takes the calls of one step. Gives a note for the model, if one is due.
    pub fn take<'a>(
        &mut self,
        step: impl Iterator<Item = (&'a ToolCall, &'a ToolResult)>,
        live: &[SessionId],
    ) -> Result<Option<String>, Stop> {
        let calls: BTreeMap<u64, &ToolCall> = step
            .filter(|(call, _)| !is_poll(call, live))
            .map(|(call, result)| (digest(call, result), call))
            .collect();
        let has_news = calls.keys().any(|digest| !self.0.contains_key(digest));
        calls
            .keys()
            .for_each(|digest| *self.0.entry(*digest).or_default() += 1);
        if has_news {
            self.0.values_mut().for_each(|count| *count = 1);
        }
        let Some((count, call)) = calls
            .iter()
            .map(|(digest, call)| (self.0[digest], call))
            .max_by_key(|(count, _)| *count)
        else {
            return Ok(None);
        };
        let call = text::one_line(&format!("{} {}", call.name, call.arguments), 100);
        if count >= LIMIT {
            let why = format!(
                "the model repeated the same call {count} times with the same result, so the turn was ended: {call}"
            );
            return Err(Stop::new(Cause::Repetition, why));
        }
        Ok(NOTED_AT.contains(&count).then(|| {
            format!(
                "You have repeated the same call {count} times with the same result: {call}\n\
                 Do something else, or tell the person what is in the way. At {LIMIT} times the turn is ended."
            )
        }))
    }
}

fn is_poll(call: &ToolCall, live: &[SessionId]) -> bool {
    tools::understand(call).is_ok_and(|(name, arguments)| {
        let only_waits = ["chars", "signal", "search"]
            .iter()
            .all(|action| matches!(arguments.text(action), Ok(None)))
            && matches!(arguments.number("from_line"), Ok(None | Some(0)));
        let session = arguments.number("session_id").ok().flatten();
        name == "write_stdin" && only_waits && live.iter().any(|id| Some(id.0.into()) == session)
    })
}

fn digest(call: &ToolCall, result: &ToolResult) -> u64 {
    /// What perch itself words differently each time.
    static PASSING: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r"\AWall time: \S+|[sS]ession(_id=| ID | )[0-9]+").ok());
    let mut digest = DefaultHasher::new();
    match tools::understand(call) {
        Ok((name, arguments)) => (name, arguments.0).hash(&mut digest),
        Err(_) => (&call.name, &call.arguments).hash(&mut digest),
    }
    PASSING
        .as_ref()
        .map_or(result.text.as_str().into(), |passing| {
            passing.replace_all(&result.text, "")
        })
        .hash(&mut digest);
    result.image.hash(&mut digest);
    digest.finish()
}
