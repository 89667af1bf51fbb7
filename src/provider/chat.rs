//! The Chat Completions API, as its many servers really speak it.

use serde_json::{Map, Value, json};

use super::{
    Api, Assembler, Completion, Failure, Item, Progress, Prompt, Target, append, arguments, list, number,
    text,
};
use crate::protocol::CallId;
use crate::protocol::model::{Image, Reply, ToolCall, Usage};

/// Gemini wants a signature on every call, and documents this one for calls that it did not make.
const FOREIGN_CALL_SIGNATURE: &str = "skip_thought_signature_validator";

pub struct Chat;

impl Api for Chat {
    fn path(&self) -> &'static str {
        "chat/completions"
    }

    fn body(&self, prompt: &Prompt, target: &Target) -> Value {
        let mut messages = vec![json!({"role": "system", "content": prompt.system})];
        // A tool's message can't hold an image, so those follow the results as the user's.
        let mut images: Vec<&Image> = Vec::new();
        for item in prompt.items {
            match item {
                Item::User(message) => {
                    messages.push(user(&message.text, images.drain(..).chain(&message.images)))
                }
                Item::Assistant(reply) => {
                    messages.extend(images_read(&mut images));
                    messages.push(assistant(reply, target));
                }
                Item::Result(result) => {
                    images.extend(&result.image);
                    messages.push(
                        json!({"role": "tool", "tool_call_id": result.call_id, "content": result.text}),
                    );
                }
            }
        }
        messages.extend(images_read(&mut images));
        let mut body =
            json!({"model": target.model, "stream": true, "stream_options": {"include_usage": true}});
        body["messages"] = messages.into();
        if !prompt.tools.is_empty() {
            body["tools"] =
                prompt.tools.iter().map(|tool| json!({"type": "function", "function": tool})).collect();
        }
        if let Some(effort) = target.effort {
            body["reasoning_effort"] = effort.into();
        }
        body
    }

    fn assembler(&self) -> Box<dyn Assembler> {
        Box::<Stream>::default()
    }
}

fn user<'a>(text: &str, images: impl Iterator<Item = &'a Image>) -> Value {
    let mut parts = vec![json!({"type": "text", "text": text})];
    parts.extend(images.map(|image| json!({"type": "image_url", "image_url": {"url": image.data_url()}})));
    json!({"role": "user", "content": if parts.len() == 1 { Value::from(text) } else { parts.into() }})
}

fn images_read(images: &mut Vec<&Image>) -> Option<Value> {
    (!images.is_empty()).then(|| user("The images that were read:", images.drain(..)))
}

fn assistant(reply: &Reply, target: &Target) -> Value {
    let replay = target.replay(reply).unwrap_or(&Value::Null);
    let mut message = json!({"role": "assistant", "content": reply.text});
    for (field, value) in replay["message"].as_object().into_iter().flatten() {
        message[field] = value.clone();
    }
    let call = |(index, call): (usize, &ToolCall)| {
        let mut json = json!({"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.sound_arguments()}});
        match &replay["calls"][index] {
            Value::Null if replay.is_null() && index == 0 && target.model.starts_with("gemini") => {
                json["extra_content"] = json!({"google": {"thought_signature": FOREIGN_CALL_SIGNATURE}});
            }
            Value::Null => {}
            extra => json["extra_content"] = extra.clone(),
        }
        json
    };
    if !reply.calls.is_empty() {
        message["tool_calls"] = reply.calls.iter().enumerate().map(call).collect();
        if reply.text.is_empty() {
            message["content"] = Value::Null;
        }
    }
    message
}

#[derive(Default)]
struct Stream {
    completion: Completion,
    calls: Vec<PartialCall>,
    /// Fields of the message that go back as they came.
    kept: Map<String, Value>,
    is_finished: bool,
}

#[derive(Default)]
struct PartialCall {
    index: Option<u64>,
    id: String,
    name: String,
    arguments: String,
    extra: Value,
}

impl Assembler for Stream {
    fn take(&mut self, event: &Value, progress: &mut dyn FnMut(Progress)) -> Result<(), Failure> {
        if !event["error"].is_null() || !event[0]["error"].is_null() {
            return Err(Failure::in_stream(event));
        }
        if let usage @ Value::Object(_) = &event["usage"] {
            let cached_tokens = number(&usage["prompt_tokens_details"]["cached_tokens"])
                .max(number(&usage["prompt_cache_hit_tokens"]));
            self.completion.usage = Some(Usage {
                input_tokens: number(&usage["prompt_tokens"]),
                cached_tokens,
                output_tokens: number(&usage["completion_tokens"]),
            });
        }
        let choice = &event["choices"][0];
        let delta = choice.get("delta").unwrap_or(&choice["message"]);
        if let Some(field) =
            ["reasoning_content", "reasoning"].into_iter().find(|field| !text(&delta[field]).is_empty())
        {
            self.completion.reply.reasoning += text(&delta[field]);
            append(self.kept.entry(field).or_insert(Value::Null), text(&delta[field]));
            progress(Progress::Reasoning(text(&delta[field])));
        }
        list(&delta["reasoning_details"]).iter().for_each(|detail| self.take_detail(detail));
        if let Some(extra) = delta.get("extra_content").filter(|extra| !extra.is_null()) {
            self.kept.insert("extra_content".to_owned(), extra.clone());
        }
        for words in
            [text(&delta["content"]), text(&delta["refusal"])].into_iter().filter(|words| !words.is_empty())
        {
            self.completion.reply.text += words;
            progress(Progress::Text(words));
        }
        list(&delta["tool_calls"]).iter().for_each(|fragment| self.take_call(fragment));
        let reason = text(&choice["finish_reason"]);
        self.is_finished |= !reason.is_empty();
        match reason {
            "error" => return Err(Failure::in_stream(choice)),
            "length" | "content_filter" => self.completion.cut_short = Some(reason.to_owned()),
            _ => {}
        }
        Ok(())
    }

    fn is_finished(&self) -> bool {
        self.is_finished
    }

    fn finish(mut self: Box<Self>) -> (Completion, Option<Value>) {
        let extras: Vec<Value> = self.calls.iter_mut().map(|call| call.extra.take()).collect();
        let has_replay = !self.kept.is_empty() || extras.iter().any(|extra| !extra.is_null());
        let calls = self.calls.into_iter().map(|call| ToolCall {
            id: CallId(call.id),
            name: call.name,
            arguments: call.arguments,
        });
        self.completion.reply.calls = calls.filter(|call| !call.name.is_empty()).collect();
        (self.completion, has_replay.then(|| json!({"message": self.kept, "calls": extras})))
    }
}

impl Stream {
    /// A new id always starts a new call, since not every server counts them.
    fn take_call(&mut self, fragment: &Value) {
        let (index, id, name) =
            (fragment["index"].as_u64(), text(&fragment["id"]), text(&fragment["function"]["name"]));
        let more = arguments(&fragment["function"]["arguments"]);
        let continues = |call: &PartialCall| {
            let is_whole = || serde_json::from_str::<serde::de::IgnoredAny>(&call.arguments).is_ok();
            let starts_another =
                !name.is_empty() && !call.name.is_empty() && more.starts_with('{') && is_whole();
            let has_same_index = index.is_none() || call.index.is_none() || call.index == index;
            has_same_index && (id.is_empty() || call.id.is_empty() || call.id == id) && !starts_another
        };
        let latest_at_index = self.calls.iter().rposition(|call| call.index == index || index.is_none());
        let same_id = self.calls.iter().rposition(|call| !id.is_empty() && call.id == id);
        let position = [same_id, latest_at_index]
            .into_iter()
            .flatten()
            .find(|position| continues(&self.calls[*position]))
            .unwrap_or_else(|| {
                self.calls.push(PartialCall { index, ..PartialCall::default() });
                self.calls.len() - 1
            });
        let call = &mut self.calls[position];
        for (known, new) in [(&mut call.id, id), (&mut call.name, name)] {
            if known.is_empty() {
                new.clone_into(known);
            }
        }
        call.arguments += &more;
        if !fragment["extra_content"].is_null() {
            call.extra = fragment["extra_content"].clone();
        }
    }

    /// OpenRouter streams each block of reasoning in pieces, and wants it back whole.
    fn take_detail(&mut self, detail: &Value) {
        let (Value::Array(details), Some(fields)) =
            (self.kept.entry("reasoning_details").or_insert(json!([])), detail.as_object())
        else {
            return;
        };
        let is_piece = |last: &&mut Value| {
            last["type"] == detail["type"] && last["index"] == detail["index"] && detail["data"].is_null()
        };
        let Some(last) = details.last_mut().filter(is_piece) else { return details.push(detail.clone()) };
        for (field, value) in fields.iter().filter(|(_, value)| !value.is_null() && *value != "") {
            if ["text", "summary"].contains(&field.as_str()) {
                append(&mut last[field], text(value));
            } else {
                last[field] = value.clone();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn calls(fragments: Value) -> Vec<String> {
        let mut stream = Box::<Stream>::default();
        for fragment in list(&fragments) {
            stream.take(&json!({"choices": [{"delta": {"tool_calls": [fragment]}}]}), &mut |_| {}).unwrap();
        }
        stream
            .finish()
            .0
            .reply
            .calls
            .iter()
            .map(|call| format!("{} {} {}", call.id, call.name, call.arguments))
            .collect()
    }

    fn part(index: Option<u64>, id: &str, name: &str, arguments: &str) -> Value {
        json!({"index": index, "id": id, "function": {"name": name, "arguments": arguments}})
    }

    #[test]
    fn two_calls_stay_two_however_the_server_numbers_them() {
        for index in [None, Some(0)] {
            let fragments = json!([
                part(index, "a", "f", "{\"x\""),
                part(index, "", "", ":1}"),
                part(index, "b", "g", ""),
                part(index, "", "", "{}")
            ]);
            assert_eq!(calls(fragments), ["a f {\"x\":1}", "b g {}"]);
        }
        let interleaved = json!([
            part(Some(0), "a", "f", "{\"x\""),
            part(Some(1), "b", "g", "{"),
            part(Some(0), "", "", ":1}"),
            part(Some(1), "b", "g", "}")
        ]);
        assert_eq!(calls(interleaved), ["a f {\"x\":1}", "b g {}"]);
        assert_eq!(calls(json!([part(None, "", "f", "{}"), part(None, "", "f", "{}")])), [" f {}", " f {}"]);
    }
}
