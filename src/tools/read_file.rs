use anyhow::{Result, bail};
use serde_json::json;

use super::{Answer, Arguments, Context, Toolbox};
use crate::edit::{Done, Job};
use crate::provider::ToolSpec;
use crate::session::Budget;

const DEFAULT_LINES: u64 = 2000;
const OUTPUT_TOKENS: u64 = 20_000;

pub fn spec() -> ToolSpec {
    let parameters = json!({"type": "object", "required": ["path"], "properties": {
        "path": {"type": "string"},
        "offset": {"type": "integer", "description": "First line, from 1."},
        "limit": {"type": "integer", "description": "Most lines; default 2000."},
    }});
    ToolSpec::new(
        "read_file",
        "Reads a text file, with line numbers, or shows an image.",
        parameters,
    )
}

pub async fn run(tools: &Toolbox, arguments: &Arguments, context: &Context<'_>) -> Result<Answer> {
    let name = arguments.required("path")?;
    let job = Job::Read {
        path: tools.path(&name).await?,
        first_line: arguments.number("offset")?.unwrap_or(1) as usize,
        max_lines: arguments
            .number("limit")?
            .filter(|limit| *limit > 0)
            .unwrap_or(DEFAULT_LINES) as usize,
        max_bytes: Budget::resolve(Some(OUTPUT_TOKENS), context.context_window).0,
    };
    let (
        Done::Read {
            path,
            digest,
            text,
            image,
            unshown,
        },
        _,
    ) = tools.run_job(&job, &name, context).await?
    else {
        bail!("the file helper did another job")
    };
    tools.seen.borrow_mut().note_read(path, digest, unshown);
    Ok(Answer { text, image })
}
