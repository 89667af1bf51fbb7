//! `perch import`.

use anyhow::{Result, ensure};
use toml::{Table, Value};
use url::Url;

use super::{Setting, question, say, trust};
use crate::config::add_to_file;
use crate::config::import::{Destination, Import, LeftBehind};
use crate::policy::env::looks_secret;
use crate::protocol::text::{one_line, short_path};

const MAX_NAMED_CHARS: usize = 2000;
/// What follows from a setting, where that is more than it did for the other agent.
const CONSEQUENCES: [(&str, &str); 5] = [
    (
        "[mcp_servers.",
        "Servers run outside the sandbox. None of their sign-ins is copied: `perch mcp login NAME`.",
    ),
    (
        "[[hooks.",
        "Hooks run outside the sandbox, and the agent can edit a script that is in the workspace.",
    ),
    (
        "[rules]",
        "A command that `allow` lists still runs in the sandbox.",
    ),
    (
        "deny_read =",
        "deny_read hides those files from every command, and then none can leave the sandbox.",
    ),
    (
        "allow_hosts =",
        "allow_hosts opens those hosts to commands as well as to fetch_url.",
    ),
];

pub fn run(setting: &Setting, yes: bool) -> Result<()> {
    let workspace = setting.folder()?;
    let import = Import::find(&setting.paths, &workspace, &setting.config()?)?;
    let short = |path: &std::path::Path| short_path(path, &setting.paths.home);

    let mut shown = String::new();
    for Destination { file, added, .. } in import.destinations() {
        let whose = if *file == import.for_person.file {
            "all projects"
        } else {
            "this project"
        };
        let settings = without_secrets(added.clone()).to_string();
        say(&format!(
            "For {whose}, to be added to {}:\n\n{settings}",
            short(file)
        ))?;
        shown += &settings;
    }
    for (_, consequence) in CONSEQUENCES.iter().filter(|(sign, _)| shown.contains(sign)) {
        say(consequence)?;
    }

    let mut last_file = None;
    for LeftBehind { file, why, what } in &import.left_behind {
        if last_file.replace(file) != Some(file) {
            say(&format!("\nNot carried over from {}:", short(file)))?;
        }
        say(&format!(
            "  {}: {why}",
            one_line(&what.join(", "), MAX_NAMED_CHARS)
        ))?;
    }
    say(
        "\nInstructions, commands, skills and agents need no import: perch reads them where they are.",
    )?;
    trust::mention_servers(setting)?;

    if shown.is_empty() {
        return say("There is nothing new to carry over.");
    }
    ensure!(
        yes || question::ask("Add these settings?")?,
        "nothing was imported"
    );
    for Destination { file, added, .. } in import.destinations() {
        add_to_file(file, added)?;
    }
    say("Imported.")
}

/// For the screen. A value that names a variable is no secret.
fn without_secrets(mut settings: Table) -> Table {
    let servers = settings
        .get_mut("mcp_servers")
        .and_then(Value::as_table_mut);
    for (_, server) in servers.into_iter().flatten() {
        for (key, values) in server.as_table_mut().into_iter().flatten() {
            for (name, value) in values.as_table_mut().into_iter().flatten() {
                mask(
                    value,
                    key == "headers" || (key == "env" && looks_secret(name)),
                );
            }
            let mut is_after_secret_flag = false;
            for value in values.as_array_mut().into_iter().flatten() {
                let word = value.as_str().unwrap_or_default();
                let name = word.split('=').next().unwrap_or_default();
                let names_secret = looks_secret(&name.replace('-', "_"));
                let has_value = name != word;
                let is_flag = word.starts_with('-') && !has_value;
                mask(value, is_after_secret_flag || (names_secret && has_value));
                is_after_secret_flag = names_secret && is_flag;
            }
            mask(values, false);
        }
    }
    settings
}

/// Of a URL, only the password and the query are left out.
fn mask(value: &mut Value, is_secret: bool) {
    let Some(text) = value.as_str().filter(|text| !text.contains("${")) else {
        return;
    };
    if is_secret {
        *value = "(not shown)".into();
    } else if let Ok(mut url) = Url::parse(text)
        && url.has_host()
        && (url.password().is_some() || url.query().is_some())
    {
        let _ = url.set_password(url.password().and(Some("not-shown")));
        url.set_query(url.query().and(Some("not-shown")));
        *value = url.as_str().into();
    }
}
