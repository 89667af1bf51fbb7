//! The YAML between two lines of `---` at the top of a skill, a command, an agent or a rule.

use std::collections::BTreeMap;

use yaml_rust2::ScanError;
use yaml_rust2::parser::{Event, Parser};

const FENCE: &str = "---";

#[derive(Debug, Default)]
pub struct FrontMatter {
    /// By top-level key, in lower case.
    fields: BTreeMap<String, Field>,
    /// Why not all of it could be read.
    pub fault: Option<String>,
}

#[derive(Debug)]
enum Field {
    /// On one line.
    Text(String),
    /// Of a table, or of what is nested, nothing is kept.
    List(Vec<String>),
}

impl FrontMatter {
    /// Also gives the text that follows it.
    pub fn split(content: &str) -> (Self, &str) {
        let Some((lines, body)) = fenced_lines(content) else {
            return (Self::default(), content.trim());
        };
        let mut front = Self::default();
        let Err(error) = front.read(&lines.join("\n")) else {
            return (front, body);
        };

        // Many published files have a value such as `Use when: testing`, with no quotes.
        let with_text_values: Vec<String> = lines.into_iter().map(with_text_value).collect();
        if front.read(&with_text_values.join("\n")).is_err() {
            let blank_start = &content[..content.len() - content.trim_start().len()];
            let line = blank_start.matches('\n').count() + 1 + error.marker().line();
            front.fault = Some(format!("line {line}: {}", error.info()));
        }
        (front, body)
    }

    pub fn has(&self, key: &str) -> bool {
        self.fields.contains_key(key)
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        match self.fields.get(key)? {
            Field::Text(text) if !text.is_empty() => Some(text),
            _ => None,
        }
    }

    pub fn flag(&self, key: &str) -> Option<bool> {
        match self.text(key)?.to_lowercase().as_str() {
            "true" | "yes" | "on" | "1" => Some(true),
            "false" | "no" | "off" | "0" => Some(false),
            _ => None,
        }
    }

    /// A list, or text with commas in it. `None` where the key has no value.
    pub fn list(&self, key: &str) -> Option<Vec<String>> {
        match self.fields.get(key)? {
            Field::List(items) => Some(items.clone()),
            Field::Text(text) if text.is_empty() => None,
            Field::Text(text) => {
                let inside = text
                    .strip_prefix('[')
                    .and_then(|rest| rest.strip_suffix(']'));
                Some(split_at_commas(inside.unwrap_or(text)))
            }
        }
    }

    /// Works on events and builds no tree, in which a few nested aliases could fill the memory.
    fn read(&mut self, yaml: &str) -> Result<(), ScanError> {
        let mut parser = Parser::new_from_str(yaml);
        let mut depth = 0;
        let mut key: Option<String> = None;
        let mut open_list: Option<String> = None;
        loop {
            let (event, place) = parser.next_token()?;
            match (event, depth) {
                (Event::StreamEnd, _) => return Ok(()),
                (Event::Scalar(text, ..), 0) if !text.is_empty() => {
                    return Err(ScanError::new(place, "expected `key: value`"));
                }
                (Event::Scalar(text, ..), 1) => match key.take() {
                    Some(key) => _ = self.fields.insert(key, Field::Text(on_one_line(&text))),
                    None => key = Some(text.to_lowercase()),
                },
                (Event::Scalar(text, ..), 2) => {
                    let field = open_list.as_ref().and_then(|key| self.fields.get_mut(key));
                    if let Some(Field::List(items)) = field {
                        items.push(on_one_line(&text));
                    }
                }
                (start @ (Event::MappingStart(..) | Event::SequenceStart(..)), _) => {
                    if let Some(key) = key.take() {
                        check_is_not_text(&key, place)?;
                        self.fields.insert(key.clone(), Field::List(Vec::new()));
                        open_list = matches!(start, Event::SequenceStart(..)).then_some(key);
                    }
                    depth += 1;
                }
                (Event::Alias(_), 1) => check_is_not_text(&key.take().unwrap_or_default(), place)?,
                (Event::MappingEnd | Event::SequenceEnd, _) => depth -= 1,
                _ => {}
            }
        }
    }
}

/// The lines between the fences, and what follows them. With no second fence, the first is a rule.
fn fenced_lines(content: &str) -> Option<(Vec<&str>, &str)> {
    let (first, mut rest) = content.trim_start().split_once('\n')?;
    if first.trim() != FENCE {
        return None;
    }
    let mut lines = Vec::new();
    while !rest.is_empty() {
        let (line, after) = rest.split_once('\n').unwrap_or((rest, ""));
        if line.trim() == FENCE {
            return Some((lines, after.trim()));
        }
        lines.push(line);
        rest = after;
    }
    None
}

fn on_one_line(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}

/// Not at those in brackets, as in `*.{c,h}`.
fn split_at_commas(text: &str) -> Vec<String> {
    let mut depth = 0;
    let pieces = text.split(|c| {
        depth += i32::from("({".contains(c)) - i32::from(")}".contains(c));
        c == ',' && depth <= 0
    });
    pieces
        .map(|piece| piece.trim().trim_matches(['"', '\'']).to_owned())
        .filter(|piece| !piece.is_empty())
        .collect()
}

/// For a key whose value is something else.
fn check_is_not_text(key: &str, place: yaml_rust2::scanner::Marker) -> Result<(), ScanError> {
    match key {
        "name" | "description" => Err(ScanError::new(place, &format!("the {key} must be text"))),
        _ => Ok(()),
    }
}

/// Makes the unquoted value of a top-level key a block, in which no character is special.
fn with_text_value(line: &str) -> String {
    // YAML would take a pattern such as `*.rs` for an alias.
    if let Some((indent, pattern)) = line.split_once("- *")
        && indent.trim().is_empty()
    {
        return format!("{indent}- '*{}'", pattern.trim_end());
    }
    let Some((key, value)) = line.split_once(':') else {
        return line.to_owned();
    };
    let value = value.trim();
    let is_quoted_by = |quote| value.starts_with(quote) && value.ends_with(quote);
    let is_delimited = is_quoted_by('"') || is_quoted_by('\'') || value.starts_with(['>', '|']);
    if key.starts_with([' ', '\t', '#', '-']) || value.is_empty() || is_delimited {
        return line.to_owned();
    }
    format!("{key}: >\n {value}")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(fields: &str) -> FrontMatter {
        FrontMatter::split(&format!("---\nname: 007\n{fields}\n---\nname: body\n")).0
    }

    #[test]
    fn a_description_is_read_however_it_is_written() {
        let cases = [
            ("description: Ships it. # A comment.", "Ships it."),
            ("description: >-\n  Ships\n  it.", "Ships it."),
            ("description: |\n  Ships\n\n  it.", "Ships it."),
            ("description:\n  Ships\n  it.", "Ships it."),
            ("description: 'It''s: here'", "It's: here"),
            (r#"description: "Say \"go\"""#, r#"Say "go""#),
            ("meta:\n  description: no\ndescription: yes", "yes"),
            ("tools: [a, b]\ndescription: yes", "yes"),
            // None of these is valid YAML.
            ("description: Use when: a\n  or: b", "Use when: a or: b"),
            ("description: `make` it", "`make` it"),
            ("description: [Beta]", "[Beta]"),
            (r#"description: "Go" ships it"#, r#""Go" ships it"#),
            ("description:Ships it.", "Ships it."),
            ("hint: [a] [b]\ndescription: 'Ships it.'", "Ships it."),
        ];
        for (fields, description) in cases {
            let front = with(fields);
            let read = (front.text("name"), front.text("description"));
            assert_eq!(read, (Some("007"), Some(description)), "{fields}");
            assert_eq!(front.fault, None, "{fields}");
        }
    }

    #[test]
    fn a_list_is_read_however_it_is_written() {
        for fields in [
            "paths:\n  - '*.{c,h}'\n  - src/**",
            "paths:\n  - *.{c,h}\n  - src/**",
            "paths: ['*.{c,h}', src/**]",
            "paths: ['*.{c,h}', src/**]\nhint: [a] [b]",
            "Paths: *.{c,h}, src/**",
        ] {
            let paths = with(fields).list("paths").unwrap();
            assert_eq!(paths, ["*.{c,h}", "src/**"], "{fields}");
        }
    }

    #[test]
    fn a_fault_names_its_line_and_what_came_before_is_kept() {
        let front = with("description:\n  - one\n  - two");
        assert_eq!(front.text("name"), Some("007"));
        assert_eq!(front.fault.unwrap(), "line 4: the description must be text");
    }

    #[test]
    fn a_file_with_no_front_matter_has_no_fields_and_no_fault() {
        for content in ["", "name: body", "---", "---\n---\nname: body"] {
            let (front, body) = FrontMatter::split(content);
            assert!(front.fields.is_empty() && front.fault.is_none() && content.ends_with(body));
        }
    }

    #[test]
    fn aliases_are_not_expanded_and_depth_costs_no_stack() {
        let mut fields = "a0: &a0 [x, x]\n".to_owned();
        for level in 1..64 {
            fields += &format!("a{level}: &a{level} [*a{0}, *a{0}]\n", level - 1);
        }
        fields += &format!("deep:\n{}x\ndescription: yes", "- ".repeat(50_000));
        assert_eq!(with(&fields).text("name"), Some("007"));
    }
}
