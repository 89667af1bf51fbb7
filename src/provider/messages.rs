//! Anthropic's Messages API.

use std::collections::BTreeMap;

use reqwest::RequestBuilder;
use serde_json::{Value, json};

use super::{
    Api, Assembler, Completion, Failure, Item, Progress, Prompt, Target, append, list, number, text,
};
use crate::protocol::CallId;
use crate::protocol::model::{Image, Reply, ToolCall, Usage};

/// The API requires a limit. `body = { max_tokens = N }` sets another.
const MAX_OUTPUT_TOKENS: u64 = 32_000;

pub struct Messages;

impl Api for Messages {
    fn path(&self) -> &'static str {
        "messages"
    }

    fn authorize(&self, request: RequestBuilder, key: Option<&str>) -> RequestBuilder {
        key.into_iter().fold(request.header("anthropic-version", "2023-06-01"), |request, key| {
            request.header("x-api-key", key)
        })
    }

    fn body(&self, prompt: &Prompt, target: &Target) -> Value {
        let mut turns: Vec<(&str, Vec<Value>)> = Vec::new();
        for item in prompt.items {
            let (role, blocks) = match item {
                Item::User(message) => ("user", content(&message.text, &message.images)),
                Item::Assistant(reply) => ("assistant", assistant(reply, target)),
                Item::Result(result) => {
                    let content = content(&result.text, result.image.as_slice());
                    (
                        "user",
                        vec![
                            json!({"type": "tool_result", "tool_use_id": id(&result.call_id), "content": content, "is_error": result.failed}),
                        ],
                    )
                }
            };
            match turns.last_mut().filter(|(last, _)| *last == role) {
                Some((_, earlier)) => earlier.extend(blocks),
                None => turns.push((role, blocks)),
            }
        }
        // One mark writes the cache, and the one before it reads what the last request wrote.
        let cache = json!({"type": "ephemeral"});
        for block in turns
            .iter_mut()
            .rev()
            .filter(|(role, _)| *role == "user")
            .take(2)
            .filter_map(|(_, blocks)| blocks.last_mut())
        {
            block["cache_control"] = cache.clone();
        }
        let mut body = json!({
            "model": target.model, "stream": true, "max_tokens": MAX_OUTPUT_TOKENS,
            "system": [{"type": "text", "text": prompt.system, "cache_control": cache}],
        });
        body["messages"] =
            turns.into_iter().map(|(role, content)| json!({"role": role, "content": content})).collect();
        if !prompt.tools.is_empty() {
            body["tools"] = prompt.tools.iter().map(|tool| json!({"name": tool.name, "description": tool.description, "input_schema": tool.parameters})).collect();
        }
        if let Some(effort) = target.effort {
            (body["thinking"], body["output_config"]) =
                (json!({"type": "adaptive", "display": "summarized"}), json!({"effort": effort}));
        }
        body
    }

    fn assembler(&self) -> Box<dyn Assembler> {
        Box::<Stream>::default()
    }
}

/// Other servers' ids can hold characters that this API refuses.
fn id(id: &CallId) -> String {
    id.0.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
}

fn content(text: &str, images: &[Image]) -> Vec<Value> {
    let images = images.iter().map(|image| json!({"type": "image", "source": {"type": "base64", "media_type": image.media_type, "data": image.base64}}));
    (!text.trim().is_empty())
        .then(|| json!({"type": "text", "text": text}))
        .into_iter()
        .chain(images)
        .collect()
}

fn assistant(reply: &Reply, target: &Target) -> Vec<Value> {
    let mut blocks = target.replay(reply).map(|blocks| list(blocks).to_vec()).unwrap_or_else(|| {
        content(&reply.text, &[])
            .into_iter()
            .chain(reply.calls.iter().map(|call| json!({"type": "tool_use", "name": call.name})))
            .collect()
    });
    for (block, call) in blocks.iter_mut().filter(|block| block["type"] == "tool_use").zip(&reply.calls) {
        (block["id"], block["input"]) =
            (id(&call.id).into(), serde_json::from_str(call.sound_arguments()).unwrap_or_else(|_| json!({})));
    }
    blocks
}

#[derive(Default)]
struct Stream {
    completion: Completion,
    /// Each with the text of its input, if it is a call.
    blocks: BTreeMap<u64, (Value, String)>,
    /// Fresh input, cache writes, cache reads and output. Later events give only what has changed.
    tokens: [u64; 4],
    is_finished: bool,
}

impl Assembler for Stream {
    fn take(&mut self, event: &Value, progress: &mut dyn FnMut(Progress)) -> Result<(), Failure> {
        let usage = event.get("usage").unwrap_or(&event["message"]["usage"]);
        for (count, field) in self.tokens.iter_mut().zip([
            "input_tokens",
            "cache_creation_input_tokens",
            "cache_read_input_tokens",
            "output_tokens",
        ]) {
            *count = usage[field].as_u64().unwrap_or(*count);
        }
        let (index, delta, reply) = (number(&event["index"]), &event["delta"], &mut self.completion.reply);
        match (text(&event["type"]), self.blocks.get_mut(&index)) {
            ("content_block_start", _) if event["content_block"].is_object() => {
                _ = self.blocks.insert(index, (event["content_block"].clone(), String::new()))
            }
            ("content_block_delta", Some((block, input))) => match text(&delta["type"]) {
                "text_delta" => {
                    append(&mut block["text"], text(&delta["text"]));
                    progress(Progress::Text(text(&delta["text"])));
                }
                "thinking_delta" => {
                    append(&mut block["thinking"], text(&delta["thinking"]));
                    reply.reasoning += text(&delta["thinking"]);
                    progress(Progress::Reasoning(text(&delta["thinking"])));
                }
                "signature_delta" => append(&mut block["signature"], text(&delta["signature"])),
                _ => *input += text(&delta["partial_json"]),
            },
            ("message_delta", _) => {
                let reason = text(&delta["stop_reason"]);
                self.completion.cut_short = ["max_tokens", "refusal", "model_context_window_exceeded"]
                    .contains(&reason)
                    .then(|| reason.to_owned());
            }
            ("message_stop", _) => self.is_finished = true,
            (kind, _) if kind == "error" || !event["error"].is_null() => {
                return Err(Failure::in_stream(event));
            }
            _ => {}
        }
        Ok(())
    }

    fn is_finished(&self) -> bool {
        self.is_finished
    }

    fn finish(mut self: Box<Self>) -> (Completion, Option<Value>) {
        let [fresh, written, cached_tokens, output_tokens] = self.tokens;
        let input_tokens = fresh.saturating_add(written).saturating_add(cached_tokens);
        self.completion.usage =
            (input_tokens > 0).then_some(Usage { input_tokens, cached_tokens, output_tokens });
        let (reply, mut kept, mut has_thinking) = (&mut self.completion.reply, Vec::new(), false);
        for (block, input) in self.blocks.into_values() {
            match text(&block["type"]) {
                "text" if text(&block["text"]).trim().is_empty() => continue,
                "text" => reply.text += text(&block["text"]),
                "tool_use" => {
                    let arguments = if input.is_empty() { block["input"].to_string() } else { input };
                    reply.calls.push(ToolCall {
                        id: CallId(text(&block["id"]).to_owned()),
                        name: text(&block["name"]).to_owned(),
                        arguments,
                    });
                }
                _ => has_thinking = true,
            }
            kept.push(block);
        }
        (self.completion, has_thinking.then(|| kept.into()))
    }
}
