//! Going on with a session that is already there: input, signals and polls.

use std::rc::Rc;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use regex::Regex;

use super::permissions::Audience;
use super::settings::CurrentSettings;
use super::{Call, Changes, Permissions, Reporter, Settings, cards};
use crate::config::ApprovalPolicy;
use crate::os::signal::Signal;
use crate::protocol::SessionId;
use crate::protocol::approval::{Answer, Permission};
use crate::protocol::event::Level;
use crate::protocol::keeper::ToKeeper;
use crate::protocol::session;
use crate::session::{
    Budget, Handle, Lookup, Manager, Prompted, Session, Stop, Update, Wait, Yield,
};
use crate::store::Journal;

/// Ctrl+C, which can only stop things, and so needs no approval.
const INTERRUPT: &str = "\u{3}";
const NOTHING_SENT: &str = "the turn was interrupted; nothing was sent";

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

impl Interaction {
    fn sends_anything(&self) -> bool {
        !self.chars.is_empty() || self.signal.is_some() || self.close_stdin
    }

    fn wait(&self) -> Wait {
        let prompted = if self.sends_anything() {
            Prompted::Typed(self.chars.clone())
        } else {
            Prompted::Nothing
        };
        Wait {
            limit: self.limit,
            pattern: self.pattern.clone(),
            prompted,
        }
    }
}

pub struct Input {
    journal: Rc<Journal>,
    settings: Rc<CurrentSettings>,
    permissions: Rc<Permissions>,
    sessions: Rc<Manager>,
    reporter: Rc<Reporter>,
    changes: Rc<Changes>,
}

impl Input {
    pub(super) fn new(
        journal: &Rc<Journal>,
        settings: &Rc<CurrentSettings>,
        permissions: &Rc<Permissions>,
        sessions: &Rc<Manager>,
        reporter: &Rc<Reporter>,
        changes: &Rc<Changes>,
    ) -> Self {
        Self {
            journal: Rc::clone(journal),
            settings: Rc::clone(settings),
            permissions: Rc::clone(permissions),
            sessions: Rc::clone(sessions),
            reporter: Rc::clone(reporter),
            changes: Rc::clone(changes),
        }
    }

    pub async fn interact(&self, mut action: Interaction, call: &Call) -> Result<Update> {
        let session = call.unless_interrupted(self.find(action.session)).await?;
        let claim = call.cancel.run_until_cancelled(session.claim()).await;
        let _claim = claim.context(NOTHING_SENT)?;

        // Pipes have no terminal to turn the key into its signal.
        if action.chars == INTERRUPT && !session.info().tty {
            action.chars.clear();
            action.signal = Some(Signal::INT);
        }
        let had_ended = session.handle().status().has_ended();
        if !had_ended {
            if action.sends_anything() {
                self.changes.cover_input(&session, call).await;
            }
            self.send(&session, &action, call).await?;
        }

        let started = Instant::now();
        let wait = action.wait();
        let stop = if action.lookup.is_some() && !action.sends_anything() {
            session.handle().refresh().await;
            Stop::Yielded
        } else {
            wait.on(&session, &self.journal, &call.cancel).await
        };

        let lookup = action.lookup.as_ref();
        let mut update = self
            .reporter
            .report(&session, call, action.budget, lookup)
            .await;
        update.explain(&wait, stop, started.elapsed());
        if had_ended && action.sends_anything() {
            update.add_fact("It had already ended, so nothing was sent.");
        }
        Ok(update)
    }

    async fn find(&self, id: SessionId) -> Result<Rc<Session>> {
        let found = self.sessions.get(id, self.settings.get().backend()).await;
        found.with_context(|| {
            let running = self.sessions.describe();
            format!("there is no session {id} in this conversation. {running}")
        })
    }

    async fn send(&self, session: &Session, action: &Interaction, call: &Call) -> Result<()> {
        let settings = self.settings.get();
        let handle = session.handle();
        let needs_approval = !action.chars.is_empty() && action.chars != INTERRUPT;

        if action.sends_anything() {
            self.ensure_plan_allows(session)?;
        }
        if !action.chars.is_empty() {
            ensure_open_stdin(session, call).await?;
        }
        if needs_approval {
            self.approve(&settings, session, &action.chars, call)
                .await?;
        }
        if !action.chars.is_empty() || action.close_stdin {
            wait_for_keyboard(session, &action.chars, call).await?;
            ensure!(
                !(needs_approval && self.settings.is_tighter_than(&settings)),
                "the person tightened the sandbox while this waited; nothing was sent"
            );
            self.ensure_plan_allows(session)?;
            let bytes = keystrokes(&action.chars, session.info().tty).into_bytes();
            handle.send(ToKeeper::Write { bytes });
        }
        if action.close_stdin {
            handle.send(ToKeeper::CloseStdin);
        }
        if let Some(signal) = action.signal {
            send_signal(handle, signal);
        }
        Ok(())
    }

    /// A signal or the end of its input can set a program writing too.
    fn ensure_plan_allows(&self, session: &Session) -> Result<()> {
        let settings = self.settings.get();
        let is_bound =
            session.info().sandboxed && session.bounds().excess_over(&settings.limits()).is_none();
        ensure!(
            is_bound || !settings.config.plan,
            "nothing was sent: plan mode is on, and session {} was started outside it. \
             You can still read its output, or start another",
            session.info().id
        );
        Ok(())
    }

    /// Input to a shell is a command, so it needs a yes if the session can do more than a new one could.
    async fn approve(
        &self,
        settings: &Settings,
        session: &Session,
        chars: &str,
        call: &Call,
    ) -> Result<()> {
        let info = session.info();
        let limits = settings.limits();
        let excess = session.bounds().excess_over(&limits);
        let is_guarded = if info.sandboxed {
            excess.is_some()
        } else {
            self.guards_unsandboxed(settings)
        };
        if !is_guarded {
            return Ok(());
        }

        let permission = Permission::Input(info.id);
        let is_accepted = session.bounds().is_accepted_under(&limits);
        if is_accepted && self.permissions.has(&permission) {
            return Ok(());
        }

        // The reviewer does not overrule what the person has tightened.
        let audience = if excess.is_some() {
            Audience::Person
        } else {
            Audience::ReviewerOrPerson
        };
        let (card, place) = match excess.filter(|_| info.sandboxed) {
            Some(excess) => (
                cards::input_to_older(info, chars, &excess),
                format!("started before the sandbox was tightened and {excess}"),
            ),
            None => (
                cards::input_to_unsandboxed(info, chars),
                "is outside the sandbox".to_owned(),
            ),
        };
        ensure!(
            settings.policy() != ApprovalPolicy::Never,
            "nothing was sent: session {} {place}, and the approval policy is never",
            info.id
        );

        let verdict = self
            .permissions
            .ask(audience, card, &[permission], call)
            .await;
        if verdict.answer == Answer::Conversation {
            session.bounds().accept_under(limits);
        }
        match verdict.require() {
            Err(refusal) if info.sandboxed => {
                bail!(
                    "{refusal}. Session {} {place}; a new session needs no approval",
                    info.id
                )
            }
            outcome => outcome,
        }
    }

    /// Whether a new command would meet a sandbox or a question.
    fn guards_unsandboxed(&self, settings: &Settings) -> bool {
        let has_sandbox = settings.wants_sandbox() && !self.permissions.has(&Permission::NoSandbox);
        let hides_files = !settings.config.sandbox.deny_read.is_empty();
        has_sandbox || hides_files || settings.policy() == ApprovalPolicy::Untrusted
    }

    /// A running process can't be confined further, and the person who tightens the sandbox should know.
    pub(super) fn warn_of_older_sessions(&self, before: &Settings) {
        if !self.settings.is_tighter_than(before) {
            return;
        }
        let limits = self.settings.get().limits();
        let mut older = self.sessions.live();
        older.retain(|session| session.bounds().excess_over(&limits).is_some());
        if older.is_empty() {
            return;
        }

        let labels: Vec<String> = older.iter().map(|session| session.info().label()).collect();
        let labels = labels.join(", ");
        let text = match self.settings.get().config.plan {
            true => format!(
                "Started before plan mode, and free to go on with their own work: {labels}. \
                 The model can only read their output. /kill ID stops one."
            ),
            false => format!(
                "Started before the sandbox was tightened, and not bound by the change: {labels}. \
                 The model's input to them needs your yes. /kill ID stops one."
            ),
        };
        self.journal.notice(Level::Warning, text);
    }
}

async fn ensure_open_stdin(session: &Session, call: &Call) -> Result<()> {
    let current = session.handle().until(|_| true);
    let status = call.cancel.run_until_cancelled(current).await;
    ensure!(
        status.context(NOTHING_SENT)?.stdin_open,
        "session {} has no open stdin, so it takes only \\u0003 or a signal; \
         start it with tty or stdin set to true",
        session.info().id
    );
    Ok(())
}

/// The model's keys must not mix with the person's.
async fn wait_for_keyboard(session: &Session, chars: &str, call: &Call) -> Result<()> {
    let is_free = session.handle().until(|status| !status.person_is_typing);
    let status = call
        .cancel
        .run_until_cancelled(is_free)
        .await
        .context("the turn was interrupted while the person was typing; nothing was sent")?;

    let is_half_typed =
        status.input == session::Input::Password && session.heard().lacks_typing(&status);
    ensure!(
        !is_half_typed || chars == INTERRUPT,
        "the person is entering a password in session {}; nothing was sent. Poll it instead",
        session.info().id
    );
    Ok(())
}

/// Enter is a carriage return, which a terminal in line mode turns back into a newline.
fn keystrokes(chars: &str, is_terminal: bool) -> String {
    if is_terminal {
        chars.replace("\r\n", "\r").replace('\n', "\r")
    } else {
        chars.to_owned()
    }
}

/// TERM and KILL end the whole session, and not only the program in front.
fn send_signal(handle: &Handle, signal: Signal) {
    if signal != Signal::TERM {
        let number = signal.number();
        handle.send(ToKeeper::Signal { number });
    }
    if signal == Signal::TERM || signal == Signal::KILL {
        handle.send(ToKeeper::Kill);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_line_break_is_one_enter_on_a_terminal_and_untouched_on_pipes() {
        assert_eq!(keystrokes("a\nb\r\nc\r", true), "a\rb\rc\r");
        assert_eq!(keystrokes("a\nb\r\n", false), "a\nb\r\n");
    }
}
