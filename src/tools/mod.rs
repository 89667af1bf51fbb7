//! What the model can call. `docs/contributing.md` walks through adding a tool.

mod allowance;
mod arguments;
mod builtin;
mod context;
mod files;
mod hooks;
mod mcp;
mod registry;
mod schema;
mod sessions;
mod tool;
mod toolbox;

pub use allowance::Allowance;
pub use context::{Caller, Errand, SubAgents};
pub use hooks::Hooks;
pub use mcp::{MCP_PREFIX, McpServers, SignIn, Surroundings, Tokens};
pub use registry::{describe, describe_old, may_overlap, read, terminal_specs, touched};
pub use toolbox::Toolbox;
#[cfg(any(test, fuzzing))]
pub use {hooks::fuzz as fuzz_hook, registry::fuzz as fuzz_arguments};
