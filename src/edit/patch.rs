//! The `*** Begin Patch` format.

use std::path::PathBuf;
use std::sync::LazyLock;

use anyhow::{Context, Result, bail, ensure};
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

pub fn parse(patch: &str) -> Result<Vec<Edit>> {
    let (mut edits, mut is_open, mut blanks) = (Vec::new(), None, 0);
    for (index, line) in patch.lines().enumerate() {
        if is_open != Some(true) {
            // Models put words around a patch, and sometimes send several.
            is_open = (line.trim() == "*** Begin Patch")
                .then_some(true)
                .or(is_open);
        } else if line.trim_end() == "*** End Patch" {
            is_open = Some(false);
        } else {
            take_line(&mut edits, line, blanks).with_context(|| {
                format!("line {} of the patch ({})", index + 1, one_line(line, 60))
            })?;
        }
        blanks = if line.trim().is_empty() {
            blanks + 1
        } else {
            0
        };
    }
    ensure!(
        !is_open.context("a patch starts with the line `*** Begin Patch`")?,
        "the patch does not end with the line `*** End Patch`"
    );
    ensure!(!edits.is_empty(), "the patch names no file");
    let is_adrift = |edit: &Edit| matches!(edit, Edit::Update { hunks, .. } if hunks.iter().any(Hunk::has_only_numbers));
    ensure!(
        !edits.iter().any(is_adrift),
        "line numbers are not used to place a hunk; give a line of the file before or after the new ones"
    );
    for edit in &edits {
        if let Edit::Update {
            path,
            move_to: None,
            hunks,
        } = edit
        {
            ensure!(
                hunks
                    .iter()
                    .flat_map(|hunk| &hunk.lines)
                    .any(|(sign, _)| *sign != Sign::Keep),
                "nothing was changed: no hunk for {} has a line that starts with - or +",
                path.display()
            );
        }
    }
    Ok(edits)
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
    static LINE_NUMBERS: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r"^\s*-\d+(,\d+)? \+\d+(,\d+)? @@.*").ok());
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
        (Some(header), _)
            if LINE_NUMBERS
                .as_ref()
                .is_some_and(|numbers| numbers.is_match(header)) =>
        {
            hunk.is_numbered = true
        }
        (Some(header), _) => hunk.anchors.extend(
            Some(header.trim().trim_end_matches("@@").trim().to_owned())
                .filter(|anchor| !anchor.is_empty()),
        ),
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

/// The patch, and the folder that it is for, when a shell command is a call of `apply_patch`.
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
    let patch = match call[2]
        .strip_prefix("<<")
        .and_then(|rest| rest.split_once('\n'))
    {
        Some((word, body)) => body
            .trim_end()
            .strip_suffix(word.trim_matches(['-', ' ', '\'', '"', '\r']))
            .map(String::from),
        None => shlex::split(&call[2])
            .and_then(|words| <[String; 1]>::try_from(words).ok())
            .map(|[patch]| patch),
    };
    Some(
        patch
            .map(|patch| (folder, patch))
            .context("apply_patch must be the only command in the call; nothing was run"),
    )
}
