//! perch against servers that are as strict as the real ones.

mod caching;
mod endings;
mod facts;
mod keys;
mod mixed;
mod repairs;
mod sign_in;

use crate::support::world::Running;
use crate::support::*;

impl World {
    /// Another headless turn of the latest conversation, under a new host.
    fn go_on(&self, arguments: &[&str]) -> Running {
        until("the host's exit", || {
            self.processes("perch-host").is_empty()
        });
        self.start(&[&["exec", "--resume", &self.conversation()], arguments].concat())
    }

    pub fn draw(&self, name: &str, width: u32, height: u32) {
        image::GrayImage::new(width, height)
            .save(self.path(name))
            .unwrap();
    }

    /// Gives the command of an MCP server that lists a tool for each name and schema.
    fn mcp_server(&self, name: &str, tools: &[(&str, Value)]) -> String {
        const SCRIPT: &str = r#"while read -r line; do
            id=${line#*\"id\":}
            case $line in
                *'"initialize"'*) result='{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"s","version":"1"}}' ;;
                *'"tools/list"'*) result=$(cat "$1") ;;
                *) continue ;;
            esac
            printf '{"jsonrpc":"2.0","id":%s,"result":%s}\n' "${id%%[,\}]*}" "$result"
        done"#;
        let tools: Vec<Value> = tools
            .iter()
            .map(|(name, schema)| json!({"name": name, "inputSchema": schema}))
            .collect();
        self.write("../server.sh", SCRIPT);
        self.write(
            &format!("../{name}.json"),
            json!({"tools": tools}).to_string(),
        );
        format!("mcp_servers.{name}={{command=\"sh\",args=[\"../server.sh\",\"../{name}.json\"]}}")
    }
}

/// Schemas as MCP servers really give them, which no model server takes as they are.
fn awkward_tools() -> [(&'static str, Value); 4] {
    let variant = |field: &str| json!({"type": "object", "properties": {field: {"type": "string"}}, "required": [field]});
    [
        ("bare", json!({})),
        (
            "either",
            json!({"oneOf": [variant("url"), variant("path")]}),
        ),
        (
            "list.of/things",
            json!({"properties": {"things": {"type": "array"}}}),
        ),
        ("word", json!({"type": "string"})),
    ]
}

fn patch(file: &str) -> Value {
    json!({"patch": format!("*** Begin Patch\n*** Add File: {file}\n+text\n*** End Patch")})
}
