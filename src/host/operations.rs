//! What a host does for its clients.

use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};

use super::Host;
use super::clients::Client;
use super::turns::Work;
use crate::config::{self, Project, override_key};
use crate::orchestrator::{Call, cards};
use crate::protocol::approval::Question;
use crate::protocol::event::{Event, Level};
use crate::protocol::host::{Live, Op, Terms};
use crate::protocol::{SessionId, text};
use crate::session::{Origin, Request};

impl Host {
    pub(super) fn perform(self: &Rc<Self>, op: Op, client: &Client) {
        let is_idle = self.turn.borrow().is_none();
        let is_never_refused = match &op {
            Op::Hello { .. }
            | Op::Call(_)
            | Op::CancelCall { .. }
            | Op::Unqueue
            | Op::Interrupt
            | Op::Answer { .. } => true,
            Op::Terms(terms) => *terms == Terms::default(),
            Op::Submit(message) => !message.text.trim().is_empty(),
            Op::Compact => is_idle,
            Op::Retry => is_idle && !self.agent.has_answered(),
            _ => false,
        };
        if is_never_refused {
            client.reply(Ok(String::new()));
        }
        match op {
            Op::Hello { .. } => {}
            Op::Call(call) => self.lend(call),
            Op::CancelCall { id } => self
                .lent
                .borrow()
                .get(&id)
                .into_iter()
                .for_each(|call| call.cancel()),
            Op::Configure { overrides } => {
                client.reply(self.configure(overrides).map(|()| String::new()));
                if client.is_attended {
                    self.warm_up_model();
                }
            }
            Op::Terms(terms) if terms == Terms::default() => {}
            Op::Terms(terms) => client.reply(self.agent.agree_to(terms).map(|()| String::new())),
            Op::Submit(message) if message.text.trim().is_empty() => {
                client.reply(Err(anyhow::anyhow!("the message is empty")))
            }
            Op::Submit(message) => self.submit(message, client.is_attended),
            Op::ConfigureForNow { overrides } => {
                let earlier = self.passing.replace(overrides);
                client.reply(
                    self.configure(Vec::new())
                        .map(|()| String::new())
                        .inspect_err(|_| _ = self.passing.replace(earlier)),
                );
            }
            Op::Unqueue => self.journal.record(None, Event::QueueEmptied),
            Op::Interrupt => self.turn.borrow().iter().for_each(|turn| turn.cancel()),
            Op::Answer {
                card,
                answer,
                message,
            } => self.orchestrator.approvals.answer(card, answer, message),
            Op::ListPermissions => client.reply(Ok(self.orchestrator.list_permissions())),
            Op::Revoke { number } => client.reply(self.orchestrator.revoke(number)),
            Op::Compact | Op::Undo | Op::Retry if !is_idle => client.reply(Err(anyhow::anyhow!(
                "a turn is running; wait for it, or press Esc"
            ))),
            Op::Retry if self.agent.has_answered() => {
                client.reply(Err(anyhow::anyhow!("there is nothing to try again")))
            }
            Op::Retry => {
                self.work_for(client.is_attended);
                self.start_turn(Work::Answer);
            }
            Op::Compact => self.start_turn(Work::Compact),
            slow => {
                let client = client.clone();
                self.spawn(async move |host| {
                    client.reply(host.perform_slowly(slow, &client).await)
                });
            }
        }
    }

    async fn perform_slowly(&self, op: Op, client: &Client) -> Result<String> {
        match op {
            Op::Shell { command, size } => {
                self.orchestrator
                    .approvals
                    .is_attended
                    .set(client.is_attended);
                self.orchestrator
                    .run_for_person(Request {
                        command,
                        tty: Some(true),
                        size: Some(size),
                        ..Request::default()
                    })
                    .await?;
            }
            Op::Kill { session } => return self.stop_sessions(Some(session)).await,
            Op::CleanBackgroundTerminals => return self.stop_sessions(None).await,
            Op::ListModels => client.tell(Live::Models {
                names: self.agent.list_models().await?,
            }),
            Op::Context => return self.agent.describe_context().await,
            Op::Diff => client.tell(Live::Diff {
                text: self.checkpoints.diff().await?,
            }),
            Op::Undo => self.undo().await?,
            Op::Trust => return self.trust().await,
            _ => {}
        }
        Ok(String::new())
    }

    fn configure(&self, added: Vec<String>) -> Result<()> {
        let mut overrides = self.overrides.borrow().clone();
        overrides.retain(|old| {
            added
                .iter()
                .all(|new| override_key(new) != override_key(old))
        });
        let (paths, workspace) = (&self.orchestrator.paths, &self.orchestrator.workspace);
        let load = |kept: &[String]| {
            config::load(
                paths,
                Some(workspace),
                &[kept, &added, &self.passing.borrow()].concat(),
            )
        };
        let (mut config, before) = (load(&overrides)?, &self.orchestrator.settings().config);
        if (config.chosen_provider(), &config.model) != (before.chosen_provider(), &before.model) {
            // It was the window of the model that is being left.
            overrides.retain(|old| override_key(old) != "context_window");
            config = load(&overrides)?;
        }
        overrides.extend(added);
        self.orchestrator.configure(config)?;
        self.checkpoints.configure(
            paths,
            workspace,
            &self.journal.conversation,
            &self.orchestrator.settings().config,
        );
        self.agent.follow_settings();
        self.journal.check(
            "the settings",
            self.journal
                .store
                .set_overrides(&self.journal.conversation, &overrides),
        );
        self.overrides.replace(overrides);
        self.show_changes();
        Ok(())
    }

    /// All of them, with no id.
    async fn stop_sessions(&self, only: Option<SessionId>) -> Result<String> {
        let mut sessions = self.orchestrator.sessions.live();
        sessions.retain(|session| only.is_none_or(|id| id == session.info.id));
        if let (Some(id), true) = (only, sessions.is_empty()) {
            bail!("session {id} is not running in this conversation; /ps lists those that are");
        }
        sessions
            .iter()
            .for_each(|session| session.stop_for_person());
        for session in &sessions {
            session.handle.ended().await;
        }
        Ok(match &sessions[..] {
            [] => "No sessions are running.".to_owned(),
            [one] => format!("Stopped session {}.", one.info.label()),
            all => format!("Stopped {}.", text::count(all.len(), "session")),
        })
    }

    pub(super) fn mention_untrusted_settings(&self, client: &Client) {
        let text = match Project::of(&self.orchestrator.paths, &self.orchestrator.workspace)
            .map(|project| project.untrusted())
        {
            Some(Ok(Some(_))) => format!(
                "This repository's .perch/config.toml is new or has changed, and is not used. {} shows it.",
                if client.is_attended {
                    "/trust"
                } else {
                    "`perch trust`"
                }
            ),
            Some(Err(error)) => text::capitalized(&format!("{error:#}.")),
            _ => return,
        };
        client.tell(Live::Reply {
            level: Level::Warning,
            text,
        });
    }

    async fn trust(&self) -> Result<String> {
        let project = Project::of(&self.orchestrator.paths, &self.orchestrator.workspace)
            .context("only a workspace on this machine has settings of its own")?;
        let settings = project
            .untrusted()?
            .context("this repository has no settings that wait to be trusted")?;
        if !self
            .ask_person(cards::trust(&settings, &self.orchestrator.workspace))
            .await
        {
            return Ok(String::new());
        }
        project.trust(&settings)?;
        self.configure(Vec::new())?;
        Ok(
            "The repository's settings now apply. `perch trust --revoke` takes that back."
                .to_owned(),
        )
    }

    async fn ask_person(&self, question: Question) -> bool {
        self.orchestrator.approvals.is_attended.set(true);
        self.orchestrator
            .approvals
            .ask_person(
                question,
                &Call {
                    id: None,
                    origin: Origin::Person,
                    cancel: Default::default(),
                },
            )
            .await
            .answer
            .allows()
    }

    async fn undo(&self) -> Result<()> {
        let plan = self.checkpoints.plan_undo().await?;
        let shown = if plan.diff.is_empty() {
            "Nothing of that turn can be restored. A yes passes over it."
        } else {
            &plan.diff
        };
        if self
            .ask_person(cards::undo(
                shown,
                plan.warnings.clone(),
                &self.orchestrator.workspace,
            ))
            .await
        {
            ensure!(
                self.turn.borrow().is_none(),
                "a turn has started meanwhile, so nothing was undone"
            );
            let account = self.checkpoints.undo(plan).await?;
            self.journal.record(
                None,
                Event::Note {
                    text: format!(
                        "The person took back the file changes of an earlier turn. {account}"
                    ),
                },
            );
            self.journal.notice(Level::Info, account);
        }
        Ok(())
    }
}
