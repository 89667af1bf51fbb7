//! Claude Code's servers and permissions.

use std::path::{Path, PathBuf};

use anyhow::Context;
use serde_json::Value;

use super::{Import, Scope, Source};
use crate::config::foreign::{Commands, Rule};
use crate::config::{HookFormat, Paths};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Effect {
    Allow,
    Ask,
    Deny,
}

pub struct AllowedTool {
    file: PathBuf,
    scope: Scope,
    server: String,
    tool: String,
}

/// `projects` are the folders that this project may be known by there.
pub fn read_servers(import: &mut Import, paths: &Paths, projects: &[&Path]) {
    let moved = paths.claude().join(".claude.json");
    let file = if moved.exists() {
        moved
    } else {
        paths.home.join(".claude.json")
    };
    import.read(&file, Scope::Person, |source, text| {
        let state: Value = serde_json::from_str(text).context("it is not JSON")?;
        source.take_servers(&state["mcpServers"]);
        if source.import.for_project.is_some() {
            source.scope = Scope::Project;
            for folder in projects.iter().filter_map(|folder| folder.to_str()) {
                source.take_servers(&state["projects"][folder]["mcpServers"]);
            }
        }
        Ok(())
    });
}

pub fn read_folder(import: &mut Import, folder: &Path, scope: Scope) {
    for name in ["settings.json", "settings.local.json"] {
        import.read(&folder.join(name), scope, |source, text| {
            let settings: Value = serde_json::from_str(text).context("it is not JSON")?;
            for (key, value) in settings.as_object().context("it is not a table")? {
                match key.as_str() {
                    "permissions" => source.take_permissions(value),
                    "hooks" if settings["disableAllHooks"] == true => {
                        source.leave(key, "they are turned off")
                    }
                    "hooks" => source.take_hooks(value, HookFormat::Claude),
                    "enabledPlugins" => source.leave(key, "perch has no plugins"),
                    "apiKeyHelper" | "env" => source.leave(key, "it may hold a sign-in"),
                    "enableAllProjectMcpServers" | "enabledMcpjsonServers" => {
                        source.leave(key, "`perch trust` decides that");
                    }
                    "$schema" => {}
                    _ => source.leave_setting(key),
                }
            }
            Ok(())
        });
    }
}

impl Source<'_> {
    fn take_permissions(&mut self, permissions: &Value) {
        for (key, entries) in permissions.as_object().into_iter().flatten() {
            let effect = match key.as_str() {
                "allow" => Effect::Allow,
                "ask" => Effect::Ask,
                "deny" => Effect::Deny,
                _ => {
                    self.leave_setting(&format!("permissions.{key}"));
                    continue;
                }
            };
            for entry in entries
                .as_array()
                .into_iter()
                .flatten()
                .filter_map(Value::as_str)
            {
                if let Err(why) = self.take_rule(&Rule::parse(entry), effect) {
                    self.leave(&format!("{key} {entry}"), why);
                }
            }
        }
    }

    /// A rule may come out stricter than it was. Fails with the reason for one that can't.
    fn take_rule(&mut self, rule: &Rule, effect: Effect) -> Result<(), &'static str> {
        match (rule.tool, rule.subject, effect) {
            ("Bash", Some(_), _) => self.take_command_rule(rule, effect)?,
            ("Read", Some(_), Effect::Deny) if !self.import.has_sandbox => {
                return Err("hiding a file needs the sandbox, which you have turned off");
            }
            ("Read", Some(path), Effect::Deny) => {
                self.push(&["sandbox", "deny_read"], self.anchored(hidden(path)?))
            }
            ("WebFetch", Some(subject), Effect::Allow)
                if let Some(host) = subject.strip_prefix("domain:") =>
            {
                self.push(&["sandbox", "allow_hosts"], host);
            }
            ("WebSearch", None, Effect::Deny) => self.set(&["web_search"], false),
            (tool, None, _) if let Some(name) = tool.strip_prefix("mcp__") => {
                self.take_tool_rule(name, effect)?
            }
            (.., Effect::Allow) => return Err("perch asks only about what its sandbox stops"),
            _ => {
                return Err(
                    "perch has no such rule, so THIS GUARD DOES NOT HOLD; a hook can do its work",
                );
            }
        }
        Ok(())
    }

    fn take_command_rule(&mut self, rule: &Rule, effect: Effect) -> Result<(), &'static str> {
        let words = match (rule.commands(), effect) {
            (Commands::StartingWith(words), _)
            | (Commands::Exactly(words), Effect::Ask | Effect::Deny) => words,
            (_, Effect::Allow) => {
                return Err("a rule of perch's would allow more; in the sandbox none is needed");
            }
            _ => {
                return Err(
                    "perch's rules match a command's first words, so THIS GUARD DOES NOT HOLD",
                );
            }
        };
        let list = match effect {
            Effect::Allow => "allow",
            Effect::Ask => "ask",
            Effect::Deny => "forbid",
        };
        self.take_prefix(list, &words);
        Ok(())
    }

    pub(super) fn take_prefix(&mut self, list: &str, words: &[String]) {
        if let Ok(prefix) = shlex::try_join(words.iter().map(String::as_str)) {
            self.push(&["rules", list], prefix);
        }
    }

    fn take_tool_rule(&mut self, name: &str, effect: Effect) -> Result<(), &'static str> {
        let (server, tool) = name.split_once("__").unwrap_or((name, "*"));
        let is_known = self.has_server(server);
        let is_pattern = tool != "*" && tool.contains('*');
        if effect == Effect::Ask || (effect == Effect::Deny && (is_pattern || !is_known)) {
            self.import.guarded_servers.insert(server.to_owned());
        }
        match (effect, tool) {
            _ if !is_known => return Err("perch has no server of that name"),
            (Effect::Deny, _) if is_pattern => {
                return Err("perch takes no pattern for tools, and asks you about them instead");
            }
            _ if is_pattern => return Err("perch takes no pattern for tools"),
            (Effect::Deny, "*") => self.set(&["mcp_servers", server, "enabled"], false),
            (Effect::Deny, _) => self.push(&["mcp_servers", server, "disabled_tools"], tool),
            (Effect::Allow, _) => self.import.allowed_tools.push(AllowedTool {
                file: self.file.to_owned(),
                scope: self.scope,
                server: server.to_owned(),
                tool: tool.to_owned(),
            }),
            (Effect::Ask, _) => return Err("perch asks about any tool that `allow` does not list"),
        }
        Ok(())
    }

    /// A relative one starts at the project, which may be above the workspace.
    fn anchored(&self, entry: String) -> String {
        let project = self.file.ancestors().nth(2);
        match project
            .filter(|project| self.scope == Scope::Project && *project != self.import.workspace)
        {
            Some(project) if !entry.starts_with('~') => project.join(entry).display().to_string(),
            _ => entry,
        }
    }
}

/// Last of all, since a rule in any file can make an exception that perch has no way to say.
pub fn allow_tools(import: &mut Import) {
    for AllowedTool {
        file,
        scope,
        server,
        tool,
    } in std::mem::take(&mut import.allowed_tools)
    {
        let has_exceptions = import.guarded_servers.contains(&server);
        let mut source = Source {
            import,
            file: &file,
            scope,
        };
        if has_exceptions {
            let why = "an ask or deny rule for that server would be lost, so perch asks instead";
            source.leave(&format!("allow mcp__{server}__{tool}"), why);
        } else {
            source.push(&["mcp_servers", &server, "allow"], tool);
        }
    }
}

/// There `//` starts at the root and `/` at the project, and a bare name matches at any depth.
fn hidden(path: &str) -> Result<String, &'static str> {
    let whole = path.trim_end_matches("/**").trim_end_matches('/');
    let entry = match whole {
        _ if whole.starts_with("//") => whole[1..].to_owned(),
        _ if let Some(rest) = whole.strip_prefix("./").or(whole.strip_prefix('/')) => {
            rest.to_owned()
        }
        _ if path.contains('/') => whole.to_owned(),
        _ => format!("**/{whole}"),
    };
    match entry.trim_matches(['*', '/', '.', '~']) {
        "" => Err("it would hide the whole workspace"),
        _ => Ok(entry),
    }
}

#[cfg(test)]
mod tests {
    use super::hidden;

    #[test]
    fn a_hidden_path_starts_where_it_did() {
        let cases = [
            ("./.env", Some(".env")),
            (".env.*", Some("**/.env.*")),
            ("./secrets/**", Some("secrets")),
            ("/config/key", Some("config/key")),
            ("//etc/shadow", Some("/etc/shadow")),
            ("~/.aws/**", Some("~/.aws")),
            ("./**", None),
        ];
        for (path, entry) in cases {
            assert_eq!(hidden(path).ok().as_deref(), entry, "{path}");
        }
    }
}
