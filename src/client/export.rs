//! A conversation as a document.

use crate::protocol::AgentId;
use crate::protocol::event::{Event, Record, TurnOutcome};
use crate::protocol::model::{PlanStep, Reply, StepStatus};
use crate::protocol::text::fenced;
use crate::protocol::text::{json, visible};

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Markdown,
    Jsonl,
}

pub fn export(records: &[Record], format: Format) -> String {
    let entry = |record: &Record| match format {
        Format::Jsonl => json(record).map(|line| line + "\n").unwrap_or_default(),
        Format::Markdown => visible(&markdown(record)),
    };
    records.iter().map(entry).collect()
}

fn markdown(Record { event, agent, .. }: &Record) -> String {
    match event {
        Event::UserMessage(message) => match agent {
            Some(id) => format!("## Task for sub-agent {id}\n\n{}\n\n", message.text),
            None => format!("## You\n\n{}\n\n", message.text),
        },
        Event::Assistant(reply) => reply_of(*agent, reply),
        Event::ToolResult(result) => fenced("text", &result.text),
        Event::SessionStarted {
            session,
            call_id: None,
        } => format!("## You ran\n\n{}", fenced("sh", &session.command)),
        Event::SessionReport { report, .. } => match &report.output {
            Some(output) if report.call_id.is_none() => fenced("text", output),
            _ => String::new(),
        },
        Event::FileChanged { diff, .. } => fenced("diff", diff),
        Event::Receipt { receipt, .. } => quoted(&receipt.lines().join("\n")),
        Event::ApprovalRequested { card } => quoted(&card.question.title),
        Event::ApprovalSettled { verdict, .. } => quoted(&verdict.to_string()),
        Event::Plan { steps } => checklist(steps),
        Event::Notice { text, .. } => quoted(text),
        Event::TurnEnded { outcome } => match outcome {
            TurnOutcome::Completed => String::new(),
            TurnOutcome::Interrupted => quoted("Interrupted."),
            TurnOutcome::Failed { error, .. } => quoted(error),
        },
        _ => String::new(),
    }
}

fn reply_of(agent: Option<AgentId>, reply: &Reply) -> String {
    let mut text = match (reply.text.trim(), agent) {
        ("", _) => String::new(),
        (words, Some(id)) => format!("### Sub-agent {id}\n\n{words}\n\n"),
        (words, None) => format!("### perch\n\n{words}\n\n"),
    };
    for call in &reply.calls {
        text += &format!("`{}`\n\n{}", call.name, fenced("json", &call.arguments));
    }
    text
}

fn checklist(steps: &[PlanStep]) -> String {
    let mut list = String::new();
    for PlanStep { step, status } in steps {
        let mark = match status {
            StepStatus::Completed => 'x',
            StepStatus::Pending | StepStatus::InProgress => ' ',
        };
        list += &format!("- [{mark}] {step}\n");
    }
    list + "\n"
}

fn quoted(text: &str) -> String {
    let lines = text.lines().map(|line| format!("> {line}  \n"));
    lines.collect::<String>() + "\n"
}
