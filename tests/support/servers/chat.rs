//! The hosted servers of the Chat Completions API.

use serde_json::{Value, json};

use super::{
    Checked, Refusal, Server, THOUGHT, anthropic, digest, has_bare_array, images, is_one_object,
    is_plain_name, list, require, text, within,
};
use crate::support::model::delta;

pub fn models(server: Server) -> Value {
    let data = match server {
        Server::DeepSeek => json!([
            {
                "id": "deepseek-flash",
                "context_window": 1_048_576,
                "max_output_tokens": 393_216,
                "input_modalities": ["text", "image"],
            },
            {
                "id": "deepseek-v4-pro",
                "context_window": 1_048_576,
                "max_output_tokens": 393_216,
                "input_modalities": ["text"],
            },
        ]),
        // https://github.com/OpenRouterTeam/docs, in `guides/overview/models.mdx`
        Server::OpenRouter => json!([
            {
                "id": "openrouter/auto",
                "context_length": 2_000_000,
                "pricing": {"prompt": "-1", "completion": "-1"},
                "supported_parameters": ["tools"],
            },
            {
                "id": "anthropic/claude-sonnet-5.6",
                "context_length": 1_000_000,
                "architecture": {"input_modalities": ["text", "image"]},
                "pricing": {"prompt": "0.000002", "completion": "0.00001"},
                "supported_parameters": ["tools", "reasoning"],
            },
            {
                "id": "qwen/text-only",
                "context_length": 131_072,
                "top_provider": {"context_length": 65_536},
                "architecture": {"input_modalities": ["text"]},
                "pricing": {"prompt": "0.0000001", "completion": "0.0000004"},
                "supported_parameters": ["tools"],
            },
        ]),
        Server::Mistral => json!([
            {"id": "ocr", "capabilities": {"function_calling": false}},
            {
                "id": "devstral",
                "max_context_length": 262_144,
                "capabilities": {"function_calling": true},
            },
        ]),
        _ => server
            .models()
            .iter()
            .map(|name| json!({"id": format!("models/{name}")}))
            .collect(),
    };
    json!({"data": data})
}

fn functions(body: &Value) -> impl Iterator<Item = &Value> {
    list(&body["tools"]).iter().map(|tool| &tool["function"])
}

fn replies(body: &Value) -> impl Iterator<Item = &Value> {
    list(&body["messages"])
        .iter()
        .filter(|message| message["role"] == "assistant")
}

/// The first field of the request or of a message that is not among these.
fn unknown_field<'a>(body: &'a Value, known: &[&str]) -> Option<&'a String> {
    const USUAL: [&str; 11] = [
        "model",
        "messages",
        "stream",
        "stream_options",
        "tools",
        "max_tokens",
        "reasoning_effort",
        "role",
        "content",
        "tool_calls",
        "tool_call_id",
    ];
    let fields = std::iter::once(body)
        .chain(list(&body["messages"]))
        .flat_map(|part| part.as_object().unwrap().keys());
    fields
        .into_iter()
        .find(|field| !USUAL.contains(&field.as_str()) && !known.contains(&field.as_str()))
}

pub fn check_gemini(body: &Value) -> Checked {
    let checked = || {
        // https://github.com/liliMozi/openhanako/issues/394
        let unknown = unknown_field(body, &["extra_body", "extra_content", "response_format"]);
        require(
            unknown.is_none(),
            400,
            format!("Invalid JSON payload received. Unknown name {unknown:?}: Cannot find field."),
        )?;
        // As a client has reported it; no page for this was found.
        require(
            body["reasoning_effort"].is_null() || body["extra_body"].is_null(),
            400,
            "Expected one of either `reasoning_effort` or custom `thinking_config`; found both.",
        )?;
        // https://github.com/pizza-bot-app/pizza-bot/issues/62
        for (index, function) in functions(body).enumerate() {
            let schema = &function["parameters"];
            let is_known = within(schema)
                .iter()
                .all(|part| part["exclusiveMinimum"].is_null());
            let place = format!("tools[0].function_declarations[{index}].parameters");
            require(
                is_known && is_one_object(schema) && !has_bare_array(schema),
                400,
                format!(
                    "Invalid JSON payload received. Unknown name at '{place}': Cannot find field."
                ),
            )?;
        }
        require(
            images(body).iter().all(Option::is_some),
            400,
            "Request contains an invalid argument.",
        )?;
        // https://ai.google.dev/gemini-api/docs/generate-content/thought-signatures
        for call in replies(body).filter_map(|reply| reply["tool_calls"].get(0)) {
            let signature = text(&call["extra_content"]["google"]["thought_signature"]);
            require(
                !signature.is_empty(),
                400,
                "Function call is missing a thought_signature in functionCall parts.",
            )?;
            require(
                [&digest(&body["model"]), "skip_thought_signature_validator"].contains(&signature),
                400,
                "Corrupted thought signature.",
            )?;
        }
        Ok(())
    };
    checked().map_err(|Refusal { status, body }| Refusal {
        status,
        body: json!([body]),
    })
}

pub fn check_deepseek(body: &Value) -> Checked {
    // https://api-docs.deepseek.com/guides/thinking_mode.md, and for an empty one https://github.com/NousResearch/hermes-agent/pull/18263
    let has_reasoning = body["tools"].is_null()
        || replies(body).all(|reply| !text(&reply["reasoning_content"]).is_empty());
    require(
        has_reasoning,
        400,
        "The `reasoning_content` in the thinking mode must be passed back to the API.",
    )?;
    // https://api-docs.deepseek.com/quick_start/pricing, and https://github.com/rikkahub/rikkahub/issues/1433
    require(
        body["model"] == "deepseek-flash" || images(body).is_empty(),
        400,
        "messages[1]: unknown variant `image_url`, expected `text`",
    )?;
    // https://github.com/end-4/dots-hyprland/pull/3640, and https://github.com/refly-ai/refly/issues/1794
    for function in functions(body) {
        let is_sound =
            function["parameters"]["type"] == "object" && is_plain_name(&function["name"]);
        require(
            is_sound,
            400,
            format!(
                "Invalid schema for function '{}': schema must be a JSON Schema of 'type: \"object\"'.",
                text(&function["name"])
            ),
        )?;
    }
    Ok(())
}

fn is_claude(body: &Value) -> bool {
    body["model"] != "qwen/text-only"
}

fn detail_signature(message: &Value) -> Option<&str> {
    message["reasoning_details"][0]["signature"].as_str()
}

/// It passes on what the model's own server refuses: https://github.com/OpenRouterTeam/docs, in `api_reference/errors-and-debugging.mdx`.
pub fn check_openrouter(body: &Value) -> Checked {
    if !is_claude(body) {
        // https://github.com/github/app/issues/2163
        return require(
            images(body).is_empty(),
            404,
            "No endpoints found that support image input",
        );
    }
    let checked = || {
        for (index, function) in functions(body).enumerate() {
            anthropic::check_tool(
                &format!("tools.{index}.custom"),
                &function["name"],
                &function["parameters"],
            )?;
        }
        anthropic::check_images(body)?;
        anthropic::check_binding(body, detail_signature)
    };
    let passed_on = |status, raw: Value| {
        json!({
            "error": {
                "code": status,
                "message": "Provider returned error",
                "metadata": {"raw": raw.to_string()},
            },
        })
    };
    checked().map_err(|Refusal { status, body }| Refusal {
        status,
        body: passed_on(status, body),
    })
}

pub fn check_mistral(body: &Value) -> Checked {
    // https://github.com/editor-code-assistant/eca/issues/231, and https://github.com/charmbracelet/crush/issues/1590
    if let Some(field) = unknown_field(body, &[]) {
        let detail = json!([{
            "type": "extra_forbidden",
            "loc": ["body", field],
            "msg": "Extra inputs are not permitted",
        }]);
        return Err(Refusal {
            status: 422,
            body: json!({"object": "error", "message": {"detail": detail}}),
        });
    }
    // https://github.com/avante-corp/avante.nvim/pull/2695
    let takes_turns = list(&body["messages"])
        .windows(2)
        .all(|pair| pair[0]["role"] != "tool" || pair[1]["role"] != "user");
    require(takes_turns, 400, "Unexpected role 'user' after role 'tool'")?;
    for id in replies(body)
        .flat_map(|reply| list(&reply["tool_calls"]))
        .map(|call| text(&call["id"]))
    {
        let is_sound = id.len() == 9 && id.chars().all(|c| c.is_ascii_alphanumeric());
        require(
            is_sound,
            400,
            format!("Tool call id was {id} but must be a-z, A-Z, 0-9, with a length of 9."),
        )?;
    }
    Ok(())
}

pub fn think(server: Server, body: &Value) -> Vec<Value> {
    let deltas = match server {
        Server::Gemini
            if body["extra_body"]["google"]["thinking_config"]["include_thoughts"] == true =>
        {
            vec![
                json!({
                    "content": format!("<thought>{THOUGHT}"),
                    "extra_content": {"google": {"thought": true}},
                }),
                json!({"content": "</thought>"}),
            ]
        }
        Server::OpenRouter if is_claude(body) => {
            let detail = |field: &str, value: &str| {
                json!([{
                    "type": "reasoning.text",
                    "index": 0,
                    "format": "anthropic-claude-v1",
                    field: value,
                }])
            };
            let signature = anthropic::signature(body, detail_signature);
            vec![
                json!({"reasoning": THOUGHT, "reasoning_details": detail("text", THOUGHT)}),
                json!({"reasoning_details": detail("signature", &signature)}),
            ]
        }
        Server::DeepSeek | Server::LlamaCpp => vec![json!({"reasoning_content": THOUGHT})],
        Server::Ollama if body["model"] == "thinker:8b" => vec![json!({"reasoning": THOUGHT})],
        Server::LmStudio => vec![json!({"content": format!("<think>{THOUGHT}</think>")})],
        Server::Mistral => {
            vec![json!({
                "content": [
                    {"type": "thinking", "thinking": [{"type": "text", "text": THOUGHT}]},
                ],
            })]
        }
        _ => Vec::new(),
    };
    deltas.into_iter().map(delta).collect()
}
