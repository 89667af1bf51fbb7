//! What earlier answers allow.

use anyhow::{Context, Result, ensure};

use super::{Call, Orchestrator, cards};
use crate::config::ApprovalPolicy;
use crate::protocol::approval::{Answer, Permission, Verdict};
use crate::protocol::receipt::Grant;
use crate::store::Remembered;

impl Orchestrator {
    /// Read afresh each time, so that a change in another conversation counts at once.
    fn remembered(&self) -> Vec<Remembered> {
        self.journal
            .store
            .remembered(&self.workspace, Some(&self.journal.conversation))
            .unwrap_or_default()
    }

    pub(super) fn permissions(&self) -> Vec<Permission> {
        self.remembered()
            .into_iter()
            .map(|remembered| remembered.permission)
            .collect()
    }

    pub(super) fn grants(&self) -> Vec<Grant> {
        self.permissions()
            .into_iter()
            .filter_map(Permission::into_grant)
            .collect()
    }

    /// Keeps `permissions` for as long as the answer says.
    pub(super) fn remember(
        &self,
        verdict: &Verdict,
        permissions: impl IntoIterator<Item = Permission>,
    ) {
        let conversation = match verdict.answer {
            Answer::Once | Answer::No => return,
            Answer::Conversation => Some(&self.journal.conversation),
            Answer::Project => None,
        };
        for permission in permissions {
            self.journal.check(
                "the permission",
                self.journal
                    .store
                    .remember(&self.workspace, conversation, &permission),
            );
        }
        self.permissions_changed.notify_waiters();
    }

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
        if self.permissions().contains(&permission) {
            return Ok(());
        }
        ensure!(
            self.settings().config.approval_policy != ApprovalPolicy::Never,
            "nothing was done: the approval policy is never, and the server's `allow` does not list this tool"
        );
        let verdict = self
            .approvals
            .ask(cards::tool(&permission, arguments, &self.workspace), call)
            .await;
        self.remember(&verdict, [permission]);
        verdict.require()
    }

    pub fn list_permissions(&self) -> String {
        let line = |Remembered {
                        number,
                        permission,
                        is_for_project,
                    }| {
            format!(
                "{number:>3}  {permission} ({})",
                if is_for_project {
                    "this project"
                } else {
                    "this conversation"
                }
            )
        };
        let lines: Vec<String> = self.remembered().into_iter().map(line).collect();
        if lines.is_empty() {
            return "No answers are remembered.".to_owned();
        }
        format!(
            "Allowed without asking:\n{}\n/permissions revoke NUMBER takes one back.",
            lines.join("\n")
        )
    }

    pub fn revoke(&self, number: i64) -> Result<String> {
        let found = self
            .remembered()
            .into_iter()
            .find(|remembered| remembered.number == number);
        let Remembered { permission, .. } = found
            .with_context(|| format!("there is no permission {number}; /permissions lists them"))?;
        self.journal.store.revoke(number)?;
        Ok(format!(
            "Revoked: {permission}. Commands that are already running keep it."
        ))
    }
}
