//! `perch tour`: the real product in a scratch folder, with a scripted model on loopback.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Setting, interactive, say};
use crate::client::{self, keepers};
use crate::config::Paths;
use crate::os::lock;
use crate::protocol::host::Op;
use crate::store::{Conversation, Filter, Store};
use crate::tui::{self, Leaving, Opening};

const SCRIPT: &str = include_str!("../../assets/tour.toml");
const WORDS: &str = "Typed by the agent. Your turn:";
const MAX_REQUEST_BYTES: u64 = 16 << 20;

#[derive(Deserialize)]
struct Script {
    turns: Vec<Turn>,
}

#[derive(Deserialize)]
struct Turn {
    replies: Vec<Reply>,
}

#[derive(Deserialize, Default, Clone)]
#[serde(default)]
struct Reply {
    text: String,
    tool: Option<String>,
    arguments: String,
}

pub fn run() -> Result<()> {
    // Not in /tmp, all of which a sandboxed command may write.
    let scratch = tempfile::Builder::new()
        .prefix("perch-tour-")
        .tempdir_in("/var/tmp")
        .context("can't make a scratch folder in /var/tmp")?;
    let (root, listener) = (
        scratch.path().canonicalize()?,
        TcpListener::bind("127.0.0.1:0")?,
    );
    ["tour", "outside", "private"]
        .iter()
        .try_for_each(|name| fs::create_dir(root.join(name)))?;
    fs::write(root.join("private/key.txt"), "not a real key\n")?;
    let paths = Paths::prepare_under(Some(root.join("perch")))?;
    let settings = format!(
        "model = \"scripted-tour\"\nsandbox.deny_read = [\"../private\"]\nproviders.tour.base_url = \"http://{}\"\n",
        listener.local_addr()?
    );
    fs::write(paths.config_file(), settings)?;
    let script: Script = toml::from_str(&with_editor(SCRIPT))?;
    let is_over = Arc::new(AtomicBool::new(false));
    let is_over_for_server = Arc::clone(&is_over);
    std::thread::spawn(move || serve(&listener, &script, &is_over_for_server));
    let setting = Setting {
        store: Store::open(&paths.database())?,
        paths,
        dir: None,
        overrides: Vec::new(),
    };
    let conversation = setting.store.create_conversation(&root.join("tour"), &[])?;
    let walked = walk(&setting, &conversation);
    is_over.store(true, Ordering::SeqCst);
    tidy_up(&setting)?;
    walked?;
    let _ = say(
        "That was the tour. Its sessions are stopped and its folder is gone. Run `perch` in a project of yours.",
    );
    Ok(())
}

fn walk(setting: &Setting, conversation: &Conversation) -> Result<()> {
    let open = |opening| {
        tui::run(
            &setting.paths,
            &setting.store,
            conversation.clone(),
            Vec::new(),
            opening,
        )
    };
    let departure = open(Opening::Message("Show me around.".to_owned()))?;
    if departure.how == Leaving::Quit && !setting.store.sessions(Filter::Running)?.is_empty() {
        interactive::say_farewell(setting, &departure)?;
        say(
            "\nThe tour keeps its own state, so here Enter stands for `perch resume`. Press Enter to come back.",
        )?;
        // In raw mode Ctrl+C is a key, so the tour can still tidy up after it.
        crossterm::terminal::enable_raw_mode()?;
        let key = std::io::stdin()
            .lock()
            .fill_buf()
            .map(|bytes| bytes.first().copied());
        crossterm::terminal::disable_raw_mode()?;
        if matches!(key, Ok(Some(b'\r' | b'\n'))) {
            open(Opening::Plain)?;
        }
    }
    Ok(())
}

fn tidy_up(setting: &Setting) -> Result<()> {
    for conversation in setting.store.conversations()? {
        client::connect(&setting.paths, &conversation.id, None, false)?.send(&Op::Interrupt)?;
        let running: Vec<_> = setting
            .store
            .sessions(Filter::Running)?
            .into_iter()
            .map(|entry| entry.info.id)
            .collect();
        keepers::kill(&setting.paths, &running)?;
        let _ = lock::await_release(&setting.paths.host_lock(&conversation.id));
    }
    Ok(())
}

fn with_editor(script: &str) -> String {
    let path = std::env::var("PATH").unwrap_or_default();
    let is_installed = |program: &&str| {
        path.split(':')
            .any(|folder| Path::new(folder).join(program).is_file())
    };
    let editor = ["vim", "nvim", "vi", "nano"]
        .into_iter()
        .find(is_installed)
        .unwrap_or("tee");
    script.replace("{editor}", editor).replace(
        "{typing}",
        &format!("{}{WORDS}\\n", if editor.contains("vi") { "i" } else { "" }),
    )
}

fn serve(listener: &TcpListener, script: &Script, is_over: &AtomicBool) {
    let (mut turns, mut replies) = (script.turns.iter(), [].iter());
    for mut stream in listener.incoming().flatten() {
        let Some(last) = last_message(&stream) else {
            continue;
        };
        let text = last["content"].as_str().unwrap_or_default();
        if last["role"] == "user" && !text.ends_with("[End of note]") {
            replies = turns
                .next()
                .or(script.turns.last())
                .map_or([].iter(), |turn| turn.replies.iter());
        }
        // A message that was still queued must start nothing while the tour is tidying up.
        let reply = replies
            .next()
            .filter(|_| !is_over.load(Ordering::SeqCst))
            .cloned()
            .unwrap_or_else(|| Reply {
                text: "I saw that session end. Send me any message to go on.".to_owned(),
                ..Reply::default()
            });
        let session: String = text
            .split("session ID ")
            .nth(1)
            .unwrap_or_default()
            .chars()
            .take_while(char::is_ascii_digit)
            .collect();
        let call = reply.tool.map(|name| json!([{"function": {"name": name, "arguments": reply.arguments.replace("{session}", &session)}}]));
        let body = json!({"choices": [{"message": {"content": reply.text, "tool_calls": call}, "finish_reason": "stop"}]}).to_string();
        let _ = write!(
            stream,
            "HTTP/1.1 200 OK\r\ncontent-type: application/json\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        );
    }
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
