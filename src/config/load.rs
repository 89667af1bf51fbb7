//! Reading `config.toml` and the `-c` overrides.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use toml::{Table, Value};

use super::overrides::key_of;
use super::{Config, Overrides, Part, Paths, Project, presets, project, servers};

pub(super) const MAX_CONFIG_BYTES: u64 = 1 << 20;

/// The text of the files that settings come from.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Files {
    own_name: String,
    own: String,
    /// What the person has trusted of the workspace's.
    trusted: String,
    trusted_servers: Option<String>,
    /// It holds no setting, but a change of it is a reason to read the instructions again.
    trusted_imports: Option<String>,
    /// What `perch import` carried over for the workspace.
    imported: String,
}

/// The person's file, then what they have trusted of the workspace's, then the overrides.
pub fn load(paths: &Paths, workspace: Option<&Path>, overrides: &[String]) -> Result<Config> {
    Files::read(paths, workspace)?.parse(overrides)
}

impl Files {
    /// A file that is missing reads as empty.
    pub fn read(paths: &Paths, workspace: Option<&Path>) -> Result<Self> {
        let file = paths.config_file();
        let mut files = Self {
            own_name: file.to_string_lossy().into_owned(),
            own: project::read(&file)?.unwrap_or_default(),
            ..Self::default()
        };
        if let Some(project) = workspace.and_then(|workspace| Project::of(paths, workspace)) {
            files.trusted = project.trusted(Part::Settings)?.unwrap_or_default();
            files.trusted_servers = project.trusted(Part::Servers)?;
            files.trusted_imports = project.trusted(Part::Imports)?;
            files.imported = project::read(&project.imported_file())?.unwrap_or_default();
        }
        Ok(files)
    }

    pub fn parse(&self, overrides: &[String]) -> Result<Config> {
        let mut table = check(&self.own, &self.own_name)?;
        let trusted = check(&self.trusted, "the trusted copy of .perch/config.toml")?;
        let imported = check(&self.imported, "what was imported for this project")?;
        let imported_servers = imported.get("mcp_servers").cloned();
        merge(&mut table, imported);
        merge(&mut table, trusted);
        if let Some(text) = &self.trusted_servers {
            add_servers(&mut table, servers::in_mcp_json(text)?);
        }
        // Rules may have been imported for a server that is not trusted yet.
        if let (Some(Value::Table(all)), Some(imported)) =
            (table.get_mut("mcp_servers"), imported_servers)
        {
            all.retain(|name, entry| names_server(entry) || imported.get(name).is_none());
        }

        let saved: Config = table.clone().try_into()?;
        let mut config = saved.clone();
        for assignment in overrides {
            config = apply(&mut table, assignment).with_context(|| format!("-c {assignment}"))?;
        }

        let sets_window = |assignment: &String| key_of(assignment) == Overrides::CONTEXT_WINDOW;
        if !overrides.iter().any(sets_window) {
            keep_window_with_its_model(&saved, &mut config);
        }
        self.check_together(&config, overrides)?;
        Ok(config)
    }

    /// Finds the faults that no setting has by itself.
    fn check_together(&self, config: &Config, overrides: &[String]) -> Result<()> {
        if let Err(reason) = config.keys.check() {
            let place = self.place(overrides, "keys.detach", "detach");
            bail!("{place}: {reason}");
        }

        for (name, settings) in &config.providers {
            if settings.base_url.is_none() && presets::find(name).is_none() {
                let key = format!("providers.{name}");
                let place = self.place(overrides, &key, &format!("[{key}"));
                bail!("{place}: [{key}] needs a base_url");
            }
        }

        if let Some(name) = &config.provider
            && !config.provider_names().contains(name)
        {
            let place = self.place(overrides, "provider=", "provider ");
            let names = config.provider_names().join(", ");
            bail!(
                "{place}: unknown provider `{name}`, expected one of {names}, \
                 or add a [providers.{name}] table"
            );
        }
        Ok(())
    }

    /// Where a setting was made: in the last override that starts so, or else on such a line.
    fn place(&self, overrides: &[String], override_start: &str, line_start: &str) -> String {
        let mut latest_first = overrides.iter().rev();
        if let Some(assignment) = latest_first.find(|text| text.starts_with(override_start)) {
            return format!("-c {assignment}");
        }
        let mut lines = self.own.lines();
        let index = lines.position(|line| line.trim_start().starts_with(line_start));
        format!("{}:{}", self.own_name, index.unwrap_or(0) + 1)
    }
}

/// Fails with the line of the first setting that is not valid.
pub(super) fn check(text: &str, file: &str) -> Result<Table> {
    let located = |error: toml::de::Error| {
        let before = text
            .get(..error.span().map_or(0, |span| span.start))
            .unwrap_or_default();
        anyhow!(
            "{file}:{}: {}",
            before.matches('\n').count() + 1,
            in_plain_words(error.message())
        )
    };
    toml::from_str::<Config>(text)
        .and_then(|_| toml::from_str(text))
        .map_err(located)
}

/// A project adds to the person's lists, so it can't drop their rules or hooks. A command is no such list.
pub(super) fn merge(into: &mut Table, from: Table) {
    for (key, value) in from {
        match (into.get_mut(&key), value) {
            (Some(Value::Table(inner)), Value::Table(value)) => merge(inner, value),
            (Some(Value::Array(list)), Value::Array(more))
                if !["command", "args"].contains(&key.as_str()) =>
            {
                list.extend(more)
            }
            (_, value) => _ = into.insert(key, value),
        }
    }
}

/// A server of the settings takes the place of one with its name. An entry that names no server
/// adds to that one, as with an `allow`.
fn add_servers(settings: &mut Table, mut servers: Table) {
    if let Some(Value::Table(own)) = settings.remove("mcp_servers") {
        servers.retain(|name, _| !own.get(name).is_some_and(names_server));
        merge(&mut servers, own);
    }
    settings.insert("mcp_servers".to_owned(), servers.into());
}

pub(super) fn names_server(entry: &Value) -> bool {
    entry.get("command").or(entry.get("url")).is_some()
}

/// A file's `context_window` describes the model that the file names, and no other.
fn keep_window_with_its_model(saved: &Config, config: &mut Config) {
    let has_moved = |before: Option<String>, now: Option<String>| before.is_some() && before != now;
    if has_moved(saved.provider.clone(), config.provider.clone()) {
        config.context_window = None;
    } else if has_moved(saved.chosen_provider(), config.chosen_provider())
        || has_moved(saved.model.clone(), config.model.clone())
    {
        config.spare_context_window = config.context_window.take();
    }
}

fn apply(table: &mut Table, assignment: &str) -> Result<Config> {
    let (key, text) = assignment.split_once('=').context("expected key=value")?;
    // A bare word is a string, so that `-c model=llama` needs no quotes.
    let value = text
        .trim()
        .parse()
        .unwrap_or_else(|_| Value::from(text.trim()));
    // A name with a dot in it, as a model's has, goes in quotes.
    let mut names: Vec<String> = match toml_edit::Key::parse(key.trim()) {
        Ok(keys) => keys.iter().map(|key| key.get().to_owned()).collect(),
        Err(_) => key.trim().split('.').map(String::from).collect(),
    };
    let last = names.pop().unwrap_or_default();
    let mut parent = &mut *table;
    for name in names {
        let child = parent.entry(&name).or_insert_with(|| Table::new().into());
        parent = child
            .as_table_mut()
            .with_context(|| format!("`{name}` is not a table"))?;
    }
    parent.insert(last, value);
    table
        .clone()
        .try_into()
        .map_err(|error: toml::de::Error| anyhow!(in_plain_words(error.message())))
}

fn in_plain_words(message: &str) -> String {
    match message.split_once("expected struct ") {
        Some((found, _)) => format!("{found}expected a table of settings"),
        None => message
            .trim()
            .replace("unknown variant", "unknown value")
            .replace("unknown field", "unknown setting"),
    }
}

/// As a file of settings, as `.mcp.json`, and with each line after a `-c`.
#[cfg(any(test, fuzzing))]
pub fn fuzz(text: &str) {
    let files = Files {
        own: text.to_owned(),
        ..Files::default()
    };
    let _ = files.parse(&[]).map(|config| config.keys.detach_bytes());
    let _ = servers::in_mcp_json(text);
    let _ = Files::default().parse(&Vec::from_iter(text.lines().map(String::from)));
    super::completion::complete(text);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::{ApprovalPolicy, string_override};

    fn parse(text: &str, overrides: &[String]) -> Result<Config> {
        let files = Files {
            own_name: "config.toml".into(),
            own: text.into(),
            ..Files::default()
        };
        files.parse(overrides)
    }

    fn error(text: &str, overrides: &[&str]) -> String {
        let overrides: Vec<String> = overrides.iter().map(|text| text.to_string()).collect();
        format!("{:#}", parse(text, &overrides).unwrap_err())
    }

    #[test]
    fn the_example_loads_with_and_without_its_commented_settings() {
        let example = include_str!("../../config.example.toml");
        assert!(parse(example, &[]).unwrap().providers.is_empty());
        let all = regex::Regex::new(r"(?m)^# (\w+ = |\[\S+$)")
            .unwrap()
            .replace_all(example, "$1");
        let config = parse(&all, &[]).unwrap();
        assert_eq!(config.provider.as_deref(), Some("local"));
        assert!(config.reasoning_effort.is_some());
    }

    #[test]
    fn a_bad_setting_gives_its_place_and_the_choices() {
        assert_eq!(
            error("\napproval_policy = \"maybe\"", &[]),
            "config.toml:2: unknown value `maybe`, expected one of `untrusted`, `on-request`, `never`"
        );
        assert!(
            error("[sandbox]\n\nallow_host = []", &[])
                .starts_with("config.toml:3: unknown setting")
        );
        assert!(
            error("\nprovider = \"x\"", &[]).starts_with("config.toml:2: unknown provider `x`")
        );
        assert!(
            error("", &["sandbox.on_denial=no"])
                .starts_with("-c sandbox.on_denial=no: unknown value")
        );
        assert!(error("", &["sandbox=7"]).ends_with("expected a table of settings"));
    }

    #[test]
    fn later_overrides_win_and_bare_words_are_strings() {
        let overrides = [
            "approval_policy=never".into(),
            string_override("model", "4"),
            "approval_policy=untrusted".into(),
        ];
        let config = parse("model = \"a\"", &overrides).unwrap();
        assert_eq!(
            (config.approval_policy, config.model.as_deref()),
            (ApprovalPolicy::Untrusted, Some("4"))
        );
    }
}
