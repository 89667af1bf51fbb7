//! What the rules and the remembered answers say about a line of shell.

use super::dialect::{Dialect, windows_name};
use super::read_only::is_read_only;
use super::script::{self, Script, Simple};
use crate::config::{Prefix, Rules};
use crate::protocol::approval::{CommandMatch, Permission};

/// Programs that run whatever they are given, so that a rule for one is a rule for everything.
const LAUNCHERS: [&str; 21] = [
    "sh", "bash", "zsh", "dash", "fish", "env", "sudo", "doas", "xargs", "nohup", "setsid", "time",
    "timeout", "nice", "eval", "exec", "command", "python", "python3", "node", "perl",
];

const WINDOWS_LAUNCHERS: [&str; 18] = [
    ".",
    "call",
    "cmd",
    "else",
    "for",
    "iex",
    "if",
    "invoke-command",
    "invoke-expression",
    "powershell",
    "pwsh",
    "py",
    "start",
    "start-process",
    "wsl",
    "return",
    "throw",
    "exit",
];

/// The names that PowerShell and cmd have for one command.
const WINDOWS_ALIASES: [&[&str]; 4] = [
    &["rm", "remove-item", "ri", "del", "erase", "rd", "rmdir"],
    &["mv", "move-item", "mi", "move"],
    &["cp", "copy-item", "cpi", "copy"],
    &["kill", "stop-process", "spps"],
];

pub struct Judge<'a> {
    pub dialect: Dialect,
    pub rules: &'a Rules,
    pub permissions: &'a [Permission],
    /// Whether a bare name would run something that a command could have put there.
    pub is_planted: &'a dyn Fn(&str) -> bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Route {
    Sandboxed,
    Escalated,
}

#[derive(Debug, PartialEq)]
pub enum Ruling {
    Allowed,
    /// No rule covers these, which is what a yes would remember.
    Unknown(Vec<CommandMatch>),
    /// An `ask` rule matches, or can't be ruled out. Holds the reason.
    Ask(String),
    Forbidden(CommandMatch),
}

impl Judge<'_> {
    /// `proposal` is the prefix that the model suggests remembering.
    pub fn rule_on(&self, source: &str, route: Route, proposal: &[String]) -> Ruling {
        let script = script::parse_as(self.dialect, source);
        if let Some(ruling) = self.strict_ruling(&script) {
            return ruling;
        }

        let whole = CommandMatch::Script(source.to_owned());
        if self.remembered(route).any(|allowed| *allowed == whole) {
            return Ruling::Allowed;
        }

        let prefixes: Option<Vec<CommandMatch>> = script
            .commands
            .iter()
            .filter(|command| !self.allows(command, route))
            .map(|command| self.to_remember(command, route, proposal))
            .collect();
        match prefixes {
            Some(prefixes) if script.is_plain && prefixes.is_empty() => Ruling::Allowed,
            Some(mut prefixes) if script.is_plain => {
                prefixes.dedup();
                Ruling::Unknown(prefixes)
            }
            _ => Ruling::Unknown(vec![whole]),
        }
    }

    /// What the `forbid` and `ask` rules say, which no answer overrides.
    fn strict_ruling(&self, script: &Script) -> Option<Ruling> {
        let is_run = |prefix: &&Prefix| {
            script
                .commands
                .iter()
                .any(|command| may_run(command, &prefix.0))
        };
        let matching = |prefixes: &[Prefix]| {
            let prefix = prefixes.iter().find(is_run)?;
            Some(CommandMatch::Prefix(prefix.0.clone()))
        };
        if let Some(rule) = matching(&self.rules.forbid) {
            return Some(Ruling::Forbidden(rule));
        }
        if let Some(rule) = matching(&self.rules.ask) {
            return Some(Ruling::Ask(format!("A rule asks about {rule}.")));
        }

        let has_strict_rules = !self.rules.forbid.is_empty() || !self.rules.ask.is_empty();
        let has_unknown_program = script
            .commands
            .iter()
            .any(|command| command.words.is_empty());
        if has_strict_rules && (!script.is_parsed || has_unknown_program) {
            let reason = "The command can't be read well enough to check it against your rules.";
            return Some(Ruling::Ask(reason.to_owned()));
        }
        None
    }

    fn remembered(&self, route: Route) -> impl Iterator<Item = &CommandMatch> {
        self.permissions
            .iter()
            .filter_map(move |permission| match permission {
                Permission::Escalate(allowed) => Some(allowed),
                Permission::Run(allowed) if route == Route::Sandboxed => Some(allowed),
                _ => None,
            })
    }

    fn allows(&self, command: &Simple, route: Route) -> bool {
        let starts = |prefix: &[String]| command.starts_with(prefix);
        let by_rule = route == Route::Sandboxed
            && (is_read_only(command) || self.rules.allow.iter().any(|prefix| starts(&prefix.0)));
        let by_answer = self
            .remembered(route)
            .any(|allowed| matches!(allowed, CommandMatch::Prefix(prefix) if starts(prefix)));
        (by_rule || by_answer) && !(self.is_planted)(&command.words[0])
    }

    /// The prefix that stands for this command, if one safely can.
    fn to_remember(
        &self,
        command: &Simple,
        route: Route,
        proposal: &[String],
    ) -> Option<CommandMatch> {
        let program = command
            .words
            .first()
            .filter(|program| !(self.is_planted)(program))?;
        let is_verb = |word: &String| {
            word.starts_with(|c: char| c.is_ascii_lowercase())
                && word.chars().all(|c| c.is_ascii_lowercase() || c == '-')
        };
        if is_launcher(program, command.dialect) {
            return None;
        }
        let length = match command.words.get(1) {
            _ if !proposal.is_empty() && command.words.starts_with(proposal) => proposal.len(),
            // Outside the sandbox nothing else limits what other arguments would do.
            _ if route == Route::Escalated => return None,
            Some(second) if is_verb(second) => 2,
            _ => 1,
        };
        Some(CommandMatch::Prefix(command.words[..length].to_vec()))
    }
}

/// For the strict rules, `/bin/rm` and `sudo rm` are `rm` too.
fn may_run(command: &Simple, prefix: &[String]) -> bool {
    let dialect = command.dialect;
    let is_same = |(word, other): (&String, &String)| {
        word == other || (dialect.is_of_windows() && word.eq_ignore_ascii_case(other))
    };
    let starts_at = |index: usize| match (&command.words[index..], prefix) {
        ([program, arguments @ ..], [name, rest @ ..]) => {
            base_name(program, dialect) == base_name(name, dialect)
                && arguments.len() >= rest.len()
                && arguments.iter().zip(rest).all(is_same)
        }
        _ => false,
    };
    let launches = command
        .words
        .first()
        .is_some_and(|program| is_launcher(program, dialect));
    starts_at(0) || (launches && (1..command.words.len()).any(starts_at))
}

fn is_launcher(program: &str, dialect: Dialect) -> bool {
    let name = base_name(program, dialect);
    LAUNCHERS.contains(&&*name) || (dialect.is_of_windows() && WINDOWS_LAUNCHERS.contains(&&*name))
}

fn base_name(program: &str, dialect: Dialect) -> String {
    if !dialect.is_of_windows() {
        return program.rsplit('/').next().unwrap_or(program).to_owned();
    }
    let name = windows_name(program);
    let aliases = WINDOWS_ALIASES.iter().find(|names| names.contains(&&*name));
    aliases.map_or(name, |names| names[0].to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn prefix(text: &str) -> CommandMatch {
        CommandMatch::Prefix(text.split(' ').map(String::from).collect())
    }

    fn ruling(source: &str, route: Route) -> Ruling {
        ruling_in(Dialect::Bash, source, route)
    }

    #[test]
    fn a_rule_knows_a_windows_program_by_each_of_its_spellings() {
        let ruling = |source| ruling_in(Dialect::PowerShell, source, Route::Sandboxed);
        let forbidden = |rule| Ruling::Forbidden(prefix(rule));
        assert_eq!(ruling(r"Get-Content src\a; MAKE.exe"), Ruling::Allowed);
        assert_eq!(
            ruling(r"& 'C:\Git\GIT.EXE' push --force"),
            forbidden("git push --force")
        );
        assert_eq!(ruling("cmd /c shred.cmd x"), forbidden("shred"));
        assert_eq!(ruling("Stop-Process 1"), forbidden("kill"));
        assert_eq!(ruling(r".\make"), Ruling::Unknown(vec![prefix(r".\make")]));
        assert!(matches!(ruling("echo (shred x)"), Ruling::Ask(_)));
    }

    fn ruling_in(dialect: Dialect, source: &str, route: Route) -> Ruling {
        let rules = toml::from_str(
            r#"allow = ["make", "git"]
            ask = ["git push"]
            forbid = ["git push --force", "shred", "kill"]"#,
        )
        .unwrap();
        let permissions = [Permission::Escalate(prefix("docker ps"))];
        Judge {
            dialect,
            rules: &rules,
            permissions: &permissions,
            is_planted: &|name| name == "head",
        }
        .rule_on(source, route, &[])
    }

    #[test]
    fn every_part_is_judged_and_the_strictest_rule_wins() {
        for allowed in [
            "git diff | grep 'a b' && make -j2 2>&1",
            "ls *.rs \"$HOME\" 2>/dev/null",
            "sed -n 1,5p a",
            "docker ps",
        ] {
            assert_eq!(
                ruling(allowed, Route::Sandboxed),
                Ruling::Allowed,
                "{allowed}"
            );
        }
        assert_eq!(
            ruling("git diff; cargo test -q", Route::Sandboxed),
            Ruling::Unknown(vec![prefix("cargo test")])
        );
        assert_eq!(
            ruling("./cat A", Route::Sandboxed),
            Ruling::Unknown(vec![prefix("./cat")])
        );
        for asked in ["make && git push", "echo 'unclosed", "$TOOL x"] {
            assert!(
                matches!(ruling(asked, Route::Sandboxed), Ruling::Ask(_)),
                "{asked}"
            );
        }
        for forbidden in [
            "git push --force",
            "echo $(/bin/shred a)",
            "for f in *; do sudo 'shred' $f; done",
        ] {
            assert!(
                matches!(ruling(forbidden, Route::Sandboxed), Ruling::Forbidden(_)),
                "{forbidden}"
            );
        }
    }

    #[test]
    fn what_hides_an_effect_is_not_read_only() {
        let scripts = [
            "cat a > b",
            "echo $(touch a)",
            "PATH=. cat a",
            "find . -delete",
            "find *",
            "sort -o a b",
            "head a",
            "sed -n 1p -i a",
            "cat <(touch a)",
            "cat() { touch a; }; cat",
            "ls >/dev/null b",
            "echo \"`touch a`\"",
        ];
        for script in scripts {
            assert!(
                matches!(ruling(script, Route::Sandboxed), Ruling::Unknown(_)),
                "{script}"
            );
        }
    }

    #[test]
    fn only_a_rule_made_for_an_escalation_leaves_the_sandbox() {
        assert_eq!(ruling("docker ps -a", Route::Escalated), Ruling::Allowed);
        for script in ["make", "cat a", "docker ps; cat a"] {
            assert_eq!(
                ruling(script, Route::Escalated),
                Ruling::Unknown(vec![CommandMatch::Script(script.into())])
            );
        }
    }
}
