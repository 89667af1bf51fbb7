//! A model on loopback that follows a script.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};

use serde_json::{Value, json};

const MAX_REQUEST_BYTES: u64 = 16 << 20;

/// The last message of a request.
pub enum Heard<'a> {
    Person,
    /// A tool's result, or a note from perch.
    Other(&'a str),
}

/// Starts serving, and gives the settings that lead to it.
pub fn start(
    name: &str,
    mut reply: impl FnMut(Heard) -> Value + Send + 'static,
) -> std::io::Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let address = listener.local_addr()?;
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let Some(last) = last_message(&stream) else {
                continue;
            };
            let text = last["content"].as_str().unwrap_or_default();
            let is_person = last["role"] == "user" && !text.ends_with("[End of note]");
            let heard = if is_person {
                Heard::Person
            } else {
                Heard::Other(text)
            };
            let _ = respond(stream, &reply(heard));
        }
    });
    Ok(format!(
        "model = \"scripted-{name}\"\nproviders.{name}.base_url = \"http://{address}\"\n"
    ))
}

/// `call` is a tool's name and its arguments.
pub fn message(text: &str, call: Option<(&str, &str)>) -> Value {
    let calls =
        call.map(|(name, arguments)| json!([{"function": {"name": name, "arguments": arguments}}]));
    json!({"content": text, "tool_calls": calls})
}

pub fn session_named_in(result: &str) -> String {
    let rest = result.split("session ID ").nth(1).unwrap_or_default();
    rest.chars().take_while(char::is_ascii_digit).collect()
}

fn respond(mut stream: TcpStream, message: &Value) -> std::io::Result<()> {
    let body = json!({"choices": [{"message": message, "finish_reason": "stop"}]}).to_string();
    let length = body.len();
    write!(
        stream,
        "HTTP/1.1 200 OK\r\n\
         content-type: application/json\r\n\
         connection: close\r\n\
         content-length: {length}\r\n\r\n{body}"
    )
}

fn last_message(stream: &TcpStream) -> Option<Value> {
    let mut reader = BufReader::new(stream.take(MAX_REQUEST_BYTES));
    let head: Vec<String> = reader
        .by_ref()
        .lines()
        .map_while(Result::ok)
        .take_while(|line| !line.is_empty())
        .collect();
    let length = head.iter().find_map(|line| {
        line.to_lowercase()
            .strip_prefix("content-length:")?
            .trim()
            .parse()
            .ok()
    })?;
    serde_json::from_reader::<_, Value>(reader.take(length))
        .ok()?
        .get_mut("messages")?
        .as_array_mut()?
        .pop()
}
