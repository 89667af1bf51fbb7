//! `perch exec`: one turn, with nobody to ask.

use std::fs::File;
use std::io::{IsTerminal, Read, Write};
use std::num::NonZeroU64;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, bail, ensure};
use rustix::event::{PollFd, PollFlags};
use rustix::fs::FileType;
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{Setting, remark, say, say_json};
use crate::agent::AnswerSchema;
use crate::client::{self, export, keepers, mentions};
use crate::config::Dollars;
use crate::os::channel::Channel;
use crate::os::{self, process, text_file};
use crate::protocol::event::{Event, Record, TurnOutcome};
use crate::protocol::host::{FromHost, Live, Op, Terms};
use crate::protocol::model::Message;
use crate::protocol::{SessionId, text};

const INTERRUPTED: u8 = 130;
const MAX_PROMPT_BYTES: u64 = 8 << 20;
const MAX_SCHEMA_BYTES: u64 = 256 << 10;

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
    /// Give the model what is on stdin, after the prompt
    #[arg(long)]
    stdin: bool,
    /// Fail rather than make more than this many requests to the model
    #[arg(long, value_name = "N")]
    max_steps: Option<NonZeroU64>,
    /// Fail rather than go on once the turn has cost this many US dollars
    #[arg(long, value_name = "USD", value_parser = dollars)]
    max_cost: Option<Dollars>,
    /// Fail unless the answer is JSON that fits the JSON Schema in this file
    #[arg(long, value_name = "FILE")]
    output_schema: Option<PathBuf>,
    /// Also write the answer to this file
    #[arg(short, long, value_name = "FILE")]
    output_last_message: Option<PathBuf>,
    /// Left out, or as `-`, it is read from stdin
    prompt: Vec<String>,
}

fn dollars(text: &str) -> Result<Dollars, &'static str> {
    text.trim()
        .trim_start_matches('$')
        .parse()
        .unwrap_or(f64::NAN)
        .try_into()
}

#[derive(Default)]
struct Turn {
    has_begun: bool,
    answer: String,
    sessions: Vec<SessionId>,
    outcome: Option<TurnOutcome>,
}

pub fn run(setting: &Setting, arguments: Arguments) -> Result<ExitCode> {
    let prompt = read_prompt(arguments.prompt.join(" "), arguments.stdin)?;
    let output_schema = arguments
        .output_schema
        .as_deref()
        .map(read_schema)
        .transpose()?;
    let schema = output_schema
        .clone()
        .map(AnswerSchema::new)
        .transpose()
        .context("can't use --output-schema")?;
    let terms = Terms {
        max_steps: arguments.max_steps.map(u64::from),
        max_cost: arguments.max_cost.map(|limit| limit.0),
        output_schema,
    };
    let resumed = arguments
        .resume
        .map(|id| setting.store.conversation(&id))
        .transpose()?;
    let config = match &resumed {
        Some(earlier) => earlier.config(&setting.paths, &setting.overrides)?,
        None => setting.config()?,
    };
    config.endpoint(&setting.paths)?;
    // Opened now, as `>` would: a command of the turn could put a link in its place.
    let create =
        |path: &Path| File::create(path).with_context(|| format!("can't write {}", path.display()));
    let answer_file = arguments
        .output_last_message
        .as_deref()
        .map(create)
        .transpose()?;
    let reconfigure = (resumed.is_some() && !setting.overrides.is_empty()).then(|| Op::Configure {
        overrides: setting.overrides.clone(),
    });
    let conversation = resumed.map_or_else(|| setting.new_conversation(), Ok)?;
    let mut message = mentions::message(prompt.words, &setting.paths, &conversation.workspace)?;
    message.text += &prompt.attached;
    let signals = process::signal_pipe(&[Signal::INT, Signal::TERM, Signal::HUP])?;
    let mut host = client::connect(&setting.paths, &conversation.id, None, false)?;
    reconfigure
        .into_iter()
        .chain([Op::Terms(terms), Op::Submit(message.clone())])
        .try_for_each(|op| host.send(&op))?;
    let mut turn = Turn::default();
    if arguments.json {
        let _ = say_json(
            &json!({"type": "conversation", "id": conversation.id, "workspace": conversation.workspace}),
        );
    }
    while turn.outcome.is_none() && host.is_open() {
        os::poll(
            &mut [
                PollFd::new(&host, PollFlags::IN),
                PollFd::new(&signals, PollFlags::IN),
            ],
            None,
        )?;
        if process::drain(signals.as_fd()) {
            host.post(&Op::Interrupt);
        }
        host.fill();
        turn.take_from(&mut host, &message, arguments.json);
    }
    if !arguments.keep {
        keepers::kill(&setting.paths, &turn.sessions)?;
    }
    match turn
        .outcome
        .context("the conversation's host stopped during the turn")?
    {
        TurnOutcome::Completed => {}
        TurnOutcome::Interrupted => return Ok(ExitCode::from(INTERRUPTED)),
        TurnOutcome::Failed { error, .. } => {
            bail!(
                "{error} (the message is kept: perch resume {})",
                conversation.id
            )
        }
    }
    let answer = schema.map_or(Ok(turn.answer.trim()), |schema| schema.read(&turn.answer));
    let answer =
        answer.map_err(|faults| anyhow!("the answer does not fit the output schema: {faults}"))?;
    if let Some(mut file) = answer_file {
        writeln!(file, "{answer}").context("can't write the answer to its file")?;
    }
    match answer {
        _ if arguments.json || answer.is_empty() => {}
        _ if std::io::stdout().is_terminal() => say(answer)?,
        _ => writeln!(std::io::stdout(), "{answer}")?,
    }
    Ok(ExitCode::SUCCESS)
}

struct Prompt {
    words: String,
    /// Data from stdin, in which an `@` names no file.
    attached: String,
}

fn read_prompt(given: String, wants_stdin: bool) -> Result<Prompt> {
    let (words, attached) =
        if given == "-" || (given.is_empty() && (wants_stdin || !std::io::stdin().is_terminal())) {
            (read_stdin()?, String::new())
        } else if wants_stdin {
            (
                given,
                format!(
                    "\n\nFrom standard input:\n{}",
                    export::fenced("", &read_stdin()?).trim_end()
                ),
            )
        } else {
            // It is not even looked at: the rest of a `while read` loop's input may be there.
            let kind = rustix::fs::fstat(std::io::stdin())
                .map(|stat| FileType::from_raw_mode(stat.st_mode));
            if matches!(
                kind,
                Ok(FileType::Fifo | FileType::RegularFile | FileType::Socket)
            ) {
                remark("perch: stdin is left unread; add --stdin to give it to the model");
            }
            (given, String::new())
        };
    ensure!(
        !words.trim().is_empty(),
        "the prompt is empty; give it as an argument, or on stdin"
    );
    Ok(Prompt {
        words: words.trim_end().to_owned(),
        attached,
    })
}

fn read_stdin() -> Result<String> {
    let mut bytes = Vec::new();
    std::io::stdin()
        .take(MAX_PROMPT_BYTES + 1)
        .read_to_end(&mut bytes)?;
    ensure!(
        bytes.len() as u64 <= MAX_PROMPT_BYTES,
        "the prompt is larger than the limit of 8 MiB; save it to a file, and name that"
    );
    Ok(text_file::decode(&bytes)
        .context("the prompt on stdin is not text")?
        .replace("\r\n", "\n"))
}

fn read_schema(file: &Path) -> Result<Value> {
    let text = text_file::read(file, MAX_SCHEMA_BYTES)
        .with_context(|| format!("can't read {}", file.display()))?;
    serde_json::from_str(&text).with_context(|| format!("{} is not JSON", file.display()))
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
                    self.has_begun |=
                        matches!(&record.event, Event::UserMessage(sent) if sent == message);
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
                let output: String =
                    text::last_lines(report.output.as_deref().unwrap_or_default(), 5)
                        .lines()
                        .map(|line| format!("  {line}\n"))
                        .collect();
                format!(
                    "{output}  [session {session}: {}]",
                    report.exit.map_or(report.state.to_string(), |exit| format!(
                        "exit {}",
                        exit.code()
                    ))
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
