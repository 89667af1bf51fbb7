//! OpenAI's Responses API, with nothing stored on the server.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::replay::IdRule;
use super::{
    Api, Assembler, Completion, Ending, Failure, Freeform, Habit, Item, Progress, Prompt, Target,
    ToolSpec, arguments, list, number, text, web_search,
};
use crate::config::presets::Vendor;
use crate::config::{PatchForm, Reasoning};
use crate::protocol::CallId;
use crate::protocol::model::{Image, Reply, ToolCall, ToolResult, Usage};

/// A ChatGPT plan takes tools only inside one.
const NAMESPACE: &str = "perch";
const FUNCTION_CALL: &str = "function_call";
const FREEFORM_CALL: &str = "custom_tool_call";

pub struct Responses;

impl Api for Responses {
    fn path(&self) -> &'static str {
        "responses"
    }

    fn body(&self, prompt: &Prompt, target: &Target) -> Value {
        let mut body = json!({
            "model": target.model.name,
            "stream": true,
            "store": false,
            "prompt_cache_key": prompt.cache_key,
        });

        let reasoning = target.model.facts.reasoning;
        if reasoning != Some(Reasoning::None) {
            body["include"] = json!(["reasoning.encrypted_content"]);
        }
        if let Some(effort) = target.effort {
            body["reasoning"]["effort"] = effort.into();
        }
        if target.effort.is_some() || reasoning == Some(Reasoning::Effort) {
            body["reasoning"]["summary"] = "auto".into();
        }

        if let Some(limit) = target.output_limit
            && target.vendor != Vendor::ChatGpt
        {
            body["max_output_tokens"] = limit.into();
        }
        if let Some(schema) = prompt.answer_schema {
            body["text"]["format"] =
                json!({"type": "json_schema", "name": "answer", "schema": schema, "strict": false});
        }

        let (own, has_search) = web_search::split(prompt.tools, target);
        let mut tools: Vec<Value> = own.into_iter().map(|spec| tool(spec, target)).collect();
        if !tools.is_empty() && target.vendor == Vendor::ChatGpt {
            tools = vec![json!({
                "type": "namespace",
                "name": NAMESPACE,
                "description": "Your tools.",
                "tools": tools,
            })];
        }
        tools.extend(has_search.then(|| json!({"type": web_search::NAME})));
        if !tools.is_empty() {
            body["tools"] = tools.into();
        }

        body["instructions"] = prompt.system.into();
        body["input"] = input(prompt, target).into();
        body
    }

    fn assembler(&self, tools: &[ToolSpec]) -> Box<dyn Assembler> {
        let freeform =
            |tool: &ToolSpec| Some((tool.name.clone(), tool.freeform.as_ref()?.parameter));
        Box::new(Stream {
            freeform: tools.iter().filter_map(freeform).collect(),
            ..Stream::default()
        })
    }
}

fn freeform<'a>(spec: &'a ToolSpec, target: &Target) -> Option<&'a Freeform> {
    let is_wanted =
        target.model.facts.patch == Some(PatchForm::Freeform) && !target.has(Habit::OnlyFunctions);
    spec.freeform.as_ref().filter(|_| is_wanted)
}

fn tool(spec: &ToolSpec, target: &Target) -> Value {
    match freeform(spec, target) {
        Some(freeform) => json!({
            "type": "custom",
            "name": spec.name,
            "description": freeform.description,
            "format": {"type": "grammar", "syntax": "lark", "definition": freeform.grammar},
        }),
        None => json!({
            "type": "function",
            "name": spec.name,
            "description": spec.description,
            "parameters": spec.parameters,
            // Strict schemas would make every optional parameter required.
            "strict": false,
        }),
    }
}

fn input(prompt: &Prompt, target: &Target) -> Vec<Value> {
    let mut input = Vec::new();
    let mut freeform_calls = HashSet::new();
    for (item, replay) in prompt.items.iter().zip(&target.replays) {
        match item {
            Item::User(message) => {
                let content = content(&message.text, &message.images);
                input.push(json!({"type": "message", "role": "user", "content": content}));
            }
            Item::Assistant(reply) => {
                let mut items = match replay {
                    Some(items) => list(items).to_vec(),
                    None => rebuilt(reply, prompt, target),
                };
                let call_items = items.iter_mut().filter(|item| is_call(item));
                for (item, call) in call_items.zip(&reply.calls) {
                    item["call_id"] = IdRule::Plain.apply(&call.id).into();
                    item["name"] = call.valid_name().into();
                    if item["type"] == FREEFORM_CALL {
                        freeform_calls.insert(&call.id);
                    } else {
                        item["arguments"] = call.valid_arguments().into();
                    }
                }
                input.append(&mut items);
            }
            Item::Result(result) if freeform_calls.contains(&result.call_id) => {
                input.push(output(result, FREEFORM_CALL));
            }
            Item::Result(result) => input.push(output(result, FUNCTION_CALL)),
        }
    }
    input
}

fn output(result: &ToolResult, call_kind: &str) -> Value {
    let output = match result.image {
        Some(_) => content(&result.text, result.image.as_slice()),
        None => result.text.as_str().into(),
    };
    let id = IdRule::Plain.apply(&result.call_id);
    json!({"type": format!("{call_kind}_output"), "call_id": id, "output": output})
}

/// A search can also open a page.
fn searched_for(item: &Value) -> String {
    let action = &item["action"];
    let named = [&action["query"], &action["queries"][0], &action["url"]];
    text(
        named
            .into_iter()
            .find(|one| one.is_string())
            .unwrap_or(action),
    )
    .to_owned()
}

fn is_call(item: &Value) -> bool {
    item["type"] == FUNCTION_CALL || item["type"] == FREEFORM_CALL
}

fn content(text: &str, images: &[Image]) -> Value {
    let mut parts = vec![json!({"type": "input_text", "text": text})];
    for image in images {
        parts.push(json!({"type": "input_image", "image_url": image.data_url(), "detail": "auto"}));
    }
    parts.into()
}

/// A reply whose own items can't go back. A message in parts would need the id that this server gave it.
fn rebuilt(reply: &Reply, prompt: &Prompt, target: &Target) -> Vec<Value> {
    let mut items = Vec::new();
    if !reply.text.trim().is_empty() {
        items.push(json!({"type": "message", "role": "assistant", "content": reply.text}));
    }

    for call in &reply.calls {
        let mut item = match freeform_input(call, prompt, target) {
            Some(input) => json!({"type": FREEFORM_CALL, "input": input}),
            None => json!({"type": FUNCTION_CALL}),
        };
        if target.vendor == Vendor::ChatGpt {
            item["namespace"] = NAMESPACE.into();
        }
        items.push(item);
    }
    items
}

/// The call's one argument, if this model writes it as plain text.
fn freeform_input(call: &ToolCall, prompt: &Prompt, target: &Target) -> Option<String> {
    let spec = prompt.tools.iter().find(|spec| spec.name == call.name)?;
    let parameter = freeform(spec, target)?.parameter;
    let arguments: Value = serde_json::from_str(&call.arguments).ok()?;
    arguments[parameter].as_str().map(String::from)
}

#[derive(Default)]
struct Stream {
    /// The tools that may be called with plain text, and the parameter that it is.
    freeform: Vec<(String, &'static str)>,
    completion: Completion,
    items: Vec<Value>,
    is_finished: bool,
}

impl Assembler for Stream {
    fn take(&mut self, event: &Value, progress: &mut dyn FnMut(Progress)) -> Result<(), Failure> {
        let reply = &mut self.completion.reply;
        let delta = text(&event["delta"]);
        match text(&event["type"]) {
            kind @ ("response.output_text.delta" | "response.refusal.delta") => {
                reply.text += delta;
                progress(Progress::Text(delta));
                if kind == "response.refusal.delta" {
                    self.completion.ending = Ending::Refused("refusal".to_owned());
                }
            }
            "response.reasoning_summary_text.delta" | "response.reasoning_text.delta" => {
                reply.reasoning += delta;
                progress(Progress::Reasoning(delta));
            }
            "response.reasoning_summary_part.done" => {
                reply.reasoning += "\n\n";
                progress(Progress::Reasoning("\n\n"));
            }
            "response.output_item.done" if event["item"].is_object() => {
                self.items.push(event["item"].clone())
            }
            kind @ ("response.completed" | "response.incomplete") => {
                self.conclude(kind, &event["response"])
            }
            "response.failed" => return Err(Failure::in_stream(&event["response"]["error"])),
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
        let call_items = self.items.iter().filter(|item| is_call(item));
        self.completion.reply.calls = call_items.map(|item| self.call(item)).collect();
        let searches = self
            .items
            .iter()
            .filter(|item| item["type"] == "web_search_call");
        self.completion.reply.searches = searches.map(searched_for).collect();
        if self.completion.reply.text.is_empty() {
            self.completion.reply.text = self
                .message_parts()
                .flat_map(|part| [text(&part["text"]), text(&part["refusal"])])
                .collect();
        }

        // Reasoning is refused without the item that it led to.
        let is_reasoning = |item: &Value| item["type"] == "reasoning";
        while self.items.last().is_some_and(is_reasoning) {
            self.items.pop();
        }
        let has_replay = self
            .items
            .iter()
            .any(|item| is_reasoning(item) || !item["phase"].is_null());
        (self.completion, has_replay.then_some(self.items.into()))
    }
}

impl Stream {
    fn conclude(&mut self, kind: &str, response: &Value) {
        self.is_finished = true;
        if self.items.is_empty() {
            self.items = list(&response["output"]).to_vec();
            self.items.retain(Value::is_object);
        }

        // Gateways send `completed` whatever the status is.
        let mut parts = self.items.iter().chain([response]);
        let is_incomplete =
            kind == "response.incomplete" || parts.any(|part| part["status"] == "incomplete");
        let reason = response["incomplete_details"]["reason"]
            .as_str()
            .unwrap_or("incomplete")
            .to_owned();
        if self.message_parts().any(|part| part["type"] == "refusal") {
            self.completion.ending = Ending::Refused("refusal".to_owned());
        } else if reason == "content_filter" {
            self.completion.ending = Ending::Refused(reason);
        } else if is_incomplete && self.completion.ending == Ending::Complete {
            self.completion.ending = Ending::CutOff(reason);
        }

        let usage = &response["usage"];
        self.completion.usage = usage.is_object().then(|| Usage {
            input_tokens: number(&usage["input_tokens"]),
            cached_tokens: number(&usage["input_tokens_details"]["cached_tokens"]),
            cache_write_tokens: number(&usage["input_tokens_details"]["cache_write_tokens"]),
            output_tokens: number(&usage["output_tokens"]),
            ..Usage::default()
        });
    }

    fn message_parts(&self) -> impl Iterator<Item = &Value> {
        self.items
            .iter()
            .filter(|item| item["type"] == "message")
            .flat_map(|item| list(&item["content"]))
    }

    /// Plain text is stored as JSON arguments, which every API and every reader of events takes.
    fn call(&self, item: &Value) -> ToolCall {
        let name = text(&item["name"]).to_owned();
        let parameter = self
            .freeform
            .iter()
            .find(|(tool, _)| *tool == name)
            .map_or("input", |(_, parameter)| parameter);
        let arguments = if item["type"] == FREEFORM_CALL {
            json!({parameter: item["input"]}).to_string()
        } else {
            arguments(&item["arguments"]).into_owned()
        };
        let id = CallId(text(&item["call_id"]).to_owned());
        ToolCall::new(id, name, arguments)
    }
}
