//! `perch exec`: one turn, for a script.

mod progress;
mod prompt;
mod runner;
mod turn;

use std::fs::File;
use std::io::{IsTerminal, Write};
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::{Value, json};

use super::{Setting, remark, say, say_json};
use crate::agent::AnswerSchema;
use crate::client::{Connection, Role, keepers};
use crate::config::{Dollars, Registration};
use crate::os::signal::Signals;
use crate::os::{terminal, text_file};
use crate::protocol::ConversationId;
use crate::protocol::event::TurnOutcome;
use crate::protocol::host::{Op, Terms};
use crate::store::Conversation;
use prompt::Prompt;
use runner::{Output, Runner};
use turn::Turn;

const INTERRUPTED: u8 = 130;
const MAX_SCHEMA_BYTES: u64 = 256 << 10;

#[derive(Default, clap::Args)]
pub struct Arguments {
    /// Print the events as JSON Lines, in place of the answer
    #[arg(long)]
    json: bool,
    /// Leave the turn's sessions running
    #[arg(long)]
    keep: bool,
    /// Print the conversation's id and return; the turn's cards wait for you
    #[arg(long, conflicts_with = "output_last_message")]
    detach: bool,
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
    let number = text.trim().trim_start_matches('$').parse();
    number.unwrap_or(f64::NAN).try_into()
}

pub fn run(mut setting: Setting, mut arguments: Arguments) -> Result<ExitCode> {
    setting.untangle_worktree(&mut arguments.prompt);
    let setting = &setting;
    let prompt = Prompt::read(arguments.prompt.join(" "), arguments.stdin)?;
    let terms = arguments.terms()?;
    let schema = terms.output_schema.clone().map(AnswerSchema::new);
    let schema = schema.transpose().context("can't use --output-schema")?;
    let resumed = check_settings(setting, arguments.resume.as_deref())?;
    // Opened now, as `>` would: a command of the turn could put a link in its place.
    let answer_file = arguments.output_last_message.as_deref().map(create);
    let answer_file = answer_file.transpose()?;

    let mut preparations = Vec::new();
    if resumed.is_some() && !setting.overrides.is_empty() {
        let overrides = setting.overrides.clone();
        preparations.push(Op::Configure { overrides });
    }
    if let Some(op) = prompt.question()? {
        let conversation = resumed.map_or_else(|| setting.new_conversation(""), Ok)?;
        return connect(setting, &conversation, arguments.output())?.inquire(preparations, op);
    }
    // Sent even when they are empty: their answer means that no other script is ahead.
    preparations.push(Op::Terms(terms));

    let conversation = resumed.map_or_else(|| setting.new_conversation(prompt.words()), Ok)?;
    let message = prompt.into_message(&setting.paths, &conversation.workspace)?;
    let runner = connect(setting, &conversation, arguments.output())?;
    if arguments.detach {
        preparations.extend([Op::Detach, Op::Submit(message)]);
        let code = runner.leave_with(preparations)?;
        if !arguments.json && code == ExitCode::SUCCESS {
            say(&conversation.id.0)?;
        }
        return Ok(code);
    }

    let mut turn = Turn::new(message);
    let outcome = runner.run(preparations, &mut turn);
    if !arguments.keep {
        keepers::kill(&setting.paths, turn.own_sessions())?;
    }

    if let Some(code) = unless_completed(outcome?, &conversation.id)? {
        return Ok(code);
    }
    let answer = match &schema {
        Some(schema) => schema
            .read(turn.answer())
            .map_err(|faults| anyhow!("the answer does not fit the output schema: {faults}"))?,
        None => turn.answer().trim(),
    };
    give_answer(answer, answer_file, arguments.output())?;
    let id = &conversation.id;
    let config = setting
        .store
        .conversation(&id.0)
        .and_then(|stored| stored.config(&setting.paths, &[]));
    if config.is_ok_and(|config| config.plan) {
        remark(&format!(
            "perch: plan mode is on; to go ahead: perch exec --resume {id} -c plan=false \"Do it\""
        ));
    }
    if let Some(worktree) = Registration::of(&setting.paths, conversation.workspace.folder_here()) {
        let root = worktree.root.display();
        remark(&format!(
            "perch: the work is in {root}; `perch apply {id}` brings it in"
        ));
    }
    Ok(ExitCode::SUCCESS)
}

/// The exit code of a turn that has no answer.
pub fn unless_completed(outcome: TurnOutcome, id: &ConversationId) -> Result<Option<ExitCode>> {
    match outcome {
        TurnOutcome::Completed => Ok(None),
        TurnOutcome::Interrupted => Ok(Some(ExitCode::from(INTERRUPTED))),
        TurnOutcome::Failed { error, .. } => {
            bail!("{error} (the message is kept: perch resume {id})")
        }
    }
}

impl Arguments {
    /// For `perch -p`.
    pub fn for_print(prompt: Vec<String>, resume: Option<String>) -> Self {
        Self {
            stdin: !prompt.is_empty() && terminal::input_is_redirected(),
            prompt,
            resume,
            ..Self::default()
        }
    }

    fn terms(&self) -> Result<Terms> {
        Ok(Terms {
            max_steps: self.max_steps.map(u64::from),
            max_cost: self.max_cost.map(|limit| limit.0),
            output_schema: self.output_schema.as_deref().map(read_schema).transpose()?,
        })
    }

    fn output(&self) -> Output {
        if self.json {
            Output::Events
        } else {
            Output::Answer
        }
    }
}

fn read_schema(file: &Path) -> Result<Value> {
    let text = text_file::read(file, MAX_SCHEMA_BYTES)
        .with_context(|| format!("can't read {}", file.display()))?;
    serde_json::from_str(&text).with_context(|| format!("{} is not JSON", file.display()))
}

fn create(file: &Path) -> Result<File> {
    File::create(file).with_context(|| format!("can't write {}", file.display()))
}

/// Fails before a conversation is made for a turn that can't run. Gives the one to resume.
fn check_settings(setting: &Setting, resume: Option<&str>) -> Result<Option<Conversation>> {
    let Some(id) = resume else {
        setting.config()?.endpoint(&setting.paths)?;
        return Ok(None);
    };

    ensure!(setting.worktree.is_none(), Setting::WORKTREE_IS_FOR_NEW);
    let conversation = setting.conversation_to_resume(id)?;
    let workspace = &conversation.workspace;
    ensure!(
        workspace.local_folder().is_none_or(Path::is_dir),
        "the conversation's folder {workspace} is gone; if it has moved, name its new place with -C"
    );
    let config = conversation.config(&setting.paths, &setting.overrides)?;
    config.endpoint(&setting.paths)?;
    Ok(Some(conversation))
}

fn connect(setting: &Setting, conversation: &Conversation, output: Output) -> Result<Runner> {
    let Conversation { id, workspace, .. } = conversation;
    let signals = Signals::termination()?;
    let host = Connection::open(&setting.paths, id, None, Role::Script)?;
    ensure!(
        !host.has_old_host() || setting.store.turn_started_ms(id)?.is_none(),
        "a turn of {id} is running, under a host of an earlier release that can't keep \
         two turns apart; try again when it has ended"
    );

    if output == Output::Events {
        let _ = say_json(&json!({"type": "conversation", "id": id, "workspace": workspace}));
    }
    Ok(Runner::new(host, signals, output))
}

fn give_answer(answer: &str, file: Option<File>, output: Output) -> Result<()> {
    if let Some(mut file) = file {
        writeln!(file, "{answer}").context("can't write the answer to its file")?;
    }
    match output {
        Output::Events => Ok(()),
        _ => print_answer(answer),
    }
}

pub fn print_answer(answer: &str) -> Result<()> {
    if answer.is_empty() {
        Ok(())
    } else if std::io::stdout().is_terminal() {
        say(answer)
    } else {
        Ok(writeln!(std::io::stdout(), "{answer}")?)
    }
}
