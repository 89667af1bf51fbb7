//! What people write for an agent: instructions, commands, skills and named agents.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::event::Level;

/// What is read only when it is needed.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "what", rename_all = "snake_case")]
pub enum Wanted {
    /// The project's commands, and all skills.
    Prompts,
    /// Those of the folders that these are in, unless they were read at the start.
    InstructionsFor { paths: Vec<PathBuf> },
    /// Files that were named with an `@`.
    Files { paths: Vec<PathBuf>, by: Author },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Author {
    Person,
    /// It can name a file outside itself only once that is trusted.
    Repository,
}

/// Of two prompts or agents with one name, the first counts.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Guidance {
    pub documents: Vec<Document>,
    pub prompts: Vec<Prompt>,
    pub agents: Vec<NamedAgent>,
    pub passed_over: Vec<PassedOver>,
    /// Files outside the repository that it names, and that wait to be trusted.
    pub outside: Vec<PathBuf>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Document {
    pub file: PathBuf,
    pub text: String,
    /// For a rule that holds only for some files.
    pub scope: Option<Scope>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Scope {
    /// Where the patterns start. `None` is the workspace.
    pub base: Option<PathBuf>,
    pub patterns: Vec<String>,
}

/// A Markdown command or a skill, as the person runs it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Prompt {
    #[serde(flatten)]
    pub command: Command,
    pub file: PathBuf,
    pub by: Author,
    pub template: String,
    /// Names for the arguments, in their order.
    pub parameters: Vec<String>,
}

/// What a client shows of something that runs as `/name`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Command {
    pub name: String,
    pub arguments: String,
    pub help: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct NamedAgent {
    pub name: String,
    pub description: String,
    pub file: PathBuf,
    pub prompt: String,
    pub model: Option<String>,
    /// As its file names them. `None` is all.
    pub tools: Option<Vec<String>>,
    pub disallowed_tools: Vec<String>,
}

/// A file, or a part of one, that is not used.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PassedOver {
    pub file: PathBuf,
    /// Goes on from the file's name, as in "is not used: it is a folder".
    pub fate: String,
    /// Only a warning is said without being asked for.
    pub level: Level,
}

impl Guidance {
    pub fn extend(&mut self, more: Self) {
        self.documents.extend(more.documents);
        self.prompts.extend(more.prompts);
        self.agents.extend(more.agents);
        self.passed_over.extend(more.passed_over);
        self.outside.extend(more.outside);
    }

    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let all = self.passed_over.iter();
        all.filter(|passed| passed.level != Level::Info)
            .map(PassedOver::to_string)
    }
}

impl Command {
    pub fn new(name: &str, arguments: &str, help: &str) -> Self {
        Self {
            name: name.to_owned(),
            arguments: arguments.to_owned(),
            help: help.to_owned(),
        }
    }
}

/// The name and the arguments, for a message that starts with a slash and a word.
pub fn invocation(text: &str) -> Option<(&str, &str)> {
    let line = text.strip_prefix('/')?;
    let (name, arguments) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    (!name.is_empty() && !name.contains('/')).then_some((name, arguments.trim()))
}

/// A later one with the same name is passed over, and is not named if it is the same file.
pub fn first_of_each_name<T>(
    all: Vec<T>,
    name_and_file: impl Fn(&T) -> (&str, &Path),
    passed_over: &mut Vec<PassedOver>,
) -> Vec<T> {
    let mut kept = Vec::new();
    for one in all {
        let (name, file) = name_and_file(&one);
        let first = kept
            .iter()
            .map(&name_and_file)
            .find(|first| first.0 == name);
        match first {
            Some((_, first)) if first == file => {}
            Some((_, first)) => passed_over.push(PassedOver::shadowed(file.to_owned(), first)),
            None => kept.push(one),
        }
    }
    kept
}

impl PassedOver {
    pub fn shadowed(file: PathBuf, by: &Path) -> Self {
        Self {
            file,
            fate: format!("is not used: {} takes its place", by.display()),
            level: Level::Info,
        }
    }
}

impl fmt::Display for PassedOver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}.", self.file.display(), self.fate)
    }
}
