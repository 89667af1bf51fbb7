//! What a model needs to know of a machine and its workspace: instructions, skills and the shell.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use crate::config::Paths;
use crate::os::{self, text_file};
use crate::protocol::machine::{MachineInfo, Skill};
use crate::protocol::sandbox::Profile;
use crate::protocol::text;

const MAX_INSTRUCTION_BYTES: u64 = 128 << 10;
const MAX_SKILLS: usize = 100;
const SKILL_FOLDERS: [&str; 2] = [".agents/skills", ".claude/skills"];

/// Reads outside the sandbox, so a link must not lead it to what the sandbox hides.
pub struct Reader<'a> {
    pub profile: Option<&'a Profile>,
    pub warnings: Vec<String>,
}

pub(super) fn survey(
    paths: &Paths,
    workspace: &Path,
    shell: &str,
    profile: Option<&Profile>,
) -> MachineInfo {
    let root = workspace
        .ancestors()
        .position(|folder| folder.join(".git").exists())
        .unwrap_or(0);
    let mut folders: Vec<&Path> = workspace.ancestors().take(root + 1).collect();
    folders.reverse();
    let shelves = folders
        .iter()
        .copied()
        .chain([paths.home.as_path()])
        .flat_map(|folder| SKILL_FOLDERS.map(|name| folder.join(name)));
    let mut files: Vec<PathBuf> = shelves
        .chain([paths.config_dir.join("skills")])
        .flat_map(skill_files)
        .collect();
    files.sort();
    files.dedup();
    let mut reader = Reader {
        profile,
        warnings: Vec::new(),
    };
    if files.len() > MAX_SKILLS {
        reader.warnings.push(format!(
            "Of {} skills, those past the limit of {MAX_SKILLS} are not used.",
            files.len()
        ));
    }
    MachineInfo {
        instructions: folders
            .iter()
            .filter_map(|folder| reader.instructions_in(folder))
            .collect(),
        skills: files
            .iter()
            .take(MAX_SKILLS)
            .filter_map(|file| Some(skill(file, &reader.read(file)?)))
            .collect(),
        warnings: reader.warnings,
        workspace: workspace.to_owned(),
        home: paths.home.clone(),
        os: std::env::consts::OS.to_owned(),
        shell: shell.to_owned(),
        binary: os::process::own_binary(),
        env: os::process::own_env(),
    }
}

impl Reader<'_> {
    pub fn instructions_in(&mut self, folder: &Path) -> Option<(PathBuf, String)> {
        let file = ["AGENTS.md", "CLAUDE.md"]
            .map(|name| folder.join(name))
            .into_iter()
            .find(|file| file.symlink_metadata().is_ok())?;
        let text = self.read(&file)?.trim().to_owned();
        (!text.is_empty()).then_some((file, text))
    }

    fn read(&mut self, file: &Path) -> Option<String> {
        let real = os::resolve(file);
        let read = match self.profile.map(|profile| profile.check_read(&real)) {
            Some(Err(rule)) => Err(io::Error::other(rule.to_string())),
            _ if real.starts_with("/proc") => Err(io::Error::other("it leads into /proc")),
            _ => text_file::read(&real, MAX_INSTRUCTION_BYTES),
        };
        let warn = |error: &io::Error| {
            let cause = if error.kind() == ErrorKind::NotFound {
                "it is a broken link".to_owned()
            } else {
                error.to_string()
            };
            self.warnings
                .push(format!("{} is not used: {cause}.", file.display()));
        };
        read.inspect_err(warn).ok()
    }
}

fn skill_files(shelf: PathBuf) -> impl Iterator<Item = PathBuf> {
    let files = shelf
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path().join("SKILL.md"));
    files.filter(|file| file.is_file() && file.to_str().is_some())
}

fn skill(file: &Path, content: &str) -> Skill {
    let mut lines = content.trim_start().lines();
    let has_front = lines.next().is_some_and(|line| line.trim() == "---");
    let front: Vec<&str> = lines
        .take_while(|line| has_front && line.trim() != "---")
        .collect();
    // A YAML value can go on in indented lines.
    let field = |name: &str| {
        let start = front.iter().position(|line| {
            line.split_once(':')
                .is_some_and(|(key, _)| key.trim_end() == name)
        })?;
        let first = front[start]
            .split_once(':')?
            .1
            .trim()
            .trim_start_matches(['>', '|', '-']);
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
    let folder = || {
        file.parent()
            .and_then(Path::file_name)
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned()
    };
    let (name, description) = (
        field("name").unwrap_or_else(folder),
        field("description").unwrap_or_default(),
    );
    Skill {
        name: text::one_line(&name, 64),
        description: text::one_line(&description, 300),
        file: file.to_owned(),
    }
}
