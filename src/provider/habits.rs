//! What a server wants that its API does not say, learned from its refusals.

use serde_json::Value;

use super::{Rejection, captured, list, text, web_search};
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
    let mut guesses = Vec::new();
    if let Some(limit) = stated_output_limit(rejection)
        && body["max_tokens"].as_u64() > Some(limit)
    {
        guesses.push(Habit::OutputLimit(limit));
    }

    if list(&body["tools"]).iter().any(is_web_search) && rejection.says("web.?search") {
        guesses.push(Habit::Without(web_search::NAME.to_owned()));
    }

    for (habit, sign) in SIGNS {
        let could_help = habit != Habit::OnlyFunctions || has_other_tools_than_functions(body);
        if could_help && rejection.says(sign) {
            guesses.push(habit);
        }
    }

    for (path, sign) in FIELDS {
        let pointer = format!("/{}", path.replace('.', "/"));
        if body.pointer(&pointer).is_some() && rejection.says(sign) {
            guesses.push(Habit::Without(path.to_owned()));
        }
    }
    guesses.into_iter().find(|habit| !known.contains(habit))
}

fn stated_output_limit(rejection: &Rejection) -> Option<u64> {
    let pattern = r"max_tokens: \d+ > (\d+)|range of max_tokens is \[1, (\d+)";
    let found = captured(pattern, &rejection.body)?;
    found.get(1).or(found.get(2))?.as_str().parse().ok()
}

fn has_other_tools_than_functions(body: &Value) -> bool {
    let is_for_responses_api = body.get("input").is_some();
    let tools = list(&body["tools"]);
    let is_other = |tool: &Value| tool["type"] != "function" && !is_web_search(tool);
    is_for_responses_api && tools.iter().any(is_other)
}

fn is_web_search(tool: &Value) -> bool {
    text(&tool["type"]).starts_with(web_search::NAME)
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_guess_is_new_and_about_something_that_was_sent() {
        let without = Habit::Without("stream_options".to_owned());
        let body = json!({"stream_options": {}, "max_tokens": 9000});
        let table = [
            ("unknown stream_options", None, Some(without.clone())),
            ("unknown stream_options", Some(without), None),
            ("unknown prompt_cache_key", None, None),
            ("max_tokens: 9000 > 80", None, Some(Habit::OutputLimit(80))),
            ("max_tokens: 99999 > 9000", None, None),
            ("roles must alternate", None, Some(Habit::StrictTurns)),
            ("no custom tool is allowed", None, None),
        ];
        for (words, known, expected) in table {
            let rejection = Rejection {
                message: String::new(),
                body: words.to_owned(),
            };
            let guess = shown_by(&rejection, &body, known.as_slice());
            assert_eq!(guess, expected, "{words}");
        }
    }

    #[test]
    fn stripping_leaves_no_empty_table() {
        let mut body = json!({"a": {"x": 1}, "b": {"x": 1, "y": 2}, "c": 3});
        let habits = ["a.x", "b.x", "absent"].map(|path| Habit::Without(path.to_owned()));
        strip(&mut body, &habits);
        assert_eq!(body, json!({"b": {"y": 2}, "c": 3}));
    }
}
