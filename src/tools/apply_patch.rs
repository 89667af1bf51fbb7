use std::path::Path;

use anyhow::Result;
use serde_json::json;

use super::{Arguments, Context, Toolbox};
use crate::edit::patch;
use crate::provider::ToolSpec;

pub fn spec() -> ToolSpec {
    let description = "Changes several files at once, all or none. Format:\n*** Begin Patch\n*** Add File: a.txt\n+line\n*** Update File: b.py\n\
        *** Move to: c.py\n@@ def name():\n context\n-old\n+new\n*** Delete File: d.txt\n*** End Patch";
    let parameters =
        json!({"type": "object", "required": ["patch"], "properties": {"patch": {"type": "string"}}});
    ToolSpec { name: "apply_patch", description, parameters }
}

pub async fn run(tools: &Toolbox, arguments: &Arguments, context: &Context<'_>) -> Result<String> {
    apply(tools, &arguments.required(&["patch", "input"])?, Path::new(""), context).await
}

/// The patch's paths start at `folder`.
pub async fn apply(tools: &Toolbox, patch: &str, folder: &Path, context: &Context<'_>) -> Result<String> {
    let mut edits = patch::parse(patch)?;
    for path in edits.iter_mut().flat_map(|edit| edit.paths_mut()) {
        *path = tools.path(folder).join(tools.path(&path));
    }
    tools.edit(edits, context).await
}
