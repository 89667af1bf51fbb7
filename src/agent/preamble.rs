//! What comes before the history in each request.

use anyhow::Result;

use super::instructions::Section;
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
        sections.chain(self.tools.iter().map(tool_bytes)).sum()
    }
}

pub fn tool_bytes(tool: &ToolSpec) -> usize {
    serde_json::to_string(tool).map_or(0, |json| json.len())
}

impl Worker<'_> {
    pub(super) async fn preamble(&self) -> Result<Preamble> {
        let instructions = self.shared.instructions();
        let mut sections = instructions.sections(self.shared.orchestrator()).await?;
        let (briefing, tools) = tokio::join!(self.briefing(), self.tools.specs(self.is_main()));
        sections.push(Section {
            name: "The look at the workspace".to_owned(),
            text: format!("\n{briefing}"),
        });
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
