//! `perch tour`: the real product in a scratch folder, with a scripted model on loopback.

use std::fs;
use std::io::BufRead;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Result, ensure};
use serde::Deserialize;

use super::scripted::{self, Heard};
use super::{Setting, interactive, say};
use crate::os::{self, terminal};
use crate::protocol::Workspace;
use crate::store::{Conversation, Filter};
use crate::tui::{self, Leaving, Opening};

const SCRIPT: &str = include_str!("../../assets/tour.toml");
const WORDS: &str = "Typed by the agent. Your turn:";
const UNSCRIPTED: &str = "I saw that session end. Send me any message to go on.";
const MAKE_REPOSITORY: &str = "git init && git add . && \
    git -c user.name=tour -c user.email=tour@example.org commit -m 'A month of work'";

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
    ensure!(
        !os::IS_WINDOWS,
        "the tour is written for a Unix shell; here, `perch doctor --self-test` shows what works"
    );
    let scratch = scripted::scratch_folder("tour")?;
    let root = os::canonical(scratch.path())?;
    let is_over = Arc::new(AtomicBool::new(false));
    let setting = prepare(&root, &start_model(Arc::clone(&is_over))?)?;

    let conversation = setting
        .store
        .create_conversation(&Workspace::Local(root.join("tour")), &[])?;
    let walked = walk(&setting, &conversation);
    is_over.store(true, Ordering::SeqCst);
    scripted::tidy_up(&setting)?;
    walked?;

    let _ = say(
        "That was the tour. Its sessions are stopped and its folder is gone. \
         Run `perch` in a project of yours.",
    );
    Ok(())
}

/// Makes the tour's folders, its settings and its state.
fn prepare(root: &Path, model: &str) -> Result<Setting> {
    for name in ["tour", "outside", "private"] {
        fs::create_dir(root.join(name))?;
    }
    fs::write(root.join("private/key.txt"), "not a real key\n")?;
    make_project(&root.join("tour"))?;

    scripted::setting(
        root,
        &format!("{model}sandbox.deny_read = [\"../private\"]\n"),
    )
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
        terminal::enable_raw_mode()?;
        let key = std::io::stdin()
            .lock()
            .fill_buf()
            .map(|bytes| bytes.first().copied());
        terminal::disable_raw_mode()?;
        if matches!(key, Ok(Some(b'\r' | b'\n'))) {
            open(Opening::Plain)?;
        }
    }
    Ok(())
}

fn with_editor(script: &str) -> String {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let is_installed =
        |program: &&str| std::env::split_paths(&path).any(|folder| folder.join(program).is_file());
    let editor = ["vim", "nvim", "vi", "nano"]
        .into_iter()
        .find(is_installed)
        .unwrap_or("tee");
    script.replace("{editor}", editor).replace(
        "{typing}",
        &format!("{}{WORDS}\\n", if editor.contains("vi") { "i" } else { "" }),
    )
}

/// Gives the settings that lead to it.
fn start_model(is_over: Arc<AtomicBool>) -> Result<String> {
    let Script { turns } = toml::from_str(&with_editor(SCRIPT))?;
    let mut turn: Option<usize> = None;
    let mut step = 0;
    Ok(scripted::start("tour", move |heard| {
        let session = match heard {
            Heard::Person => {
                (turn, step) = (Some(turn.map_or(0, |turn| turn + 1)), 0);
                String::new()
            }
            Heard::Other(result) => scripted::session_named_in(result),
        };
        let turn = turn.and_then(|turn| turns.get(turn).or(turns.last()));
        let reply = turn.and_then(|turn| turn.replies.get(step));
        step += 1;

        // A message that was still queued must start nothing while the tour is tidying up.
        let Some(reply) = reply.filter(|_| !is_over.load(Ordering::SeqCst)) else {
            return scripted::message(UNSCRIPTED, None);
        };
        let arguments = reply.arguments.replace("{session}", &session);
        scripted::message(&reply.text, reply.tool.as_deref().zip(Some(&arguments)))
    })?)
}
