//! `/status`, `/cost` and `/rename`.

use anyhow::{Result, ensure};

use super::Host;
use crate::protocol::text::count;

impl Host {
    pub(super) fn describe_status(&self) -> Result<String> {
        let overview = self.overview();
        let config = &self.orchestrator.settings().config;
        let title = self
            .journal
            .store()
            .conversation(&overview.conversation.0)?
            .title;

        let mut model = overview
            .model
            .or(config.model.clone())
            .unwrap_or("none yet".to_owned());
        model.extend(
            config
                .chosen_provider()
                .map(|provider| format!(" at {provider}")),
        );
        model.extend(overview.effort.map(|effort| format!(", effort {effort}")));
        let mode = if overview.is_planning {
            "plan mode, "
        } else {
            ""
        };
        let servers = self.agent.servers().all();
        let connected = servers
            .iter()
            .filter(|server| server.connection().is_some());

        let facts = [
            ("Conversation", format!("{} {title}", overview.conversation)),
            ("Workspace", overview.workspace.to_string()),
            ("Model", model),
            ("Sandbox", format!("{mode}{}", overview.sandbox_mode)),
            ("Approvals", overview.approval_policy.to_string()),
            ("Running", count(self.live_sessions().len(), "session")),
            (
                "MCP servers",
                format!("{} of {} connected", connected.count(), servers.len()),
            ),
            ("Settings", self.paths.config_file().display().to_string()),
            ("Release", env!("CARGO_PKG_VERSION").to_owned()),
        ];
        let lines = facts.map(|(name, fact)| format!("{name:<13} {}\n", fact.trim_end()));
        Ok(lines.concat() + &self.describe_cost())
    }

    pub(super) fn describe_cost(&self) -> String {
        let spending = self.agent.describe_spending();
        spending.unwrap_or("No request has been counted yet.".to_owned())
    }

    pub(super) fn rename(&self, title: &str) -> Result<String> {
        ensure!(
            !title.trim().is_empty(),
            "give the new title: /rename TITLE"
        );
        let title = self
            .journal
            .store()
            .rename(self.journal.conversation(), title)?;
        self.tally.set_title(title.clone());
        self.show_standing();
        Ok(format!("This conversation is now called {title}."))
    }
}
