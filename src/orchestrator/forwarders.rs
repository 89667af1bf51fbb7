// SWEEP: use what each of these calls instead, and remove this file

#![allow(dead_code)]

use std::path::PathBuf;

use anyhow::Result;
use serde_json::Value;

use super::{Call, Command, Interaction, Orchestrator};
use crate::protocol::event::Level;
use crate::session::{Origin, Request};

impl Orchestrator {
    pub async fn run_command(&self, command: Command, call: &Call) -> Result<String> {
        let update = self.commands().run(command, call).await?;
        Ok(update.header() + update.output())
    }

    pub async fn interact(&self, action: Interaction, call: &Call) -> Result<String> {
        let update = self.input().interact(action, call).await?;
        Ok(update.header() + update.output())
    }

    pub async fn run_helper(
        &self,
        job: String,
        purpose: &str,
        call: &Call,
    ) -> Result<(String, Vec<String>)> {
        let job: Value = serde_json::from_str(&job)?;
        let result = self
            .file_jobs()
            .run::<_, Value>(&job, purpose, call)
            .await?;
        Ok((serde_json::to_string(&result.answer)?, result.receipts))
    }

    pub async fn run_for_person(&self, request: Request) -> Result<()> {
        self.commands().run_for_person(request).await
    }

    pub async fn would_refuse_writing(&self, paths: Vec<PathBuf>) -> Result<bool> {
        self.file_jobs().would_refuse_writing(paths).await
    }

    pub fn edits_need_approval(&self) -> bool {
        self.file_jobs().edits_need_approval()
    }

    pub async fn approve_edit(&self, diff: &str, call: &Call) -> Result<()> {
        self.file_jobs().approve_edit(diff, call).await
    }

    pub async fn approve_tool(
        &self,
        server: &str,
        tool: &str,
        arguments: &str,
        call: &Call,
    ) -> Result<()> {
        self.permissions()
            .approve_tool(server, tool, arguments, call)
            .await
    }

    pub fn list_permissions(&self) -> String {
        self.permissions().describe()
    }

    pub fn revoke(&self, number: i64) -> Result<String> {
        self.permissions().revoke(number)
    }

    pub fn list_sessions(&self) -> String {
        self.sessions().describe()
    }

    pub fn say_once(&self, level: Level, text: String) {
        self.notices().say_once(level, text)
    }

    pub fn limits(&self) -> Vec<String> {
        self.notices().said()
    }

    pub async fn take_news(&self, is_for: impl Fn(Origin) -> bool) -> Option<String> {
        self.reporter().take_news(is_for).await
    }

    pub fn has_unseen_exit(&self) -> bool {
        self.sessions().has_unseen_exit()
    }
}
