//! A first look at the workspace, so that the model need not spend a step on it.
//!
//! A repository can make git run a program, so the look is taken in the sandbox, and can write nothing.

use std::time::{Duration, SystemTime};

use anyhow::Result;

use super::Settings;
use super::helper::Script;
use super::sandboxes::Sandboxes;
use crate::config::{ApprovalPolicy, Paths};
use crate::protocol::machine::Readiness;
use crate::protocol::text::one_line;

const SCRIPT: &str = include_str!("../../assets/briefing.sh");
/// The first request waits for it.
const SCRIPT_TIME_MS: u64 = 2000;
/// For a machine that can't be reached.
const PATIENCE: Duration = Duration::from_secs(5);
const MAX_ENTRY_CHARS: usize = 60;
/// The script's sections: a title, what goes between entries, and the bytes that it may take.
const SECTIONS: [(&str, &str, usize); 4] = [
    ("Top of the tree: ", " ", 360),
    ("Among the programs on PATH: ", " ", 130),
    ("Last commits: ", "; ", 130),
    ("git status: ", "; ", 240),
];

pub async fn take(settings: &Settings, sandboxes: &Sandboxes, paths: &Paths) -> String {
    let now = httpdate::fmt_http_date(SystemTime::now());
    let day = now.get(..16).unwrap_or_default();

    let look = tokio::time::timeout(PATIENCE, look_around(settings, sandboxes, paths));
    let printed = look.await.ok().and_then(Result::ok).unwrap_or_default();
    format!("As of {day}, before your work:\n{}", summary(&printed))
}

/// Gives what the script printed.
async fn look_around(settings: &Settings, sandboxes: &Sandboxes, paths: &Paths) -> Result<String> {
    let sandbox = match sandboxes.prepare(settings, None).await? {
        Readiness::Ready(ready) => Some(ready.profile),
        Readiness::NotWanted if !settings.wants_sandbox() => None,
        Readiness::NotWanted | Readiness::Unavailable(_) => return Ok(String::new()),
    };
    let may_run_git = sandbox.is_some() || settings.policy() != ApprovalPolicy::Untrusted;
    let script = Script {
        text: SCRIPT,
        arguments: &[if may_run_git { "git" } else { "" }],
        cwd: &settings.machine_info().await?.workspace,
        time_ms: SCRIPT_TIME_MS,
    };
    script.look(settings, paths, sandbox).await
}

/// A line for each section that has anything in it.
fn summary(printed: &str) -> String {
    // A section that lacks its end was cut short, and would pass for the whole.
    let whole_sections = printed
        .split_inclusive('\0')
        .filter_map(|section| section.strip_suffix('\0'));

    let mut summary = String::new();
    for (section, (title, separator, room)) in whole_sections.zip(SECTIONS) {
        if !section.is_empty() {
            summary += &format!("{title}{}\n", abridged(section, separator, room));
        }
    }
    summary
}

/// As many of the lines as fit.
fn abridged(lines: &str, separator: &str, room: usize) -> String {
    let mut shown = String::new();
    let mut entries = lines
        .lines()
        .map(|line| one_line(line, MAX_ENTRY_CHARS))
        .peekable();
    while let Some(entry) = entries.next_if(|entry| shown.len() + entry.len() <= room) {
        shown += if shown.is_empty() { "" } else { separator };
        shown += &entry;
    }
    if entries.peek().is_some() {
        shown += " (and more)";
    }
    shown
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_section_that_is_empty_or_cut_short_is_left_out() {
        let printed = "src\nREADME\n\0\0first\nsecond\n\0 M half";
        let expected = "Top of the tree: src README\nLast commits: first; second\n";
        assert_eq!(summary(printed), expected);
    }

    #[test]
    fn what_does_not_fit_is_said_to_be_there() {
        assert_eq!(abridged("one\ntwo\nthree", " ", 8), "one two (and more)");
    }
}
