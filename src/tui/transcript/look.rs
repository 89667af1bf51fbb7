//! Which calls only look around, and so are worth less than a line each.

use crate::policy::read_only::is_read_only;
use crate::policy::script::{self, Simple};
use crate::protocol::tool::{Action, Heading};

#[derive(Debug, Clone, PartialEq)]
pub enum Look {
    /// With the file's name.
    Read(String),
    Search,
    /// At folders, or at git's state.
    Survey,
}

impl Look {
    pub fn of(heading: &Heading) -> Option<Self> {
        match heading.action {
            Action::Read => Some(Self::Read(heading.subject.clone())),
            Action::Run => Self::of_command(&heading.subject),
            _ => None,
        }
    }

    fn of_command(command: &str) -> Option<Self> {
        let script = script::parse(command);
        if !script.is_plain || !script.commands.iter().all(is_read_only) {
            return None;
        }
        let mut commands = script.commands.iter();
        let Simple { words, .. } = commands.find(|simple| simple.words[0] != "cd")?;
        match (words[0].as_str(), &words[1..]) {
            ("cat" | "head" | "tail" | "nl" | "sed", [.., file]) => Some(Self::Read(file.clone())),
            ("rg" | "grep" | "find", _) => Some(Self::Search),
            ("ls" | "wc" | "stat" | "git", _) => Some(Self::Survey),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_that_could_change_something_is_no_look() {
        let cases = [
            (
                "cd src && sed -n 1,9p a.rs",
                Some(Look::Read("a.rs".into())),
            ),
            ("rg total | head", Some(Look::Search)),
            ("git status", Some(Look::Survey)),
            ("cat a > b", None),
            ("ls; rm a", None),
            ("find . -delete", None),
            ("git push", None),
            ("cd src", None),
        ];
        for (command, look) in cases {
            assert_eq!(Look::of_command(command), look, "{command}");
        }
    }
}
