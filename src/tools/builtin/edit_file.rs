use std::path::PathBuf;

use anyhow::{Result, bail};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::edit::Edit;
use crate::protocol::tool::{Action, Fields, Heading, Reading};
use crate::tools::context::Context;
use crate::tools::files::Edited;
use crate::tools::tool::{Tool, Trait};

pub struct EditFile;

#[derive(Deserialize, JsonSchema)]
pub struct Arguments {
    path: String,
    /// Exact text that occurs once. Empty writes the whole file, if it is new or you have read all
    /// of it.
    old_string: String,
    new_string: String,
    replace_all: Option<bool>,
}

impl Tool for EditFile {
    const NAME: &str = "edit_file";
    const DESCRIPTION: &str = "Replaces text in a file, or creates a file.";
    const TRAITS: &[Trait] = &[Trait::Edits];
    const OTHER_NAMES: &[(&str, &[&str])] = &[
        ("path", &["file_path", "file"]),
        ("old_string", &["old_str"]),
        ("new_string", &["new_str", "content"]),
    ];
    const MAY_BE_EMPTY: &[&str] = &["old_string", "new_string"];

    type Arguments = Arguments;
    type Answer = Edited;

    /// A model that gives only the new text probably wants the whole file, but must say so.
    fn correct(fields: Fields) -> Result<Reading> {
        let has = |name| fields.get(name).is_some_and(|value| !value.is_null());
        if has("path") && has("new_string") && !has("old_string") {
            bail!("old_string is missing; an empty one writes the whole file");
        }
        Ok(Reading::new(Self::NAME, fields))
    }

    fn touches(arguments: Arguments) -> Vec<PathBuf> {
        vec![arguments.path.into()]
    }

    fn heading(arguments: &Arguments) -> Heading {
        Heading::new(Action::Edit, "Edit", &arguments.path)
    }

    async fn run(arguments: Arguments, context: &Context) -> Result<Edited> {
        let path = context.files().path(arguments.path).await?;
        let edit = if arguments.old_string.is_empty() {
            let text = arguments.new_string;
            Edit::Write { path, text }
        } else {
            Edit::Replace {
                path,
                old: arguments.old_string,
                new: arguments.new_string,
                everywhere: arguments.replace_all == Some(true),
            }
        };
        context
            .files()
            .edit(vec![edit], Self::NAME, context.call())
            .await
    }
}
