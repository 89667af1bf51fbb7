//! Anthropic's Messages API.

use serde_json::{Value, json};

use super::{
    Checked, THOUGHT, digest, images, is_one_object, is_plain_name, list, require, text, within,
};

/// https://github.com/anthropics/anthropic-sdk-python, in `types/model_info.py`. The last is newer than perch's table.
pub fn models() -> Value {
    let model = |id: &str, window: u64, output: u64, is_adaptive: bool| {
        let thinking = json!({
            "supported": true,
            "types": {
                "adaptive": {"supported": is_adaptive},
                "enabled": {"supported": !is_adaptive},
            },
        });
        json!({
            "id": id,
            "max_input_tokens": window,
            "max_tokens": output,
            "capabilities": {"image_input": {"supported": true}, "thinking": thinking},
        })
    };
    json!({
        "data": [
            model("claude-sonnet-5-6", 1_000_000, 128_000, true),
            model("claude-haiku-4-5", 200_000, 64_000, false),
            model("claude-new-9", 3_000_000, 20_000, true),
        ],
    })
}

pub fn check(head: &str, body: &Value) -> Checked {
    require(
        head.contains("anthropic-version: ") && head.contains("x-api-key: "),
        401,
        "a header is missing",
    )?;
    let models = models();
    let model = list(&models["data"])
        .iter()
        .find(|model| model["id"] == body["model"])
        .unwrap_or(&Value::Null);
    require(!model.is_null(), 404, format!("model: {}", body["model"]))?;
    // https://platform.claude.com/docs/en/models
    let asked = &body["max_tokens"];
    let most = &model["max_tokens"];
    require(
        asked.as_u64() <= most.as_u64(),
        400,
        format!(
            "max_tokens: {asked} > {most}, which is the maximum allowed number of output tokens"
        ),
    )?;
    // https://platform.claude.com/docs/en/build-with-claude/thinking/reference/configuration
    let kind = text(&body["thinking"]["type"]);
    let thinking = &model["capabilities"]["thinking"]["types"];
    require(
        kind.is_empty() || thinking[kind]["supported"] == true,
        400,
        format!("\"thinking.type.{kind}\" is not supported for this model."),
    )?;
    require(
        kind != "enabled"
            || (1024..asked.as_u64().unwrap_or(0))
                .contains(&body["thinking"]["budget_tokens"].as_u64().unwrap_or(0)),
        400,
        "thinking.enabled.budget_tokens is out of range",
    )?;
    require(
        body["output_config"]["effort"].is_null() || thinking["adaptive"]["supported"] == true,
        400,
        "This model does not support the effort parameter.",
    )?;
    for (index, tool) in list(&body["tools"]).iter().enumerate() {
        if tool["type"] == "web_search_20250305" && tool["name"] == "web_search" {
            continue;
        }
        check_tool(
            &format!("tools.{index}.custom"),
            &tool["name"],
            &tool["input_schema"],
        )?;
    }
    // https://github.com/maximhq/bifrost/issues/5097
    for call in within(&body["messages"])
        .into_iter()
        .filter(|block| block["type"] == "tool_use")
    {
        let is_plain = text(&call["id"])
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
        require(
            is_plain && is_plain_name(&call["name"]),
            400,
            "tool_use.id: String should match pattern '^[a-zA-Z0-9_-]+$'",
        )?;
    }
    check_images(body)?;
    check_binding(body, thinking_signature)
}

fn thinking_signature(message: &Value) -> Option<&str> {
    list(&message["content"])
        .iter()
        .find_map(|block| block["signature"].as_str())
}

pub fn check_tool(place: &str, name: &Value, schema: &Value) -> Checked {
    // https://github.com/anthropics/claude-code/issues/44788
    require(
        is_plain_name(name) && is_one_object(schema),
        400,
        format!(
            "{place}.input_schema: input_schema does not support oneOf, allOf, or anyOf at the top level"
        ),
    )?;
    // https://github.com/anthropics/claude-code/issues/86664
    require(
        jsonschema::meta::is_valid(schema),
        400,
        format!(
            "{place}.input_schema: JSON schema is invalid. It must match JSON Schema draft 2020-12"
        ),
    )
}

/// https://platform.claude.com/docs/en/build-with-claude/vision.md
pub fn check_images(body: &Value) -> Checked {
    let all = images(body);
    let most = if all.len() > 20 { 2000 } else { 8000 };
    for size in all {
        require(size.is_some(), 400, "Could not process image")?;
        require(
            size.is_some_and(|(width, height)| width.max(height) <= most),
            400,
            format!("image dimensions exceed max allowed size: {most} pixels"),
        )?;
    }
    Ok(())
}

/// A block is valid only after the system prompt, tools and messages that it was made after. Older
/// thinking may be gone, but what is left must have no gap.
///
/// https://platform.claude.com/docs/build-with-claude/preserved-thinking
pub fn check_binding(body: &Value, signature_of: fn(&Value) -> Option<&str>) -> Checked {
    let mut previous = None;
    for (index, message) in list(&body["messages"]).iter().enumerate() {
        let Some(signature) = signature_of(message) else {
            continue;
        };
        let (prefix, predecessor) = signature.split_once('/').unwrap_or_default();
        let is_bound = prefix == prefix_digest(body, index)
            && previous
                .replace(prefix)
                .is_none_or(|previous| previous == predecessor);
        require(
            is_bound,
            400,
            format!(
                "messages.{index}.content.0: Invalid `signature` in `thinking` block. The block is bound to a different conversation."
            ),
        )?;
    }
    Ok(())
}

pub fn signature(body: &Value, signature_of: fn(&Value) -> Option<&str>) -> String {
    let messages = list(&body["messages"]);
    let predecessor = messages
        .iter()
        .rev()
        .find_map(signature_of)
        .and_then(|signature| signature.split('/').next());
    format!(
        "{}/{}",
        prefix_digest(body, messages.len()),
        predecessor.unwrap_or_default()
    )
}

/// Neither thinking nor the marks for the cache count.
fn prefix_digest(body: &Value, messages: usize) -> String {
    fn plain(value: &Value) -> Value {
        match value {
            Value::Array(items) => items
                .iter()
                .filter(|item| item["type"] != "thinking")
                .map(plain)
                .collect(),
            Value::Object(fields) => {
                let counted = fields
                    .iter()
                    .filter(|(name, _)| *name != "cache_control" && !name.starts_with("reasoning"));
                counted
                    .map(|(name, value)| (name.clone(), plain(value)))
                    .collect()
            }
            other => other.clone(),
        }
    }
    digest(&plain(&json!([
        body["system"],
        body["tools"],
        list(&body["messages"])[..messages]
    ])))
}

/// Newer models always think, and show it only when asked to.
pub fn think(body: &Value) -> Vec<Value> {
    if body["model"] == "claude-haiku-4-5" && body["thinking"].is_null() {
        return Vec::new();
    }
    let is_shown =
        body["thinking"]["display"] == "summarized" || body["thinking"]["type"] == "enabled";
    let signature = signature(body, thinking_signature);
    vec![
        json!({
            "type": "content_block_start",
            "index": 0,
            "content_block": {"type": "thinking", "thinking": ""},
        }),
        json!({
            "type": "content_block_delta",
            "index": 0,
            "delta": {"type": "thinking_delta", "thinking": if is_shown { THOUGHT } else { "" }},
        }),
        json!({
            "type": "content_block_delta",
            "index": 0,
            "delta": {"type": "signature_delta", "signature": signature},
        }),
    ]
}
