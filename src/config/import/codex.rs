//! Codex's servers and rules.

use std::path::Path;

use anyhow::{Context, Result, anyhow};
use regex::Regex;
use serde_json::Value;

use super::{Import, Scope, Source};
use crate::config::HookFormat;
use crate::os::file;

/// That the alternatives of one rule come to.
const MAX_PREFIXES: usize = 256;
const STRING: &str = r#""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'"#;

pub fn read_folder(import: &mut Import, folder: &Path, scope: Scope) {
    import.read(&folder.join("config.toml"), scope, |source, text| {
        // The error's own words would quote the line, which may hold a secret.
        let settings = toml::from_str::<Value>(text);
        let settings = settings.map_err(|error| anyhow!("it is not TOML: {}", error.message()))?;
        for (key, value) in settings.as_object().into_iter().flatten() {
            match key.as_str() {
                "mcp_servers" => source.take_servers(value),
                "hooks" => source.take_hooks(value, HookFormat::Codex),
                "web_search" if value == "disabled" => source.set(&["web_search"], false),
                "notify" => source.leave(key, "a turn_end hook or tui.notify does that"),
                "projects" => source.leave(key, "`perch trust` decides that"),
                _ => source.leave_setting(key),
            }
        }
        Ok(())
    });

    import.read(&folder.join("hooks.json"), scope, |source, text| {
        let settings: Value = serde_json::from_str(text).context("it is not JSON")?;
        source.take_hooks(&settings["hooks"], HookFormat::Codex);
        Ok(())
    });

    let mut files: Vec<_> = file::list(&folder.join("rules")).collect();
    files.retain(|file| file.extension().is_some_and(|end| end == "rules"));
    files.sort();
    for file in files {
        import.read(&file, scope, |source, text| source.take_rules(text));
    }
}

impl Source<'_> {
    /// The file is a Starlark program. Only calls with their values written out are read.
    fn take_rules(&mut self, program: &str) -> Result<()> {
        let start = Regex::new(r"(?m)^[ \t]*prefix_rule\s*\(")?;
        let comment = Regex::new(&format!("({STRING})|#.*"))?;
        let argument = Regex::new(&format!(r"{STRING}|\b(?<name>\w+)\s*=\s*"))?;

        let program = comment.replace_all(program, "$1");
        for (index, call) in start.split(&program).skip(1).enumerate() {
            let value_of = |name: &str| {
                let mut arguments = argument.captures_iter(call);
                let found = arguments
                    .find(|one| one.name("name").is_some_and(|own| own.as_str() == name))?;
                Some(&call[found.get(0)?.end()..])
            };
            let decision = value_of("decision")
                .map(|value| value.split(['"', '\'']).take(2).collect::<Vec<_>>());
            let list = match decision.as_deref() {
                None | Some(["", "allow"]) => Some("allow"),
                Some(["", "prompt"]) => Some("ask"),
                Some(["", "forbidden"]) => Some("forbid"),
                Some(_) => None,
            };
            match (list, value_of("pattern").and_then(prefixes)) {
                (Some(list), Some(all)) => {
                    all.iter().for_each(|words| self.take_prefix(list, words))
                }
                _ => self.leave(
                    &format!("rule {}", index + 1),
                    "its pattern or decision is not written out, so IT DOES NOT HOLD",
                ),
            }
        }
        Ok(())
    }
}

/// Of the list that `text` starts with, in which each item is a word or a list of alternatives.
fn prefixes(text: &str) -> Option<Vec<Vec<String>>> {
    let mut ends = text.match_indices(']').take(64);
    let list = ends.find_map(|(end, _)| text[..=end].parse::<toml::Value>().ok())?;

    let mut prefixes = vec![Vec::new()];
    for item in list.as_array().filter(|items| !items.is_empty())? {
        let alternatives = item
            .as_array()
            .map_or(std::slice::from_ref(item), Vec::as_slice);
        if prefixes.len() * alternatives.len() > MAX_PREFIXES {
            return None;
        }
        let mut longer = Vec::new();
        for prefix in &prefixes {
            for word in alternatives {
                longer.push([prefix, &[word.as_str()?.to_owned()][..]].concat());
            }
        }
        prefixes = longer;
    }
    Some(prefixes)
}
