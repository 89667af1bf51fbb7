//! Talking to the host for the length of one turn.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};

use super::progress;
use super::turn::{Stage, Turn};
use crate::cli::{remark, say, say_json};
use crate::client::Connection;
use crate::os::poll;
use crate::os::signal::Signals;
use crate::protocol::event::{Level, Record, TurnOutcome};
use crate::protocol::host::{Live, Op, Outcome, Response, ToClient};

/// For a turn to end once it has been interrupted.
const STOP_LIMIT: Duration = Duration::from_secs(30);

/// What goes to stdout.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Output {
    Answer,
    Events,
    /// What the host has to say, other than warnings.
    Replies,
    JsonReplies,
}

pub struct Runner {
    host: Connection,
    signals: Signals,
    output: Output,
    interrupted_at: Option<Instant>,
}

enum Next {
    Record(Box<Record>),
    Response(Response),
    Signal,
}

impl Runner {
    pub fn new(host: Connection, signals: Signals, output: Output) -> Self {
        Self {
            host,
            signals,
            output,
            interrupted_at: None,
        }
    }

    /// The message is sent only once the host has accepted all of the preparations.
    pub fn run(mut self, preparations: Vec<Op>, turn: &mut Turn) -> Result<TurnOutcome> {
        if !self.perform(preparations)? {
            return Ok(TurnOutcome::Interrupted);
        }
        self.host.send(Op::Submit(turn.message().clone()));
        self.follow(turn)
    }

    /// What the host says to `question` is the answer.
    pub fn inquire(mut self, preparations: Vec<Op>, question: Op) -> Result<ExitCode> {
        let is_prepared = self.perform(preparations)?;
        self.output = match self.output {
            Output::Events => Output::JsonReplies,
            _ => Output::Replies,
        };
        match is_prepared {
            true => self.leave_with(vec![question]),
            false => Ok(ExitCode::from(super::INTERRUPTED)),
        }
    }

    /// Returns once the host has accepted them all.
    pub fn leave_with(mut self, ops: Vec<Op>) -> Result<ExitCode> {
        match self.perform(ops)? {
            true => Ok(ExitCode::SUCCESS),
            false => Ok(ExitCode::from(super::INTERRUPTED)),
        }
    }

    /// One after the other. Gives false if a signal comes first.
    fn perform(&mut self, ops: Vec<Op>) -> Result<bool> {
        for op in ops {
            self.host.send(op);
            match self.next_response()? {
                Some(outcome) => outcome.into_result()?,
                None => return Ok(false),
            }
        }
        Ok(true)
    }

    /// `None` if a signal comes first.
    fn next_response(&mut self) -> Result<Option<Outcome>> {
        loop {
            match self.next()? {
                Next::Record(_) => {}
                Next::Response(response) => return Ok(Some(response.outcome)),
                Next::Signal => return Ok(None),
            }
        }
    }

    fn follow(&mut self, turn: &mut Turn) -> Result<TurnOutcome> {
        loop {
            match self.next()? {
                Next::Record(record) => {
                    turn.follow(&record);
                    if matches!(turn.stage(), Stage::Begun | Stage::Ended(_)) {
                        self.print(&record);
                    }
                }
                Next::Response(Response { outcome, .. }) => {
                    // The turn is someone else's, or has not begun: there is no end to wait for.
                    if outcome != Outcome::Done && self.interrupted_at.is_some() {
                        return Ok(TurnOutcome::Interrupted);
                    }
                    outcome.into_result()?;
                }
                Next::Signal => self.interrupt(),
            }

            match turn.stage() {
                Stage::Ended(outcome) => return Ok(outcome.clone()),
                Stage::TakenBack if self.interrupted_at.is_some() => {
                    return Ok(TurnOutcome::Interrupted);
                }
                Stage::TakenBack => bail!("the message was taken back before the model saw it"),
                Stage::Unrecorded | Stage::Queued | Stage::Begun => {}
            }
        }
    }

    fn print(&mut self, record: &Record) {
        match self.output {
            Output::Answer | Output::Replies => {
                if let Some(text) = progress::describe(record) {
                    remark(&text);
                }
            }
            Output::Events | Output::JsonReplies => {
                if say_json(record).is_err() {
                    self.interrupt();
                }
            }
        }
    }

    fn interrupt(&mut self) {
        if self.interrupted_at.is_none() {
            self.interrupted_at = Some(Instant::now());
            self.host.send(Op::Interrupt);
        }
    }

    /// Prints the host's remarks on the way. A turn takes as long as it takes, until it is interrupted.
    fn next(&mut self) -> Result<Next> {
        loop {
            while let Some(message) = self.host.pop() {
                match message {
                    ToClient::Record(record) => return Ok(Next::Record(Box::new(record))),
                    ToClient::Response(response) => return Ok(Next::Response(response)),
                    ToClient::Live(Live::Reply {
                        level: Level::Info,
                        text,
                    }) if self.output == Output::Replies => say(&text)?,
                    ToClient::Live(Live::Reply {
                        level: Level::Info,
                        text,
                    }) if self.output == Output::JsonReplies => {
                        say_json(&serde_json::json!({"type": "reply", "text": text}))?;
                    }
                    ToClient::Live(Live::Reply { text, .. }) => remark(&text),
                    ToClient::Live(_) => {}
                }
            }
            ensure!(
                self.host.is_open(),
                "the conversation's host stopped during the turn"
            );

            let left = self
                .interrupted_at
                .map(|asked| STOP_LIMIT.saturating_sub(asked.elapsed()));
            ensure!(
                left != Some(Duration::ZERO),
                "the turn does not stop; `perch ps` shows whether it still runs"
            );
            let sources = [self.host.channel().source(), self.signals.source()];
            poll::wait(sources.map(Some), left)?;

            self.host.transfer();
            if self.signals.take() {
                return Ok(Next::Signal);
            }
        }
    }
}
