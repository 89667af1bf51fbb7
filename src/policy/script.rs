//! The simple commands inside a line of shell.

mod windows;

use tree_sitter::{Node, Parser};

use super::dialect::{Dialect, windows_name};

/// Past this a script is not read, and so is asked about.
const MAX_SCRIPT_BYTES: usize = 128 << 10;

#[derive(Debug, Default, PartialEq)]
pub struct Script {
    /// Every simple command, those in loops and substitutions too.
    pub commands: Vec<Simple>,
    /// Only simple commands joined by pipes and lists, with no redirection to a file. Only then
    /// do the commands say all that the script does.
    pub is_plain: bool,
    /// False when there is a syntax error, and so there may be commands that were not found.
    pub is_parsed: bool,
}

#[derive(Debug, Default, PartialEq)]
pub struct Simple {
    /// The leading words whose value is known.
    pub words: Vec<String>,
    /// More words follow that only the shell can work out, such as a glob or a variable.
    pub has_unknown_words: bool,
    pub dialect: Dialect,
}

impl Simple {
    /// Where names have no case, `Git.exe` is `git`. A path is never the same as a bare name.
    pub fn starts_with(&self, prefix: &[String]) -> bool {
        match (&self.words[..], prefix) {
            ([program, arguments @ ..], [name, rest @ ..]) => {
                self.spelling(program) == self.spelling(name) && arguments.starts_with(rest)
            }
            _ => false,
        }
    }

    /// The one spelling of a program's name.
    pub fn spelling(&self, program: &str) -> String {
        if self.dialect.is_of_windows() && !program.contains(['/', '\\', ':']) {
            return windows_name(program);
        }
        program.to_owned()
    }
}

pub fn parse_as(dialect: Dialect, source: &str) -> Script {
    match dialect {
        Dialect::PowerShell | Dialect::Cmd => windows::parse(source, dialect),
        Dialect::Bash | Dialect::Zsh | Dialect::Other => parse(source),
    }
}

/// As bash.
pub fn parse(source: &str) -> Script {
    let mut parser = Parser::new();
    let readable = source.len() <= MAX_SCRIPT_BYTES
        && parser
            .set_language(&tree_sitter_bash::LANGUAGE.into())
            .is_ok();
    let Some(tree) = readable.then(|| parser.parse(source, None)).flatten() else {
        return Script::default();
    };
    let is_parsed = !tree.root_node().has_error();
    // The grammar and the shell disagree on where a word ends around these.
    let splits_alike = !source.contains("\\\n")
        && !source
            .chars()
            .any(|c| c.is_whitespace() && !" \t\n".contains(c));
    let mut script = Script {
        commands: Vec::new(),
        is_plain: is_parsed && splits_alike,
        is_parsed,
    };
    let mut pending = vec![tree.root_node()];
    while let Some(node) = pending.pop() {
        script.is_plain &= is_plain(node, source);
        if node.kind() == "command" {
            script.commands.push(simple(node, source));
        }
        let children: Vec<Node> = node.named_children(&mut node.walk()).collect();
        pending.extend(children.into_iter().rev());
    }
    script
}

fn is_plain(node: Node, source: &str) -> bool {
    match node.kind() {
        "program"
        | "list"
        | "pipeline"
        | "redirected_statement"
        | "command"
        | "command_name"
        | "comment"
        | "word"
        | "number"
        | "string"
        | "string_content"
        | "raw_string"
        | "concatenation"
        | "file_descriptor"
        | "simple_expansion"
        | "variable_name"
        | "special_variable_name" => true,
        "file_redirect" => {
            let text: String = source[node.byte_range()].split_whitespace().collect();
            [
                "2>&1",
                "1>&2",
                ">&2",
                ">/dev/null",
                "1>/dev/null",
                "2>/dev/null",
                "&>/dev/null",
                "</dev/null",
            ]
            .contains(&text.as_str())
                && node
                    .children_by_field_name("destination", &mut node.walk())
                    .count()
                    == 1
        }
        _ => false,
    }
}

fn simple(command: Node, source: &str) -> Simple {
    let mut cursor = command.walk();
    let name = command.child_by_field_name("name");
    let mut simple = Simple::default();
    for word in name
        .into_iter()
        .chain(command.children_by_field_name("argument", &mut cursor))
    {
        match literal(&source[word.byte_range()]) {
            Some(word) => simple.words.push(word),
            None => {
                return Simple {
                    has_unknown_words: true,
                    ..simple
                };
            }
        }
    }
    simple
}

/// A word's value, if the shell would do no more to it than remove quotes.
fn literal(word: &str) -> Option<String> {
    let mut quote = None;
    let mut chars = word.chars();
    while let Some(c) = chars.next() {
        match (quote, c) {
            (Some(open), _) if c == open => quote = None,
            (Some('\''), _) => {}
            (_, '\\') => _ = chars.next(),
            (_, '$' | '`') | (None, '*' | '?' | '[' | '{' | '(' | '<' | '>') => return None,
            (None, '\'' | '"') => quote = Some(c),
            _ => {}
        }
    }
    <[String; 1]>::try_from(shlex::split(word)?)
        .ok()
        .map(|[word]| word)
}
