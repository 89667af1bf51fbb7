//! Going on with a session that is already there: input, signals and polls.

use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use regex::Regex;
use rustix::process::Signal;

use super::{Call, Orchestrator, cards};
use crate::config::ApprovalPolicy;
use crate::protocol::approval::Permission;
use crate::protocol::keeper::ToKeeper;
use crate::protocol::receipt::{Gate, Retry};
use crate::protocol::session::Input;
use crate::protocol::{SessionId, text};
use crate::session::{Budget, Lookup, Prompted, Session, Stop, Update, Wait, Yield};

const INTERRUPT: &str = "\u{3}";

pub struct Interaction {
    pub session: SessionId,
    pub chars: String,
    pub signal: Option<Signal>,
    pub close_stdin: bool,
    pub lookup: Option<Lookup>,
    pub limit: Yield,
    pub pattern: Option<Regex>,
    pub budget: Budget,
}

impl Orchestrator {
    pub(super) async fn input_update(
        &self,
        mut action: Interaction,
        call: &Call,
    ) -> Result<Update> {
        let found = self
            .sessions
            .get(action.session, self.settings().backend())
            .await;
        let session = found.with_context(|| {
            format!(
                "there is no session {} in this conversation. {}",
                action.session,
                self.list_sessions()
            )
        })?;
        let _in_use = call
            .cancel
            .run_until_cancelled(session.in_use.lock())
            .await
            .context("the turn was interrupted; nothing was sent")?;
        let had_ended = session.handle.status().has_ended();
        if action.chars == INTERRUPT && !session.info.tty {
            (action.chars, action.signal) = (String::new(), Some(Signal::INT));
        }
        if !had_ended {
            self.send(&session, &action, call).await?;
        }
        let (started, has_acted) = (
            Instant::now(),
            !action.chars.is_empty() || action.signal.is_some() || action.close_stdin,
        );
        let prompted = if has_acted {
            Prompted::Typed(action.chars.clone())
        } else {
            Prompted::Nothing
        };
        let wait = Wait {
            limit: action.limit,
            pattern: action.pattern,
            prompted,
        };
        let stop = if action.lookup.is_some() && !has_acted {
            session.handle.refresh().await;
            Stop::Yielded
        } else {
            wait.on(&session, &self.journal, &call.cancel).await
        };
        let mut telling = self.tell(
            &session,
            call,
            Some(Retry::NotRetried(Gate::Late)),
            action.budget,
            action.lookup.as_ref(),
        );
        telling.explain(&wait, stop, &session.handle.status());
        if had_ended && has_acted {
            telling.add_fact("It had already ended, so nothing was sent.");
        }
        telling.set_wall_time(started.elapsed());
        Ok(telling)
    }

    async fn send(&self, session: &Session, action: &Interaction, call: &Call) -> Result<()> {
        let (handle, id) = (&session.handle, session.info.id);
        if !action.chars.is_empty() {
            let is_open = handle.until(|_| true).await.stdin_open;
            ensure!(
                is_open,
                "session {id} has no open stdin, so it takes only \\u0003 or a signal; start it with tty or stdin set to true"
            );
            self.approve_input(session, &action.chars, call).await?;
        }
        if !action.chars.is_empty() || action.close_stdin {
            let keyboard_is_free = call
                .cancel
                .run_until_cancelled(handle.until(|status| !status.person_is_typing));
            let status = keyboard_is_free.await.context(
                "the turn was interrupted while the person was typing; nothing was sent",
            )?;
            let takes_password = status.input == Input::Password && action.chars != INTERRUPT;
            let is_half_typed = takes_password
                && session.with_told(|told| told.person_inputs != status.person_inputs);
            ensure!(
                !is_half_typed,
                "the person is entering a password in session {id}; nothing was sent. Poll it instead"
            );
            // Enter is a carriage return, which a terminal in line mode turns back into a newline.
            let chars = if session.info.tty {
                action.chars.replace("\r\n", "\r").replace('\n', "\r")
            } else {
                action.chars.clone()
            };
            handle.send(ToKeeper::Write {
                bytes: chars.into_bytes(),
            });
        }
        if action.close_stdin {
            handle.send(ToKeeper::CloseStdin);
        }
        match action.signal {
            Some(Signal::TERM) => handle.send(ToKeeper::Kill),
            Some(Signal::KILL) => [
                ToKeeper::Signal {
                    number: Signal::KILL.as_raw(),
                },
                ToKeeper::Kill,
            ]
            .into_iter()
            .for_each(|message| handle.send(message)),
            Some(signal) => handle.send(ToKeeper::Signal {
                number: signal.as_raw(),
            }),
            None => {}
        }
        Ok(())
    }

    async fn approve_input(&self, session: &Session, chars: &str, call: &Call) -> Result<()> {
        let (settings, permissions, permission) = (
            self.settings(),
            self.permissions(),
            Permission::Input(session.info.id),
        );
        let policy = settings.config.approval_policy;
        let has_sandbox = settings.wants_sandbox() && !permissions.contains(&Permission::NoSandbox);
        let is_guarded =
            !session.info.sandboxed && (has_sandbox || policy == ApprovalPolicy::Untrusted);
        if !is_guarded || chars == INTERRUPT || permissions.contains(&permission) {
            return Ok(());
        } else if policy == ApprovalPolicy::Never {
            bail!(
                "nothing was sent: session {} is outside the sandbox, and the approval policy is never",
                session.info.id
            );
        }
        let verdict = self
            .approvals
            .ask(cards::input(&session.info, chars), call)
            .await;
        self.remember(&verdict, [permission]);
        verdict.require()
    }

    pub fn list_sessions(&self) -> String {
        let line = |session: &std::rc::Rc<Session>| {
            let summary = session.summary();
            let kind = if summary.info.tty { "tty" } else { "pipes" };
            format!(
                "\nSession {} ({kind}, {}): {}",
                summary.info.id,
                summary.doing(),
                text::one_line(&summary.info.command, 200)
            )
        };
        let lines: String = self.sessions.live().iter().map(line).collect();
        if lines.is_empty() {
            "No sessions are running.".to_owned()
        } else {
            format!("Running sessions:{lines}")
        }
    }
}
