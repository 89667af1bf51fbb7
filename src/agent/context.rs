//! `/context`: what fills the model's window, and what is known of the model.

use std::collections::BTreeMap;
use std::rc::Rc;

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::commands;
use super::history::{self, History};
use super::instructions::heading;
use super::repair::Repairs;
use super::shared::Shared;
use super::step::{Request, TIGHT_SHARE};
use super::worker::Worker;
use crate::config::Reasoning;
use crate::protocol::text::count;
use crate::provider::{Item, Model, ToolSpec};
use crate::store::{Follower, Journal};
use crate::tools::MCP_PREFIX;

/// A name, and the bytes under it.
type Part = (String, usize);

pub async fn describe(shared: &Rc<Shared>) -> Result<String> {
    let model = shared.model()?;
    let history = read_history(shared.journal()).await?;
    let tools = shared.new_toolbox();
    let cancel = CancellationToken::new();
    let worker = Worker::new(shared, &history, &tools, &cancel);
    let request = worker.prepare(&model, &Repairs::default()).await?;

    let window = model.window();
    let used = window.tokens_in(request.bytes);
    let mut text = format!(
        "About {used} of {} tokens ({}%). Room is made at {:.0}%.\n",
        window.tokens(),
        used * 100 / window.tokens().max(1),
        TIGHT_SHARE * 100.0
    );
    for (name, bytes) in parts(&request) {
        if bytes > 0 {
            text += &format!("{:>8}  {name}\n", window.tokens_in(bytes));
        }
    }
    let spending = shared.memory().spending().describe();
    let spending = spending.map_or(String::new(), |spending| format!("\n{spending}"));
    let guidance = describe_guidance(shared, &history).await?;
    Ok(text + &describe_model(request.model) + &spending + &guidance)
}

/// What the sections of the request don't show.
async fn describe_guidance(shared: &Shared, history: &History) -> Result<String> {
    let loaded = shared.instructions().loaded(shared).await?;
    let commands = commands::list(shared).await?;
    let settings = shared.orchestrator().settings();
    let machine = settings.machine_info().await?;

    let mut documents = loaded.scoped.clone();
    documents.extend(loaded.by_folder.borrow().values().flatten().cloned());
    let documents = BTreeMap::from_iter(documents.iter().map(|one| (&one.file, &one.scope)));
    let (mut arrived, mut waiting) = (Vec::new(), Vec::new());
    for (file, scope) in documents {
        match scope {
            _ if history.has_noted(&heading(file)) => arrived.push(file.display().to_string()),
            Some(scope) => waiting.push(format!(
                "{}, for {}",
                file.display(),
                scope.patterns.join(" ")
            )),
            None => {}
        }
    }

    let in_a_row =
        |names: Vec<String>| Vec::from_iter((!names.is_empty()).then(|| names.join(" ")));
    let passed_over = shared.instructions().passed_over();
    let lists = [
        ("Given since a folder or a file was touched", arrived),
        ("Given once such a file is touched", waiting),
        (
            "Skills for the model",
            in_a_row(machine.skills.iter().map(|one| one.name.clone()).collect()),
        ),
        (
            "Agents",
            in_a_row(loaded.agents.iter().map(|one| one.name.clone()).collect()),
        ),
        (
            "Commands",
            in_a_row(
                commands
                    .iter()
                    .map(|one| format!("/{}", one.name))
                    .collect(),
            ),
        ),
        (
            "Passed over",
            passed_over.iter().map(ToString::to_string).collect(),
        ),
    ];
    let mut text = String::new();
    for (title, lines) in lists.into_iter().filter(|(_, lines)| !lines.is_empty()) {
        text += &format!("\n{title}:\n  {}", lines.join("\n  "));
    }
    Ok(text)
}

/// The agent's task owns its history, and may be in the middle of a turn.
async fn read_history(journal: &Journal) -> Result<History> {
    let history = History::new(None);
    let mut page = journal.records_after(0)?;
    while let Some(last) = page.last() {
        for record in &page {
            history.follow(record);
        }
        tokio::task::yield_now().await;
        page = journal.records_after(last.seq)?;
    }
    Ok(history)
}

fn parts(request: &Request) -> Vec<Part> {
    let mut parts = Vec::new();
    for section in &request.preamble.sections {
        parts.push((section.name.clone(), section.text.len()));
    }
    parts.extend(tool_parts(&request.preamble.tools));
    parts.extend(history_parts(&request.items));
    parts
}

fn tool_parts(tools: &[ToolSpec]) -> Vec<Part> {
    let mut by_server: BTreeMap<Option<&str>, Vec<usize>> = BTreeMap::new();
    for tool in tools {
        let name = tool.name.strip_prefix(MCP_PREFIX);
        let server = name.and_then(|name| name.split("__").next());
        by_server.entry(server).or_default().push(tool.bytes());
    }

    let mut parts = Vec::new();
    for (server, sizes) in by_server {
        let tools = count(sizes.len(), "tool");
        let name = match server {
            Some(server) => format!("{tools} of the MCP server {server}"),
            None => format!("{tools} of perch"),
        };
        parts.push((name, sizes.iter().sum()));
    }
    parts
}

fn history_parts(items: &[Item]) -> [Part; 3] {
    let part = |name: &str, belongs: fn(&&Item) -> bool| {
        let bytes = items.iter().filter(belongs).map(history::bytes).sum();
        (name.to_owned(), bytes)
    };
    [
        part("Your messages, and perch's notes", |item| {
            matches!(item, Item::User(_))
        }),
        part("The model's replies", |item| {
            matches!(item, Item::Assistant(_))
        }),
        part("Tool results", |item| matches!(item, Item::Result(_))),
    ]
}

fn describe_model(Model { name, facts, .. }: &Model) -> String {
    let mut known = Vec::new();
    if facts.context_window.is_none() {
        known.push("its window is a guess".to_owned());
    }
    if let Some(limit) = facts.max_output_tokens {
        known.push(format!("writes up to {limit} tokens"));
    }
    match facts.vision {
        Some(true) => known.push("sees images".to_owned()),
        Some(false) => known.push("sees no images".to_owned()),
        None => {}
    }
    match facts.reasoning {
        Some(Reasoning::None) => known.push("does not reason".to_owned()),
        Some(_) => known.push("reasons".to_owned()),
        None => {}
    }
    known.push(match facts.price {
        Some(price) => format!(
            "${} in and ${} out for a million tokens",
            rounded(price.input.0),
            rounded(price.output.0)
        ),
        None => "price not known".to_owned(),
    });
    format!("{name}: {}.", known.join("; "))
}

/// A price for one token, times a million, has a long tail.
fn rounded(price: f64) -> f64 {
    (price * 1e4).round() / 1e4
}
