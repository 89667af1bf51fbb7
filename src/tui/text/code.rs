//! Colour for code: comments, strings, numbers and keywords, which most languages spell alike.

use ratatui::style::Style;

use super::{Spans, span};
use crate::tui::theme::Theme;

const SHELL_WORDS: &str =
    "if then elif else fi for in do done while until case esac function return export local sudo";
const WORDS: &str = "as async await break case catch class const continue def default defer do \
    elif else enum except export extends false False finally fn for from func function if impl \
    import in interface lambda let loop match mod mut new nil None not null package private pub \
    public raise return self static struct switch this throw trait true True try type use var \
    void where while with yield";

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

    let mut spans = Spans::new();
    let mut follows_space = true;
    while let Some((length, style)) = syntax.next_token(code, follows_space, theme) {
        let (token, rest) = code.split_at(length);

        // One span for a run, so that a letter and its accent stay together.
        let piece = span(token, style);
        match spans.last_mut().filter(|last| last.style == style) {
            Some(last) => last.content.to_mut().push_str(&piece.content),
            None => spans.push(piece),
        }
        follows_space = token.ends_with(char::is_whitespace);
        code = rest;
    }
    spans
}

impl Syntax {
    /// Its length and its style.
    fn next_token(&self, code: &str, follows_space: bool, theme: &Theme) -> Option<(usize, Style)> {
        let first = code.chars().next()?;
        if follows_space && code.starts_with(self.comment) {
            return Some((code.find('\n').unwrap_or(code.len()), theme.faint));
        }
        if self.quotes.contains(first) {
            return Some((string_length(code, first), theme.good));
        }
        if !is_in_word(first) {
            return Some((first.len_utf8(), Style::new()));
        }

        let word = code.split(|c| !is_in_word(c)).next()?;
        let style = if self.words.split(' ').any(|known| known == word) {
            theme.keyword
        } else if first.is_ascii_digit() && self.words != SHELL_WORDS {
            theme.warning
        } else {
            Style::new()
        };
        Some((word.len(), style))
    }
}

fn is_in_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// With its quotes. One that is left open ends with its line.
fn string_length(code: &str, quote: char) -> usize {
    let mut is_escaped = false;
    for (index, c) in code.char_indices().skip(1) {
        if !is_escaped && (c == quote || c == '\n') {
            return index + 1;
        }
        is_escaped = !is_escaped && c == '\\';
    }
    code.len()
}
