use anyhow::Result;
use serde_json::json;

use super::{Arguments, Context, Toolbox};
use crate::edit::{Edit, patch};
use crate::provider::{Freeform, ToolSpec};

pub fn spec() -> ToolSpec {
    let description = "Changes several files at once, all or none. Format:\n*** Begin Patch\n*** Add File: a.txt\n+line\n*** Update File: b.py\n\
        *** Move to: c.py\n@@ def name():\n context\n-old\n+new\n*** Delete File: d.txt\n*** End Patch";
    let parameters = json!({"type": "object", "required": ["patch"], "properties": {"patch": {"type": "string"}}});
    let freeform = Freeform {
        description: "Changes several files at once, all or none. Write the patch itself, not JSON.",
        grammar: include_str!("../../assets/patch.lark"),
        parameter: "patch",
    };
    ToolSpec {
        freeform: Some(freeform),
        ..ToolSpec::new("apply_patch", description, parameters)
    }
}

pub async fn run(tools: &Toolbox, arguments: &Arguments, context: &Context<'_>) -> Result<String> {
    let mut edits = patch::parse(&arguments.required("patch")?)?;
    let folder = tools
        .path(arguments.text("workdir")?.unwrap_or_default())
        .await?;
    for path in edits.iter_mut().flat_map(Edit::paths_mut) {
        *path = folder.join(tools.path(&path).await?);
    }
    tools.edit(edits, context).await
}
