//! Which of the servers' tools a request carries, and which the model has to look up.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashSet};
use std::rc::Rc;

use rmcp::model::Tool;

use super::server::Server;
use crate::protocol::text;
use crate::provider::{self, ToolSpec};

pub const MCP_PREFIX: &str = "mcp__";
/// Model servers take 64 bytes, and a number may have to be added.
const MAX_NAME_BYTES: usize = 60;
/// For the tools of all servers together: about 3,000 tokens.
const BUDGET_BYTES: usize = 12 << 10;
/// For the names of those that are left to be looked up.
const INDEX_CHARS: usize = 1500;
const MAX_MATCHES: usize = 5;

pub struct Listed {
    /// What the model knows it by.
    pub name: String,
    pub server: Rc<Server>,
    pub tool: Rc<Tool>,
}

/// The servers' part of a request.
#[derive(Default)]
pub struct Offer {
    pub specs: Vec<ToolSpec>,
    /// A line for each server whose tools have to be looked up.
    pub index: String,
    /// The servers that have any.
    pub with_resources: Vec<String>,
    /// By server.
    pub instructions: Vec<(String, String)>,
}

impl Listed {
    /// By the server's own word.
    pub fn is_read_only(&self) -> bool {
        let hints = self.tool.annotations.as_ref();
        hints.and_then(|hints| hints.read_only_hint) == Some(true)
    }

    pub fn description(&self) -> &str {
        self.tool.description.as_deref().unwrap_or_default()
    }

    fn spec(&self) -> Option<ToolSpec> {
        let name = &self.name;
        let parameters = provider::schema::acceptable(&self.tool.input_schema);
        if parameters.is_none() {
            let why =
                format!("gives a tool whose arguments are not an object, so {name} is left out.");
            self.server.warn(&why);
        }
        Some(ToolSpec::new(name, self.description(), parameters?))
    }
}

/// Those of the servers that are up, server by server.
pub fn list(servers: &[Rc<Server>]) -> Vec<Listed> {
    let mut listed = Vec::new();
    let mut taken = HashSet::new();
    for server in servers {
        let Some(connection) = server.connection() else {
            continue;
        };
        let tools = connection.tools.borrow();
        for tool in tools
            .iter()
            .filter(|tool| server.settings.offers(&tool.name))
        {
            let mut name = name_for_model(&server.name, &tool.name);
            if !taken.insert(name.clone()) {
                name += &listed.len().to_string();
            }
            listed.push(Listed {
                name,
                server: Rc::clone(server),
                tool: Rc::clone(tool),
            });
        }
    }
    listed
}

pub fn name_for_model(server: &str, tool: &str) -> String {
    let is_refused = |c: char| !c.is_ascii_alphanumeric() && c != '-';
    let name = format!("{MCP_PREFIX}{server}__{tool}").replace(is_refused, "_");
    text::head(&name, MAX_NAME_BYTES).to_owned()
}

/// A server's tools go in together, the smallest servers' first. Of the rest, those that were `found`.
pub fn fit(listed: &[Listed], found: &BTreeSet<String>) -> Offer {
    let mut servers = Vec::new();
    for tools in listed.chunk_by(|one, next| Rc::ptr_eq(&one.server, &next.server)) {
        let specs: Vec<ToolSpec> = tools.iter().filter_map(Listed::spec).collect();
        let bytes: usize = specs.iter().map(ToolSpec::bytes).sum();
        servers.push((bytes, tools, specs));
    }
    servers.sort_by_key(|(bytes, ..)| *bytes);

    let mut offer = Offer::default();
    let mut total = 0;
    let server_count = servers.len();
    for (index, (bytes, tools, mut specs)) in servers.into_iter().enumerate() {
        total += bytes;
        if total > BUDGET_BYTES {
            specs.retain(|spec| found.contains(&spec.name));
            let names = Vec::from_iter(tools.iter().map(|listed| &*listed.tool.name)).join(" ");
            let room = INDEX_CHARS.saturating_sub(offer.index.len()) / (server_count - index);
            let (server, count) = (&tools[0].server.name, tools.len());
            offer.index += &format!(
                "\n{server} ({count}): {}",
                text::one_line(&names, room.max(1))
            );
        }
        offer.specs.extend(specs);
    }
    offer
}

/// The best first. A word counts for more in a name than in a description.
pub fn search(mut listed: Vec<Listed>, query: &str) -> Vec<Listed> {
    let query = query.to_lowercase();
    let words = query.split(|c: char| !c.is_alphanumeric() && !"_-.".contains(c));
    let words: Vec<&str> = words.filter(|word| word.len() > 1).take(20).collect();
    let score = |listed: &Listed| -> usize {
        let names = [&listed.name, &*listed.tool.name].map(str::to_lowercase);
        let description = listed.description().to_lowercase();
        let of_word = |word: &&str| match word {
            _ if names.iter().any(|name| name == word) => 100,
            _ if names[0].contains(word) => 3,
            _ => usize::from(description.contains(word)),
        };
        words.iter().map(of_word).sum()
    };
    listed.retain(|listed| score(listed) > 0);
    listed.sort_by_cached_key(|listed| Reverse(score(listed)));
    listed.truncate(MAX_MATCHES);
    listed
}
