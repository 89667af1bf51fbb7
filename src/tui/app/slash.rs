//! What Enter does with the draft: a message, a `!` command or a slash command.

use anyhow::{Context, Result, bail, ensure};

use super::{App, AutoAttach, ConversationMenu, Effect};
use crate::config::string_override;
use crate::protocol::event::Level;
use crate::protocol::host::Op;
use crate::protocol::session::Size;
use crate::protocol::{SessionId, text};
use crate::tui::commands::{self, Command, Entry};
use crate::tui::pager::{Format, Pager};
use crate::tui::text::markdown;

/// The margin that the transcript gives a command's output.
const OUTPUT_MARGIN: u16 = 4;

impl App {
    pub(super) fn submit(&mut self) {
        let typed = self.draft.take();
        self.recalled = None;
        let (first, arguments) = typed
            .trim()
            .split_once(char::is_whitespace)
            .unwrap_or((typed.trim(), ""));
        // A path, such as /etc/hosts, starts a message.
        let name = first
            .strip_prefix('/')
            .filter(|name| name.chars().all(|c| c.is_ascii_alphabetic()));
        if let Some(name) = name {
            let name = if name == "exit" { "quit" } else { name };
            let entry = commands::TABLE
                .iter()
                .find(|entry| entry.name == name)
                .with_context(|| format!("there is no command /{name}; /help lists them"));
            if let Err(error) = entry.and_then(|entry| self.run(entry, arguments.trim())) {
                self.say(Level::Error, text::capitalized(&format!("{error:#}")));
            }
        } else if let Some(command) = typed.trim().strip_prefix('!') {
            let (command, size) = (
                command.trim().to_owned(),
                Size {
                    cols: self.size.cols.saturating_sub(OUTPUT_MARGIN).max(20),
                    rows: self.size.rows.max(5),
                },
            );
            self.auto_attach = Some(AutoAttach::Command(command.clone()));
            self.effects.push(Effect::Send(Op::Shell { command, size }));
        } else if !first.is_empty() {
            self.effects
                .push(Effect::Submit(typed.trim_end().to_owned()));
        }
        if name != Some("search") {
            self.view.go_to_end();
        }
    }

    fn run(&mut self, entry: &Entry, arguments: &str) -> Result<()> {
        let usage = || format!("use it as /{} {}", entry.name, entry.arguments);
        let given = || {
            arguments
                .trim_start_matches('#')
                .parse()
                .map(SessionId)
                .with_context(usage)
        };
        let session = || {
            if arguments.is_empty() {
                self.current_session()
                    .map(|session| session.info.id)
                    .or(self.transcript.latest_session)
                    .context("no session has been started")
            } else {
                given()
            }
        };
        let set = |key: &str, value: &str| {
            Effect::Send(Op::Configure {
                overrides: vec![string_override(key, value)],
            })
        };
        let words: Vec<&str> = arguments.split_whitespace().collect();
        let effect = match (entry.command, &words[..]) {
            (Command::Attach, _) => Effect::Attach(session()?),
            (Command::Logs, _) => Effect::OpenLog(session()?),
            (Command::Kill, _) => Effect::Send(Op::Kill { session: given()? }),
            (Command::Clean, []) => Effect::Send(Op::CleanBackgroundTerminals),
            (Command::Permissions, []) => Effect::Send(Op::ListPermissions),
            (Command::Permissions, ["revoke", number]) => Effect::Send(Op::Revoke {
                number: number.parse().with_context(usage)?,
            }),
            (Command::Model, [])
                if self
                    .overview
                    .as_ref()
                    .is_some_and(|overview| overview.model.is_some()) =>
            {
                Effect::Send(Op::ListModels)
            }
            (Command::Model, [name]) => set("model", name),
            (Command::Provider, [name]) => Effect::UseProvider((*name).to_owned()),
            (Command::Effort, [level]) => set(
                "reasoning_effort",
                if *level == "default" { "" } else { level },
            ),
            (Command::Set, [_, ..]) => {
                if arguments.starts_with("tui.") || arguments.starts_with("keys.") {
                    self.say(
                        Level::Info,
                        "Keys and looks change when this conversation is next resumed.",
                    );
                }
                Effect::Send(Op::Configure {
                    overrides: vec![arguments.to_owned()],
                })
            }
            (Command::Trust, []) => Effect::Send(Op::Trust),
            (Command::Retry, []) => Effect::Send(Op::Retry),
            (Command::Context, []) => Effect::Send(Op::Context),
            (Command::Compact, []) => Effect::Send(Op::Compact),
            (Command::Diff, []) => Effect::Send(Op::Diff),
            (Command::Undo, []) => Effect::Send(Op::Undo),
            (Command::New, []) => Effect::Open(None),
            (Command::Resume, []) => Effect::ListConversations(ConversationMenu::Resume),
            (Command::Delete, []) => Effect::ListConversations(ConversationMenu::Delete),
            (Command::Fork, []) => Effect::ListTurns,
            (Command::Fork, [turn]) => Effect::Fork(Some(turn.parse().with_context(usage)?)),
            (Command::Export, _) => {
                Effect::Export((!arguments.is_empty()).then(|| arguments.into()))
            }
            (Command::Quit, _) => Effect::Quit,
            (command, words) => return self.run_here(command, words).with_context(usage)?,
        };
        self.effects.push(effect);
        Ok(())
    }

    /// The commands that need nothing from outside. `None` when the arguments don't fit.
    fn run_here(&mut self, command: Command, words: &[&str]) -> Option<Result<()>> {
        match (command, words) {
            (Command::Help, _) => {
                self.pager = Some(Pager::of_text(
                    "Help",
                    Format::Markdown,
                    commands::help(&self.config.keys),
                    self.transcript.theme,
                ))
            }
            (Command::Ps, []) if self.sessions.is_empty() => {
                self.say(Level::Info, "No sessions are running.")
            }
            (Command::Ps, []) => self.choose_session(),
            (Command::Model | Command::Provider, []) => self.choose_provider(),
            (Command::Search, _) => self.open_search(&words.join(" ")),
            (Command::Receipts, []) => self.list_receipts(),
            (Command::Copy, _) => {
                return Some(self.text_to_copy(words).map(|text| self.copy(text)));
            }
            _ => return None,
        }
        Some(Ok(()))
    }

    fn list_receipts(&mut self) {
        let whose = |session: &Option<SessionId>| {
            session.map_or("File tool".to_owned(), |id| format!("Session {id}"))
        };
        let lines: Vec<String> = self
            .transcript
            .receipts
            .iter()
            .map(|((session, _), receipt)| {
                format!("{}: {}", whose(session), receipt.lines().join("\n  "))
            })
            .collect();
        self.say(
            Level::Info,
            if lines.is_empty() {
                "The sandbox has refused nothing.".to_owned()
            } else {
                lines.join("\n")
            },
        );
    }

    fn text_to_copy(&self, words: &[&str]) -> Result<String> {
        match words {
            [] => self
                .transcript
                .answers()
                .next_back()
                .map(String::from)
                .context("there is no answer to copy"),
            ["command"] => self
                .transcript
                .last_command()
                .map(String::from)
                .context("no command has been run"),
            ["code", number @ ..] => {
                let mut blocks = self
                    .transcript
                    .answers()
                    .rev()
                    .map(markdown::code_blocks)
                    .find(|blocks| !blocks.is_empty())
                    .context("no answer has a code block")?;
                let number = number
                    .first()
                    .map_or(Ok(blocks.len()), |number| number.parse())
                    .unwrap_or(0);
                ensure!(
                    (1..=blocks.len()).contains(&number),
                    "the last answer with code has {}",
                    text::count(blocks.len(), "block")
                );
                Ok(blocks.swap_remove(number - 1))
            }
            _ => bail!("use it as /copy, /copy code [N] or /copy command"),
        }
    }
}
