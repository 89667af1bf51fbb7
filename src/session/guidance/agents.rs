//! Named agents: in Markdown as Claude Code has them, or in TOML as Codex does.

use std::path::Path;

use toml::Table;

use super::prompts::{BY_SANDBOX, MAX_NAME_CHARS};
use super::reader::Reader;
use crate::protocol::event::Level;
use crate::protocol::guidance::NamedAgent;
use crate::protocol::text::one_line;

const SERVERS: &str = "it has the conversation's servers";
const SKILLS: &str = "it has the list of all skills";
/// Keys that have no effect, and what holds instead.
const UNUSED_IN_MARKDOWN: [(&str, &str); 4] = [
    ("permissionmode", BY_SANDBOX),
    ("mcpservers", SERVERS),
    ("skills", SKILLS),
    ("hooks", "hooks go in the settings"),
];
const UNUSED_IN_TOML: [(&str, &str); 3] = [
    ("model_reasoning_effort", "it has the conversation's"),
    ("mcp_servers", SERVERS),
    ("skills", SKILLS),
];

impl Reader<'_> {
    pub fn agents_in(&mut self, folder: &Path) {
        for file in self.files_in(folder, "md") {
            let Some(content) = self.read(&file) else {
                continue;
            };
            let (front, body) = self.split(&file, &content);
            if front.text("name").or(front.text("description")).is_none() {
                let fate =
                    "is not used: an agent needs a name and a description in its front matter";
                self.pass_over(&file, Level::Info, fate);
                continue;
            }
            self.name_unused(&file, |key| front.has(key), &UNUSED_IN_MARKDOWN);

            let stem = file.file_stem().unwrap_or_default().to_string_lossy();
            let model = front.text("model");
            let agent = NamedAgent {
                name: one_line(front.text("name").unwrap_or(&stem), MAX_NAME_CHARS),
                description: self.description(&file, &front),
                prompt: body.to_owned(),
                model: model.filter(|model| *model != "inherit").map(String::from),
                tools: front.list("tools"),
                disallowed_tools: front.list("disallowedtools").unwrap_or_default(),
                file,
            };
            self.found.agents.push(agent);
        }
    }

    pub fn toml_agents_in(&mut self, folder: &Path) {
        for file in self.files_in(folder, "toml") {
            let table = match self.read(&file).map(|content| content.parse::<Table>()) {
                None => continue,
                Some(Ok(table)) => table,
                Some(Err(error)) => {
                    let fate = format!("is not used: it is not TOML ({})", error.message());
                    self.pass_over(&file, Level::Warning, fate);
                    continue;
                }
            };
            let text = |key| {
                table
                    .get(key)?
                    .as_str()
                    .filter(|text| !text.trim().is_empty())
            };
            let (Some(name), Some(prompt)) = (text("name"), text("developer_instructions")) else {
                let fate = "is not used: an agent needs a name and developer_instructions";
                self.pass_over(&file, Level::Info, fate);
                continue;
            };
            self.name_unused(&file, |key| table.contains_key(key), &UNUSED_IN_TOML);

            let disallowed: &[&str] = match text("sandbox_mode") {
                Some("read-only") => &["Bash", "Edit"],
                _ => &[],
            };
            let agent = NamedAgent {
                name: one_line(name, MAX_NAME_CHARS),
                description: self.within_limit(&file, text("description").unwrap_or_default()),
                prompt: prompt.to_owned(),
                model: text("model").map(String::from),
                tools: None,
                disallowed_tools: disallowed.iter().map(ToString::to_string).collect(),
                file,
            };
            self.found.agents.push(agent);
        }
    }
}
