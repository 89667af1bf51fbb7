//! What `exec` says on stderr while the turn runs.

use crate::protocol::event::{Event, Record, Report};
use crate::protocol::{SessionId, text};

const OUTPUT_LINES: usize = 5;
const ERROR_CHARS: usize = 200;

/// `None` for an event that is not worth a line, and for the answer, which goes to stdout.
pub fn describe(record: &Record) -> Option<String> {
    let text = match &record.event {
        Event::Assistant(reply) if reply.calls.is_empty() && record.agent.is_none() => return None,
        Event::Assistant(reply) => reply.text.trim().to_owned(),
        Event::SessionStarted { session, .. } => format!("$ {}", session.command),
        Event::SessionReport { session, report } => describe_report(*session, report),
        Event::Receipt { receipt, .. } => receipt.lines().join("\n"),
        Event::ToolResult(result) if result.failed => text::one_line(&result.text, ERROR_CHARS),
        Event::FileChanged { path, .. } => format!("Changed {}", path.display()),
        Event::ApprovalRequested { card } => card.question.title.clone(),
        Event::ApprovalSettled { verdict, .. } => format!("  {verdict}"),
        Event::Notice { text, .. } => text.clone(),
        _ => return None,
    };
    (!text.is_empty()).then_some(text)
}

fn describe_report(session: SessionId, report: &Report) -> String {
    let output = report.output.as_deref().unwrap_or_default();
    let mut described = String::new();
    for line in text::last_lines(output, OUTPUT_LINES).lines() {
        described += &format!("  {line}\n");
    }

    described.extend(report.changed.as_ref().map(|line| format!("  {line}\n")));

    let state = match report.exit {
        Some(exit) => format!("exit {}", exit.code()),
        None => report.state.to_string(),
    };
    format!("{described}  [session {session}: {state}]")
}
