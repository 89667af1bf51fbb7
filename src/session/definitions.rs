//! Which of a shell's functions, aliases and variables a command gets.

use std::collections::BTreeMap;

use crate::policy::env;

/// A model that writes one of these means the standard one, and not `rm -i` or a fancier `cat`.
const STANDARD_COMMANDS: &str = "awk basename cat cd chgrp chmod chown cmp comm cp curl cut date dd df diff \
    dirname du echo egrep env exit fgrep file find grep gzip head kill ln ls mkdir mktemp mv od paste patch \
    printf ps pwd readlink realpath rm rmdir sed seq sleep sort stat tail tar tee test time touch tr tree \
    type uniq unlink wc which xargs";
/// The shell calls these by itself, for the sake of a person at its prompt.
const HOOKS: [&str; 5] = [
    "chpwd",
    "precmd",
    "preexec",
    "command_not_found_handle",
    "command_not_found_handler",
];
/// The shell's own variables that its dump can't tell from the person's.
const OWN_VARIABLES: &str = "_ CDPATH COLUMNS DIRSTACK EPOCHREALTIME EPOCHSECONDS EUID FUNCNAME GLOBIGNORE \
    GROUPS HISTCMD HISTFILE IFS LINENO LINES OLDPWD OPTARG OPTIND PIPESTATUS PPID PROMPT_COMMAND PS1 PS2 PS4 \
    RANDOM SECONDS SHELLOPTS SRANDOM TMOUT UID chpwd_functions zshexit_functions";
/// A larger one is a table of completions, which would slow every command down.
const MAX_VARIABLE_BYTES: usize = 16 << 10;

/// Where the definitions were made.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Source {
    StartUpFiles,
    Command,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Setting,
    Function,
    Alias,
    Variable,
}

struct Definition<'a> {
    kind: Kind,
    name: &'a str,
    code: &'a str,
}

/// The code that restores what a command may call, and all that this needs in turn.
pub fn script(dump: &str, source: Source) -> String {
    let all: Vec<Definition> = dump
        .split('\0')
        .filter_map(Definition::parse)
        .filter(|found| found.is_allowed(source))
        .collect();
    let mut is_kept: Vec<bool> = all
        .iter()
        .map(|definition| definition.is_for_commands(source))
        .collect();
    let mut unneeded: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
    let mut to_search = Vec::new();
    for (index, definition) in all.iter().enumerate() {
        if is_kept[index] {
            to_search.push(index);
        } else {
            unneeded.entry(definition.name).or_default().push(index);
        }
    }
    while let Some(index) = to_search.pop() {
        for name in mentioned(all[index].code, &unneeded) {
            for needed in unneeded.remove(name).unwrap_or_default() {
                is_kept[needed] = true;
                to_search.push(needed);
            }
        }
    }
    all.iter()
        .zip(is_kept)
        .filter(|(_, is_kept)| *is_kept)
        .map(|(definition, _)| definition.code)
        .collect()
}

/// The `names` that `code` spells out, or starts to, as in `_tool_$action`.
fn mentioned<'a>(code: &str, names: &BTreeMap<&'a str, Vec<usize>>) -> Vec<&'a str> {
    let ends_word = |c: char| !c.is_alphanumeric() && c != '_';
    // A function's name can hold these, and a variable's can't.
    let ends_long_word = |c: char| ends_word(c) && !"-:.".contains(c);
    let mut found = Vec::new();
    for piece in code
        .split_inclusive(ends_word)
        .chain(code.split_inclusive(ends_long_word))
    {
        let word = piece.trim_end_matches(ends_word);
        let is_start = piece.ends_with('$') && word.contains(char::is_alphanumeric);
        let later =
            names.range::<str, _>((std::ops::Bound::Included(word), std::ops::Bound::Unbounded));
        let fits = |name: &&str| {
            if is_start {
                name.starts_with(word)
            } else {
                *name == word
            }
        };
        found.extend(later.map(|(name, _)| *name).take_while(fits));
    }
    found
}

impl<'a> Definition<'a> {
    fn parse(entry: &'a str) -> Option<Self> {
        let (head, code) = entry.split_once('\n')?;
        let (kind, name) = head.split_once(' ')?;
        let kind = match kind {
            "setting" => Kind::Setting,
            "function" => Kind::Function,
            "alias" => Kind::Alias,
            "variable" => Kind::Variable,
            _ => return None,
        };
        Some(Self { kind, name, code })
    }

    fn is_allowed(&self, source: Source) -> bool {
        let is_in = |list: &str| list.split(' ').any(|name| name == self.name);
        match self.kind {
            _ if self.name.starts_with("__perch_") => false,
            Kind::Setting => true,
            Kind::Function | Kind::Alias => {
                source == Source::Command
                    || !(is_in(STANDARD_COMMANDS) || HOOKS.contains(&self.name))
            }
            Kind::Variable => {
                let is_shells_own = is_in(OWN_VARIABLES)
                    || ["BASH", "ZSH_", "COMP_"]
                        .iter()
                        .any(|start| self.name.starts_with(start));
                // An export is in the environment, which has rules of its own.
                let flags = self
                    .code
                    .strip_prefix("declare -")
                    .and_then(|rest| rest.split(' ').next());
                let is_exported = flags.is_some_and(|flags| flags.contains('x'));
                !is_shells_own
                    && !is_exported
                    && !env::looks_secret(self.name)
                    && self.code.len() <= MAX_VARIABLE_BYTES
            }
        }
    }

    /// Start-up files define hundreds of completions and helpers, whose names start with an underscore.
    fn is_for_commands(&self, source: Source) -> bool {
        match self.kind {
            Kind::Setting | Kind::Alias => true,
            Kind::Function => source == Source::Command || !self.name.starts_with('_'),
            Kind::Variable => false,
        }
    }
}

#[cfg(any(test, fuzzing))]
pub fn fuzz(dump: &str) {
    for source in [Source::StartUpFiles, Source::Command] {
        script(dump, source);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_gets_what_it_may_call_and_what_that_needs() {
        let dump = [
            "function greet\ngreet() { _inner; };",
            "function _inner\n_inner() { echo $name $API_TOKEN; };",
            "function _complete\n_complete() { :; };",
            "variable name\nname=you;",
            "variable API_TOKEN\nAPI_TOKEN=dummy;",
            "variable unused\nunused=1;",
        ];
        assert_eq!(
            script(&dump.join("\0"), Source::StartUpFiles),
            "greet() { _inner; };_inner() { echo $name $API_TOKEN; };name=you;"
        );
    }

    #[test]
    fn only_a_command_can_redefine_a_standard_one() {
        let dump = "alias rm\nalias rm='rm -i'";
        assert_eq!(script(dump, Source::StartUpFiles), "");
        assert_eq!(script(dump, Source::Command), "alias rm='rm -i'");
    }
}
