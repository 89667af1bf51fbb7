//! `perch tour`: the real product in a scratch folder, with a scripted model on loopback.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Setting, interactive, say};
use crate::client::{Connection, Role, keepers};
use crate::config::Paths;
use crate::os::lock;
use crate::protocol::Workspace;
use crate::protocol::host::Op;
use crate::store::{Conversation, Filter, Store};
use crate::tui::{self, Leaving, Opening};

const SCRIPT: &str = include_str!("../../assets/tour.toml");
const WORDS: &str = "Typed by the agent. Your turn:";
const UNSCRIPTED: &str = "I saw that session end. Send me any message to go on.";
const MAKE_REPOSITORY: &str = "git init && git add . && \
    git -c user.name=tour -c user.email=tour@example.org commit -m 'A month of work'";
const MAX_REQUEST_BYTES: u64 = 16 << 20;

#[derive(Deserialize)]
struct Script {
    turns: Vec<Turn>,
}

#[derive(Deserialize)]
struct Turn {
    replies: Vec<Reply>,
}

#[derive(Deserialize, Default)]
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
    let root = scratch.path().canonicalize()?;
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let setting = prepare(&root, listener.local_addr()?)?;

    let script: Script = toml::from_str(&with_editor(SCRIPT))?;
    let is_over = Arc::new(AtomicBool::new(false));
    let is_over_for_server = Arc::clone(&is_over);
    std::thread::spawn(move || serve(&listener, &script, &is_over_for_server));

    let conversation = setting
        .store
        .create_conversation(&Workspace::Local(root.join("tour")), &[])?;
    let walked = walk(&setting, &conversation);
    is_over.store(true, Ordering::SeqCst);
    tidy_up(&setting)?;
    walked?;

    let _ = say(
        "That was the tour. Its sessions are stopped and its folder is gone. \
         Run `perch` in a project of yours.",
    );
    Ok(())
}

/// Makes the tour's folders, its settings and its state.
fn prepare(root: &Path, server: SocketAddr) -> Result<Setting> {
    for name in ["tour", "outside", "private"] {
        fs::create_dir(root.join(name))?;
    }
    fs::write(root.join("private/key.txt"), "not a real key\n")?;
    make_project(&root.join("tour"))?;

    let paths = Paths::prepare_under(Some(root.join("perch")))?;
    let settings = format!(
        "model = \"scripted-tour\"\n\
         sandbox.deny_read = [\"../private\"]\n\
         providers.tour.base_url = \"http://{server}\"\n"
    );
    fs::write(paths.config_file(), settings)?;
    Ok(Setting {
        store: Store::open(&paths.database())?,
        paths,
        dir: None,
        overrides: Vec::new(),
        worktree: None,
    })
}

/// Something to lose. Without git it is a plain folder.
fn make_project(folder: &Path) -> Result<()> {
    fs::write(folder.join("README.md"), "# A month of work\n")?;
    fs::write(folder.join(".gitignore"), ".env\n")?;
    fs::write(folder.join(".env"), "TOKEN=not-a-real-one\n")?;
    // The person's own GIT_DIR, hooks and signing have no say here.
    let _ = Command::new("sh")
        .args(["-c", MAKE_REPOSITORY])
        .current_dir(folder)
        .env_clear()
        .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
        .env("GIT_CONFIG_NOSYSTEM", "1")
        .output();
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
            "\nThe tour keeps its own state, so here Enter stands for `perch resume`. \
             Press Enter to come back.",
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
        Connection::open(&setting.paths, &conversation.id, None, Role::Person)?.send(Op::Interrupt);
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
    let mut turns = script.turns.iter();
    let mut replies = [].iter();
    for stream in listener.incoming().flatten() {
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
        let reply = replies.next().filter(|_| !is_over.load(Ordering::SeqCst));
        let message = match reply {
            Some(reply) => reply.as_message(&session_named_in(text)),
            None => json!({"content": UNSCRIPTED}),
        };
        let _ = respond(stream, &message);
    }
}

fn session_named_in(result: &str) -> String {
    let rest = result.split("session ID ").nth(1).unwrap_or_default();
    rest.chars().take_while(char::is_ascii_digit).collect()
}

impl Reply {
    fn as_message(&self, session: &str) -> Value {
        let arguments = self.arguments.replace("{session}", session);
        let call = |name| json!([{"function": {"name": name, "arguments": arguments}}]);
        json!({"content": self.text, "tool_calls": self.tool.as_ref().map(call)})
    }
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
