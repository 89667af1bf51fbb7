//! OpenAI's Responses API, by key and by a ChatGPT plan.
//!
//! The shapes of items are those of `types/responses` in https://github.com/openai/openai-python.

use serde_json::{Value, json};

use super::{
    Checked, Server, THOUGHT, digest, has_bare_array, images, is_one_object, is_plain_name, list,
    require, text, tools,
};

/// A plan has its own form of the list: https://developers.openai.com/siwc/token-sharing-open-source
pub fn models(server: Server) -> Value {
    match server {
        Server::ChatGpt => {
            json!({
                "models": [
                    {"slug": "internal", "visibility": "hide"},
                    {"slug": "gpt-6.2-sol", "visibility": "list"},
                ],
            })
        }
        _ => {
            json!({
                "data": [
                    {"id": "text-embedding-3-small"},
                    {"id": "gpt-6.2-sol"},
                    {"id": "gpt-4.1"},
                ],
            })
        }
    }
}

fn reasons(body: &Value) -> bool {
    body["model"] != "gpt-4.1"
}

pub fn check(body: &Value) -> Checked {
    // https://developers.openai.com/api/docs/models/gpt-6.2-sol.md lists what a model takes; the older ones lack these.
    require(
        reasons(body) || body["reasoning"].is_null(),
        400,
        "Unsupported parameter: 'reasoning.effort' is not supported with this model.",
    )?;
    require(
        reasons(body) || body["include"].is_null(),
        400,
        "Encrypted content is not supported with this model.",
    )?;
    for tool in tools(body)
        .iter()
        .filter(|tool| tool["type"] != "web_search")
    {
        require(
            reasons(body) || tool["type"] != "custom",
            400,
            "Invalid value: 'custom'.",
        )?;
        // https://github.com/nspady/google-calendar-mcp/issues/39
        let is_sound = tool["type"] == "custom"
            || (is_one_object(&tool["parameters"]) && !has_bare_array(&tool["parameters"]));
        require(
            is_sound && is_plain_name(&tool["name"]),
            400,
            format!("Invalid schema for function '{}'.", text(&tool["name"])),
        )?;
    }
    // https://developers.openai.com/api/docs/guides/images-vision
    for size in images(body) {
        let patches = size.map(|(width, height)| width.div_ceil(32) * height.div_ceil(32));
        require(
            patches.is_some_and(|patches| patches <= 30_000),
            400,
            "The image data you provided does not represent a valid image.",
        )?;
    }
    let input = list(&body["input"]);
    for (index, item) in input.iter().enumerate() {
        check_item(item, index, input, body)?;
    }
    Ok(())
}

fn check_item(item: &Value, index: usize, input: &[Value], body: &Value) -> Checked {
    // https://github.com/AnswerDotAI/fastllm/issues/45
    require(
        text(&item["call_id"]).len() <= 64,
        400,
        format!(
            "Invalid 'input[{index}].call_id': string too long. Expected a string with maximum length 64."
        ),
    )?;
    match text(&item["type"]) {
        // These two and the name's rule are as clients have reported them; no page for them was found.
        "reasoning" => {
            require(
                item["encrypted_content"] == digest(&body["model"]),
                400,
                "The encrypted content for item rs_1 could not be verified.",
            )?;
            let is_followed = input.get(index + 1).is_some_and(|next| {
                next["role"] == "assistant" || text(&next["type"]).ends_with("_call")
            });
            require(
                is_followed,
                400,
                "Item 'rs_1' of type 'reasoning' was provided without its required following item.",
            )
        }
        "message" if item["role"] == "assistant" => require(
            item["content"].is_string() || item["id"].is_string(),
            400,
            format!("Missing required parameter: 'input[{index}].id'."),
        ),
        kind @ ("function_call" | "custom_tool_call") => {
            require(
                is_plain_name(&item["name"]),
                400,
                format!("Invalid 'input[{index}].name': string does not match pattern."),
            )?;
            let is_its_output = |output: &Value| {
                output["call_id"] == item["call_id"] && output["type"] == format!("{kind}_output")
            };
            require(
                input.iter().any(is_its_output),
                400,
                format!("No tool output found for {kind} {}.", item["call_id"]),
            )
        }
        _ => Ok(()),
    }
}

/// https://developers.openai.com/siwc/token-sharing-open-source/preview-limitations.md
pub fn check_plan(body: &Value) -> Checked {
    require(
        body["store"] == false && body["stream"] == true,
        400,
        "store must be false, and stream true",
    )?;
    for field in [
        "max_output_tokens",
        "temperature",
        "top_p",
        "truncation",
        "metadata",
        "user",
        "previous_response_id",
    ] {
        require(
            body[field].is_null(),
            400,
            format!("Unsupported parameter: {field}"),
        )?;
    }
    require(
        list(&body["tools"])
            .iter()
            .all(|tool| tool["type"] == "namespace" || tool["type"] == "web_search"),
        400,
        "Tools must be in a namespace.",
    )?;
    let mut calls = list(&body["input"])
        .iter()
        .filter(|item| text(&item["type"]).ends_with("_call") && item["type"] != "web_search_call");
    require(
        calls.all(|call| call["namespace"] == body["tools"][0]["name"]),
        400,
        "Missing namespace for function_call.",
    )
}

pub fn think(body: &Value) -> Vec<Value> {
    let summary = json!({"type": "response.reasoning_summary_text.delta", "delta": THOUGHT});
    let item = json!({
        "type": "reasoning",
        "id": "rs_1",
        "summary": [],
        "encrypted_content": digest(&body["model"]),
    });
    let shown = (body["reasoning"]["summary"] == "auto").then_some(summary);
    shown
        .into_iter()
        .chain(reasons(body).then(|| json!({"type": "response.output_item.done", "item": item})))
        .collect()
}
