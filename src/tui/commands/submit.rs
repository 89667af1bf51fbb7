//! What Enter does with the draft: a message, a `!` command or a slash command.

use super::{Command, Usage, find};
use crate::protocol::event::Level;
use crate::protocol::host::Op;
use crate::protocol::session::Size;
use crate::tui::effect::Effect;
use crate::tui::view::Context;

/// The margin that the transcript gives a command's output.
const OUTPUT_MARGIN: u16 = 4;
const MIN_SHELL_SIZE: Size = Size { rows: 5, cols: 20 };

#[derive(Debug, PartialEq)]
enum Line<'a> {
    Empty,
    Message,
    Shell(&'a str),
    UnsandboxedShell(&'a str),
    /// A slash, and a word that could be a command's name.
    Slash {
        name: &'a str,
        arguments: &'a str,
    },
}

fn parse(typed: &str) -> Line<'_> {
    let line = typed.trim();
    if line.is_empty() {
        return Line::Empty;
    }
    if let Some(command) = line.strip_prefix("!!") {
        return Line::UnsandboxedShell(command.trim());
    }
    if let Some(command) = line.strip_prefix('!') {
        return Line::Shell(command.trim());
    }

    let (first, arguments) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    let is_name = |name: &str| {
        name.chars()
            .all(|c| c.is_alphanumeric() || "-_:".contains(c))
    };
    match first.strip_prefix('/') {
        Some(name) if is_name(name) => Line::Slash {
            name,
            arguments: arguments.trim(),
        },
        _ => Line::Message,
    }
}

pub fn submit(cx: &mut Context) {
    let typed = cx.chat.draft.editor().text();
    match parse(&typed) {
        Line::Empty => cx.chat.draft.set(""),
        Line::Message => submit_message(cx),
        Line::UnsandboxedShell("") => cx.say(
            Level::Error,
            "Use it as !!COMMAND, to run that outside the sandbox",
        ),
        Line::Shell(command) => {
            run_in_shell(command, |command, size| Op::Shell { command, size }, cx)
        }
        Line::UnsandboxedShell(command) => run_in_shell(
            command,
            |command, size| Op::UnsandboxedShell { command, size },
            cx,
        ),
        Line::Slash { name, arguments } => match find(name) {
            Some(command) => run(command, arguments, cx),
            None if typed.starts_with(' ') => submit_message(cx),
            None if name.is_empty() => cx.say(Level::Error, "Name a command; /help lists them."),
            None => hand_over(Effect::Invoke, cx),
        },
    }
}

fn submit_message(cx: &mut Context) {
    hand_over(Effect::Submit, cx);
}

/// If the host refuses it, it comes back to the draft.
pub(super) fn hand_over(effect: fn(String) -> Effect, cx: &mut Context) {
    let text = cx.chat.draft.take().trim_end().to_owned();
    cx.chat.viewport.go_to_end();
    cx.request(effect(text));
}

fn run(command: &Command, arguments: &str, cx: &mut Context) {
    let result = if command.arguments.is_empty() && !arguments.is_empty() {
        Err(Usage.into())
    } else {
        (command.run)(arguments, cx)
    };
    match result {
        Ok(()) => {}
        Err(error) if error.is::<Usage>() => {
            let (form, help) = (command.form(), command.help);
            return cx.say(Level::Error, format!("Use it as {form}. {help}"));
        }
        Err(error) => cx.chat.report(&error),
    }
    cx.chat.draft.set("");
}

fn run_in_shell(command: &str, op: fn(String, Size) -> Op, cx: &mut Context) {
    let window = cx.window.size;
    let size = Size {
        rows: window.rows.max(MIN_SHELL_SIZE.rows),
        cols: window
            .cols
            .saturating_sub(OUTPUT_MARGIN)
            .max(MIN_SHELL_SIZE.cols),
    };
    cx.chat.draft.set("");
    cx.chat.viewport.go_to_end();
    cx.chat.expect_command(command.to_owned());
    cx.send(op(command.to_owned(), size));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_word_that_could_be_a_name_starts_a_command() {
        let slash = |name, arguments| Line::Slash { name, arguments };
        let cases = [
            (" \n", Line::Empty),
            ("! ls -l", Line::Shell("ls -l")),
            ("!!ls", Line::UnsandboxedShell("ls")),
            ("/kill  3 ", slash("kill", "3")),
            ("/add-dir x", slash("add-dir", "x")),
            ("/etc/hosts is wrong", Line::Message),
            ("/notes.txt", Line::Message),
            ("// a comment", Line::Message),
            ("see /help", Line::Message),
        ];
        for (typed, expected) in cases {
            assert_eq!(parse(typed), expected, "{typed:?}");
        }
    }
}
