//! Anthropic's Messages API.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::replay::IdRule;
use super::{
    Api, Assembler, Completion, Ending, Failure, Habit, Item, Progress, Prompt, Target, ToolSpec,
    append, list, number, text,
};
use crate::config::Reasoning;
use crate::protocol::CallId;
use crate::protocol::model::{Image, Reply, ToolCall, Usage};

/// The API requires a limit, so a model whose own is not known gets this.
const SPARE_OUTPUT_TOKENS: u64 = 32_000;
const MIN_THINKING_TOKENS: u64 = 1024;

pub struct Messages;

impl Api for Messages {
    fn path(&self) -> &'static str {
        "messages"
    }

    fn key_header(&self) -> &'static str {
        "x-api-key"
    }

    fn headers(&self) -> &'static [(&'static str, &'static str)] {
        &[("anthropic-version", "2023-06-01")]
    }

    fn body(&self, prompt: &Prompt, target: &Target) -> Value {
        let limit = output_limit(target);
        let mut body = json!({"model": target.model.name, "stream": true, "max_tokens": limit});
        match (target.model.facts.reasoning, target.effort) {
            (Some(Reasoning::Budget), Some(effort)) => {
                let share = match effort {
                    "low" => 16,
                    "medium" => 4,
                    _ => 2,
                };
                body["thinking"] = json!({"type": "enabled", "budget_tokens": (limit / share).max(MIN_THINKING_TOKENS)});
            }
            (Some(Reasoning::Effort), _) | (None, Some(_)) => {
                // Left to its default, the display is empty, and so is what the model says between calls.
                body["thinking"] = json!({"type": "adaptive", "display": "summarized"});
                target
                    .effort
                    .into_iter()
                    .for_each(|effort| body["output_config"]["effort"] = effort.into());
            }
            _ => {}
        }
        if let Some(schema) = prompt.answer_schema {
            body["output_config"]["format"] = json!({"type": "json_schema", "schema": schema});
        }
        if !prompt.tools.is_empty() {
            let tool = |tool: &ToolSpec| json!({"name": tool.name, "description": tool.description, "input_schema": tool.parameters});
            body["tools"] = prompt.tools.iter().map(tool).collect();
        }
        let cache = json!({"type": "ephemeral"});
        body["system"] = json!([{"type": "text", "text": prompt.system, "cache_control": cache}]);
        let mut turns = turns(prompt, target);
        // One mark writes the cache, and the one before it reads what the last request wrote.
        let latest = turns
            .iter_mut()
            .rev()
            .filter(|(role, _)| *role == "user")
            .take(2);
        for block in latest.filter_map(|(_, blocks)| blocks.last_mut()) {
            block["cache_control"] = cache.clone();
        }
        body["messages"] = turns
            .into_iter()
            .map(|(role, content)| json!({"role": role, "content": content}))
            .collect();
        body
    }

    fn assembler(&self, _: &[ToolSpec]) -> Box<dyn Assembler> {
        Box::<Stream>::default()
    }
}

fn output_limit(target: &Target) -> u64 {
    let learned = target.habits.iter().rev().find_map(|habit| match habit {
        Habit::OutputLimit(tokens) => Some(*tokens),
        _ => None,
    });
    let (stated, window) = (
        target.model.facts.max_output_tokens,
        target.model.context_window,
    );
    // Output shares the window, and some servers state a limit that would leave no room for the request.
    let stated = stated.map(|limit| {
        if limit > window / 2 {
            window / 4
        } else {
            limit
        }
    });
    learned
        .or(target.output_limit)
        .or(stated)
        .unwrap_or(SPARE_OUTPUT_TOKENS.min(window / 2))
}

fn turns(prompt: &Prompt, target: &Target) -> Vec<(&'static str, Vec<Value>)> {
    let mut turns: Vec<(&str, Vec<Value>)> = Vec::new();
    for (item, replay) in prompt.items.iter().zip(&target.replays) {
        let (role, blocks) = match item {
            Item::User(message) => ("user", content(&message.text, &message.images)),
            Item::Assistant(reply) => ("assistant", assistant(reply, *replay)),
            Item::Result(result) => {
                let block = json!({
                    "type": "tool_result",
                    "tool_use_id": IdRule::Plain.apply(&result.call_id),
                    "content": content(&result.text, result.image.as_slice()),
                    "is_error": result.failed,
                });
                ("user", vec![block])
            }
        };
        match turns.last_mut().filter(|(last, _)| *last == role) {
            Some((_, earlier)) => earlier.extend(blocks),
            None => turns.push((role, blocks)),
        }
    }
    turns
}

fn content(text: &str, images: &[Image]) -> Vec<Value> {
    let images = images.iter().map(|image| json!({"type": "image", "source": {"type": "base64", "media_type": image.media_type, "data": image.base64}}));
    (!text.trim().is_empty())
        .then(|| json!({"type": "text", "text": text}))
        .into_iter()
        .chain(images)
        .collect()
}

fn assistant(reply: &Reply, replay: Option<&Value>) -> Vec<Value> {
    let mut blocks = replay
        .map(|blocks| list(blocks).to_vec())
        .unwrap_or_else(|| {
            let calls = reply.calls.iter().map(|_| json!({"type": "tool_use"}));
            content(&reply.text, &[]).into_iter().chain(calls).collect()
        });
    for (block, call) in blocks
        .iter_mut()
        .filter(|block| block["type"] == "tool_use")
        .zip(&reply.calls)
    {
        block["id"] = IdRule::Plain.apply(&call.id).into();
        block["name"] = call.sound_name().into();
        block["input"] = serde_json::from_str(call.sound_arguments()).unwrap_or_else(|_| json!({}));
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
        let (index, delta, reply) = (
            number(&event["index"]),
            &event["delta"],
            &mut self.completion.reply,
        );
        match (text(&event["type"]), self.blocks.get_mut(&index)) {
            ("content_block_start", _) if event["content_block"].is_object() => {
                _ = self
                    .blocks
                    .insert(index, (event["content_block"].clone(), String::new()))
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
            ("message_delta", _) => match text(&delta["stop_reason"]) {
                reason @ ("max_tokens" | "model_context_window_exceeded") => {
                    self.completion.ending = Ending::CutOff(reason.to_owned())
                }
                "refusal" => {
                    let details = delta.get("stop_details").unwrap_or(&event["stop_details"]);
                    let why = details["explanation"]
                        .as_str()
                        .or(details["category"].as_str());
                    self.completion.ending = Ending::Refused(why.unwrap_or("refusal").to_owned());
                }
                "schema_enforcement_failed" => {
                    return Err(Failure::passing(
                        "the server could not hold the reply to the schema",
                    ));
                }
                _ => {}
            },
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
        let [fresh, cache_write_tokens, cached_tokens, output_tokens] = self.tokens;
        let input_tokens = fresh
            .saturating_add(cache_write_tokens)
            .saturating_add(cached_tokens);
        let usage = Usage {
            input_tokens,
            cached_tokens,
            cache_write_tokens,
            output_tokens,
            ..Usage::default()
        };
        self.completion.usage = (input_tokens > 0).then_some(usage);
        let (reply, mut kept, mut has_thinking) = (&mut self.completion.reply, Vec::new(), false);
        for (block, input) in self.blocks.into_values() {
            match text(&block["type"]) {
                "text" if text(&block["text"]).trim().is_empty() => continue,
                "text" => reply.text += text(&block["text"]),
                "tool_use" => {
                    let arguments = if input.is_empty() {
                        block["input"].to_string()
                    } else {
                        input
                    };
                    let id = CallId(text(&block["id"]).to_owned());
                    let name = text(&block["name"]);
                    reply.calls.push(ToolCall::new(id, name, arguments));
                }
                _ => has_thinking = true,
            }
            kept.push(block);
        }
        // No message may end in thinking.
        while kept
            .pop_if(|block| text(&block["type"]).ends_with("thinking"))
            .is_some()
        {}
        (self.completion, has_thinking.then(|| kept.into()))
    }
}
