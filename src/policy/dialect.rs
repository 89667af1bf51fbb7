//! The kinds of shell, and how each names a program and quotes a word.

use crate::os::process::PROGRAM_EXTENSIONS;

/// PowerShell takes each of these for a single quote.
pub const POWERSHELL_QUOTES: [char; 5] = ['\'', '‘', '’', '‚', '‛'];

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Dialect {
    #[default]
    Bash,
    Zsh,
    PowerShell,
    Cmd,
    Other,
}

/// Of the files that a Windows shell runs when they are named without one. PowerShell adds its scripts.
pub fn program_extensions() -> impl Iterator<Item = &'static str> + Clone {
    PROGRAM_EXTENSIONS.into_iter().chain([".ps1"])
}

/// In small letters, with no folder and no extension.
pub fn windows_name(program: &str) -> String {
    let name = program
        .rsplit(['/', '\\'])
        .next()
        .unwrap_or(program)
        .to_lowercase();
    let stem = program_extensions().find_map(|kind| name.strip_suffix(kind));
    stem.unwrap_or(&name).to_owned()
}

impl Dialect {
    pub fn of(program: &str) -> Self {
        match &*windows_name(program) {
            "bash" => Self::Bash,
            "zsh" => Self::Zsh,
            "pwsh" | "powershell" => Self::PowerShell,
            "cmd" => Self::Cmd,
            _ => Self::Other,
        }
    }

    /// Whether its names have no case, and a backslash is no escape.
    pub fn is_of_windows(self) -> bool {
        matches!(self, Self::PowerShell | Self::Cmd)
    }

    /// A line that runs these words as they are. `None` if there can be none.
    pub fn join<'a>(self, words: impl IntoIterator<Item = &'a str>) -> Option<String> {
        if !self.is_of_windows() {
            return shlex::try_join(words).ok();
        }
        let quoted = words.into_iter().map(|word| self.quoted(word));
        let line = quoted.collect::<Option<Vec<_>>>()?.join(" ");
        // A quoted word alone is only a string to PowerShell.
        let call = if line.starts_with('\'') { "& " } else { "" };
        Some(format!("{call}{line}"))
    }

    fn quoted(self, word: &str) -> Option<String> {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || r"-_./\:".contains(c);
        // PowerShell splits an option at a dot or a colon.
        let is_split = word.starts_with('-') && word.contains(['.', ':']);
        if !word.is_empty() && word.chars().all(is_plain) && !is_split {
            return Some(word.to_owned());
        }
        if self == Self::Cmd {
            let is_unsafe = word.contains(['"', '%', '\r', '\n', '\0']) || word.ends_with('\\');
            return (!is_unsafe).then(|| format!("\"{word}\""));
        }
        let doubled = word
            .chars()
            .flat_map(|c| std::iter::repeat_n(c, 1 + usize::from(POWERSHELL_QUOTES.contains(&c))));
        (!word.contains('\0')).then(|| format!("'{}'", String::from_iter(doubled)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shell_is_known_by_its_name_in_any_spelling() {
        let table = [
            ("/usr/bin/zsh", Dialect::Zsh),
            (r"C:\Program Files\Git\bin\bash.exe", Dialect::Bash),
            (r"C:\Windows\System32\CMD.EXE", Dialect::Cmd),
            ("pwsh", Dialect::PowerShell),
            ("/bin/sh", Dialect::Other),
        ];
        for (program, dialect) in table {
            assert_eq!(Dialect::of(program), dialect);
        }
    }

    #[test]
    fn words_are_quoted_for_the_shell_that_reads_them() {
        let words = [r"C:\my tools\x.exe", "it's", "$a&b", "plain"];
        let table = [
            (
                Dialect::PowerShell,
                r"& 'C:\my tools\x.exe' 'it''s' '$a&b' plain",
            ),
            (Dialect::Cmd, r#""C:\my tools\x.exe" "it's" "$a&b" plain"#),
        ];
        for (dialect, line) in table {
            assert_eq!(dialect.join(words).as_deref(), Some(line));
        }
        assert_eq!(Dialect::PowerShell.join(["a", "’;b"]).unwrap(), "a '’’;b'");
        assert_eq!(Dialect::Cmd.join(["echo", "%PATH%"]), None);
    }
}
