//! A Chat Completions reply, as its many servers really stream it.

use serde_json::{Map, Value, json};

use super::thoughts::{self, Part, Thoughts};
use crate::protocol::CallId;
use crate::protocol::model::{ToolCall, Usage};
use crate::provider::{
    Assembler, Completion, Ending, Failure, Progress, append, arguments, list, number, text,
};

const REASONING_FIELDS: [&str; 4] = [
    "reasoning_content",
    "reasoning",
    "reasoning_text",
    "thinking",
];

#[derive(Default)]
pub struct Stream {
    completion: Completion,
    calls: Vec<PartialCall>,
    thoughts: Thoughts,
    /// Fields of the message that go back as they came.
    kept: Map<String, Value>,
    shape: Shape,
    is_finished: bool,
}

/// Where the server puts the model's thinking.
#[derive(Default, PartialEq)]
enum Shape {
    /// In a field of its own, or between tags.
    #[default]
    Usual,
    /// In pieces of the content that are flagged, as Gemini does.
    Flagged,
    /// In a list of typed chunks, as Mistral does.
    Chunks,
}

#[derive(Default)]
struct PartialCall {
    index: Option<u64>,
    id: String,
    name: String,
    arguments: String,
    extra: Value,
}

/// One event's piece of a call. Any of it may be missing.
struct Fragment<'a> {
    index: Option<u64>,
    id: &'a str,
    name: &'a str,
    arguments: &'a str,
    extra: &'a Value,
}

impl Assembler for Stream {
    fn take(&mut self, event: &Value, progress: &mut dyn FnMut(Progress)) -> Result<(), Failure> {
        if !event["error"].is_null() || !event[0]["error"].is_null() || event["object"] == "error" {
            return Err(Failure::in_stream(event));
        } else if !event["x_groq"]["error"].is_null() {
            return Err(Failure::in_stream(&event["x_groq"]));
        }

        let places = [&event["usage"], &event["x_groq"]["usage"]];
        if let Some(usage) = places.into_iter().find(|usage| usage.is_object()) {
            self.completion.usage = Some(read_usage(usage));
        }

        let choice = &event["choices"][0];
        let delta = choice.get("delta").unwrap_or(&choice["message"]);
        self.take_reasoning(delta, progress);
        self.take_content(delta, progress);
        for fragment in list(&delta["tool_calls"]) {
            self.take_call(fragment);
        }
        if delta["function_call"].is_object() {
            self.take_call(&json!({"function": delta["function_call"]}));
        }

        // OpenRouter passes on the model's own reason beside its rendering of it.
        for field in ["finish_reason", "native_finish_reason"] {
            let reason = text(&choice[field]);
            self.is_finished |= !reason.is_empty();
            self.take_reason(reason, choice)?;
        }
        Ok(())
    }

    fn is_finished(&self) -> bool {
        self.is_finished
    }

    fn finish(mut self: Box<Self>) -> (Completion, Option<Value>) {
        let held = self.thoughts.finish();
        self.emit(held, &mut |_| {});
        self.finish_thinking();

        let mut extras = Vec::new();
        for call in self.calls {
            if call.name.is_empty() && call.arguments.is_empty() {
                continue;
            }
            extras.push(call.extra);
            let call = ToolCall::new(CallId(call.id), call.name, call.arguments);
            self.completion.reply.calls.push(call);
        }

        let has_replay = !self.kept.is_empty() || extras.iter().any(|extra| !extra.is_null());
        let replay = has_replay.then(|| json!({"message": self.kept, "calls": extras}));
        (self.completion, replay)
    }
}

fn read_usage(usage: &Value) -> Usage {
    let details = &usage["prompt_tokens_details"];
    let input_tokens = number(&usage["prompt_tokens"]);
    // Gemini counts thinking in the total alone, and bills it as output.
    let beyond_input = number(&usage["total_tokens"]).saturating_sub(input_tokens);
    Usage {
        input_tokens,
        cached_tokens: number(&details["cached_tokens"])
            .max(number(&usage["prompt_cache_hit_tokens"])),
        cache_write_tokens: number(&details["cache_write_tokens"])
            .max(number(&usage["cache_creation_input_tokens"])),
        output_tokens: number(&usage["completion_tokens"]).max(beyond_input),
        cost_usd: usage["cost"].as_f64().filter(|cost| *cost >= 0.0),
        errand: None,
    }
}

impl Stream {
    /// Takes thinking out of the answer, or keeps it in the form that the server wants back.
    fn finish_thinking(&mut self) {
        let reply = &mut self.completion.reply;
        if reply.reasoning.is_empty()
            && let Some((thought, answer)) = thoughts::after_unopened(&reply.text)
        {
            reply.reasoning = thought.to_owned();
            reply.text = answer.to_owned();
        } else if self.shape == Shape::Chunks {
            let thought = json!({"type": "text", "text": reply.reasoning});
            let mut chunks = vec![json!({"type": "thinking", "thinking": [thought]})];
            if !reply.text.is_empty() {
                chunks.push(json!({"type": "text", "text": reply.text}));
            }
            self.kept.insert("content".to_owned(), chunks.into());
        } else if self.thoughts.were_in_think_tags() {
            let whole = format!("<think>{}</think>\n\n{}", reply.reasoning, reply.text);
            self.kept.insert("content".to_owned(), whole.into());
        }
    }

    fn emit(&mut self, parts: impl IntoIterator<Item = Part>, progress: &mut dyn FnMut(Progress)) {
        for part in parts {
            match part {
                Part::Thought(words) | Part::Answer(words) if words.is_empty() => {}
                Part::Thought(words) => {
                    self.completion.reply.reasoning += &words;
                    progress(Progress::Reasoning(&words));
                }
                Part::Answer(words) => {
                    self.completion.reply.text += &words;
                    progress(Progress::Text(&words));
                }
            }
        }
    }

    fn take_reasoning(&mut self, delta: &Value, progress: &mut dyn FnMut(Progress)) {
        let details = list(&delta["reasoning_details"]);
        for detail in details {
            self.take_detail(detail);
        }

        // Some servers send the same words in two of these places.
        let has_words = |field: &&str| !text(&delta[field]).is_empty();
        let words = match REASONING_FIELDS.into_iter().find(has_words) {
            Some(field) => {
                let words = text(&delta[field]);
                append(self.kept.entry(field).or_insert(Value::Null), words);
                words.to_owned()
            }
            None => details
                .iter()
                .flat_map(|detail| [text(&detail["text"]), text(&detail["summary"])])
                .collect(),
        };
        self.emit([Part::Thought(words)], progress);
    }

    fn take_content(&mut self, delta: &Value, progress: &mut dyn FnMut(Progress)) {
        let content = &delta["content"];
        let extra = &delta["extra_content"];

        let mut parts = Vec::new();
        if extra["google"]["thought"] == true {
            self.shape = Shape::Flagged;
            parts.push(Part::Thought(
                text(content)
                    .replace("<thought>", "")
                    .replace("</thought>", ""),
            ));
        } else {
            if !extra.is_null() {
                self.kept.insert("extra_content".to_owned(), extra.clone());
            }
            let is_after_thought =
                self.shape == Shape::Flagged && self.completion.reply.text.is_empty();
            let closed = text(content)
                .trim_start()
                .strip_prefix("</thought>")
                .filter(|_| is_after_thought);
            parts = self.thoughts.push(closed.unwrap_or(text(content)));
        }

        for chunk in list(content) {
            parts.extend(self.read_chunk(chunk));
        }
        if !text(&delta["refusal"]).is_empty() {
            self.completion.ending = Ending::Refused("refusal".to_owned());
            parts.push(Part::Answer(text(&delta["refusal"]).to_owned()));
        }
        parts.extend(list(&delta["images"]).iter().map(|_| not_shown("image")));
        self.emit(parts, progress);
    }

    fn read_chunk(&mut self, chunk: &Value) -> Vec<Part> {
        match text(&chunk["type"]) {
            "text" => self.thoughts.push(text(&chunk["text"])),
            "thinking" => {
                self.shape = Shape::Chunks;
                let inner = list(&chunk["thinking"])
                    .iter()
                    .map(|piece| text(&piece["text"]));
                vec![Part::Thought(
                    inner.chain([text(&chunk["thinking"])]).collect(),
                )]
            }
            kind => vec![not_shown(kind)],
        }
    }

    fn take_reason(&mut self, reason: &str, choice: &Value) -> Result<(), Failure> {
        // Gemini adds a detail after a colon.
        let kind = reason.split(':').next().unwrap_or_default();
        match kind.to_lowercase().as_str() {
            "error" => return Err(Failure::in_stream(choice)),
            "abort"
            | "aborted"
            | "insufficient_system_resource"
            | "function_call_filter"
            | "malformed_function_call" => {
                return Err(Failure::transient(format!(
                    "the server gave up on the reply ({reason})"
                )));
            }
            "content_filter" | "refusal" | "safety" | "recitation" | "prohibited_content" => {
                self.completion.ending = Ending::Refused(reason.to_owned())
            }
            "length" | "model_length" | "max_tokens" | "max_output_tokens" | "repetition"
                if self.completion.ending == Ending::Complete =>
            {
                self.completion.ending = Ending::CutOff(reason.to_owned())
            }
            _ => {}
        }
        Ok(())
    }

    fn take_call(&mut self, json: &Value) {
        let fragment = Fragment {
            index: json["index"].as_u64(),
            id: text(&json["id"]),
            name: text(&json["function"]["name"]),
            arguments: &arguments(&json["function"]["arguments"]),
            extra: &json["extra_content"],
        };
        match self.call_continued_by(&fragment) {
            Some(position) => self.calls[position].extend(&fragment),
            None => {
                let mut call = PartialCall {
                    index: fragment.index,
                    ..PartialCall::default()
                };
                call.extend(&fragment);
                self.calls.push(call);
            }
        }
    }

    fn call_continued_by(&self, fragment: &Fragment) -> Option<usize> {
        let has_id = |call: &PartialCall| !fragment.id.is_empty() && call.id == fragment.id;
        let has_index =
            |call: &PartialCall| fragment.index.is_none() || call.index == fragment.index;
        let candidates = [
            self.calls.iter().rposition(has_id),
            self.calls.iter().rposition(has_index),
        ];
        candidates
            .into_iter()
            .flatten()
            .find(|position| self.calls[*position].is_continued_by(fragment))
    }

    /// OpenRouter streams each block of reasoning in pieces, and wants it back whole.
    fn take_detail(&mut self, detail: &Value) {
        let kept = self.kept.entry("reasoning_details").or_insert(json!([]));
        let Value::Array(details) = kept else {
            return;
        };
        let Value::Object(fields) = detail else {
            return;
        };

        let is_piece = |last: &&mut Value| {
            last["type"] == detail["type"]
                && last["index"] == detail["index"]
                && detail["data"].is_null()
        };
        let Some(last) = details.last_mut().filter(is_piece) else {
            details.push(detail.clone());
            return;
        };

        for (field, value) in fields {
            match field.as_str() {
                _ if value.is_null() || value == "" => {}
                "text" | "summary" => append(&mut last[field], text(value)),
                _ => last[field] = value.clone(),
            }
        }
    }
}

impl PartialCall {
    /// A new id always starts a new call, since not every server counts them.
    fn is_continued_by(&self, fragment: &Fragment) -> bool {
        let fits_index =
            fragment.index.is_none() || self.index.is_none() || self.index == fragment.index;
        let fits_id = fragment.id.is_empty() || self.id.is_empty() || self.id == fragment.id;
        let starts_another = || {
            !fragment.name.is_empty()
                && !self.name.is_empty()
                && fragment.arguments.starts_with('{')
                && serde_json::from_str::<serde::de::IgnoredAny>(&self.arguments).is_ok()
        };
        fits_index && fits_id && !starts_another()
    }

    fn extend(&mut self, fragment: &Fragment) {
        if self.id.is_empty() {
            self.id = fragment.id.to_owned();
        }
        if self.name.is_empty() {
            self.name = fragment.name.to_owned();
        }
        self.arguments += fragment.arguments;
        if !fragment.extra.is_null() {
            self.extra = fragment.extra.clone();
        }
    }
}

fn not_shown(kind: &str) -> Part {
    Part::Answer(format!(
        "[a part of the type {kind:?}, which perch can't show]"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn calls(fragments: Value) -> Vec<String> {
        let mut stream = Box::<Stream>::default();
        for fragment in list(&fragments) {
            stream
                .take(
                    &json!({"choices": [{"delta": {"tool_calls": [fragment]}}]}),
                    &mut |_| {},
                )
                .unwrap();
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
        assert_eq!(
            calls(json!([
                part(None, "", "f", "{}"),
                part(None, "", "f", "{}")
            ])),
            [" f {}", " f {}"]
        );
    }
}
