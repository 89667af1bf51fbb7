//! The YAML between two lines of `---` at the top of a skill.

use yaml_rust2::ScanError;
use yaml_rust2::parser::{Event, Parser};

const FENCE: &str = "---";

/// Each value is on one line.
#[derive(Debug, Default, PartialEq)]
pub struct FrontMatter {
    pub name: Option<String>,
    pub description: Option<String>,
    /// Why not all of it could be read.
    pub fault: Option<String>,
}

impl FrontMatter {
    pub fn of(content: &str) -> Self {
        let mut lines = content.trim_start().lines();
        if lines.next().map(str::trim) != Some(FENCE) {
            return Self::default();
        }
        let lines: Vec<&str> = lines.take_while(|line| line.trim() != FENCE).collect();

        let mut front = Self::default();
        let Err(error) = front.read(&lines.join("\n")) else {
            return front;
        };

        // Many published skills have a value such as `Use when: testing`, with no quotes.
        let with_text_values: Vec<String> = lines.into_iter().map(with_text_value).collect();
        if front.read(&with_text_values.join("\n")).is_err() {
            let blank_start = &content[..content.len() - content.trim_start().len()];
            let line = blank_start.matches('\n').count() + 1 + error.marker().line();
            front.fault = Some(format!("line {line}: {}", error.info()));
        }
        front
    }

    /// Works on events and builds no tree, in which a few nested aliases could fill the memory.
    fn read(&mut self, yaml: &str) -> Result<(), ScanError> {
        let mut parser = Parser::new_from_str(yaml);
        let mut depth = 0;
        let mut key: Option<String> = None;
        loop {
            let (event, place) = parser.next_token()?;
            let is_top_level = depth == 1;
            match event {
                Event::StreamEnd => return Ok(()),
                Event::Scalar(text, ..) if depth == 0 && !text.is_empty() => {
                    return Err(ScanError::new(place, "expected `key: value`"));
                }
                Event::Scalar(text, ..) if is_top_level => match key.take() {
                    Some(key) => self.set(&key, &text),
                    None => key = Some(text),
                },
                Event::MappingStart(..) | Event::SequenceStart(..) => {
                    if is_top_level {
                        check_is_not_needed(key.take(), place)?;
                    }
                    depth += 1;
                }
                Event::Alias(_) if is_top_level => check_is_not_needed(key.take(), place)?,
                Event::MappingEnd | Event::SequenceEnd => depth -= 1,
                _ => {}
            }
        }
    }

    fn set(&mut self, key: &str, value: &str) {
        let words: Vec<&str> = value.split_whitespace().collect();
        let value = (!words.is_empty()).then(|| words.join(" "));
        match key {
            "name" => self.name = value,
            "description" => self.description = value,
            _ => {}
        }
    }
}

/// For a key whose value is not text.
fn check_is_not_needed(
    key: Option<String>,
    place: yaml_rust2::scanner::Marker,
) -> Result<(), ScanError> {
    match key.as_deref() {
        Some(key @ ("name" | "description")) => {
            Err(ScanError::new(place, &format!("the {key} must be text")))
        }
        _ => Ok(()),
    }
}

/// Makes the unquoted value of a top-level key a block, in which no character is special.
fn with_text_value(line: &str) -> String {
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
        FrontMatter::of(&format!("---\nname: 007\n{fields}\n---\nname: body\n"))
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
            let expected = FrontMatter {
                name: Some("007".to_owned()),
                description: Some(description.to_owned()),
                fault: None,
            };
            assert_eq!(with(fields), expected, "{fields}");
        }
    }

    #[test]
    fn a_fault_names_its_line_and_what_came_before_is_kept() {
        let front = with("description:\n  - one\n  - two");
        assert_eq!(front.name.as_deref(), Some("007"));
        assert_eq!(front.fault.unwrap(), "line 4: the description must be text");
    }

    #[test]
    fn a_file_with_no_front_matter_has_no_fields_and_no_fault() {
        for content in ["", "name: body", "---", "---\n---\nname: body"] {
            assert_eq!(FrontMatter::of(content), FrontMatter::default());
        }
    }

    #[test]
    fn aliases_are_not_expanded_and_depth_costs_no_stack() {
        let mut fields = "a0: &a0 [x, x]\n".to_owned();
        for level in 1..64 {
            fields += &format!("a{level}: &a{level} [*a{0}, *a{0}]\n", level - 1);
        }
        fields += &format!("deep:\n{}x\ndescription: yes", "- ".repeat(50_000));
        assert_eq!(with(&fields).name.as_deref(), Some("007"));
    }
}
