//! `perch conversations`, `perch export` and `perch delete`.

use std::io::Write;

use anyhow::Result;

use super::{Setting, say, say_json};
use crate::client::export::{self, Format};
use crate::client::{manage, turns};
use crate::os;
use crate::protocol::text;
use crate::store::Conversation;

#[derive(serde::Serialize)]
struct Listed {
    #[serde(flatten)]
    conversation: Conversation,
    working: bool,
}

pub fn list(setting: &Setting, json: bool) -> Result<()> {
    let conversations = setting.store.conversations()?;
    if json {
        return list_as_json(setting, conversations);
    }
    if conversations.is_empty() {
        return say("There is no conversation yet.");
    }

    for conversation in &conversations {
        let id = &conversation.id;
        let age = text::age(conversation.updated_ms, os::now_ms());
        let workspace = &conversation.workspace;
        let title = text::one_line(&conversation.title, 60);
        say(&format!("{id}  {age:>4}  {workspace}  {title}"))?;
    }
    Ok(())
}

fn list_as_json(setting: &Setting, conversations: Vec<Conversation>) -> Result<()> {
    let turns = turns::running(&setting.paths, &setting.store)?;
    let mut listed = Vec::new();
    for conversation in conversations {
        let working = turns
            .iter()
            .any(|turn| turn.conversation.id == conversation.id);
        listed.push(Listed {
            conversation,
            working,
        });
    }
    say_json(&listed)
}

pub fn export(setting: &Setting, id: &str, format: Format) -> Result<()> {
    let conversation = setting.store.conversation(id)?;
    let records = setting.store.records(&conversation.id)?;
    let text = export::export(&records, format);
    Ok(std::io::stdout().write_all(text.as_bytes())?)
}

pub fn delete(setting: &Setting, id: &str) -> Result<()> {
    let id = setting.store.conversation(id)?.id;
    say(&manage::delete(&setting.store, &setting.paths, &id)?)
}
