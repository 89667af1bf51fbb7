use std::path::{Path, PathBuf};

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::edit::{Edit, patch};
use crate::protocol::tool::{Action, Fields, Heading, Reading};
use crate::provider::Freeform;
use crate::tools::context::Context;
use crate::tools::files::Edited;
use crate::tools::tool::{Tool, Trait};

pub struct ApplyPatch;

#[derive(Deserialize, JsonSchema)]
pub struct Arguments {
    patch: String,
    /// Where the command was to run, for a patch that came as one.
    #[schemars(skip)]
    workdir: Option<PathBuf>,
}

impl ApplyPatch {
    pub fn reading(patch: impl Into<String>, workdir: &Path) -> Reading {
        let mut fields = Fields::new();
        fields.insert("patch".to_owned(), patch.into().into());
        fields.insert("workdir".to_owned(), workdir.to_string_lossy().into());
        Reading::new(Self::NAME, fields)
    }
}

impl Tool for ApplyPatch {
    const NAME: &str = "apply_patch";
    const DESCRIPTION: &str = "Changes several files at once, all or none. Format:\n\
        *** Begin Patch\n\
        *** Add File: a.txt\n+line\n\
        *** Update File: b.py\n*** Move to: c.py\n@@ def name():\n context\n-old\n+new\n\
        *** Delete File: d.txt\n\
        *** End Patch";
    const TRAITS: &[Trait] = &[Trait::Edits];
    const OTHER_NAMES: &[(&str, &[&str])] = &[("patch", &["input"])];
    const FREEFORM: Option<Freeform> = Some(Freeform {
        description: "Changes several files at once, all or none. Write the patch itself, not JSON.",
        grammar: include_str!("../../../assets/patch.lark"),
        parameter: "patch",
    });

    type Arguments = Arguments;
    type Answer = Edited;

    fn touches(arguments: Arguments) -> Vec<PathBuf> {
        let folder = arguments.workdir.unwrap_or_default();
        let mut edits = patch::parse(&arguments.patch).unwrap_or_default();
        let paths = edits.iter_mut().flat_map(Edit::paths_mut);
        paths.map(|path| folder.join(path)).collect()
    }

    fn heading(_: &Arguments) -> Heading {
        Heading::new(Action::Edit, "Patch", "")
    }

    async fn run(arguments: Arguments, context: &Context) -> Result<Edited> {
        let files = context.files();
        let mut edits = patch::parse(&arguments.patch)?;
        let folder = files.path(arguments.workdir.unwrap_or_default()).await?;
        for path in edits.iter_mut().flat_map(Edit::paths_mut) {
            *path = folder.join(files.path(&path).await?);
        }
        files.edit(edits, Self::NAME, context.call()).await
    }
}
