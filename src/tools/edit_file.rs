use anyhow::{Context as _, Result, bail};
use serde_json::json;

use super::{Arguments, Context, Toolbox};
use crate::edit::Edit;
use crate::provider::ToolSpec;

pub fn spec() -> ToolSpec {
    let parameters = json!({"type": "object", "required": ["path", "old_string", "new_string"], "properties": {
        "path": {"type": "string"},
        "old_string": {"type": "string", "description": "Exact text that occurs once. Empty writes the whole file, if it is new or you have read all of it."},
        "new_string": {"type": "string"},
        "replace_all": {"type": "boolean"},
    }});
    ToolSpec::new(
        "edit_file",
        "Replaces text in a file, or creates a file.",
        parameters,
    )
}

pub async fn run(tools: &Toolbox, arguments: &Arguments, context: &Context<'_>) -> Result<String> {
    let path = tools.path(arguments.required("path")?).await?;
    let new = arguments
        .raw_text("new_string")?
        .context("new_string is missing")?;
    let edit = match arguments.raw_text("old_string")? {
        None => bail!("old_string is missing; an empty one writes the whole file"),
        Some(old) if old.is_empty() => Edit::Write { path, text: new },
        Some(old) => Edit::Replace {
            path,
            old,
            new,
            everywhere: arguments.flag("replace_all")? == Some(true),
        },
    };
    tools.edit(vec![edit], context).await
}
