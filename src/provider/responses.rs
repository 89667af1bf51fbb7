//! OpenAI's Responses API, with nothing stored on the server.

use serde_json::{Value, json};

use super::{
    Api, Assembler, Completion, Failure, Item, Progress, Prompt, Target, arguments, list, number, text,
};
use crate::protocol::CallId;
use crate::protocol::model::{Image, Reply, ToolCall, Usage};

pub struct Responses;

impl Api for Responses {
    fn path(&self) -> &'static str {
        "responses"
    }

    fn body(&self, prompt: &Prompt, target: &Target) -> Value {
        let mut input = Vec::new();
        for item in prompt.items {
            match item {
                Item::User(message) => input.push(json!({"type": "message", "role": "user", "content": content(&message.text, &message.images)})),
                Item::Assistant(reply) => input.extend(assistant(reply, target)),
                Item::Result(result) => {
                    let output = if result.image.is_some() { content(&result.text, result.image.as_slice()) } else { result.text.as_str().into() };
                    input.push(json!({"type": "function_call_output", "call_id": result.call_id, "output": output}));
                }
            }
        }
        let mut body = json!({
            "model": target.model, "stream": true, "store": false, "instructions": prompt.system,
            "include": ["reasoning.encrypted_content"], "prompt_cache_key": prompt.cache_key,
        });
        body["input"] = input.into();
        if !prompt.tools.is_empty() {
            // Strict schemas would make every optional parameter required.
            let tool = |tool: &super::ToolSpec| json!({"type": "function", "name": tool.name, "description": tool.description, "parameters": tool.parameters, "strict": false});
            body["tools"] = prompt.tools.iter().map(tool).collect();
        }
        if let Some(effort) = target.effort {
            body["reasoning"] = json!({"effort": effort, "summary": "auto"});
        }
        body
    }

    fn assembler(&self) -> Box<dyn Assembler> {
        Box::<Stream>::default()
    }
}

fn content(text: &str, images: &[Image]) -> Value {
    let images = images
        .iter()
        .map(|image| json!({"type": "input_image", "image_url": image.data_url(), "detail": "auto"}));
    std::iter::once(json!({"type": "input_text", "text": text})).chain(images).collect()
}

fn assistant(reply: &Reply, target: &Target) -> Vec<Value> {
    let mut items = target.replay(reply).map(|items| list(items).to_vec()).unwrap_or_else(|| {
        let message = json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": reply.text}]});
        let calls = reply.calls.iter().map(|call| json!({"type": "function_call", "name": call.name}));
        (!reply.text.is_empty()).then_some(message).into_iter().chain(calls).collect()
    });
    for (item, call) in items.iter_mut().filter(|item| item["type"] == "function_call").zip(&reply.calls) {
        (item["call_id"], item["arguments"]) = (call.id.0.as_str().into(), call.sound_arguments().into());
    }
    items
}

#[derive(Default)]
struct Stream {
    completion: Completion,
    items: Vec<Value>,
    is_finished: bool,
}

impl Assembler for Stream {
    fn take(&mut self, event: &Value, progress: &mut dyn FnMut(Progress)) -> Result<(), Failure> {
        let (reply, delta, response) =
            (&mut self.completion.reply, text(&event["delta"]), &event["response"]);
        match text(&event["type"]) {
            "response.output_text.delta" | "response.refusal.delta" => {
                reply.text += delta;
                progress(Progress::Text(delta));
            }
            "response.reasoning_summary_text.delta" | "response.reasoning_text.delta" => {
                reply.reasoning += delta;
                progress(Progress::Reasoning(delta));
            }
            "response.reasoning_summary_part.done" => reply.reasoning += "\n\n",
            "response.output_item.done" if event["item"].is_object() => {
                self.items.push(event["item"].clone())
            }
            kind @ ("response.completed" | "response.incomplete") => {
                self.is_finished = true;
                if self.items.is_empty() {
                    self.items
                        .extend(list(&response["output"]).iter().filter(|item| item.is_object()).cloned());
                }
                self.completion.cut_short = (kind == "response.incomplete")
                    .then(|| text(&response["incomplete_details"]["reason"]).to_owned());
                self.completion.usage = response["usage"].as_object().map(|_| Usage {
                    input_tokens: number(&response["usage"]["input_tokens"]),
                    cached_tokens: number(&response["usage"]["input_tokens_details"]["cached_tokens"]),
                    output_tokens: number(&response["usage"]["output_tokens"]),
                });
            }
            "response.failed" => return Err(Failure::in_stream(&response["error"])),
            kind if kind == "error" || !event["error"].is_null() => return Err(Failure::in_stream(event)),
            _ => {}
        }
        Ok(())
    }

    fn is_finished(&self) -> bool {
        self.is_finished
    }

    fn finish(mut self: Box<Self>) -> (Completion, Option<Value>) {
        let of_type = |kind: &'static str| self.items.iter().filter(move |item| item["type"] == kind);
        let call = |item: &Value| ToolCall {
            id: CallId(text(&item["call_id"]).to_owned()),
            name: text(&item["name"]).to_owned(),
            arguments: arguments(&item["arguments"]).into_owned(),
        };
        let reply = &mut self.completion.reply;
        reply.calls = of_type("function_call").map(call).collect();
        if reply.text.is_empty() {
            reply.text = of_type("message")
                .flat_map(|item| list(&item["content"]))
                .map(|part| text(&part["text"]))
                .collect();
        }
        let has_replay = of_type("reasoning").next().is_some()
            || self.items.iter().any(|item| item.get("phase").is_some());
        (self.completion, has_replay.then_some(self.items.into()))
    }
}
