//! What the person has said of a line of a diff.

use crate::protocol::diff::{File, Line, Sign};
use crate::protocol::text::{fenced, head};

const MAX_QUOTED_BYTES: usize = 400;

#[derive(Clone)]
pub struct Comment {
    file: String,
    number: usize,
    sign: Sign,
    quoted: String,
    pub text: String,
}

impl Comment {
    /// With no words yet.
    pub fn on(file: &File, line: &Line) -> Self {
        Self {
            file: file.name.clone(),
            number: line.number(),
            sign: line.sign,
            quoted: head(&line.text, MAX_QUOTED_BYTES).to_owned(),
            text: String::new(),
        }
    }

    /// A line's number changes when a hunk above it is taken back, so its comment is then out of
    /// sight. It is still sent.
    pub fn has_place_of(&self, other: &Self) -> bool {
        self.place() == other.place() && self.quoted == other.quoted
    }

    pub fn place(&self) -> String {
        let state = if self.sign == Sign::Removed {
            ", which was removed"
        } else {
            ""
        };
        format!("{}:{}{state}", self.file, self.number)
    }

    pub fn as_message(comments: &[Self]) -> String {
        let mut message = "My comments on your changes:".to_owned();
        for comment in comments {
            let quoted = fenced("", &comment.quoted);
            message += &format!(
                "\n\n{}\n{}\n{}",
                comment.place(),
                quoted.trim_end(),
                comment.text
            );
        }
        message
    }
}
