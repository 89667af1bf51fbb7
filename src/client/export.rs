//! A conversation as a document.

use std::fmt::Write;

use crate::protocol::event::{Event, Record, TurnOutcome};
use crate::protocol::model::StepStatus;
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
    let quoted = |text: &str| {
        text.lines()
            .fold(String::new(), |quote, line| quote + "> " + line + "  \n")
            + "\n"
    };
    match event {
        Event::UserMessage(message) => format!(
            "## {}\n\n{}\n\n",
            agent.map_or("You".to_owned(), |id| format!("Task for sub-agent {id}")),
            message.text
        ),
        Event::Assistant(reply) => {
            let speaker = agent.map_or("perch".to_owned(), |id| format!("Sub-agent {id}"));
            let mut text = if reply.text.trim().is_empty() {
                String::new()
            } else {
                format!("### {speaker}\n\n{}\n\n", reply.text.trim())
            };
            reply.calls.iter().for_each(|call| {
                _ = write!(
                    text,
                    "`{}`\n\n{}",
                    call.name,
                    fenced("json", &call.arguments)
                )
            });
            text
        }
        Event::ToolResult(result) => fenced("text", &result.text),
        Event::SessionStarted {
            session,
            call_id: None,
        } => {
            format!("## You ran\n\n{}", fenced("sh", &session.command))
        }
        Event::SessionReport { report, .. } if report.call_id.is_none() => report
            .output
            .as_deref()
            .map(|output| fenced("text", output))
            .unwrap_or_default(),
        Event::FileChanged { diff, .. } => fenced("diff", diff),
        Event::Receipt { receipt, .. } => quoted(&receipt.lines().join("\n")),
        Event::ApprovalRequested { card } => quoted(&card.question.title),
        Event::ApprovalSettled { verdict, .. } => quoted(&verdict.to_string()),
        Event::Plan { steps } => {
            steps
                .iter()
                .map(|step| {
                    format!(
                        "- [{}] {}\n",
                        if step.status == StepStatus::Completed {
                            'x'
                        } else {
                            ' '
                        },
                        step.step
                    )
                })
                .collect::<String>()
                + "\n"
        }
        Event::Notice { text, .. }
        | Event::TurnEnded {
            outcome: TurnOutcome::Failed { error: text, .. },
        } => quoted(text),
        Event::TurnEnded {
            outcome: TurnOutcome::Interrupted,
        } => quoted("Interrupted."),
        _ => String::new(),
    }
}

/// The fence is longer than any run of backticks inside it.
pub fn fenced(language: &str, text: &str) -> String {
    let fence = "`".repeat(
        text.split(|c| c != '`')
            .map(str::len)
            .max()
            .unwrap_or(0)
            .max(2)
            + 1,
    );
    format!("{fence}{language}\n{}\n{fence}\n\n", text.trim_end())
}
