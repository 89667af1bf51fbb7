//! The `*** Begin Patch` format.

use std::path::PathBuf;
use std::sync::LazyLock;

use anyhow::{Context, Result, anyhow, bail, ensure};
use regex::Regex;
use serde::{Deserialize, Serialize};

use super::Edit;
use crate::protocol::text::one_line;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Hunk {
    /// Lines that come before it in the file, from the `@@` headers.
    pub anchors: Vec<String>,
    pub lines: Vec<(Sign, String)>,
    pub is_at_end: bool,
    #[serde(skip)]
    is_numbered: bool,
}

impl Hunk {
    fn changes_a_line(&self) -> bool {
        self.lines.iter().any(|(sign, _)| *sign != Sign::Keep)
    }

    /// Takes what follows `@@`.
    fn take_header(&mut self, header: &str) {
        static LINE_NUMBERS: LazyLock<Option<Regex>> =
            LazyLock::new(|| Regex::new(r"^\s*-\d+(,\d+)? \+\d+(,\d+)? @@.*").ok());
        let anchor = header.trim().trim_end_matches("@@").trim();
        if LINE_NUMBERS.iter().any(|numbers| numbers.is_match(header)) {
            self.is_numbered = true;
        } else if !anchor.is_empty() {
            self.anchors.push(anchor.to_owned());
        }
    }

    fn has_only_numbers(&self) -> bool {
        let is_new_or_blank = |(sign, line): &(Sign, String)| {
            *sign == Sign::Add || (*sign == Sign::Keep && line.is_empty())
        };
        self.is_numbered
            && !self.is_at_end
            && self.anchors.is_empty()
            && self.lines.iter().all(is_new_or_blank)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Sign {
    Keep,
    Remove,
    Add,
}

/// Where a line is. Models put words around a patch, and sometimes send several.
#[derive(PartialEq)]
enum Position {
    BeforeAny,
    Inside,
    After,
}

pub fn parse(patch: &str) -> Result<Vec<Edit>> {
    let mut edits = Vec::new();
    let mut position = Position::BeforeAny;
    let mut blanks = 0;
    for (line, number) in patch.lines().zip(1..) {
        match position {
            Position::Inside if line.trim_end() == "*** End Patch" => position = Position::After,
            Position::Inside => take_line(&mut edits, line, blanks)
                .with_context(|| format!("line {number} of the patch ({})", one_line(line, 60)))?,
            _ if line.trim() == "*** Begin Patch" => position = Position::Inside,
            _ => {}
        }
        let is_blank = line.trim().is_empty();
        blanks = if is_blank { blanks + 1 } else { 0 };
    }

    match position {
        Position::BeforeAny => bail!("a patch starts with the line `*** Begin Patch`"),
        Position::Inside => bail!("the patch does not end with the line `*** End Patch`"),
        Position::After => check(&edits)?,
    }
    Ok(edits)
}

fn check(edits: &[Edit]) -> Result<()> {
    ensure!(!edits.is_empty(), "the patch names no file");
    for edit in edits {
        if let Edit::Update { hunks, .. } = edit {
            ensure!(
                !hunks.iter().any(Hunk::has_only_numbers),
                "line numbers are not used to place a hunk; give a line of the file before or \
                 after the new ones"
            );
        }
    }
    for edit in edits {
        if let Edit::Update {
            path,
            move_to,
            hunks,
        } = edit
        {
            ensure!(
                move_to.is_some() || hunks.iter().any(Hunk::changes_a_line),
                "nothing was changed: no hunk for {} has a line that starts with - or +",
                path.display()
            );
        }
    }
    Ok(())
}

/// `blanks` is how many empty lines came just before.
fn take_line(edits: &mut Vec<Edit>, line: &str, blanks: usize) -> Result<()> {
    let named = |header: &str| {
        line.strip_prefix(header)
            .map(|name| PathBuf::from(name.trim()))
    };
    if let Some(path) = named("*** Add File:") {
        edits.push(Edit::Write {
            path,
            text: String::new(),
        });
    } else if let Some(path) = named("*** Delete File:") {
        edits.push(Edit::Delete { path });
    } else if let Some(path) = named("*** Update File:") {
        edits.push(Edit::Update {
            path,
            move_to: None,
            hunks: Vec::new(),
        });
    } else {
        match (edits.last_mut(), named("*** Move to:")) {
            (Some(Edit::Update { move_to, .. }), Some(path)) => *move_to = Some(path),
            (Some(Edit::Update { hunks, .. }), None) => take_hunk_line(hunks, line)?,
            (Some(Edit::Write { text, .. }), _) if line.starts_with('+') => {
                text.extend([&"\n".repeat(blanks), &line[1..], "\n"])
            }
            _ if line.trim().is_empty() => {}
            (Some(Edit::Write { .. }), _) => bail!("each line of a new file starts with +"),
            _ => bail!("expected `*** Add File:`, `*** Update File:` or `*** Delete File:`"),
        }
    }
    Ok(())
}

fn take_hunk_line(hunks: &mut Vec<Hunk>, line: &str) -> Result<()> {
    let header = line.strip_prefix("@@");
    if hunks
        .last()
        .is_none_or(|last| header.is_some() && !last.lines.is_empty())
    {
        hunks.push(Hunk::default());
    }
    let Some(hunk) = hunks.last_mut() else {
        return Ok(());
    };
    match (header, line.split_at_checked(1)) {
        (Some(header), _) => hunk.take_header(header),
        _ if line.trim_end() == "*** End of File" => hunk.is_at_end = true,
        (_, Some((" ", rest))) => hunk.lines.push((Sign::Keep, rest.to_owned())),
        (_, Some(("-", rest))) => hunk.lines.push((Sign::Remove, rest.to_owned())),
        (_, Some(("+", rest))) => hunk.lines.push((Sign::Add, rest.to_owned())),
        (_, Some(("\\", _))) => {}
        _ if line.is_empty() => hunk.lines.push((Sign::Keep, String::new())),
        _ => bail!("each line of a hunk starts with a space, - or +"),
    }
    Ok(())
}

/// The folder, if one is named, and the patch, when a shell command is a call of `apply_patch`.
pub fn in_shell_command(command: &str) -> Option<Result<(Option<String>, String)>> {
    if !command.contains("*** Begin Patch") {
        return None;
    }
    let call = Regex::new(r"^\s*(?:cd\s+([^\n&;]+?)\s*&&\s*)?apply_?patch\b\s*((?s).*)$")
        .ok()?
        .captures(command)?;
    let folder = call
        .get(1)
        .and_then(|folder| shlex::split(folder.as_str())?.pop());
    Some(match patch_in_arguments(&call[2]) {
        Some(patch) => Ok((folder, patch)),
        None => Err(anyhow!(
            "apply_patch must be the only command in the call; nothing was run"
        )),
    })
}

/// From a here-document or a single word. `None` if anything else follows.
fn patch_in_arguments(arguments: &str) -> Option<String> {
    if let Some(here_document) = arguments.strip_prefix("<<")
        && let Some((word, body)) = here_document.split_once('\n')
    {
        let delimiter = word.trim_matches(['-', ' ', '\'', '"', '\r']);
        return body.trim_end().strip_suffix(delimiter).map(String::from);
    }
    let [patch] = shlex::split(arguments)?.try_into().ok()?;
    Some(patch)
}
