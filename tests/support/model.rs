//! A model server that the test itself answers for. It speaks all three APIs, and rejects the
//! requests that real servers reject. Under a [`Server`]'s own path it is as strict as that one.

use std::cell::{Cell, RefCell};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc::{Receiver, channel};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use serde_json::{Value, json};

use super::replies::{self, Ending};
use super::servers::{Refusal, Server};
use super::{PATIENCE, history};

pub struct Model {
    pub port: u16,
    requests: Receiver<Result<Request, String>>,
    peeked: RefCell<Option<Request>>,
    next_call: Cell<u32>,
    refusals: Arc<Mutex<Vec<String>>>,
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
    pub server: Option<Server>,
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
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let (sender, requests) = channel();
        let refusals = Arc::<Mutex<Vec<String>>>::default();

        let refused = Arc::clone(&refusals);
        std::thread::spawn(move || {
            let mut loaded = Vec::new();
            for stream in listener.incoming().flatten() {
                if let Some(request) = receive(stream, &refused, &mut loaded)
                    && sender.send(request).is_err()
                {
                    return;
                }
            }
        });

        Self {
            port,
            requests,
            peeked: RefCell::default(),
            next_call: Cell::new(1),
            refusals,
        }
    }

    /// What a strict server has refused by itself so far.
    pub fn refusals(&self) -> Vec<String> {
        self.refusals.lock().unwrap().clone()
    }

    #[track_caller]
    pub fn request(&self) -> Request {
        if let Some(request) = self.peeked.take() {
            return request;
        }
        match self.requests.recv_timeout(PATIENCE) {
            Ok(Ok(request)) => request,
            Ok(Err(fault)) => panic!("a real server would reject this request: {fault}"),
            Err(_) => panic!("no request came; refused: {:?}", self.refusals()),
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
            || self
                .requests
                .try_recv()
                .map(|request| self.peeked.replace(Some(request.unwrap())))
                .is_ok()
    }

    #[track_caller]
    pub fn start_calls(&self, calls: &[(&str, Value)]) {
        let id = || format!("call_{}", self.next_call.replace(self.next_call.get() + 1));
        self.request().reply(
            "",
            &calls
                .iter()
                .map(|(name, arguments)| (id(), *name, arguments.to_string()))
                .collect::<Vec<_>>(),
        );
    }

    #[track_caller]
    pub fn start_exec(&self, command: &str) {
        self.start_calls(&[(
            "exec_command",
            json!({"cmd": command, "yield_time_ms": 200_000}),
        )]);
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
    arguments
        .as_object_mut()
        .unwrap()
        .entry("yield_time_ms")
        .or_insert(200_000.into());
    arguments
}

impl Request {
    pub fn results(&self) -> Vec<String> {
        self.items
            .iter()
            .filter_map(|item| {
                if let Item::Result(_, text) = item {
                    Some(text.clone())
                } else {
                    None
                }
            })
            .collect()
    }

    /// The last thing said in the person's role.
    pub fn last_message(&self) -> String {
        self.items
            .iter()
            .rev()
            .find_map(|item| {
                if let Item::User(text) = item {
                    Some(text.clone())
                } else {
                    None
                }
            })
            .unwrap_or_default()
    }

    /// The names of those that it offers, each with a space on either side.
    pub fn tools(&self) -> String {
        let name = |tool: &Value| {
            let named = [&tool["function"]["name"], &tool["name"], &tool["type"]];
            format!(" {} ", named.into_iter().find_map(Value::as_str).unwrap())
        };
        super::servers::tools(&self.body).iter().map(name).collect()
    }

    pub fn text(&self) -> String {
        self.body.to_string()
    }

    /// Each call is an id, a name and arguments.
    pub fn reply(self, text: &str, calls: &[(String, &str, String)]) {
        self.reply_and_end(text, calls, Ending::Complete);
    }

    pub fn reply_and_end(mut self, text: &str, calls: &[(String, &str, String)], ending: Ending) {
        let events = replies::events(&self, text, calls, ending);
        self.begin(&events);
        // Under Wine, a child that was started meanwhile holds the socket too.
        let _ = self.stream.shutdown(std::net::Shutdown::Write);
    }

    /// Starts the stream, which ends when the request is dropped.
    pub fn begin(&mut self, events: &[Value]) {
        let _ = self.stream.write_all(
            b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\n",
        );
        self.go_on(events);
    }

    pub fn go_on(&mut self, events: &[Value]) {
        let _ = self.stream.write_all(
            events
                .iter()
                .map(|event| format!("data: {event}\n\n"))
                .collect::<String>()
                .as_bytes(),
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

pub fn respond(mut stream: &TcpStream, status: u16, headers: &str, body: &Value) {
    let body = body.to_string();
    let _ = write!(
        stream,
        "HTTP/1.1 {status} Status\r\n{headers}content-type: application/json\r\n\
         connection: close\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    );
}

/// `None` for what the server has answered by itself.
fn receive(
    stream: TcpStream,
    refusals: &Mutex<Vec<String>>,
    loaded: &mut Vec<String>,
) -> Option<Result<Request, String>> {
    stream.set_nodelay(true).ok()?;
    let mut reader = BufReader::new(&stream);
    let head = reader
        .by_ref()
        .lines()
        .map_while(Result::ok)
        .take_while(|line| !line.is_empty())
        .collect::<Vec<_>>()
        .join("\n");
    let length = head
        .lines()
        .find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    reader.read_exact(&mut body).ok()?;
    let arrived = Instant::now();
    let bytes = body.len();
    let body: Value = serde_json::from_slice(&body).unwrap_or_default();

    let path = head.split([' ', '?']).nth(1)?;
    let server = Server::at(path);
    let api = match path.rsplit('/').next()? {
        "completions" => Api::Chat,
        "responses" => Api::Responses,
        "messages" => Api::Messages,
        _ => {
            let plain = || json!({"data": [{"id": "listed-first"}, {"id": "listed-second"}]});
            match server.map_or_else(
                || Some(plain()),
                |server| server.describe(path, &body, loaded),
            ) {
                Some(answer) => respond(&stream, 200, "", &answer),
                None => respond(&stream, 404, "", &json!({"error": "not found"})),
            }
            return None;
        }
    };
    if let Some(Err(Refusal { status, body })) = server.map(|server| server.check(&head, &body)) {
        refusals.lock().unwrap().push(body.to_string());
        respond(&stream, status, "", &body);
        return None;
    }
    let read = history::read(api, &body).map_err(|fault| format!("{fault}\n{body}"));
    Some(read.map(|(system, items)| Request {
        arrived,
        bytes,
        api,
        server,
        head,
        body,
        system,
        items,
        stream,
    }))
}
