//! Model servers: three APIs behind one trait, and the HTTP around them.

pub mod browser;
mod chat;
pub mod chatgpt;
mod client;
mod complete;
mod failure;
mod habits;
mod keys;
mod listing;
mod messages;
mod model;
mod replay;
mod responses;
pub mod schema;
mod server;
mod sse;
mod web_search;

use std::borrow::Cow;
use std::cell::RefCell;
use std::time::Duration;

use serde_json::Value;
use tokio::sync::OnceCell;

pub use client::{client_builder, http_client, root_cause};
pub use failure::{Failure, Rejection};
pub use model::Model;
#[cfg(any(test, fuzzing))]
pub use {failure::fuzz as fuzz_refusal, listing::fuzz as fuzz_listing};

use crate::config::WireApi;
use crate::config::presets::{Endpoint, Vendor};
use crate::protocol::model::{Habit, Message, Reply, ToolResult, Usage};
use server::Server;

/// One model on one server.
pub struct Provider {
    server: Server,
    /// The model as the server describes it.
    learned_model: OnceCell<Model>,
    /// Until then, as the settings and perch's table do. `None` inside if they name no model.
    presumed_model: std::cell::OnceCell<Option<Model>>,
    /// What the server's refusals have shown that it wants.
    habits: RefCell<Vec<Habit>>,
}

impl Provider {
    pub fn new(endpoint: Endpoint) -> Self {
        let api: &dyn Api = match endpoint.wire_api {
            WireApi::Chat => &chat::Chat,
            WireApi::Responses => &responses::Responses,
            WireApi::Messages => &messages::Messages,
        };
        Self {
            server: Server::new(endpoint, api),
            learned_model: OnceCell::new(),
            presumed_model: std::cell::OnceCell::new(),
            habits: RefCell::default(),
        }
    }

    /// Follows a habit of its server from now on.
    pub fn adopt(&self, habit: &Habit) {
        if !self.habits.borrow().contains(habit) {
            self.habits.borrow_mut().push(habit.clone());
        }
    }

    pub fn endpoint(&self) -> &Endpoint {
        &self.server.endpoint
    }
}

#[derive(Default)]
pub struct Prompt<'a> {
    pub system: &'a str,
    pub tools: &'a [ToolSpec],
    /// Never two of the person's in a row, and every call is followed by its result.
    pub items: &'a [Item],
    /// The same for requests that share a prefix.
    pub cache_key: &'a str,
    /// Asks the server to hold the answer to this JSON Schema.
    pub answer_schema: Option<&'a Value>,
}

#[derive(Debug, Clone)]
pub enum Item {
    User(Message),
    Assistant(Reply),
    Result(ToolResult),
}

#[derive(Clone, Hash, serde::Serialize)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    pub parameters: Value,
    #[serde(skip)]
    pub freeform: Option<Freeform>,
}

/// The same tool for a model that writes its one argument as plain text.
#[derive(Clone, Hash)]
pub struct Freeform {
    pub description: &'static str,
    /// In Lark's notation.
    pub grammar: &'static str,
    pub parameter: &'static str,
}

impl ToolSpec {
    pub fn new(name: &str, description: &str, parameters: Value) -> Self {
        Self {
            name: name.to_owned(),
            description: description.to_owned(),
            parameters,
            freeform: None,
        }
    }

    /// Roughly what it adds to a request.
    pub fn bytes(&self) -> usize {
        serde_json::to_string(self).map_or(0, |json| json.len())
    }
}

#[derive(Default)]
pub struct Completion {
    pub reply: Reply,
    pub usage: Option<Usage>,
    pub ending: Ending,
}

/// How a reply ended, with the server's own word for it.
#[derive(Debug, Default, PartialEq)]
pub enum Ending {
    #[default]
    Complete,
    CutOff(String),
    /// The server stopped in the middle of its own searches.
    Paused,
    Refused(String),
}

pub enum Progress<'a> {
    Text(&'a str),
    Reasoning(&'a str),
    /// What was streamed is void, and the next attempt comes after `wait`.
    Retrying {
        why: String,
        wait: Duration,
    },
    /// A request has been taken once it followed `habit`, and was refused for `why` before.
    Adapted {
        habit: Habit,
        why: String,
    },
}

/// Who a request is for.
struct Target<'a> {
    model: &'a Model,
    vendor: Vendor,
    effort: Option<&'a str>,
    /// As the person set it. The Chat Completions and Responses APIs need none.
    output_limit: Option<u64>,
    habits: &'a [Habit],
    /// For each item, the reasoning that goes back with it.
    replays: Vec<Option<&'a Value>>,
}

impl Target<'_> {
    fn has(&self, habit: Habit) -> bool {
        self.habits.contains(&habit)
    }
}

trait Api {
    fn path(&self) -> &'static str;
    fn key_header(&self) -> &'static str {
        "authorization"
    }
    fn headers(&self) -> &'static [(&'static str, &'static str)] {
        &[]
    }
    fn body(&self, prompt: &Prompt, target: &Target) -> Value;
    fn assembler(&self, tools: &[ToolSpec]) -> Box<dyn Assembler>;
}

/// Puts a reply together from its stream.
trait Assembler {
    fn take(&mut self, event: &Value, progress: &mut dyn FnMut(Progress)) -> Result<(), Failure>;
    /// Whether the server has said that the reply is over.
    fn is_finished(&self) -> bool;
    /// Also gives what the server wants back with later requests.
    fn finish(self: Box<Self>) -> (Completion, Option<Value>);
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
    if value.is_object() {
        value.to_string().into()
    } else {
        text(value).into()
    }
}

/// Case is ignored.
fn captured<'t>(pattern: &str, text: &'t str) -> Option<regex::Captures<'t>> {
    regex::RegexBuilder::new(pattern)
        .case_insensitive(true)
        .build()
        .ok()?
        .captures(text)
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
    let mut all: Vec<String> = bytes
        .chunks(7)
        .flat_map(|chunk| events.push(chunk).unwrap_or_default())
        .collect();
    all.extend(events.finish());
    for api in [
        &chat::Chat as &dyn Api,
        &responses::Responses,
        &messages::Messages,
    ] {
        let mut assembler = api.assembler(&[]);
        for data in &all {
            if let Ok(event) = serde_json::from_str(data) {
                let _ = assembler.take(&event, &mut |_| {});
            }
        }

        let (Completion { reply, .. }, data) = assembler.finish();
        let prompt = Prompt {
            items: &[Item::Assistant(reply)],
            ..Prompt::default()
        };
        let target = Target {
            model: &Model {
                name: "gemini".to_owned(),
                ..Model::default()
            },
            vendor: Vendor::DeepSeek,
            effort: None,
            output_limit: None,
            habits: &[],
            replays: vec![data.as_ref()],
        };
        api.body(&prompt, &target);
    }
}
