//! Text from people, models and programs, made safe and short enough to show.

use std::path::Path;

use unicode_segmentation::UnicodeSegmentation;

/// Spells out whatever could steer a terminal or hide from a reader. Keeps newlines and tabs.
pub fn visible(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\n' | '\t' => shown.push(c),
            '\0'..='\x1f' => shown.extend(char::from_u32(0x2400 + c as u32)),
            '\x7f' => shown.push('␡'),
            _ if is_invisible(c) => shown.push_str(&format!("<U+{:04X}>", c as u32)),
            _ => shown.push(c),
        }
    }
    shown
}

fn is_invisible(c: char) -> bool {
    matches!(c,
        '\u{80}'..='\u{9f}' | '\u{ad}' | '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}'
        | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{feff}'
        | '\u{e0000}'..='\u{e007f}')
}

/// [`visible`] on a single line of at most `max_chars`.
pub fn one_line(text: &str, max_chars: usize) -> String {
    let start: String = text
        .trim()
        .chars()
        .take(max_chars.saturating_add(1))
        .collect();
    let line = visible(&start).replace('\n', "⏎").replace('\t', " ");
    if line.chars().count() <= max_chars {
        return line;
    }
    let mut room = max_chars;
    let fits = |grapheme: &&str| {
        room = room.saturating_sub(grapheme.chars().count());
        room > 0
    };
    line.graphemes(true).take_while(fits).chain(["…"]).collect()
}

/// JSON that is safe to print: some terminals act on the C1 controls, which JSON may leave as they are.
pub fn json(value: &impl serde::Serialize) -> serde_json::Result<String> {
    let plain = serde_json::to_string(value)?;
    let mut safe = String::with_capacity(plain.len());
    for c in plain.chars() {
        if c.is_control() {
            safe += &format!("\\u{:04x}", c as u32)
        } else {
            safe.push(c)
        }
    }
    Ok(safe)
}

/// The last `count` lines.
pub fn last_lines(text: &str, count: usize) -> &str {
    let text = text.trim_end();
    let start = text.rmatch_indices('\n').nth(count.saturating_sub(1));
    &text[start.map_or(0, |(index, _)| index + 1)..]
}

/// The first `max_bytes` at most.
pub fn head(text: &str, max_bytes: usize) -> &str {
    &text[..text.floor_char_boundary(max_bytes)]
}

/// The last `max_bytes` at most.
pub fn tail(text: &str, max_bytes: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(max_bytes))..]
}

/// All of it, or else its start and its end.
pub fn clipped(whole: &str, max_bytes: usize) -> String {
    if whole.len() <= max_bytes {
        return whole.to_owned();
    }
    format!(
        "{}\n[… {} bytes left out …]\n{}",
        head(whole, max_bytes / 2),
        whole.len() - max_bytes,
        tail(whole, max_bytes / 2)
    )
}

/// The fence is longer than any run of backticks inside it.
pub fn fenced(language: &str, text: &str) -> String {
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run.max(2) + 1);
    format!("{fence}{language}\n{}\n{fence}\n\n", text.trim_end())
}

/// With `~` for the home folder.
pub fn short_path(path: &Path, home: &Path) -> String {
    match path.strip_prefix(home) {
        Ok(rest) if home.parent().is_some() => {
            let names = rest.iter().map(|name| format!("/{}", name.display()));
            format!("~{}", String::from_iter(names))
        }
        _ => path.display().to_string(),
    }
}

pub fn capitalized(text: &str) -> String {
    let mut chars = text.chars();
    chars
        .next()
        .into_iter()
        .flat_map(char::to_uppercase)
        .chain(chars)
        .collect()
}

/// "1 file", "2 files".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// "$0.0042", "$1.37".
pub fn dollars(amount: f64) -> String {
    format!("${amount:.*}", if amount < 0.1 { 4 } else { 2 })
}

/// As [`duration`], but never less than a second.
pub fn age(since_ms: u64, now_ms: u64) -> String {
    duration(now_ms.saturating_sub(since_ms).max(1000))
}

/// "850ms", "12s", "3m", "5h", "2d".
pub fn duration(ms: u64) -> String {
    match ms / 1000 {
        0 => format!("{ms}ms"),
        seconds @ 1..120 => format!("{seconds}s"),
        seconds @ 120..7200 => format!("{}m", seconds / 60),
        seconds @ 7200..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_and_direction_overrides_are_spelled_out() {
        assert_eq!(visible("a\x1b[2J\u{202e}b\r\n"), "a␛[2J<U+202E>b␍\n");
        assert_eq!(one_line("one\ntwo three", 8), "one⏎two…");
    }
}

#[test]
fn a_line_is_cut_between_graphemes() {
    assert_eq!(
        ["abcde", "abcdef", "abce\u{301}f"].map(|text| one_line(text, 5)),
        ["abcde", "abcd…", "abc…"]
    );
}
