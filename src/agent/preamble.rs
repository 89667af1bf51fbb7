//! What comes before the history in each request.

use anyhow::Result;

use super::instructions::Section;
use super::model::ActiveModel;
use super::role::Role;
use super::worker::Worker;
use crate::protocol::event::Event;
use crate::provider::ToolSpec;

pub struct Preamble {
    pub sections: Vec<Section>,
    pub tools: Vec<ToolSpec>,
}

impl Preamble {
    pub fn system_prompt(&self) -> String {
        let texts = self.sections.iter().map(|section| section.text.as_str());
        texts.collect()
    }

    pub fn bytes(&self) -> usize {
        let sections = self.sections.iter().map(|section| section.text.len());
        sections.chain(self.tools.iter().map(ToolSpec::bytes)).sum()
    }
}

impl Worker<'_> {
    pub(super) async fn preamble(&self, model: &ActiveModel) -> Result<Preamble> {
        let loaded = self.shared.instructions().loaded(self.shared).await?;
        let offer = self.tools.offer(self.is_main(), &loaded.agents);
        let (briefing, offered) = tokio::join!(self.briefing(), offer);

        let mut sections = loaded.sections.clone();
        for (server, instructions) in offered.instructions {
            sections.push(Section {
                name: format!("The instructions of the MCP server {server}"),
                text: format!(
                    "\nWhat the MCP server {server} says of its own use:\n{instructions}\n"
                ),
            });
        }
        sections.extend(self.role.map(Role::section));
        sections.push(Section {
            name: "The look at the workspace".to_owned(),
            text: format!("\n{briefing}"),
        });

        let mut tools = offered.specs;
        let wanted = self.shared.orchestrator().settings().config.web_search;
        let search = model.provider().web_search(wanted);
        tools.extend(search.filter(|search| self.tools.allows(&search.name)));
        Ok(Preamble { sections, tools })
    }

    /// It is stored, so that the prompt stays the same as the files change, and under a new host.
    async fn briefing(&self) -> String {
        if let Some(known) = self.history.briefing() {
            return known;
        }
        let text = self.shared.orchestrator().briefing().await;
        // With no message yet, the workspace may change much before there is one.
        if !self.history.is_empty() {
            self.record(Event::Briefing { text: text.clone() });
        }
        text
    }
}
