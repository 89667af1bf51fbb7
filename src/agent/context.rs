//! `/context`: what fills the model's window, and what is known of the model.

use std::collections::BTreeMap;
use std::fmt::Write;

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::history::{self, History};
use super::repair::Repairs;
use super::step::{TIGHT_SHARE, tool_bytes};
use super::{Agent, Worker};
use crate::config::Reasoning;
use crate::protocol::event::{Event, Record};
use crate::protocol::text::{count, dollars};
use crate::provider::{Item, Model};
use crate::tools::MCP_PREFIX;

impl Agent {
    pub async fn describe_context(&self) -> Result<String> {
        let (brain, cancel) = (self.brain()?, CancellationToken::new());
        let model = self.learn_model(&brain).await?;
        let preamble = self
            .preamble(&Worker {
                id: None,
                tools: &self.tools,
                cancel: &cancel,
            })
            .await?;
        let records = self.journal.records();
        let omissions = Repairs::default().omissions(&records, None, model);
        let mut parts: Vec<(String, usize)> = preamble
            .sections
            .iter()
            .map(|section| (section.name.clone(), section.text.len()))
            .collect();
        let mut tools: BTreeMap<Option<&str>, Vec<usize>> = BTreeMap::new();
        for tool in preamble
            .tools
            .iter()
            .filter(|tool| !omissions.has_tool(&tool.name))
        {
            let server = tool
                .name
                .strip_prefix(MCP_PREFIX)
                .and_then(|name| name.split("__").next());
            tools.entry(server).or_default().push(tool_bytes(tool));
        }
        for (server, sizes) in tools {
            let owner = server.map_or("perch".to_owned(), |server| {
                format!("the MCP server {server}")
            });
            parts.push((
                format!("{} of {owner}", count(sizes.len(), "tool")),
                sizes.iter().sum(),
            ));
        }
        parts.extend(history_parts(&History::without(&records, None, &omissions)));
        let (used, window) = (
            brain.tokens(parts.iter().map(|(_, bytes)| bytes).sum()),
            brain.context_window(),
        );
        let mut text = format!(
            "About {used} of {window} tokens ({}%). Room is made at {:.0}%.\n",
            used * 100 / window.max(1),
            TIGHT_SHARE * 100.0
        );
        for (name, bytes) in parts.iter().filter(|(_, bytes)| *bytes > 0) {
            writeln!(text, "{:>8}  {name}", brain.tokens(*bytes))?;
        }
        Ok(text + &describe_model(model) + &describe_spending(&records))
    }
}

fn history_parts(history: &History) -> [(String, usize); 3] {
    let mut parts = [
        "Your messages, and perch's notes",
        "The model's replies",
        "Tool results",
    ]
    .map(|name| (name.to_owned(), 0));
    for item in &history.items {
        let part = match item {
            Item::User(_) => 0,
            Item::Assistant(_) => 1,
            Item::Result(_) => 2,
        };
        parts[part].1 += history::bytes(item);
    }
    parts
}

fn describe_model(Model { name, facts, .. }: &Model) -> String {
    let known = [
        facts
            .context_window
            .is_none()
            .then(|| "its window is a guess".to_owned()),
        facts
            .max_output_tokens
            .map(|limit| format!("writes up to {limit} tokens")),
        facts.vision.map(|sees| {
            if sees {
                "sees images"
            } else {
                "sees no images"
            }
            .to_owned()
        }),
        facts.reasoning.map(|kind| {
            if kind == Reasoning::None {
                "does not reason"
            } else {
                "reasons"
            }
            .to_owned()
        }),
        Some(match facts.price {
            Some(price) => format!(
                "${} in and ${} out for a million tokens",
                rounded(price.input.0),
                rounded(price.output.0)
            ),
            None => "price not known".to_owned(),
        }),
    ];
    format!(
        "{name}: {}.",
        known.into_iter().flatten().collect::<Vec<_>>().join("; ")
    )
}

/// A price for one token, times a million, has a long tail.
fn rounded(price: f64) -> f64 {
    (price * 1e4).round() / 1e4
}

fn describe_spending(records: &[Record]) -> String {
    let all = || {
        records.iter().filter_map(|record| {
            if let Event::Usage(usage) = &record.event {
                Some(usage)
            } else {
                None
            }
        })
    };
    let input = all().fold(0, |sum: u64, usage| sum.saturating_add(usage.input_tokens));
    let cached = all().fold(0, |sum: u64, usage| sum.saturating_add(usage.cached_tokens));
    let cost = all()
        .filter_map(|usage| usage.cost_usd)
        .reduce(|sum, cost| sum + cost);
    let cost = cost
        .map(|cost| format!(", for {}", dollars(cost)))
        .unwrap_or_default();
    match cached.saturating_mul(100).checked_div(input) {
        Some(share) => {
            format!(
                "\nSo far {}{cost}; {share}% of their input was cached.",
                count(all().count(), "request")
            )
        }
        None => String::new(),
    }
}
