//! Commands that are known only to read.

use super::script::Simple;

/// No argument makes these write or run anything.
const WITH_ANY_ARGUMENTS: [&str; 28] = [
    "basename", "cat", "cd", "cmp", "comm", "cut", "df", "diff", "dirname", "du", "echo", "false",
    "grep", "head", "id", "ls", "nl", "pwd", "readlink", "realpath", "seq", "stat", "tail", "tr",
    "true", "uname", "wc", "which",
];

/// The same, in PowerShell and cmd.
const ON_WINDOWS: [&str; 12] = [
    "dir",
    "findstr",
    "get-childitem",
    "get-content",
    "get-item",
    "get-location",
    "measure-object",
    "select-object",
    "select-string",
    "test-path",
    "type",
    "write-output",
];

const GIT_READERS: [&str; 7] = [
    "status",
    "log",
    "diff",
    "show",
    "blame",
    "ls-files",
    "rev-parse",
];

pub fn is_read_only(command: &Simple) -> bool {
    let Some((program, arguments)) = command.words.split_first() else {
        return false;
    };
    let (program, is_of_windows) = (command.spelling(program), command.dialect.is_of_windows());
    if WITH_ANY_ARGUMENTS.contains(&&*program) || (is_of_windows && ON_WINDOWS.contains(&&*program))
    {
        return true;
    }
    let none_start_with = |starts: &[&str]| {
        !arguments
            .iter()
            .any(|word| starts.iter().any(|start| word.starts_with(start)))
    };
    let is_option = |word: &String| word.starts_with('-');
    // A glob could expand to one of the options below.
    !command.has_unknown_words
        && match (program.as_str(), arguments) {
            ("rg", _) => none_start_with(&["--pre", "--hostname-bin"]),
            ("find", _) => none_start_with(&["-exec", "-ok", "-delete", "-fprint", "-fls"]),
            ("sort", _) if !is_of_windows => !arguments
                .iter()
                .any(|word| is_option(word) && word.contains('o')),
            ("uniq", _) => arguments
                .iter()
                .all(|word| is_option(word) && word.len() > 1 && word != "--"),
            ("sed", [quiet, script, files @ ..]) => {
                quiet == "-n" && prints_lines(script) && !files.iter().any(is_option)
            }
            ("git", [verb, ..]) => {
                GIT_READERS.contains(&verb.as_str())
                    && none_start_with(&["--ou", "--ext", "--textc"])
            }
            _ => false,
        }
}

/// `10,20p`.
fn prints_lines(script: &str) -> bool {
    script
        .strip_suffix('p')
        .is_some_and(|range| range.chars().all(|c| c.is_ascii_digit() || c == ','))
}
