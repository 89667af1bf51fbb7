//! Model servers: three APIs behind one trait, and the HTTP around them.

mod chat;
mod client;
mod failure;
mod http;
mod messages;
mod responses;
mod sse;

use std::borrow::Cow;

use serde_json::Value;

pub use client::http_client;
pub use failure::Failure;
pub use http::Provider;

use crate::protocol::model::{Message, Reply, ToolCall, ToolResult, Usage};

pub struct Prompt<'a> {
    pub system: &'a str,
    pub tools: &'a [ToolSpec],
    /// Never two of the person's in a row, and every call is followed by its result.
    pub items: &'a [Item],
    /// The same for requests that share a prefix.
    pub cache_key: &'a str,
}

#[derive(Debug, Clone)]
pub enum Item {
    User(Message),
    Assistant(Reply),
    Result(ToolResult),
}

#[derive(serde::Serialize)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    pub parameters: Value,
}

impl ToolSpec {
    pub fn new(name: &str, description: &str, parameters: Value) -> Self {
        Self { name: name.to_owned(), description: description.to_owned(), parameters }
    }
}

#[derive(Default)]
pub struct Completion {
    pub reply: Reply,
    pub usage: Option<Usage>,
    /// Why the server ended the reply before the model did.
    pub cut_short: Option<String>,
}

pub enum Progress<'a> {
    Text(&'a str),
    Reasoning(&'a str),
    /// What was streamed is void. Says why, and when the next attempt comes.
    Retrying(String),
}

/// Who a request is for.
struct Target<'a> {
    model: &'a str,
    effort: Option<&'a str>,
    /// Only what came from the same origin is replayed.
    origin: &'a str,
}

trait Api {
    fn path(&self) -> &'static str;
    fn authorize(&self, request: reqwest::RequestBuilder, key: Option<&str>) -> reqwest::RequestBuilder {
        key.into_iter().fold(request, |request, key| request.bearer_auth(key))
    }
    fn body(&self, prompt: &Prompt, target: &Target) -> Value;
    fn assembler(&self) -> Box<dyn Assembler>;
}

/// Puts a reply together from its stream.
trait Assembler {
    fn take(&mut self, event: &Value, progress: &mut dyn FnMut(Progress)) -> Result<(), Failure>;
    /// Whether the server has said that the reply is over.
    fn is_finished(&self) -> bool;
    /// Also gives what the server wants back with later requests.
    fn finish(self: Box<Self>) -> (Completion, Option<Value>);
}

impl Target<'_> {
    fn replay<'r>(&self, reply: &'r Reply) -> Option<&'r Value> {
        reply.replay.as_ref().filter(|replay| replay.origin == self.origin).map(|replay| &replay.data)
    }
}

impl ToolCall {
    /// Servers reject a history that holds arguments which are not a JSON object.
    fn sound_arguments(&self) -> &str {
        let is_object = serde_json::from_str::<&serde_json::value::RawValue>(&self.arguments)
            .is_ok_and(|json| json.get().starts_with('{'));
        if is_object { &self.arguments } else { "{}" }
    }
}

/// A string field, or nothing. Servers send null, omit it, or send an empty one alike.
fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap_or(0)
}

/// Some servers send arguments as an object, not as the text of one.
fn arguments(value: &Value) -> Cow<'_, str> {
    if value.is_object() { value.to_string().into() } else { text(value).into() }
}

fn append(target: &mut Value, more: &str) {
    match target {
        Value::String(text) => text.push_str(more),
        _ => *target = more.into(),
    }
}

#[cfg(any(test, fuzzing))]
pub fn fuzz(bytes: &[u8]) {
    let mut events = sse::Events::default();
    let mut all: Vec<String> =
        bytes.chunks(7).flat_map(|chunk| events.push(chunk).unwrap_or_default()).collect();
    all.extend(events.finish());
    for api in [&chat::Chat as &dyn Api, &responses::Responses, &messages::Messages] {
        let mut assembler = api.assembler();
        all.iter()
            .filter_map(|data| serde_json::from_str(data).ok())
            .for_each(|event| _ = assembler.take(&event, &mut |_| {}));
        let (Completion { mut reply, .. }, data) = assembler.finish();
        reply.replay = data.map(|data| crate::protocol::model::Replay { origin: String::new(), data });
        let prompt = Prompt { system: "", tools: &[], items: &[Item::Assistant(reply)], cache_key: "" };
        api.body(&prompt, &Target { model: "gemini", effort: None, origin: "" });
    }
}
