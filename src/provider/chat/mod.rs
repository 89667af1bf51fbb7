//! The Chat Completions API, as its many servers really speak it.

mod stream;
mod thoughts;

use serde_json::{Value, json};

use super::replay::IdRule;
use super::{Api, Assembler, Habit, Item, Prompt, Target, ToolSpec};
use crate::config::Reasoning;
use crate::config::presets::Vendor;
use crate::protocol::model::{Image, Reply, ToolCall};

/// Gemini wants a signature on every call, and documents this one for calls that it did not make.
const FOREIGN_CALL_SIGNATURE: &str = "skip_thought_signature_validator";

pub struct Chat;

impl Api for Chat {
    fn path(&self) -> &'static str {
        "chat/completions"
    }

    fn body(&self, prompt: &Prompt, target: &Target) -> Value {
        let mut body = json!({
            "model": target.model.name,
            "stream": true,
            "stream_options": {"include_usage": true},
        });
        if let Some(limit) = target.output_limit {
            let field = match target.vendor {
                Vendor::OpenAi => "max_completion_tokens",
                _ => "max_tokens",
            };
            body[field] = limit.into();
        }
        ask_for_thinking(&mut body, target);

        if target.vendor == Vendor::OpenRouter {
            // Keeps the conversation on the server that holds its cache.
            body["session_id"] = prompt.cache_key.into();
            // Claude caches only when asked, and a router may choose Claude.
            let name = &target.model.name;
            if name.contains("claude") || name.contains("openrouter/") {
                body["cache_control"] = json!({"type": "ephemeral"});
            }
        }

        if let Some(schema) = prompt.answer_schema {
            body["response_format"] =
                json!({"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}});
        }
        if !prompt.tools.is_empty() {
            body["tools"] = prompt
                .tools
                .iter()
                .map(|tool| json!({"type": "function", "function": tool}))
                .collect();
        }
        body["messages"] = messages(prompt, target).into();
        body
    }

    fn assembler(&self, _: &[ToolSpec]) -> Box<dyn Assembler> {
        Box::<stream::Stream>::default()
    }
}

fn ask_for_thinking(body: &mut Value, target: &Target) {
    // Gemini shows its thoughts only by its own field, which can't be sent beside the usual one.
    let is_gemini =
        target.vendor == Vendor::Gemini && target.model.facts.reasoning == Some(Reasoning::Effort);
    let takes_levels = !target.model.name.contains("gemini-2");
    match target.effort {
        None if is_gemini => {
            body["extra_body"]["google"]["thinking_config"] = json!({"include_thoughts": true})
        }
        Some(level) if is_gemini && takes_levels && level != "none" => {
            body["extra_body"]["google"]["thinking_config"] =
                json!({"include_thoughts": true, "thinking_level": level})
        }
        Some(effort) => body["reasoning_effort"] = effort.into(),
        None => {}
    }
}

fn messages(prompt: &Prompt, target: &Target) -> Vec<Value> {
    let ids = if target.has(Habit::ShortIds) {
        IdRule::NineCharacters
    } else {
        IdRule::Any
    };
    let mut messages = vec![json!({"role": "system", "content": prompt.system})];
    // A tool's message can't hold an image, so those follow the results as the user's.
    let mut user_parts: Vec<Value> = Vec::new();
    for (item, replay) in prompt.items.iter().zip(&target.replays) {
        match item {
            Item::User(message) => {
                user_parts.push(json!({"type": "text", "text": message.text}));
                user_parts.extend(message.images.iter().map(image_part));
            }
            Item::Assistant(reply) => {
                push_user(&mut messages, std::mem::take(&mut user_parts), target);
                let replay = replay.unwrap_or(&Value::Null);
                messages.push(assistant(reply, replay, ids, target));
            }
            Item::Result(result) => {
                if result.image.is_some() && user_parts.is_empty() {
                    user_parts.push(json!({"type": "text", "text": "The images that were read:"}));
                }
                user_parts.extend(result.image.iter().map(image_part));
                let id = ids.apply(&result.call_id);
                messages.push(json!({"role": "tool", "tool_call_id": id, "content": result.text}));
            }
        }
    }
    push_user(&mut messages, user_parts, target);
    messages
}

fn image_part(image: &Image) -> Value {
    json!({"type": "image_url", "image_url": {"url": image.data_url()}})
}

fn push_user(messages: &mut Vec<Value>, mut parts: Vec<Value>, target: &Target) {
    let content = match &mut parts[..] {
        [] => return,
        [only] => only["text"].take(),
        _ => parts.into(),
    };
    if target.has(Habit::StrictTurns) && messages.last().is_some_and(|last| last["role"] == "tool")
    {
        let bridge = Reply {
            text: "I have the results.".to_owned(),
            ..Reply::default()
        };
        messages.push(assistant(&bridge, &Value::Null, IdRule::Any, target));
    }
    messages.push(json!({"role": "user", "content": content}));
}

fn assistant(reply: &Reply, replay: &Value, ids: IdRule, target: &Target) -> Value {
    let has_text = !reply.text.trim().is_empty();
    let mut message = json!({"role": "assistant", "content": has_text.then_some(&reply.text)});
    if target.vendor == Vendor::DeepSeek || target.has(Habit::WantsReasoning) {
        // The field must be there, and some of DeepSeek's models count an empty one as missing.
        message["reasoning_content"] = " ".into();
    }
    for (field, value) in replay["message"].as_object().into_iter().flatten() {
        message[field] = value.clone();
    }

    let needs_signature =
        target.vendor == Vendor::Gemini || target.model.name.starts_with("gemini");
    let call = |(index, call): (usize, &ToolCall)| {
        let function = json!({"name": call.valid_name(), "arguments": call.valid_arguments()});
        let mut json = json!({"id": ids.apply(&call.id), "type": "function", "function": function});
        match &replay["calls"][index] {
            Value::Null if index == 0 && needs_signature => {
                json["extra_content"] =
                    json!({"google": {"thought_signature": FOREIGN_CALL_SIGNATURE}});
            }
            Value::Null => {}
            extra => json["extra_content"] = extra.clone(),
        }
        json
    };
    if !reply.calls.is_empty() {
        message["tool_calls"] = reply.calls.iter().enumerate().map(call).collect();
    }
    message
}
