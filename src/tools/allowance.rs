//! The tools that a named agent may use. Its file may have Claude Code's names for them, or perch's.

use anyhow::{Result, ensure};

use crate::config::foreign::{Commands, Rule};
use crate::policy::dialect::Dialect;
use crate::policy::{read_only, script};
use crate::protocol::guidance::NamedAgent;
use crate::protocol::tool::Reading;

const EXEC: &str = "exec_command";
const EDITS: &[&str] = &["Edit", "Write", "MultiEdit"];
const OTHER_NAMES: [(&str, &[&str]); 8] = [
    (EXEC, &["Bash"]),
    ("write_stdin", &["Bash"]),
    ("read_file", &["Read"]),
    ("edit_file", EDITS),
    ("apply_patch", EDITS),
    ("fetch_url", &["WebFetch"]),
    ("web_search", &["WebSearch"]),
    (
        "read_resource",
        &["ReadMcpResourceTool", "ListMcpResourcesTool"],
    ),
];
/// perch does their work with commands.
const SEARCHES: [&str; 3] = ["Grep", "Glob", "LS"];

/// By default, all of them.
#[derive(Default)]
pub struct Allowance {
    allowed: Option<Vec<String>>,
    disallowed: Vec<String>,
}

impl Allowance {
    pub fn of(agent: &NamedAgent) -> Self {
        Self {
            allowed: agent.tools.clone(),
            disallowed: agent.disallowed_tools.clone(),
        }
    }

    /// For any use at all.
    pub fn offers(&self, tool: &str) -> bool {
        let runs_some = |rule: Rule| rule.tool == "Bash" || SEARCHES.contains(&rule.tool);
        match (tool, &self.allowed) {
            // It finds only what is allowed.
            ("find_tools", _) => true,
            (EXEC, Some(allowed)) => self.has_all_of(tool) || rules(allowed).any(runs_some),
            // An agent without `Bash` can still search.
            (EXEC, None) => true,
            _ => self.has_all_of(tool),
        }
    }

    pub fn check(&self, call: &Reading, shell: Dialect) -> Result<()> {
        let tool = &call.tool;
        ensure!(
            self.offers(tool),
            "nothing was done: this agent's tools don't include {tool}"
        );
        if tool != EXEC || self.has_all_of(EXEC) {
            return Ok(());
        }

        let command = call.fields.get("cmd").and_then(|cmd| cmd.as_str());
        let script = script::parse_as(shell, command.unwrap_or_default());
        let is_allowed = |command: &script::Simple| {
            let allowed = self.allowed.as_deref().unwrap_or_default();
            read_only::is_read_only(command)
                || rules(allowed).any(|rule| rule.tool == "Bash" && matches(&rule, command))
        };
        let has_other_shell = call
            .fields
            .get("shell")
            .is_some_and(|shell| shell.is_string());
        ensure!(
            script.is_plain && !has_other_shell && script.commands.iter().all(is_allowed),
            "nothing was run: this agent may run only plain commands that read, \
             such as rg, find, cat and git diff, and any that its file lists"
        );
        Ok(())
    }

    fn has_all_of(&self, tool: &str) -> bool {
        let is_whole = |rule: Rule| rule.subject.is_none() && names(rule.tool, tool);
        let is_allowed = self
            .allowed
            .as_ref()
            .is_none_or(|all| rules(all).any(is_whole));
        is_allowed && !rules(&self.disallowed).any(|rule| names(rule.tool, tool))
    }
}

fn rules(entries: &[String]) -> impl Iterator<Item = Rule<'_>> {
    entries.iter().map(|entry| Rule::parse(entry))
}

/// `mcp__SERVER` names all of a server's tools.
fn names(entry: &str, tool: &str) -> bool {
    let is_other_name = |(own, others): &(&str, &[&str])| {
        *own == tool && others.iter().any(|other| other.eq_ignore_ascii_case(entry))
    };
    entry == tool
        || OTHER_NAMES.iter().any(is_other_name)
        || tool.starts_with(&format!("{entry}__"))
        || entry
            .strip_suffix('*')
            .is_some_and(|start| tool.starts_with(start))
}

fn matches(rule: &Rule, command: &script::Simple) -> bool {
    match rule.commands() {
        Commands::StartingWith(words) => command.words.starts_with(&words),
        Commands::Exactly(words) => command.words == words && !command.has_unknown_words,
        Commands::ByPattern => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_agent_gets_what_its_file_names_and_no_way_round_that() {
        let list = |text: &str| Vec::from_iter(text.split_terminator(',').map(String::from));
        let cases = [
            (Some("Read,Grep"), "", EXEC, "rg x | head", true),
            (Some("Read,Grep"), "", EXEC, "rg x > f", false),
            (Some("Read,Grep"), "", "edit_file", "", false),
            (Some("Read"), "", EXEC, "ls", false),
            (Some("Bash(npm test:*)"), "", EXEC, "npm test -- a", true),
            (Some("Bash(npm test:*)"), "", EXEC, "npm test; rm a", false),
            (Some("Bash(npm test:*)"), "", "write_stdin", "", false),
            (Some("Bash"), "", EXEC, "rm a", true),
            (Some("mcp__a"), "", "mcp__a__b", "", true),
            (Some("mcp__a"), "", "mcp__ab__c", "", false),
            (None, "Write", "apply_patch", "", false),
            (None, "Bash", EXEC, "rm a", false),
        ];
        for (allowed, disallowed, tool, cmd, expected) in cases {
            let allowance = Allowance {
                allowed: allowed.map(list),
                disallowed: list(disallowed),
            };
            let call = Reading::new(tool, [("cmd".to_owned(), cmd.into())].into_iter().collect());
            assert_eq!(
                allowance.check(&call, Dialect::Bash).is_ok(),
                expected,
                "{allowed:?} {tool} {cmd}"
            );
        }
    }
}
