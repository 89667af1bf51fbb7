//! A Windows program gets one line, and splits it into words by itself.

use std::io;
use std::path::{Path, PathBuf};

use super::process::system_folder;

/// In UTF-16 units.
const MAX_LINE: usize = 32_766;
/// cmd acts on these even between quotes.
const UNSAFE_FOR_BATCH: [char; 5] = ['"', '%', '!', '\r', '\n'];

/// The program to start, and the line that brings it these arguments.
pub fn build(program: &Path, arguments: &[String]) -> io::Result<(PathBuf, String)> {
    let name = program
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .to_lowercase();
    let own = format!("\"{}\"", program.display());
    let (program, line) = match arguments {
        // With /s, cmd removes the outer quotes and reads the rest as it stands.
        [flags @ .., slash_s, slash_c, line]
            if name == "cmd.exe" && slash_s == "/s" && slash_c == "/c" =>
        {
            (
                program.to_owned(),
                format!("{own} {} /s /c \"{line}\"", flags.join(" ")),
            )
        }
        _ if name.ends_with(".bat") || name.ends_with(".cmd") => {
            let line = batch_line(own, arguments)?;
            (
                system_folder().join("cmd.exe"),
                format!("cmd.exe /d /s /c \"{line}\""),
            )
        }
        _ => {
            let words = [own]
                .into_iter()
                .chain(arguments.iter().map(|word| quoted(word)));
            (program.to_owned(), Vec::from_iter(words).join(" "))
        }
    };
    if line.encode_utf16().count() > MAX_LINE || line.contains('\0') {
        return Err(io::Error::other(
            "Windows takes no command of more than 32,766 characters, or with a NUL; write it to a file and run that",
        ));
    }
    Ok((program, line))
}

fn batch_line(mut line: String, arguments: &[String]) -> io::Result<String> {
    for word in arguments {
        if word.contains(UNSAFE_FOR_BATCH) {
            return Err(io::Error::other(
                "a batch file can't be given an argument with a quote, a %, a ! or a line break",
            ));
        }
        line = format!("{line} {}", quoted(word));
    }
    Ok(line)
}

/// As the C runtime reads it: backslashes count only before a quote.
fn quoted(word: &str) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || r"-_./\:".contains(c);
    if !word.is_empty() && word.chars().all(is_plain) {
        return word.to_owned();
    }
    let doubled_at_end =
        |part: &str| format!("{part}{}", &part[part.trim_end_matches('\\').len()..]);
    let parts = Vec::from_iter(word.split('"').map(doubled_at_end));
    format!("\"{}\"", parts.join("\\\""))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn line(program: &str, arguments: &[&str]) -> Option<String> {
        let arguments = Vec::from_iter(arguments.iter().map(|word| word.to_string()));
        Some(build(Path::new(program), &arguments).ok()?.1)
    }

    #[test]
    fn each_kind_of_program_gets_the_quoting_that_it_reads() {
        let table: [(&str, &[&str], Option<&str>); 6] = [
            (
                "a.exe",
                &["", "x y", r"c:\d\"],
                Some(r#""a.exe" "" "x y" c:\d\"#),
            ),
            (
                "a.exe",
                &[r#"a\"b"#, r"x y\"],
                Some(r#""a.exe" "a\\\"b" "x y\\""#),
            ),
            (
                "CMD.EXE",
                &["/d", "/s", "/c", r#"echo "a" & b"#],
                Some(r#""CMD.EXE" /d /s /c "echo "a" & b""#),
            ),
            (
                "npm.cmd",
                &["run", "a&b"],
                Some(r#"cmd.exe /d /s /c ""npm.cmd" run "a&b"""#),
            ),
            ("npm.cmd", &["\"&calc"], None),
            ("npm.cmd", &["%PATH%"], None),
        ];
        for (program, arguments, expected) in table {
            assert_eq!(line(program, arguments).as_deref(), expected);
        }
        assert_eq!(line("a.exe", &[&"x".repeat(MAX_LINE)]), None);
    }
}
