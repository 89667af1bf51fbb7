//! A model server that the test itself answers for. It speaks all three APIs, and rejects the
//! requests that real servers reject.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc::{Receiver, channel};

use std::time::Instant;

use serde_json::{Value, json};

use super::PATIENCE;

pub struct Model {
    pub port: u16,
    requests: Receiver<Result<Request, String>>,
    peeked: RefCell<Option<Request>>,
    next_call: Cell<u32>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Api {
    Chat,
    Responses,
    Messages,
}

pub struct Request {
    #[allow(dead_code, reason = "the benchmarks read it")]
    pub arrived: Instant,
    pub bytes: usize,
    pub api: Api,
    pub head: String,
    pub body: Value,
    pub system: String,
    pub items: Vec<Item>,
    pub stream: TcpStream,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Item {
    User(String),
    Assistant(String),
    Call(String),
    /// The call's id, and the text.
    Result(String, String),
}

impl Model {
    pub fn start() -> Self {
        let (listener, (sender, requests)) = (TcpListener::bind("127.0.0.1:0").unwrap(), channel());
        let port = listener.local_addr().unwrap().port();
        std::thread::spawn(move || {
            listener
                .incoming()
                .flatten()
                .filter_map(receive)
                .try_for_each(|request| sender.send(request).ok())
        });
        Self { port, requests, peeked: RefCell::default(), next_call: Cell::new(1) }
    }

    #[track_caller]
    pub fn request(&self) -> Request {
        match self.peeked.take().map(Ok).ok_or(()).or_else(|()| self.requests.recv_timeout(PATIENCE)) {
            Ok(Ok(request)) => request,
            Ok(Err(fault)) => panic!("a real server would reject this request: {fault}"),
            Err(_) => panic!("no request came"),
        }
    }

    /// Looks at the next request, and leaves it to be answered.
    #[track_caller]
    pub fn peek<T>(&self, look: impl FnOnce(&Request) -> T) -> T {
        let request = self.request();
        let seen = look(&request);
        self.peeked.replace(Some(request));
        seen
    }

    /// For a model that a thread plays by itself.
    pub fn request_within(&self, limit: std::time::Duration) -> Option<Request> {
        self.requests
            .recv_timeout(limit)
            .ok()
            .map(|request| request.unwrap_or_else(|fault| panic!("{fault}")))
    }

    pub fn has_request(&self) -> bool {
        self.peeked.borrow().is_some()
            || self.requests.try_recv().map(|request| self.peeked.replace(Some(request.unwrap()))).is_ok()
    }

    #[track_caller]
    pub fn start_calls(&self, calls: &[(&str, Value)]) {
        let id = || format!("call_{}", self.next_call.replace(self.next_call.get() + 1));
        self.request().reply(
            "",
            &calls.iter().map(|(name, arguments)| (id(), *name, arguments.to_string())).collect::<Vec<_>>(),
        );
    }

    #[track_caller]
    pub fn start_exec(&self, command: &str) {
        self.start_calls(&[("exec_command", json!({"cmd": command, "yield_time_ms": 200_000}))]);
    }

    /// The last result in the next request.
    #[track_caller]
    pub fn result(&self) -> String {
        self.peek(|request| request.results().pop().expect("the request has no result"))
    }

    #[track_caller]
    pub fn call(&self, name: &str, arguments: Value) -> String {
        self.start_calls(&[(name, arguments)]);
        self.result()
    }

    #[track_caller]
    pub fn exec(&self, command: &str) -> String {
        self.start_exec(command);
        self.result()
    }

    #[track_caller]
    pub fn exec_with(&self, command: &str, mut arguments: Value) -> String {
        arguments["cmd"] = command.into();
        self.call("exec_command", patiently(arguments))
    }

    #[track_caller]
    pub fn open_tty(&self, command: &str) -> String {
        self.exec_with(command, json!({"tty": true}))
    }

    #[track_caller]
    pub fn write(&self, session: u32, mut arguments: Value) -> String {
        arguments["session_id"] = session.into();
        self.call("write_stdin", patiently(arguments))
    }

    #[track_caller]
    pub fn type_in(&self, session: u32, chars: &str) -> String {
        self.write(session, json!({"chars": chars}))
    }

    #[track_caller]
    pub fn say(&self, text: &str) {
        self.request().reply(text, &[]);
    }
}

/// Longer than the test waits, so a call that ends on its time limit fails the test.
fn patiently(mut arguments: Value) -> Value {
    arguments.as_object_mut().unwrap().entry("yield_time_ms").or_insert(200_000.into());
    arguments
}

impl Request {
    pub fn results(&self) -> Vec<String> {
        self.items
            .iter()
            .filter_map(|item| if let Item::Result(_, text) = item { Some(text.clone()) } else { None })
            .collect()
    }

    /// The last thing said in the person's role.
    pub fn last_message(&self) -> String {
        self.items
            .iter()
            .rev()
            .find_map(|item| if let Item::User(text) = item { Some(text.clone()) } else { None })
            .unwrap_or_default()
    }

    pub fn text(&self) -> String {
        self.body.to_string()
    }

    /// Each call is an id, a name and arguments.
    pub fn reply(mut self, text: &str, calls: &[(String, &str, String)]) {
        let tokens = self.bytes / 4;
        let halves = |text: &str| {
            <[String; 2]>::from((
                text[..text.floor_char_boundary(text.len() / 2)].to_owned(),
                text[text.floor_char_boundary(text.len() / 2)..].to_owned(),
            ))
        };
        let mut events = Vec::new();
        match self.api {
            Api::Chat => {
                events.extend(halves(text).map(|piece| delta(json!({"content": piece}))));
                for (index, (id, name, arguments)) in calls.iter().enumerate() {
                    events.push(delta(json!({"tool_calls": [{"index": index, "id": id, "type": "function", "function": {"name": name}}]})));
                    events.extend(halves(arguments).map(|piece| {
                        delta(json!({"tool_calls": [{"index": index, "function": {"arguments": piece}}]}))
                    }));
                }
                events.push(finish(if calls.is_empty() { "stop" } else { "tool_calls" }));
                events
                    .push(json!({"choices": [], "usage": {"prompt_tokens": tokens, "completion_tokens": 5}}));
            }
            Api::Responses => {
                events.extend(
                    halves(text).map(|piece| json!({"type": "response.output_text.delta", "delta": piece})),
                );
                let call = |(id, name, arguments): &(String, &str, String)| json!({"type": "function_call", "call_id": id, "name": name, "arguments": arguments});
                events.extend(
                    calls.iter().map(|item| json!({"type": "response.output_item.done", "item": call(item)})),
                );
                let message = json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]});
                events.extend(
                    (!text.is_empty()).then(|| json!({"type": "response.output_item.done", "item": message})),
                );
                events.push(json!({"type": "response.completed", "response": {"id": "r", "usage": {"input_tokens": tokens, "output_tokens": 5, "total_tokens": tokens + 5}}}));
            }
            Api::Messages => {
                events.push(json!({"type": "message_start", "message": {"usage": {"input_tokens": tokens, "output_tokens": 1}}}));
                events.push(json!({"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}));
                events.extend(halves(text).map(|piece| json!({"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": piece}})));
                for ((id, name, arguments), index) in calls.iter().zip(1..) {
                    events.push(json!({"type": "content_block_start", "index": index, "content_block": {"type": "tool_use", "id": id, "name": name, "input": {}}}));
                    events.extend(halves(arguments).map(|piece| json!({"type": "content_block_delta", "index": index, "delta": {"type": "input_json_delta", "partial_json": piece}})));
                }
                events.extend([json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 5}}), json!({"type": "message_stop"})]);
            }
        }
        self.begin(&events);
    }

    /// Starts the stream, which ends when the request is dropped.
    pub fn begin(&mut self, events: &[Value]) {
        let _ = self
            .stream
            .write_all(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\n");
        self.go_on(events);
    }

    pub fn go_on(&mut self, events: &[Value]) {
        let _ = self.stream.write_all(
            events.iter().map(|event| format!("data: {event}\n\n")).collect::<String>().as_bytes(),
        );
    }

    pub fn refuse(self, status: u16, headers: &str, body: &Value) {
        respond(&self.stream, status, headers, body);
    }
}

pub fn delta(delta: Value) -> Value {
    json!({"choices": [{"index": 0, "delta": delta}]})
}

pub fn finish(reason: &str) -> Value {
    json!({"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]})
}

fn respond(mut stream: &TcpStream, status: u16, headers: &str, body: &Value) {
    let body = body.to_string();
    let _ = write!(
        stream,
        "HTTP/1.1 {status} Status\r\n{headers}content-type: application/json\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    );
}

fn receive(stream: TcpStream) -> Option<Result<Request, String>> {
    stream.set_nodelay(true).ok()?;
    let mut reader = BufReader::new(&stream);
    let head = reader
        .by_ref()
        .lines()
        .map_while(Result::ok)
        .take_while(|line| !line.is_empty())
        .collect::<Vec<_>>()
        .join("\n");
    let api = match head.split([' ', '?']).nth(1)?.rsplit('/').next()? {
        "completions" => Api::Chat,
        "responses" => Api::Responses,
        "messages" => Api::Messages,
        _ => {
            respond(&stream, 200, "", &json!({"data": [{"id": "listed-first"}, {"id": "listed-second"}]}));
            return None;
        }
    };
    let mut body =
        vec![0; head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok())?];
    reader.read_exact(&mut body).ok()?;
    let (arrived, bytes, body) = (Instant::now(), body.len(), serde_json::from_slice::<Value>(&body).ok()?);
    let read =
        read_items(api, &body).and_then(|(system, items)| check_order(&items).map(|()| (system, items)));
    Some(read.map_err(|fault| format!("{fault}\n{body}")).map(|(system, items)| Request {
        arrived,
        bytes,
        api,
        head,
        body,
        system,
        items,
        stream,
    }))
}

fn text_of(content: &Value) -> String {
    content.as_str().map(String::from).unwrap_or_else(|| {
        content.as_array().into_iter().flatten().filter_map(|part| part["text"].as_str()).collect()
    })
}

fn read_items(api: Api, body: &Value) -> Result<(String, Vec<Item>), String> {
    let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let call = |id: &Value, arguments: Option<Value>| {
        arguments
            .filter(Value::is_object)
            .map(|_| Item::Call(text_of(id)))
            .ok_or("arguments are not a JSON object")
    };
    let parsed = |arguments: &Value| serde_json::from_str(&text_of(arguments)).ok();
    let (mut messages, mut items) =
        (list(&body[if api == Api::Responses { "input" } else { "messages" }]), Vec::new());
    let system = match api {
        Api::Chat if messages[0]["role"] != "system" => {
            return Err("the first message is not the system's".into());
        }
        Api::Chat => text_of(&messages.remove(0)["content"]),
        Api::Responses => text_of(&body["instructions"]),
        Api::Messages
            if body["max_tokens"].is_null() || body.to_string().matches("\"cache_control\"").count() > 4 =>
        {
            return Err("max_tokens or cache_control".into());
        }
        Api::Messages => text_of(&body["system"]),
    };
    if api != Api::Responses
        && messages.windows(2).any(|pair| pair[0]["role"] == pair[1]["role"] && pair[0]["role"] != "tool")
    {
        return Err("roles do not alternate".into());
    }
    for message in messages {
        let before = items.len();
        let blocks = if api == Api::Messages {
            list(&message["content"])
        } else {
            vec![
                json!({"type": message["type"].as_str().unwrap_or("message"), "text": text_of(&message["content"])}),
            ]
        };
        for block in blocks {
            let text = text_of(&block["text"]);
            items.extend(
                match (
                    block["type"].as_str().unwrap_or_default(),
                    message["role"].as_str().unwrap_or_default(),
                ) {
                    ("text", _) if text.trim().is_empty() => return Err("a text block is empty".into()),
                    ("text" | "message", "user") | ("message", "developer") => {
                        Some(Item::User(text)).filter(|item| *item != Item::User(String::new()))
                    }
                    ("text" | "message", "assistant") => (!text.is_empty()).then_some(Item::Assistant(text)),
                    ("message", "tool") => Some(Item::Result(text_of(&message["tool_call_id"]), text)),
                    ("function_call", _) => Some(call(&message["call_id"], parsed(&message["arguments"]))?),
                    ("function_call_output", _) => {
                        Some(Item::Result(text_of(&message["call_id"]), text_of(&message["output"])))
                    }
                    ("tool_use", _) => Some(call(&block["id"], Some(block["input"].clone()))?),
                    ("tool_result", _) => {
                        Some(Item::Result(text_of(&block["tool_use_id"]), text_of(&block["content"])))
                    }
                    ("reasoning" | "thinking" | "redacted_thinking" | "image", _) => None,
                    (kind, role) => return Err(format!("a {kind} of {role} is not allowed here")),
                },
            );
        }
        for made in list(&message["tool_calls"]) {
            items.push(call(&made["id"], parsed(&made["function"]["arguments"]))?);
        }
        if items.len() == before && message["type"] != "reasoning" {
            return Err("a message is empty".into());
        }
    }
    Ok((system, items))
}

fn check_order(items: &[Item]) -> Result<(), String> {
    let (mut open, mut used) = (BTreeSet::new(), BTreeSet::new());
    for item in items {
        let is_sound = match item {
            Item::Call(id) => !id.is_empty() && used.insert(id) && open.insert(id),
            Item::Result(id, text) => open.remove(id) && !text.is_empty(),
            Item::User(_) | Item::Assistant(_) => open.is_empty(),
        };
        if !is_sound {
            return Err(format!("calls and results do not pair up at {item:?}"));
        }
    }
    let is_whole = open.is_empty()
        && matches!(items.first(), Some(Item::User(_)))
        && !matches!(items.last(), Some(Item::Assistant(_)));
    is_whole
        .then_some(())
        .ok_or("the history does not start with the user, or does not end ready for a reply".into())
}
