//! What earlier answers allow, and asking for more.

use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use tokio::sync::Notify;

use super::approvals::Source;
use super::settings::CurrentSettings;
use super::{Approvals, Call, Settings, cards};
use crate::config::{ApprovalPolicy, Paths};
use crate::protocol::Workspace;
use crate::protocol::approval::{Answer, Permission, Question, Verdict};
use crate::protocol::receipt::Grant;
use crate::store::{Journal, Remembered, Scope};

pub struct Permissions {
    journal: Rc<Journal>,
    settings: Rc<CurrentSettings>,
    approvals: Rc<Approvals>,
    workspace: Workspace,
    /// Whose answers these are. A worktree has its repository's.
    project: Workspace,
    added: Notify,
}

/// Who may answer a question.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Audience {
    ReviewerOrPerson,
    Person,
}

impl Permissions {
    pub(super) fn new(
        journal: &Rc<Journal>,
        settings: &Rc<CurrentSettings>,
        approvals: &Rc<Approvals>,
        workspace: &Workspace,
        paths: &Paths,
    ) -> Rc<Self> {
        Rc::new(Self {
            journal: Rc::clone(journal),
            settings: Rc::clone(settings),
            approvals: Rc::clone(approvals),
            workspace: workspace.clone(),
            project: paths.project_of(workspace),
            added: Notify::new(),
        })
    }

    /// Read afresh each time, so that a change in another conversation counts at once.
    fn remembered(&self) -> Vec<Remembered> {
        let conversation = Some(self.journal.conversation());
        let remembered = self.journal.store().remembered(&self.project, conversation);
        remembered.unwrap_or_default()
    }

    pub(super) fn all(&self) -> Vec<Permission> {
        let remembered = self.remembered().into_iter();
        remembered.map(|entry| entry.permission).collect()
    }

    pub(super) fn has(&self, permission: &Permission) -> bool {
        self.all().contains(permission)
    }

    pub(super) fn grants(&self) -> Vec<Grant> {
        let settings = self.settings.get();
        self.all()
            .into_iter()
            .filter_map(Permission::into_grant)
            .filter(|grant| settings.can_grant(grant))
            .collect()
    }

    /// Returns once an answer has made `grant` a lasting one.
    pub(super) async fn until_granted(&self, grant: &Grant) {
        while !self.grants().contains(grant) {
            self.added.notified().await;
        }
    }

    pub(super) fn can_ask(&self, settings: &Settings, source: Source) -> bool {
        settings.policy() != ApprovalPolicy::Never && self.approvals.can_answer(source)
    }

    /// A reviewer does not count, since it never opens a credential.
    pub(super) fn can_ask_person(&self, settings: &Settings, source: Source) -> bool {
        settings.policy() != ApprovalPolicy::Never && self.approvals.reaches_person(source)
    }

    /// Puts up a card, and keeps `wanted` for as long as the answer says.
    pub(super) async fn ask(
        &self,
        audience: Audience,
        question: Question,
        wanted: &[Permission],
        call: &Call,
    ) -> Verdict {
        let verdict = match audience {
            Audience::ReviewerOrPerson => self.approvals.ask(question, call).await,
            Audience::Person => self.approvals.ask_person(question, call).await,
        };
        self.remember(verdict.answer, wanted);
        verdict
    }

    fn remember(&self, answer: Answer, permissions: &[Permission]) {
        let scope = match answer {
            Answer::Once | Answer::No => return,
            Answer::Conversation => Scope::Conversation(self.journal.conversation().clone()),
            Answer::Project => Scope::Project,
            Answer::AllProjects => Scope::AllProjects,
        };
        for permission in permissions {
            let written = self
                .journal
                .store()
                .remember(&self.project, &scope, permission);
            self.journal.check("the permission", written);
        }
        self.added.notify_waiters();
    }

    pub(super) async fn approve_edit(&self, diff: &str, call: &Call) -> Result<()> {
        let card = cards::edit(diff, &self.workspace.label());
        self.ask(Audience::ReviewerOrPerson, card, &[Permission::Edits], call)
            .await
            .require()
    }

    /// With no sandbox to ask about the host, the policy `untrusted` asks as it would of a command.
    pub(super) async fn approve_fetch(&self, url: &str, call: &Call) -> Result<()> {
        let card = cards::fetch(url, &self.workspace.label());
        let verdict = self.ask(Audience::ReviewerOrPerson, card, &[], call).await;
        verdict.require()
    }

    /// For a tool of an MCP server.
    pub async fn approve_tool(
        &self,
        server: &str,
        tool: &str,
        arguments: &str,
        call: &Call,
    ) -> Result<()> {
        let permission = Permission::Tool {
            server: server.to_owned(),
            tool: tool.to_owned(),
        };
        if self.has(&permission) {
            return Ok(());
        }
        ensure!(
            self.settings.get().policy() != ApprovalPolicy::Never,
            "nothing was done: the approval policy is never, \
             and the server's `allow` does not list this tool"
        );

        let card = cards::tool(&permission, arguments, &self.workspace.label());
        self.ask(Audience::ReviewerOrPerson, card, &[permission], call)
            .await
            .require()
    }

    /// The text of `/permissions`.
    pub fn describe(&self) -> String {
        describe(&self.remembered())
    }

    pub fn revoke(&self, number: i64) -> Result<String> {
        let remembered = self.remembered();
        let Remembered { permission, .. } = remembered
            .iter()
            .find(|entry| entry.number == number)
            .with_context(|| format!("there is no permission {number}; /permissions lists them"))?;
        self.journal.store().revoke(number)?;
        Ok(format!(
            "Revoked: {permission}. Commands that are already running keep it."
        ))
    }
}

fn describe(remembered: &[Remembered]) -> String {
    if remembered.is_empty() {
        return "No answers are remembered.".to_owned();
    }
    let mut text = "Allowed without asking:\n".to_owned();
    for entry in remembered {
        let scope = match entry.scope {
            Scope::Conversation(_) => "this conversation",
            Scope::Project => "this project",
            Scope::AllProjects => "all projects",
        };
        text += &format!("{:>3}  {} ({scope})\n", entry.number, entry.permission);
    }
    text + "/permissions revoke NUMBER takes one back."
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_list_gives_each_permissions_number_and_scope() {
        assert_eq!(describe(&[]), "No answers are remembered.");

        let entry = Remembered {
            number: 12,
            permission: Permission::Grant(Grant::Host("example.org".to_owned())),
            scope: Scope::Project,
        };
        let text = describe(&[entry]);
        assert_eq!(
            text.lines().nth(1),
            Some(" 12  connecting to example.org (this project)")
        );
    }
}
