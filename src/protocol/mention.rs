//! `@file` in a message.

use pulldown_cmark::{Event, Parser, Tag};

pub fn is_image_name(name: &str) -> bool {
    name.rsplit_once('.').is_some_and(|(_, extension)| {
        ["png", "jpg", "jpeg", "gif", "webp"].contains(&extension.to_lowercase().as_str())
    })
}

/// With a space after it.
pub fn of(path: &str) -> String {
    if path.contains(char::is_whitespace) {
        format!("@\"{path}\" ")
    } else {
        format!("@{path} ")
    }
}

pub fn image_names(text: &str) -> impl Iterator<Item = &str> {
    let names = mentioned_names(text).into_iter();
    names.filter(|name| is_image_name(name))
}

/// Not those in Markdown's code spans and blocks, which quote and don't name.
pub fn names_outside_code(text: &str) -> Vec<&str> {
    if !text.contains('@') {
        return Vec::new();
    }
    let mut names = Vec::new();
    let mut prose_start = 0;
    for (event, range) in Parser::new(text).into_offset_iter() {
        if matches!(event, Event::Code(_) | Event::Start(Tag::CodeBlock(_))) {
            names.extend(text.get(prose_start..range.start).map(mentioned_names));
            prose_start = range.end;
        }
    }
    names.extend(text.get(prose_start..).map(mentioned_names));
    names.concat()
}

fn mentioned_names(text: &str) -> Vec<&str> {
    let mut names = Vec::new();
    for (index, _) in text.match_indices('@') {
        let starts_word = index == 0 || text[..index].ends_with(char::is_whitespace);
        if starts_word {
            names.extend(name_at_start(&text[index + 1..]));
        }
    }
    names
}

fn name_at_start(text: &str) -> Option<&str> {
    if let Some(quoted) = text.strip_prefix('"') {
        return quoted.split('"').next();
    }
    let word = text.split(char::is_whitespace).next()?;
    Some(word.trim_end_matches([',', '.', '?', '!', ':', ';', ')']))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mention_starts_a_word_and_leaves_out_the_punctuation_after_it() {
        let text = "@a.png, me@b.png and @\"c d.png\" (see @é.gif).";
        assert_eq!(mentioned_names(text), ["a.png", "c d.png", "é.gif"]);
    }

    #[test]
    fn code_names_no_file() {
        let text = "@a_b_c.md `npm i @b` @c\n\n````\n```\n@d\n````\n- @e";
        assert_eq!(names_outside_code(text), ["a_b_c.md", "c", "e"]);
    }
}
