//! The environment that a command gets.

use crate::protocol::session::{Env, Io};

const SECRET_WORDS: [&str; 8] =
    ["KEY", "APIKEY", "TOKEN", "SECRET", "PASSWORD", "PASSWD", "PASSPHRASE", "CREDENTIALS"];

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

/// The person's environment, less the providers' keys and whatever else looks secret.
pub fn without_secrets(mut env: Env, key_variables: &[String]) -> Env {
    let keys: Vec<String> = key_variables.iter().filter_map(|name| env.remove(name)).collect();
    env.retain(|name, value| {
        let upper = name.to_ascii_uppercase();
        let ends_secret = |word: &str| {
            SECRET_WORDS.iter().any(|secret| word == *secret || (secret.len() > 3 && word.ends_with(secret)))
        };
        // GIT_CONFIG_KEY_0 names a setting, and git refuses to run when it is missing.
        let looks_secret = upper.split('_').any(ends_secret) && !upper.starts_with("GIT_CONFIG_");
        let is_copy_of_key = keys.iter().any(|key| key.len() >= 8 && value.contains(key));
        !looks_secret && !is_copy_of_key && !TERMINAL_VARIABLES.contains(&name.as_str())
    });
    env
}

/// Keeps pagers and colours from getting in the way of a reader who can't press a key.
pub fn pinned(io: Io) -> Env {
    let terminal: &[(&str, &str)] = match io {
        Io::Pty(_) => &[("TERM", "xterm-256color")],
        Io::Pipes | Io::PipesWithStdin => &[("TERM", "dumb"), ("NO_COLOR", "1")],
        Io::Caller => &[],
    };
    let always = [("PAGER", "cat"), ("GIT_PAGER", "cat"), ("GIT_OPTIONAL_LOCKS", "0")];
    always.iter().chain(terminal).map(|(name, value)| (name.to_string(), value.to_string())).collect()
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
        let env = env.map(|(name, value)| (name.to_owned(), value.to_owned())).into();
        let kept: Vec<String> = without_secrets(env, &["MINE".to_owned()]).into_keys().collect();
        assert_eq!(kept, ["KEYMAP", "MONKEY", "TOKENIZERS_PARALLELISM"]);
    }
}
