//! `perch exec`: one turn, with nobody to ask.

use std::io::{IsTerminal, Read, Write};
use std::os::fd::AsFd;
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use rustix::event::{PollFd, PollFlags};
use rustix::process::Signal;
use serde_json::json;

use super::{Setting, remark, say, say_json};
use crate::client::{self, keepers, mentions};
use crate::os::channel::Channel;
use crate::os::{self, process, text_file};
use crate::protocol::event::{Event, FromHost, Live, Op, Record, TurnOutcome};
use crate::protocol::model::Message;
use crate::protocol::{SessionId, text};

const INTERRUPTED: u8 = 130;
const MAX_PROMPT_BYTES: u64 = 8 << 20;

#[derive(clap::Args)]
pub struct Arguments {
    /// Print the events as JSON Lines, in place of the answer
    #[arg(long)]
    json: bool,
    /// Leave the turn's sessions running
    #[arg(long)]
    keep: bool,
    /// Go on with this conversation
    #[arg(long, value_name = "ID")]
    resume: Option<String>,
    /// Left out, or as `-`, it is read from stdin
    prompt: Vec<String>,
}

#[derive(Default)]
struct Turn {
    has_begun: bool,
    answer: String,
    sessions: Vec<SessionId>,
    outcome: Option<TurnOutcome>,
}

pub fn run(setting: &Setting, arguments: Arguments) -> Result<ExitCode> {
    let prompt = read_prompt(arguments.prompt.join(" "))?;
    let resumed = arguments.resume.map(|id| setting.store.conversation(&id)).transpose()?;
    let config = match &resumed {
        Some(earlier) => earlier.config(&setting.paths, &setting.overrides)?,
        None => setting.config()?,
    };
    config.endpoint(&setting.paths)?;
    let reconfigure = (resumed.is_some() && !setting.overrides.is_empty())
        .then(|| Op::Configure { overrides: setting.overrides.clone() });
    let conversation = resumed.map_or_else(|| setting.new_conversation(), Ok)?;
    let message = mentions::message(prompt, &setting.paths, &conversation.workspace)?;
    let signals = process::signal_pipe(&[Signal::INT, Signal::TERM, Signal::HUP])?;
    let mut host = client::connect(&setting.paths, &conversation.id, None, false)?;
    reconfigure.into_iter().chain([Op::Submit(message.clone())]).try_for_each(|op| host.send(&op))?;
    let mut turn = Turn::default();
    if arguments.json {
        let _ = say_json(
            &json!({"type": "conversation", "id": conversation.id, "workspace": conversation.workspace}),
        );
    }
    while turn.outcome.is_none() && host.is_open() {
        os::poll(&mut [PollFd::new(&host, PollFlags::IN), PollFd::new(&signals, PollFlags::IN)], None)?;
        if process::drain(signals.as_fd()) {
            host.post(&Op::Interrupt);
        }
        host.fill();
        turn.take_from(&mut host, &message, arguments.json);
    }
    if !arguments.keep {
        keepers::kill(&setting.paths, &turn.sessions)?;
    }
    match turn.outcome.context("the conversation's host stopped during the turn")? {
        TurnOutcome::Completed if arguments.json || turn.answer.is_empty() => {}
        TurnOutcome::Completed if std::io::stdout().is_terminal() => say(turn.answer.trim())?,
        TurnOutcome::Completed => writeln!(std::io::stdout(), "{}", turn.answer.trim())?,
        TurnOutcome::Interrupted => return Ok(ExitCode::from(INTERRUPTED)),
        TurnOutcome::Failed { error } => {
            bail!("{error} (the message is kept: perch resume {})", conversation.id)
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn read_prompt(given: String) -> Result<String> {
    let prompt = if given == "-" || (given.is_empty() && !std::io::stdin().is_terminal()) {
        let mut bytes = Vec::new();
        std::io::stdin().take(MAX_PROMPT_BYTES + 1).read_to_end(&mut bytes)?;
        ensure!(
            bytes.len() as u64 <= MAX_PROMPT_BYTES,
            "the prompt is larger than the limit of 8 MiB; save it to a file, and name that"
        );
        text_file::decode(&bytes).context("the prompt on stdin is not text")?.text.replace("\r\n", "\n")
    } else {
        given
    };
    ensure!(!prompt.trim().is_empty(), "the prompt is empty; give it as an argument, or on stdin");
    Ok(prompt.trim_end().to_owned())
}

impl Turn {
    fn take_from(&mut self, host: &mut Channel, message: &Message, json: bool) {
        while self.outcome.is_none()
            && let Some(next) = host.pop()
        {
            match next {
                FromHost::Live(Live::Reply { text, .. }) => remark(&text),
                FromHost::Live(_) => {}
                FromHost::Record(record) => {
                    // Another client's turn may still be running.
                    self.has_begun |= matches!(&record.event, Event::UserMessage(sent) if sent == message);
                    if self.has_begun && json && say_json(&record).is_err() {
                        host.post(&Op::Interrupt);
                    }
                    if self.has_begun {
                        self.take(record, json);
                    }
                }
            }
        }
    }

    fn take(&mut self, Record { event, agent, .. }: Record, json: bool) {
        let progress = match event {
            Event::Assistant(reply) if reply.calls.is_empty() && agent.is_none() => {
                return self.answer = reply.text;
            }
            Event::Assistant(reply) => reply.text.trim().to_owned(),
            Event::SessionStarted { session, .. } => {
                self.sessions.push(session.id);
                format!("$ {}", session.command)
            }
            Event::SessionReport { session, report } => {
                let output: String = text::last_lines(report.output.as_deref().unwrap_or_default(), 5)
                    .lines()
                    .map(|line| format!("  {line}\n"))
                    .collect();
                format!(
                    "{output}  [session {session}: {}]",
                    report.exit.map_or(report.state.to_string(), |exit| format!("exit {}", exit.code()))
                )
            }
            Event::Receipt { receipt, .. } => receipt.lines().join("\n"),
            Event::ToolResult(result) if result.failed => text::one_line(&result.text, 200),
            Event::FileChanged { path, .. } => format!("Changed {}", path.display()),
            Event::ApprovalRequested { card } => card.question.title,
            Event::ApprovalSettled { verdict, .. } => format!("  {verdict}"),
            Event::Notice { text, .. } => text,
            Event::TurnEnded { outcome } => return self.outcome = Some(outcome),
            _ => return,
        };
        if !json && !progress.is_empty() {
            remark(&progress);
        }
    }
}
