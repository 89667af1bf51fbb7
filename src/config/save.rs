//! Saving the choice made at first run, and keeping the rest of the file as it is.

use std::io::ErrorKind;

use anyhow::{Context, Result};
use toml_edit::{DocumentMut, Item, Table, value};

use super::Paths;
use super::load::MAX_CONFIG_BYTES;
use crate::os::{self, text_file};

pub struct Choice {
    pub provider: String,
    /// For a server that has no preset.
    pub base_url: Option<String>,
    pub key: Option<String>,
}

pub fn save_choice(paths: &Paths, choice: &Choice, as_default: bool) -> Result<()> {
    let file = paths.config_file();
    // Writing through a link keeps a file that lives among the person's dotfiles.
    let file = file.canonicalize().unwrap_or(file);
    let failed = || format!("can't save the choice in {}", file.display());
    let mut document: DocumentMut = match text_file::read(&file, MAX_CONFIG_BYTES) {
        Err(error) if error.kind() == ErrorKind::NotFound => DocumentMut::new(),
        read => read.with_context(failed)?.parse().with_context(failed)?,
    };
    if as_default {
        document["provider"] = value(&choice.provider);
    }
    if let Some(base_url) = &choice.base_url {
        let mut parent = Table::new();
        parent.set_implicit(true);
        let providers = document["providers"].or_insert(Item::Table(parent));
        providers[&choice.provider].or_insert(toml_edit::table())["base_url"] = value(base_url);
    }
    if let Some(key) = &choice.key {
        os::write_private_file(&paths.key_file(&choice.provider), key.as_bytes())
            .with_context(failed)?;
    }
    os::write_private_file(&file, document.to_string().as_bytes()).with_context(failed)
}
