//! Colour for code: comments, strings, numbers and keywords, which most languages spell alike.

use ratatui::style::Style;

use super::{Spans, span};
use crate::tui::theme::Theme;

const SHELL_WORDS: &str =
    "if then elif else fi for in do done while until case esac function return export local sudo";
const WORDS: &str = "as async await break case catch class const continue def default defer do elif else enum except export extends \
    false False finally fn for from func function if impl import in interface lambda let loop match mod mut new nil None not null package \
    private pub public raise return self static struct switch this throw trait true True try type use var void where while with yield";

struct Syntax {
    comment: &'static str,
    quotes: &'static str,
    words: &'static str,
}

/// `language` is a name or a file's extension.
fn syntax(language: &str) -> Option<Syntax> {
    let (comment, quotes, words) = match language.to_lowercase().as_str() {
        "sh" | "bash" | "zsh" | "shell" | "console" | "dockerfile" | "make" | "makefile" => {
            ("#", "\"'", SHELL_WORDS)
        }
        "py" | "python" | "rb" | "ruby" | "pl" | "perl" | "r" | "ex" | "elixir" => {
            ("#", "\"'", WORDS)
        }
        "toml" | "yaml" | "yml" | "ini" | "json" | "jsonc" => ("#", "\"", "true false null"),
        // A single quote also starts a lifetime.
        "rs" | "rust" => ("//", "\"", WORDS),
        "c" | "h" | "cc" | "cpp" | "c++" | "hpp" | "cs" | "csharp" | "go" | "java" | "kt"
        | "kotlin" | "swift" | "zig" | "php" | "scala" | "dart" | "js" | "jsx" | "mjs"
        | "javascript" | "ts" | "tsx" | "typescript" => ("//", "\"'`", WORDS),
        "sql" | "lua" | "hs" | "haskell" => ("--", "\"'", WORDS),
        _ => return None,
    };
    Some(Syntax {
        comment,
        quotes,
        words,
    })
}

pub fn highlight(mut code: &str, language: &str, theme: &Theme) -> Spans {
    let Some(syntax) = syntax(language) else {
        return vec![span(code, Style::new())];
    };
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let (mut spans, mut follows_space) = (Spans::new(), true);
    while let Some(first) = code.chars().next() {
        let line_end = || code.find('\n').unwrap_or(code.len());
        let (length, style) = if code.starts_with(syntax.comment) && follows_space {
            (line_end(), theme.faint)
        } else if syntax.quotes.contains(first) {
            let mut is_escaped = false;
            let closes = |c: char| {
                !std::mem::replace(&mut is_escaped, c == '\\') && (c == first || c == '\n')
            };
            (
                code[1..].find(closes).map_or(code.len(), |index| index + 2),
                theme.good,
            )
        } else if is_word(first) {
            let word = &code[..code.find(|c| !is_word(c)).unwrap_or(code.len())];
            let is_keyword = syntax.words.split(' ').any(|known| known == word);
            (
                word.len(),
                if is_keyword {
                    theme.keyword
                } else if first.is_ascii_digit() && syntax.words != SHELL_WORDS {
                    theme.warning
                } else {
                    Style::new()
                },
            )
        } else {
            (first.len_utf8(), Style::new())
        };
        // One span for a run, so that a letter and its accent stay together.
        let piece = span(&code[..length], style);
        match spans.last_mut().filter(|last| last.style == style) {
            Some(last) => last.content.to_mut().push_str(&piece.content),
            None => spans.push(piece),
        }
        (follows_space, code) = (
            code[..length].ends_with(char::is_whitespace),
            &code[length..],
        );
    }
    spans
}
