//! Changing a file of settings, and keeping the rest of it as it is.

use std::path::Path;

use anyhow::{Context, Result};
use toml_edit::{DocumentMut, Item, Table, TableLike, Value};

use super::{Paths, load, project};
use crate::os;

pub struct Choice {
    pub provider: String,
    /// For a server that has no preset.
    pub base_url: Option<String>,
    pub key: Option<String>,
}

pub fn save_choice(paths: &Paths, choice: &Choice, as_default: bool) -> Result<()> {
    let provider = &choice.provider;
    let mut settings = toml::Table::new();
    if as_default {
        settings.insert("provider".to_owned(), provider.as_str().into());
    }
    if let Some(base_url) = &choice.base_url {
        settings.extend(nested(
            &["providers", provider, "base_url"],
            base_url.as_str(),
        ));
    }
    if let Some(key) = &choice.key {
        os::write_private_file(&paths.key_file(provider), key.as_bytes())
            .context("can't save the key")?;
    }
    add_to_file(&paths.config_file(), &settings)
}

/// `value` under these keys, and nothing else.
pub fn nested(keys: &[&str], value: impl Into<toml::Value>) -> toml::Table {
    let wrap =
        |inner: toml::Value, key: &&str| toml::Table::from_iter([(key.to_string(), inner)]).into();
    match keys.iter().rev().fold(value.into(), wrap) {
        toml::Value::Table(table) => table,
        _ => toml::Table::new(),
    }
}

/// Lists are added to, and other values replaced.
pub fn add_to_file(file: &Path, settings: &toml::Table) -> Result<()> {
    change_file(file, |document| add(document.as_table_mut(), settings))
}

pub fn remove_server(file: &Path, name: &str) -> Result<()> {
    change_file(file, |document| {
        let servers = document
            .get_mut("mcp_servers")
            .and_then(Item::as_table_like_mut);
        let removed = servers.and_then(|servers| servers.remove(name));
        removed
            .map(drop)
            .with_context(|| format!("it has no MCP server {name:?}"))
    })
}

/// Nothing is written unless the result is valid.
fn change_file(file: &Path, change: impl FnOnce(&mut DocumentMut) -> Result<()>) -> Result<()> {
    // Writing through a link keeps a file that lives among the person's dotfiles.
    let file = crate::os::canonical(file).unwrap_or(file.to_owned());
    let changed = || {
        let mut document = project::read(&file)?.unwrap_or_default().parse()?;
        change(&mut document)?;
        let text = document.to_string();
        load::check(&text, "the result")?;
        anyhow::Ok(os::write_private_file(&file, text.as_bytes())?)
    };
    changed().with_context(|| format!("can't change {}", file.display()))
}

fn add(into: &mut dyn TableLike, settings: &toml::Table) -> Result<()> {
    for (key, value) in settings {
        match (into.get_mut(key), value) {
            (Some(Item::Table(inner)), toml::Value::Table(more)) => add(inner, more)?,
            (Some(Item::Value(Value::InlineTable(inner))), toml::Value::Table(more)) => {
                add(inner, more)?
            }
            (Some(Item::Value(Value::Array(list))), toml::Value::Array(more)) => {
                for value in more {
                    list.push(value.to_string().parse::<Value>()?);
                }
            }
            (Some(Item::ArrayOfTables(list)), more) => {
                list.extend(as_item(more)?.into_array_of_tables().into_iter().flatten());
            }
            (Some(item), _) => *item = as_item(value)?,
            (None, _) => _ = into.insert(key, as_item(value)?),
        }
    }
    Ok(())
}

fn as_item(value: &toml::Value) -> Result<Item> {
    if let toml::Value::Table(settings) = value {
        let mut table = Table::new();
        table.set_implicit(true);
        add(&mut table, settings)?;
        return Ok(table.into());
    }
    let inline = Item::from(value.to_string().parse::<Value>()?);
    Ok(inline
        .into_array_of_tables()
        .map_or_else(|inline| inline, Item::from))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_are_added_however_the_file_lays_its_own_out() {
        let added = "rules.allow = ['b']\nhooks.turn_end = [{command = 'b'}]"
            .parse()
            .unwrap();
        let expected =
            "rules.allow = ['a', 'b']\nhooks.turn_end = [{command = 'a'}, {command = 'b'}]";
        for own in [
            "[rules]\nallow = ['a']\n[[hooks.turn_end]]\ncommand = 'a'",
            "rules.allow = ['a']\nhooks.turn_end = [{command = 'a'}]",
            "rules = {allow = ['a']}\nhooks = {turn_end = [{command = 'a'}]}",
        ] {
            let file = tempfile::NamedTempFile::new().unwrap().into_temp_path();
            std::fs::write(&file, format!("# Mine.\n{own}")).unwrap();
            add_to_file(&file, &added).unwrap();

            let text = std::fs::read_to_string(&file).unwrap();
            assert!(text.starts_with("# Mine."));
            assert_eq!(text.parse::<toml::Table>(), expected.parse(), "{text}");
        }
    }
}
