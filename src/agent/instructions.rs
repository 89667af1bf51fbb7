//! The system prompt: perch's own words, this machine, the person's instructions and their skills.
//!
//! Nothing in it changes between requests, so servers can cache it.

use std::fmt::Write;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use crate::config::{BackendKind, spelling};
use crate::orchestrator::Orchestrator;
use crate::os::{self, text_file};
use crate::protocol::event::Level;
use crate::protocol::text;

const BASE: &str = include_str!("../../assets/system-prompt.md");
const MAX_INSTRUCTION_BYTES: u64 = 128 << 10;
const MAX_SKILLS: usize = 100;
const SKILL_FOLDERS: [&str; 2] = [".agents/skills", ".claude/skills"];

pub fn system_prompt(orchestrator: &Orchestrator) -> String {
    let (settings, workspace, paths) =
        (orchestrator.settings(), &orchestrator.workspace, &orchestrator.paths);
    let config = &settings.config;
    let carries = match config.backend {
        BackendKind::Local => "Each command starts afresh in the workspace.",
        BackendKind::LocalPersistent => "cd, exports and functions carry from one command to the next.",
    };
    let mut prompt = format!(
        "{BASE}\nWorkspace: {}\nShell: {} on {}. {carries}\nSandbox: {}. Approvals: {}.\n",
        workspace.display(),
        settings.resolver.shell(),
        std::env::consts::OS,
        spelling(config.sandbox_mode),
        spelling(config.approval_policy),
    );
    let root = workspace.ancestors().position(|folder| folder.join(".git").exists()).unwrap_or(0);
    let mut folders: Vec<&Path> = workspace.ancestors().take(root + 1).collect();
    folders.reverse();
    for folder in std::iter::once(paths.config_dir.as_path()).chain(folders.iter().copied()) {
        let file = ["AGENTS.md", "CLAUDE.md"]
            .map(|name| folder.join(name))
            .into_iter()
            .find(|file| file.symlink_metadata().is_ok());
        if let Some((file, text)) = file
            .and_then(|file| Some((file.clone(), read(orchestrator, &file)?)))
            .filter(|(_, text)| !text.trim().is_empty())
        {
            let _ = write!(prompt, "\nThe person's instructions in {}:\n{}\n", file.display(), text.trim());
        }
    }
    let shelves = folders
        .iter()
        .copied()
        .chain([paths.home.as_path()])
        .flat_map(|folder| SKILL_FOLDERS.map(|name| folder.join(name)));
    let mut files: Vec<PathBuf> =
        shelves.chain([paths.config_dir.join("skills")]).flat_map(skill_files).collect();
    files.sort();
    files.dedup();
    let skills: String = files
        .iter()
        .take(MAX_SKILLS)
        .filter_map(|file| Some(skill_line(file, &read(orchestrator, file)?)))
        .collect();
    if !skills.is_empty() {
        let _ =
            write!(prompt, "\nSkills. When one fits the task, read its file first and follow it:\n{skills}");
    }
    prompt
}

/// This runs outside the sandbox, so a link must not lead it to what the sandbox hides.
fn read(orchestrator: &Orchestrator, file: &Path) -> Option<String> {
    let real = os::resolve(file);
    let read = match orchestrator.settings().profile.as_ref().map(|profile| profile.check_read(&real)) {
        Some(Err(rule)) => Err(std::io::Error::other(rule.to_string())),
        _ if real.starts_with("/proc") => Err(std::io::Error::other("it leads into /proc")),
        _ => text_file::read(&real, MAX_INSTRUCTION_BYTES),
    };
    let failed = |error: &std::io::Error| {
        let cause = if error.kind() == ErrorKind::NotFound {
            "it is a broken link".to_owned()
        } else {
            error.to_string()
        };
        orchestrator.say_once(Level::Warning, format!("{} is not used: {cause}.", file.display()));
    };
    read.inspect_err(failed).ok()
}

fn skill_files(shelf: PathBuf) -> impl Iterator<Item = PathBuf> {
    shelf
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path().join("SKILL.md"))
        .filter(|file| file.is_file())
}

fn skill_line(file: &Path, content: &str) -> String {
    let front: Vec<&str> = content
        .trim_start()
        .lines()
        .take_while({
            let mut fences = 0;
            move |line| {
                fences += usize::from(line.trim() == "---");
                fences == 1
            }
        })
        .collect();
    // A YAML value can go on in indented lines.
    let field = |name: &str| {
        let start = front
            .iter()
            .position(|line| line.split_once(':').is_some_and(|(key, _)| key.trim_end() == name))?;
        let first = front[start].split_once(':')?.1.trim().trim_start_matches(['>', '|', '-']);
        let rest = front[start + 1..]
            .iter()
            .take_while(|line| line.starts_with([' ', '\t']))
            .map(|line| line.trim());
        Some(
            std::iter::once(first)
                .chain(rest)
                .collect::<Vec<_>>()
                .join(" ")
                .trim()
                .trim_matches(['"', '\''])
                .to_owned(),
        )
    };
    let folder =
        || file.parent().and_then(Path::file_name).unwrap_or_default().to_string_lossy().into_owned();
    let (name, description) =
        (field("name").unwrap_or_else(folder), field("description").unwrap_or_default());
    format!("- {} ({}): {}\n", text::one_line(&name, 64), file.display(), text::one_line(&description, 300))
}
