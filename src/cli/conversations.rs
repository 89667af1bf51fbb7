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
        let turns = turns::running(&setting.paths, &setting.store)?;
        let listed = |conversation: Conversation| Listed {
            working: turns
                .iter()
                .any(|turn| turn.conversation.id == conversation.id),
            conversation,
        };
        return say_json(&conversations.into_iter().map(listed).collect::<Vec<_>>());
    } else if conversations.is_empty() {
        return say("There is no conversation yet.");
    }
    conversations.iter().try_for_each(|conversation| {
        let age = text::age(conversation.updated_ms, os::now_ms());
        say(&format!(
            "{}  {age:>4}  {}  {}",
            conversation.id,
            conversation.workspace.display(),
            text::one_line(&conversation.title, 60)
        ))
    })
}

pub fn export(setting: &Setting, id: &str, format: Format) -> Result<()> {
    let records = setting.store.records(&setting.store.conversation(id)?.id)?;
    Ok(std::io::stdout().write_all(export::export(&records, format).as_bytes())?)
}

pub fn delete(setting: &Setting, id: &str) -> Result<()> {
    let id = setting.store.conversation(id)?.id;
    manage::delete(&setting.store, &setting.paths, &id)?;
    say(&format!("Deleted conversation {id}."))
}
