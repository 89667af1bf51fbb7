use std::path::PathBuf;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::edit::Job;
use crate::protocol::tool::{Action, Heading};
use crate::tools::context::Context;
use crate::tools::files::Contents;
use crate::tools::tool::{Tool, Trait};

const DEFAULT_LINES: usize = 2000;
const OUTPUT_TOKENS: u64 = 20_000;

pub struct ReadFile;

#[derive(Deserialize, JsonSchema)]
pub struct Arguments {
    path: String,
    /// First line, from 1.
    offset: Option<usize>,
    /// Most lines; default 2000.
    limit: Option<usize>,
}

impl Tool for ReadFile {
    const NAME: &str = "read_file";
    const DESCRIPTION: &str = "Reads a text file, with line numbers, or shows an image.";
    const TRAITS: &[Trait] = &[Trait::Reads];
    const OTHER_NAMES: &[(&str, &[&str])] = &[
        ("path", &["file_path", "file"]),
        ("offset", &["start_line"]),
    ];

    type Arguments = Arguments;
    type Answer = Contents;

    fn touches(arguments: Arguments) -> Vec<PathBuf> {
        vec![arguments.path.into()]
    }

    fn heading(arguments: &Arguments) -> Heading {
        Heading::new(Action::Read, "Read", &arguments.path)
    }

    async fn run(arguments: Arguments, context: &Context) -> Result<Contents> {
        let files = context.files();
        let limit = arguments.limit.filter(|limit| *limit > 0);
        let job = Job::Read {
            path: files.path(&arguments.path).await?,
            first_line: arguments.offset.unwrap_or(1),
            max_lines: limit.unwrap_or(DEFAULT_LINES),
            max_bytes: context.budget(Some(OUTPUT_TOKENS)).0,
        };
        files.read(&job, &arguments.path, context.call()).await
    }
}
