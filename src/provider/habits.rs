//! What a server wants that its API does not say, learned from its refusals.

use serde_json::Value;

use super::{Rejection, captured, list};
use crate::protocol::model::Habit;

/// Each with the words by which servers show it.
#[rustfmt::skip]
const SIGNS: [(Habit, &str); 5] = [
    (Habit::StrictTurns, r"role\W+user\W+after role\W+tool|roles must alternate"),
    (Habit::ShortIds, r"tool.?call.?id.*(length of 9|must be a-z)|(tool_call_id|tool_calls\[\d+\]\.id).*too long"),
    (Habit::WantsReasoning, r"reasoning_content.*(must be passed|is missing)|missing\W+reasoning_content"),
    (Habit::RefusesReasoning, r"messages.*reasoning.*(is unsupported|not permitted)"),
    (Habit::OnlyFunctions, r#"['"`]custom\\?['"`]|custom tool|grammar|type\W+ of tool must be"#),
];

/// The same for the fields that perch adds and can do without, by their paths.
#[rustfmt::skip]
const FIELDS: [(&str, &str); 14] = [
    ("stream_options", "stream_options"),
    ("prompt_cache_key", "prompt_cache_key"),
    ("cache_control", "cache_control"),
    ("session_id", "session_id"),
    ("include", r#"['"`]include\\?['"`]|encrypted content is not supported"#),
    ("reasoning.summary", r"reasoning.summar"),
    ("reasoning", r"reasoning.effort|(parameter|property|name|argument)\W+reasoning\b"),
    ("reasoning_effort", r"reasoning.effort|not support thinking|but found\W+tool_use"),
    ("extra_body", r"extra_body|thinking.(config|level)|include_thoughts"),
    ("output_config.effort", "effort|output_config"),
    ("output_config.format", "output_config|output format|schema"),
    ("thinking", r"adaptive|thinking\.(type|display|enabled)|budget_tokens|thinking: extra|not support\w* thinking|but found\W+tool_use"),
    ("response_format", "response.format|json.(schema|mode)|grammar"),
    ("text.format", r"text\.format|response.format|json.schema|grammar"),
];

/// One that is not `known` yet, and that could explain why `body` was refused.
pub fn shown_by(rejection: &Rejection, body: &Value, known: &[Habit]) -> Option<Habit> {
    let limit = captured(
        r"max_tokens: \d+ > (\d+)|range of max_tokens is \[1, (\d+)",
        &rejection.body,
    )
    .and_then(|found| found.get(1).or(found.get(2))?.as_str().parse().ok())
    .filter(|limit| body["max_tokens"].as_u64() > Some(*limit));
    let has_other_tools = body.get("input").is_some()
        && list(&body["tools"])
            .iter()
            .any(|tool| tool["type"] != "function");
    let forms = SIGNS.into_iter().filter(|(habit, sign)| {
        (*habit != Habit::OnlyFunctions || has_other_tools) && rejection.says(sign)
    });
    let is_sent = |path: &str| {
        body.pointer(&format!("/{}", path.replace('.', "/")))
            .is_some()
    };
    let fields = FIELDS
        .into_iter()
        .filter(|(path, sign)| is_sent(path) && rejection.says(sign));
    (limit.map(Habit::OutputLimit).into_iter())
        .chain(forms.map(|(habit, _)| habit))
        .chain(fields.map(|(path, _)| Habit::Without(path.to_owned())))
        .find(|habit| !known.contains(habit))
}

/// Takes out of `body` the fields that the server has refused.
pub fn strip(body: &mut Value, habits: &[Habit]) {
    for habit in habits {
        if let Habit::Without(path) = habit {
            remove(body, path);
        }
    }
}

/// A table that is left empty goes too.
fn remove(value: &mut Value, path: &str) {
    let Some(fields) = value.as_object_mut() else {
        return;
    };
    let (name, rest) = path.split_once('.').unwrap_or((path, ""));
    if let Some(inner) = fields.get_mut(name).filter(|_| !rest.is_empty()) {
        remove(inner, rest);
        if inner.as_object().is_some_and(|inner| !inner.is_empty()) {
            return;
        }
    }
    fields.shift_remove(name);
}
