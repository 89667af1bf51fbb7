//! The environment that a command gets.

use std::collections::BTreeSet;

use crate::os::IS_WINDOWS;
use crate::os::process::{NO_PROGRAM_FROM_HERE, variable_name};
use crate::protocol::session::{Env, Io};

const SECRET_WORDS: [&str; 8] = [
    "KEY",
    "APIKEY",
    "TOKEN",
    "SECRET",
    "PASSWORD",
    "PASSWD",
    "PASSPHRASE",
    "CREDENTIALS",
];

/// Anything shorter stands in for a key, and may be a part of any other text.
const MIN_KEY_BYTES: usize = 8;

/// These describe, or lead to, the terminal that perch itself runs in.
const TERMINAL_VARIABLES: [&str; 16] = [
    "GPG_TTY",
    "SSH_TTY",
    "TTY",
    "TMUX",
    "TMUX_PANE",
    "STY",
    "ZELLIJ",
    "COLUMNS",
    "LINES",
    "TERMCAP",
    "TERM_PROGRAM",
    "TERM_PROGRAM_VERSION",
    "PWD",
    "OLDPWD",
    "SHLVL",
    "_",
];

/// What a PATH holds before any start-up file has added to it.
const SYSTEM_FOLDERS: [&str; 9] = [
    "/usr/local/sbin",
    "/usr/local/bin",
    "/usr/sbin",
    "/usr/bin",
    "/sbin",
    "/bin",
    "/usr/games",
    "/usr/local/games",
    "/snap/bin",
];

pub const EDITORS: [&str; 4] = ["EDITOR", "VISUAL", "GIT_EDITOR", "GIT_SEQUENCE_EDITOR"];
/// It fails, since a program would take success to mean that the text is as it should be.
const NO_EDITOR: &str =
    "sh -c 'echo No editor without tty. Set tty, or set EDITOR and VISUAL. >&2; exit 1'";
const GIT_SEQUENCE_EDITOR: &str = "sh -c 'echo No editor without tty. \
    Set tty, or GIT_SEQUENCE_EDITOR: true keeps the list. >&2; exit 1'";
/// Takes the commit message that git has prepared, as for `rebase --continue`, unless it is to be reworded.
const GIT_EDITOR_SCRIPT: &str = concat!(
    r#"case $0 in *COMMIT_EDITMSG|*MERGE_MSG) "#,
    r#"tail -n 1 "${0%/*}/rebase-merge/done" 2>/dev/null | grep -Eq "^r(eword)? " || "#,
    r#"{ echo No editor without tty: the message was not edited. >&2; exit 0; };; esac; "#,
    r#"echo No editor without tty. Set tty, or GIT_EDITOR. >&2; exit 1"#,
);

/// The person's environment, less the providers' keys and whatever else looks secret.
pub fn without_secrets(mut env: Env, key_variables: &[String]) -> Env {
    let keys: Vec<String> = key_variables
        .iter()
        .filter_map(|name| env.remove(&variable_name(name.clone())))
        .collect();
    env.retain(|name, value| {
        let is_copy_of_key = keys
            .iter()
            .any(|key| key.len() >= MIN_KEY_BYTES && value.contains(key));
        !looks_secret(name) && !is_copy_of_key && !TERMINAL_VARIABLES.contains(&name.as_str())
    });
    env
}

/// Shell code without the providers' keys in `env`, which a variable or a function may hold too.
pub fn without_keys(code: &str, env: &Env, key_variables: &[String]) -> String {
    let keys = key_variables
        .iter()
        .filter_map(|name| env.get(name))
        .filter(|key| key.len() >= MIN_KEY_BYTES);
    keys.fold(code.to_owned(), |code, key| code.replace(key, ""))
}

pub fn looks_secret(name: &str) -> bool {
    let upper = name.to_ascii_uppercase();
    let ends_secret = |word: &str| {
        SECRET_WORDS
            .iter()
            .any(|secret| word == *secret || (secret.len() > 3 && word.ends_with(secret)))
    };
    // GIT_CONFIG_KEY_0 names a setting, and git refuses to run when it is missing.
    upper.split('_').any(ends_secret) && !upper.starts_with("GIT_CONFIG_")
}

/// What perch was started with wins, and the login shell fills the gaps.
pub fn merged(launcher: Env, mut login: Env) -> Env {
    let path = merged_path(&launcher, login.get("PATH").map_or("", String::as_str));
    login.extend(launcher);
    login.insert("PATH".to_owned(), path);
    login
}

fn merged_path(launcher: &Env, login: &str) -> String {
    let is_system = |folder: &&str| SYSTEM_FOLDERS.contains(folder);
    let own = launcher.get("PATH").map_or("", String::as_str);
    let mut folders: Vec<&str> = own.split(':').collect();
    // Started by an editor or over SSH, it lacks what the start-up files put before the system's programs.
    let is_set_up =
        launcher.get("TERM").is_some_and(|term| term != "dumb") && !folders.iter().all(is_system);
    if !is_set_up {
        let first_system = folders.iter().position(is_system).unwrap_or(folders.len());
        folders.splice(first_system..first_system, login.split(':'));
    }
    folders.extend(login.split(':'));
    let mut listed = BTreeSet::new();
    folders.retain(|folder| !folder.is_empty() && listed.insert(*folder));
    folders.join(":")
}

/// Keeps pagers, editors and colours from getting in the way of a reader who can't press a key.
pub fn pinned(io: Io) -> Env {
    let terminal: &[(&str, &str)] = match io {
        Io::Pty(_) => &[("TERM", "xterm-256color")],
        Io::Pipes | Io::PipesWithStdin => &[
            ("TERM", "dumb"),
            ("NO_COLOR", "1"),
            ("EDITOR", NO_EDITOR),
            ("VISUAL", NO_EDITOR),
            // git quotes the editor in its errors, where the script would only confuse.
            ("GIT_EDITOR", r#"sh -c "$PERCH_GIT_EDITOR""#),
            ("PERCH_GIT_EDITOR", GIT_EDITOR_SCRIPT),
            ("GIT_SEQUENCE_EDITOR", GIT_SEQUENCE_EDITOR),
        ],
        Io::Caller => &[],
    };
    let system = if IS_WINDOWS {
        NO_PROGRAM_FROM_HERE
    } else {
        ("PAGER", "cat")
    };
    [system, ("GIT_PAGER", "cat"), ("GIT_OPTIONAL_LOCKS", "0")]
        .iter()
        .chain(terminal)
        .map(|(name, value)| (name.to_string(), value.to_string()))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_dropped_by_name_and_by_value() {
        let env = [
            ("MINE", "dummy-key-value"),
            ("COPY", "Bearer dummy-key-value"),
            ("GITHUB_TOKEN", "x"),
            ("PGPASSWORD", "x"),
            ("AWS_SECRET_ACCESS_KEY", "x"),
            ("GPG_TTY", "x"),
            ("KEYMAP", "x"),
            ("MONKEY", "x"),
            ("TOKENIZERS_PARALLELISM", "x"),
        ];
        let env = env
            .map(|(name, value)| (name.to_owned(), value.to_owned()))
            .into();
        let kept: Vec<String> = without_secrets(env, &["MINE".to_owned()])
            .into_keys()
            .collect();
        assert_eq!(kept, ["KEYMAP", "MONKEY", "TOKENIZERS_PARALLELISM"]);
    }
}
