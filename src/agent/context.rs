//! `/context`: what fills the model's window, and what is known of the model.

use std::collections::BTreeMap;
use std::rc::Rc;

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::history::{self, History};
use super::memory::Total;
use super::preamble::tool_bytes;
use super::repair::Repairs;
use super::shared::Shared;
use super::step::{Request, TIGHT_SHARE};
use super::worker::Worker;
use crate::config::Reasoning;
use crate::protocol::text::{count, dollars};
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
    let spending = describe_spending(shared.memory().spending().total());
    Ok(text + &describe_model(request.model) + &spending)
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
        by_server.entry(server).or_default().push(tool_bytes(tool));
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

fn describe_spending(total: Total) -> String {
    let cached = total.cached_tokens.saturating_mul(100);
    let Some(share) = cached.checked_div(total.input_tokens) else {
        return String::new();
    };
    let requests = count(total.requests, "request");
    let cost = match total.cost_usd {
        Some(cost) => format!(", for {}", dollars(cost)),
        None => String::new(),
    };
    format!("\nSo far {requests}{cost}; {share}% of their input was cached.")
}
