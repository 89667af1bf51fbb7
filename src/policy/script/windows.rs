//! The simple commands in a line of PowerShell or cmd.
//!
//! It reads words, quotes, pipes, lists and redirections. At anything else it gives up, and the
//! line is then asked about as a whole.

use super::{Script, Simple};
use crate::policy::dialect::Dialect;

/// They write no file.
const QUIET_REDIRECTIONS: [&str; 6] = ["2>&1", "1>&2", ">nul", "2>nul", ">$null", "2>$null"];
const CMD_BUILTINS: &str =
    "call cd chdir copy del dir echo erase md mkdir mklink move rd ren rename rmdir set start type";
const BLANKS: [char; 2] = [' ', '\t'];
const ENDS_WORD: [char; 9] = [' ', '\t', '\r', '\n', '|', '&', ';', '<', '>'];

struct Reader<'a> {
    rest: &'a str,
    dialect: Dialect,
    script: Script,
    command: Option<Simple>,
}

enum Word {
    Known(String),
    /// Only the shell or the program can work it out.
    Unknown,
}

pub fn parse(source: &str, dialect: Dialect) -> Script {
    let mut reader = Reader {
        rest: source,
        dialect,
        script: Script {
            is_plain: true,
            ..Script::default()
        },
        command: None,
    };
    let is_parsed = reader.read_all().is_some();
    reader.end_command();
    Script {
        is_plain: reader.script.is_plain && is_parsed,
        is_parsed,
        ..reader.script
    }
}

impl Reader<'_> {
    fn read_all(&mut self) -> Option<()> {
        let own_separator = if self.dialect == Dialect::Cmd {
            "&"
        } else {
            ";"
        };
        loop {
            self.rest = self.rest.trim_start_matches(BLANKS);
            if self.rest.is_empty() {
                return Some(());
            } else if self.take(&["&&", "||", "|", "\r\n", "\n", own_separator]) {
                self.end_command();
            } else if self.take_quiet_redirection() {
            } else if self.take(&["2>>", "2>", "1>>", "1>", ">>", ">", "<"]) {
                self.script.is_plain = false;
                self.rest = self.rest.trim_start_matches(BLANKS);
                self.word()?;
            } else if self.command.is_none() && self.take(&["&"]) {
                // PowerShell's operator for running a quoted name.
            } else {
                let word = self.word()?;
                self.add(word)?;
            }
        }
    }

    fn take(&mut self, choices: &[&str]) -> bool {
        let rest = choices
            .iter()
            .find_map(|choice| self.rest.strip_prefix(choice));
        rest.map(|rest| self.rest = rest).is_some()
    }

    fn take_quiet_redirection(&mut self) -> bool {
        let other_shells = if self.dialect == Dialect::Cmd {
            "$null"
        } else {
            ">nul"
        };
        let own = QUIET_REDIRECTIONS
            .iter()
            .filter(|quiet| !quiet.ends_with(other_shells));
        let mut rests = own.filter_map(|quiet| self.rest.strip_prefix(quiet));
        let rest = rests.find(|rest| rest.is_empty() || rest.starts_with(ENDS_WORD));
        rest.map(|rest| self.rest = rest).is_some()
    }

    /// Plain characters, and then perhaps one quoted part.
    fn word(&mut self) -> Option<Word> {
        let is_powershell = self.dialect == Dialect::PowerShell;
        let is_plain = |c: char| {
            c.is_alphanumeric() || r"-_./\:=+~*?".contains(c) || (is_powershell && c == '$')
        };
        let rest = self.rest.trim_start_matches(is_plain);
        let plain = &self.rest[..self.rest.len() - rest.len()];

        let quotes: &[char] = if is_powershell { &['"', '\''] } else { &['"'] };
        let quote = rest.chars().next().filter(|first| quotes.contains(first));
        let (quoted, rest) = match quote {
            Some(quote) => rest[1..].split_once(quote)?,
            None if plain.is_empty() => return None,
            None => ("", rest),
        };

        // On its way to a program, a quote or a last backslash can split or join words.
        let is_active = |c: char| match c {
            '"' | '\r' | '\n' | '‘'..='‟' => true,
            '$' | '`' => is_powershell && quote == Some('"'),
            '%' | '!' => !is_powershell,
            _ => false,
        };
        let ends_here = rest.is_empty() || rest.starts_with(ENDS_WORD);
        let escapes_quote = quote.is_some() && (quoted.ends_with('\\') || plain.ends_with('\\'));
        // PowerShell takes these quotes off, and cmd then reads the word if the program is a batch file.
        let is_bared = is_powershell
            && (quoted.contains('%')
                || (quoted.contains(['&', '|', '<', '>', '^']) && !quoted.contains(' ')));
        // Windows PowerShell drops an empty word, and a dot runs the quoted name after it.
        let is_no_word =
            quote.is_some() && ((plain.is_empty() && quoted.is_empty()) || plain == ".");
        if quoted.contains(is_active) || escapes_quote || is_bared || is_no_word || !ends_here {
            return None;
        }
        self.rest = rest;
        Some(match plain.contains(['$', '*', '?']) {
            true => Word::Unknown,
            false => Word::Known(format!("{plain}{quoted}")),
        })
    }

    fn add(&mut self, word: Word) -> Option<()> {
        let dialect = self.dialect;
        let command = self.command.get_or_insert_with(|| Simple {
            dialect,
            ..Simple::default()
        });
        match word {
            Word::Known(word)
                if command.words.is_empty() && dialect == Dialect::Cmd && could_be_two(&word) =>
            {
                return None;
            }
            Word::Known(word) if !command.has_unknown_words => command.words.push(word),
            Word::Known(_) => {}
            Word::Unknown => command.has_unknown_words = true,
        }
        // An assignment, say, of which no rule can tell what it runs.
        self.script.is_plain &= !command.words.is_empty();
        Some(())
    }

    fn end_command(&mut self) {
        self.script.commands.extend(self.command.take());
    }
}

/// cmd reads `del/q`, `del=a` and `del.\a` as its own `del` with an argument.
fn could_be_two(program: &str) -> bool {
    let (name, rest) =
        program.split_at(program.find(['.', '\\', ':', '+']).unwrap_or(program.len()));
    let is_builtin = CMD_BUILTINS
        .split(' ')
        .any(|builtin| builtin.eq_ignore_ascii_case(name));
    program.contains(['/', '=']) || (is_builtin && !rest.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reading(source: &str, dialect: Dialect) -> String {
        let script = parse(source, dialect);
        let words = |command: &Simple| {
            command.words.join(",") + if command.has_unknown_words { "…" } else { "" }
        };
        let commands = Vec::from_iter(script.commands.iter().map(words)).join(" / ");
        match (script.is_parsed, script.is_plain) {
            (false, _) => "unread".to_owned(),
            (true, false) => format!("not plain: {commands}"),
            (true, true) => commands,
        }
    }

    #[test]
    fn each_shell_has_its_own_quotes_and_separators() {
        let table = [
            (
                r"type src\a.rs | sort",
                r"type,src\a.rs / sort",
                r"type,src\a.rs / sort",
            ),
            ("echo 'a & del x '", "echo,a & del x ", "unread"),
            ("echo a & del x", "unread", "echo,a / del,x"),
            ("echo a; del x", "echo,a / del,x", "unread"),
            (
                r#"git commit -m "a; b" 2>&1"#,
                "git,commit,-m,a; b",
                "git,commit,-m,a; b",
            ),
            (r"& 'C:\my tools\x' $a b", r"C:\my tools\x…", "unread"),
            (
                "git >log push",
                "not plain: git,push",
                "not plain: git,push",
            ),
            ("dir *.rs >nul", "not plain: dir…", "dir…"),
            ("$a = git push", "not plain: …", "unread"),
            ("del/q x", "del/q,x", "unread"),
            (r#"echo "$(del x)""#, "unread", "echo,$(del x)"),
            (r#"echo "%A%""#, "unread", "unread"),
            (r"del.\x", r"del.\x", "unread"),
            (r#"mvn "a&calc""#, "unread", "mvn,a&calc"),
        ];
        for (source, in_powershell, in_cmd) in table {
            assert_eq!(
                reading(source, Dialect::PowerShell),
                in_powershell,
                "{source}"
            );
            assert_eq!(reading(source, Dialect::Cmd), in_cmd, "{source}");
        }
    }

    #[test]
    fn what_could_hide_a_command_or_an_option_is_not_read() {
        let sources = [
            "echo (del x)",
            "echo {del x}",
            "echo a`\ndel x",
            "echo a^\ndel x",
            "echo 'a’; del x; echo ‘b'",
            r#"git log 'a" --output=x "b'"#,
            r#"git log "a\" "b --output=x""#,
            "echo a\rdel x",
            "echo \"open",
            "git --% push",
            r#"git "" push"#,
            r#"."del" x"#,
        ];
        for source in sources {
            for dialect in [Dialect::PowerShell, Dialect::Cmd] {
                assert_eq!(reading(source, dialect), "unread", "{source}");
            }
        }
    }
}
