//! Anthropic's Messages API.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::replay::IdRule;
use super::{
    Api, Assembler, Completion, Ending, Failure, Habit, Item, Progress, Prompt, Target, ToolSpec,
    append, list, number, text, web_search,
};
use crate::config::Reasoning;
use crate::protocol::CallId;
use crate::protocol::model::{Image, Reply, ToolCall, Usage};

/// The API requires a limit, so a model whose own is not known gets this.
const DEFAULT_OUTPUT_TOKENS: u64 = 32_000;
const MIN_THINKING_TOKENS: u64 = 1024;
/// In one reply. Each is paid for.
const MAX_SEARCHES: u32 = 8;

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
        ask_for_thinking(&mut body, limit, target);
        if let Some(schema) = prompt.answer_schema {
            body["output_config"]["format"] = json!({"type": "json_schema", "schema": schema});
        }
        let (own, has_search) = web_search::split(prompt.tools, target);
        let mut tools: Vec<Value> = own.into_iter().map(tool).collect();
        if has_search {
            tools.push(json!({"type": "web_search_20250305", "name": web_search::NAME, "max_uses": MAX_SEARCHES}));
        }
        if !tools.is_empty() {
            body["tools"] = tools.into();
        }

        let cache = json!({"type": "ephemeral"});
        body["system"] = json!([{"type": "text", "text": prompt.system, "cache_control": cache}]);

        // One mark writes the cache, and the one before it reads what the last request wrote.
        let mut turns = turns(prompt, target);
        let latest = turns.iter_mut().rev().filter(|turn| turn.role == "user");
        for turn in latest.take(2) {
            if let Some(block) = turn.blocks.last_mut() {
                block["cache_control"] = cache.clone();
            }
        }
        body["messages"] = turns
            .into_iter()
            .map(|turn| json!({"role": turn.role, "content": turn.blocks}))
            .collect();
        body
    }

    fn assembler(&self, _: &[ToolSpec]) -> Box<dyn Assembler> {
        Box::<Stream>::default()
    }
}

fn ask_for_thinking(body: &mut Value, output_limit: u64, target: &Target) {
    match (target.model.facts.reasoning, target.effort) {
        (Some(Reasoning::Budget), Some(effort)) => {
            let share = match effort {
                "low" => 16,
                "medium" => 4,
                _ => 2,
            };
            let budget = (output_limit / share).max(MIN_THINKING_TOKENS);
            body["thinking"] = json!({"type": "enabled", "budget_tokens": budget});
        }
        (Some(Reasoning::Effort), _) | (None, Some(_)) => {
            // Left to its default, the display is empty, and so is what the model says between calls.
            body["thinking"] = json!({"type": "adaptive", "display": "summarized"});
            if let Some(effort) = target.effort {
                body["output_config"]["effort"] = effort.into();
            }
        }
        _ => {}
    }
}

fn tool(spec: &ToolSpec) -> Value {
    json!({"name": spec.name, "description": spec.description, "input_schema": spec.parameters})
}

fn output_limit(target: &Target) -> u64 {
    let learned = target.habits.iter().rev().find_map(|habit| match habit {
        Habit::OutputLimit(tokens) => Some(*tokens),
        _ => None,
    });
    let stated = target.model.facts.max_output_tokens;
    let window = target.model.context_window;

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
        .unwrap_or(DEFAULT_OUTPUT_TOKENS.min(window / 2))
}

/// What one side says before the other speaks.
struct Turn {
    role: &'static str,
    blocks: Vec<Value>,
}

fn turns(prompt: &Prompt, target: &Target) -> Vec<Turn> {
    let mut turns: Vec<Turn> = Vec::new();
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
        match turns.last_mut() {
            Some(last) if last.role == role => last.blocks.extend(blocks),
            _ => turns.push(Turn { role, blocks }),
        }
    }
    turns
}

fn content(text: &str, images: &[Image]) -> Vec<Value> {
    let mut blocks = Vec::new();
    if !text.trim().is_empty() {
        blocks.push(json!({"type": "text", "text": text}));
    }
    for image in images {
        let source =
            json!({"type": "base64", "media_type": image.media_type, "data": image.base64});
        blocks.push(json!({"type": "image", "source": source}));
    }
    blocks
}

fn assistant(reply: &Reply, replay: Option<&Value>) -> Vec<Value> {
    let mut blocks = match replay {
        Some(blocks) => list(blocks).to_vec(),
        None => {
            let calls = reply.calls.iter().map(|_| json!({"type": "tool_use"}));
            content(&reply.text, &[]).into_iter().chain(calls).collect()
        }
    };

    let uses = blocks
        .iter_mut()
        .filter(|block| block["type"] == "tool_use");
    for (block, call) in uses.zip(&reply.calls) {
        block["id"] = IdRule::Plain.apply(&call.id).into();
        block["name"] = call.valid_name().into();
        block["input"] = serde_json::from_str(call.valid_arguments()).unwrap_or_else(|_| json!({}));
    }
    blocks
}

#[derive(Default)]
struct Stream {
    completion: Completion,
    blocks: BTreeMap<u64, Block>,
    tokens: Tokens,
    is_finished: bool,
}

struct Block {
    json: Value,
    /// The text of its input, if it is a call.
    input: String,
}

#[derive(Default)]
struct Tokens {
    fresh: u64,
    cache_writes: u64,
    cache_reads: u64,
    output: u64,
}

impl Assembler for Stream {
    fn take(&mut self, event: &Value, progress: &mut dyn FnMut(Progress)) -> Result<(), Failure> {
        let usage = event.get("usage").unwrap_or(&event["message"]["usage"]);
        self.tokens.update(usage);

        let index = number(&event["index"]);
        match text(&event["type"]) {
            "content_block_start" if event["content_block"].is_object() => {
                let block = Block {
                    json: event["content_block"].clone(),
                    input: String::new(),
                };
                self.blocks.insert(index, block);
            }
            "content_block_delta" if let Some(block) = self.blocks.get_mut(&index) => {
                block.extend(&event["delta"], &mut self.completion.reply, progress);
            }
            "message_delta" => self.take_stop_reason(event)?,
            "message_stop" => self.is_finished = true,
            kind if kind == "error" || !event["error"].is_null() => {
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
        self.completion.usage = self.tokens.usage();

        let reply = &mut self.completion.reply;
        let mut kept = Vec::new();
        let mut has_thinking = false;
        let results = self.blocks.values().map(|block| &block.json["tool_use_id"]);
        let searched: Vec<Value> = results.filter(|id| !id.is_null()).cloned().collect();
        for mut block in self.blocks.into_values() {
            let words = text(&block.json["text"]);
            match text(&block.json["type"]) {
                "text" if words.trim().is_empty() => continue,
                "text" => reply.text += words,
                "tool_use" => reply.calls.push(block.call()),
                // Sent back with no result, it would be refused unless nothing else had been said since.
                "server_tool_use" if !searched.contains(&block.json["id"]) => continue,
                "server_tool_use" => {
                    block.json["input"] =
                        serde_json::from_str(&block.call().arguments).unwrap_or_else(|_| json!({}));
                    reply
                        .searches
                        .push(text(&block.json["input"]["query"]).to_owned());
                }
                _ => has_thinking = true,
            }
            kept.push(block.json);
        }

        // No message may end in thinking.
        while kept
            .last()
            .is_some_and(|block| text(&block["type"]).ends_with("thinking"))
        {
            kept.pop();
        }
        (self.completion, has_thinking.then(|| kept.into()))
    }
}

impl Stream {
    fn take_stop_reason(&mut self, event: &Value) -> Result<(), Failure> {
        let delta = &event["delta"];
        match text(&delta["stop_reason"]) {
            reason @ ("max_tokens" | "model_context_window_exceeded") => {
                self.completion.ending = Ending::CutOff(reason.to_owned());
            }
            "pause_turn" => self.completion.ending = Ending::Paused,
            "refusal" => {
                let details = delta.get("stop_details").unwrap_or(&event["stop_details"]);
                let why = details["explanation"]
                    .as_str()
                    .or(details["category"].as_str());
                self.completion.ending = Ending::Refused(why.unwrap_or("refusal").to_owned());
            }
            "schema_enforcement_failed" => {
                let why = "the server could not hold the reply to the schema";
                return Err(Failure::transient(why));
            }
            _ => {}
        }
        Ok(())
    }
}

impl Block {
    fn extend(&mut self, delta: &Value, reply: &mut Reply, progress: &mut dyn FnMut(Progress)) {
        match text(&delta["type"]) {
            "text_delta" => {
                let words = text(&delta["text"]);
                append(&mut self.json["text"], words);
                progress(Progress::Text(words));
            }
            "thinking_delta" => {
                let words = text(&delta["thinking"]);
                append(&mut self.json["thinking"], words);
                reply.reasoning += words;
                progress(Progress::Reasoning(words));
            }
            "signature_delta" => append(&mut self.json["signature"], text(&delta["signature"])),
            "citations_delta" => match self.json["citations"].as_array_mut() {
                Some(citations) => citations.push(delta["citation"].clone()),
                None => self.json["citations"] = json!([delta["citation"]]),
            },
            _ => self.input += text(&delta["partial_json"]),
        }
    }

    fn call(&self) -> ToolCall {
        let id = CallId(text(&self.json["id"]).to_owned());
        let arguments = if self.input.is_empty() {
            self.json["input"].to_string()
        } else {
            self.input.clone()
        };
        ToolCall::new(id, text(&self.json["name"]), arguments)
    }
}

impl Tokens {
    /// Later events give only the counts that have changed.
    fn update(&mut self, usage: &Value) {
        let counts = [
            (&mut self.fresh, "input_tokens"),
            (&mut self.cache_writes, "cache_creation_input_tokens"),
            (&mut self.cache_reads, "cache_read_input_tokens"),
            (&mut self.output, "output_tokens"),
        ];
        for (count, field) in counts {
            *count = usage[field].as_u64().unwrap_or(*count);
        }
    }

    fn usage(&self) -> Option<Usage> {
        let cached = self.cache_writes.saturating_add(self.cache_reads);
        let input_tokens = self.fresh.saturating_add(cached);
        (input_tokens > 0).then(|| Usage {
            input_tokens,
            cached_tokens: self.cache_reads,
            cache_write_tokens: self.cache_writes,
            output_tokens: self.output,
            ..Usage::default()
        })
    }
}
