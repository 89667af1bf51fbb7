//! Thinking that a server leaves in the content, between tags that can arrive in any pieces.

use std::mem::take;

const THINK: (&str, &str) = ("<think>", "</think>");
const TAGS: [(&str, &str); 4] = [
    THINK,
    ("<thought>", "</thought>"),
    ("<thinking>", "</thinking>"),
    ("[THINK]", "[/THINK]"),
];
/// More blank space than this is an answer, whatever follows it.
const MAX_HELD_BYTES: usize = 256;

#[derive(Debug, PartialEq)]
pub enum Part {
    Thought(String),
    Answer(String),
}

#[derive(Default)]
pub struct Thoughts {
    place: Place,
    /// What may yet turn out to be a tag.
    held: String,
    /// The last pair that was opened.
    tags: Option<(&'static str, &'static str)>,
}

#[derive(Default, Clone, Copy)]
enum Place {
    /// A tag counts only here, so an answer can speak of one.
    #[default]
    BeforeAnswer,
    Inside {
        closing: &'static str,
    },
    InAnswer,
}

impl Thoughts {
    pub fn push(&mut self, text: &str) -> Vec<Part> {
        self.held += text;
        let mut parts = Vec::new();
        loop {
            match self.place {
                Place::InAnswer => {
                    parts.push(Part::Answer(take(&mut self.held)));
                    break;
                }
                Place::Inside { closing } => match self.held.split_once(closing) {
                    Some((thought, rest)) => {
                        parts.push(Part::Thought(thought.to_owned()));
                        self.held = rest.to_owned();
                        self.place = Place::BeforeAnswer;
                    }
                    None => {
                        // The end may be the start of the closing tag.
                        let begun = (1..closing.len())
                            .rfind(|length| self.held.ends_with(&closing[..*length]));
                        let sure = self.held.len() - begun.unwrap_or(0);
                        parts.push(Part::Thought(self.held.drain(..sure).collect()));
                        break;
                    }
                },
                Place::BeforeAnswer => {
                    let start = self.held.trim_start();
                    let may_be_tag = TAGS.iter().any(|(opening, _)| opening.starts_with(start));
                    if let Some((opening, closing)) = TAGS
                        .into_iter()
                        .find(|(opening, _)| start.starts_with(opening))
                    {
                        self.held = start[opening.len()..].to_owned();
                        self.place = Place::Inside { closing };
                        self.tags = Some((opening, closing));
                    } else if may_be_tag && self.held.len() < MAX_HELD_BYTES {
                        break;
                    } else {
                        if self.tags.is_some() {
                            self.held = start.to_owned();
                        }
                        self.place = Place::InAnswer;
                    }
                }
            }
        }
        parts
    }

    pub fn finish(&mut self) -> Option<Part> {
        let held = take(&mut self.held);
        match self.place {
            Place::Inside { .. } => Some(Part::Thought(held)),
            _ => (!held.trim().is_empty()).then_some(Part::Answer(held)),
        }
    }

    /// Models that write these expect to see them again.
    pub fn were_in_think_tags(&self) -> bool {
        self.tags == Some(THINK)
    }
}

/// The thought and the answer, where the server's template opened the tag and the model only closed it.
pub fn after_unopened(text: &str) -> Option<(&str, &str)> {
    let (thought, answer) = text.split_once(THINK.1)?;
    // The model ends a line with it. An answer that shows the tag goes on after it, or has it in code.
    let ends_line = answer.is_empty() || answer.starts_with('\n');
    let is_shown = !ends_line
        || thought.contains(THINK.0)
        || thought.matches('`').count() % 2 == 1
        || thought.ends_with(' ');
    (!is_shown).then_some((thought.trim(), answer.trim_start()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thought_and_answer_are_the_same_however_the_text_is_split() {
        let table = [
            (
                "\n<think>hm < é</think>\n\nFour <think>",
                "hm < é",
                "Four <think>",
            ),
            ("<thought>a</thought><thought>b</thought>c", "ab", "c"),
            ("  <thin is a tag", "", "  <thin is a tag"),
            ("<", "", "<"),
            ("<think>never closed</thi", "never closed</thi", ""),
        ];
        for (text, thought, answer) in table {
            for size in 1..text.len() + 1 {
                let mut thoughts = Thoughts::default();
                let chars: Vec<char> = text.chars().collect();
                let mut parts: Vec<Part> = chars
                    .chunks(size)
                    .flat_map(|piece| thoughts.push(&String::from_iter(piece)))
                    .collect();
                parts.extend(thoughts.finish());
                let mut seen = (String::new(), String::new());
                for part in parts {
                    match part {
                        Part::Thought(words) => seen.0 += &words,
                        Part::Answer(words) => seen.1 += &words,
                    }
                }
                assert_eq!((seen.0.as_str(), seen.1.as_str()), (thought, answer));
            }
        }
    }

    #[test]
    fn a_closing_tag_alone_ends_a_thought_unless_the_answer_speaks_of_it() {
        assert_eq!(
            after_unopened("Hm.\n</think>\n\nFour."),
            Some(("Hm.", "Four."))
        );
        for text in [
            "Strip `</think>` first.",
            "It ends at </think> there.",
            "Split on \"</think>\" now.",
            "```\n</think>\n```",
        ] {
            assert_eq!(after_unopened(text), None);
        }
    }
}
