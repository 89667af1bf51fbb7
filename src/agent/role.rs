//! What a named agent brings to its work: a prompt and a model.

use std::rc::Rc;

use anyhow::{Context, Result};

use super::instructions::Section;
use super::model::ActiveModel;
use super::shared::Shared;
use crate::protocol::event::Level;
use crate::protocol::guidance::NamedAgent;

/// Claude Code's short names, each for the latest model of a family.
const FAMILIES: [&str; 4] = ["haiku", "sonnet", "opus", "fable"];

pub struct Role {
    pub agent: NamedAgent,
    /// `None` is the conversation's.
    pub model: Option<Rc<ActiveModel>>,
}

impl Role {
    pub async fn named(name: &str, shared: &Shared) -> Result<Self> {
        let loaded = shared.instructions().loaded(shared).await?;
        let agent = loaded
            .agents
            .iter()
            .find(|agent| agent.name.eq_ignore_ascii_case(name));
        let agent = agent.cloned().with_context(|| {
            let names = Vec::from_iter(loaded.agents.iter().map(|agent| &*agent.name));
            format!("there is no agent {name:?}; leave `agent` out, or name one of {names:?}")
        })?;
        Ok(Self {
            model: model_for(&agent, shared).await?,
            agent,
        })
    }

    pub fn section(&self) -> Section {
        let NamedAgent {
            name, file, prompt, ..
        } = &self.agent;
        Section {
            name: file.display().to_string(),
            text: format!("\nFor this task you are the person's agent {name}:\n{prompt}\n"),
        }
    }
}

/// A file that was written for another agent names one of its models, which this server may lack.
async fn model_for(agent: &NamedAgent, shared: &Shared) -> Result<Option<Rc<ActiveModel>>> {
    let Some(wanted) = &agent.model else {
        return Ok(None);
    };
    let usual = shared.model()?;
    let family = wanted.to_lowercase();
    let mut name = Some(wanted.clone());
    if FAMILIES.contains(&&*family)
        || ["claude-", "gpt-"]
            .iter()
            .any(|maker| family.starts_with(maker))
    {
        let own = usual.provider().model().map(|model| model.name.clone());
        // Servers list their latest first.
        let listed = usual.provider().list_models().await.unwrap_or_default();
        let known = own.into_iter().chain(listed);
        name = known
            .filter(|name| name.contains(&family))
            .min_by_key(|name| *name != family);
    }

    let Some(name) = name else {
        let news = format!(
            "The agent {} uses the conversation's model, since this server lists no {wanted}.",
            agent.name
        );
        shared.orchestrator().notices().say_once(Level::Info, news);
        return Ok(None);
    };
    let mut endpoint = usual.provider().endpoint().clone();
    if endpoint.model.as_ref() == Some(&name) {
        return Ok(None);
    }
    endpoint.model = Some(name);
    // That was set for the other model.
    endpoint.context_window = None;
    Ok(Some(ActiveModel::new(endpoint)))
}
