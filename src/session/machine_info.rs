//! What a model needs to know of a machine and its workspace: instructions, skills and the shell.

mod front_matter;

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use crate::config::Paths;
use crate::os::{self, file, text_file};
use crate::protocol::machine::{MachineInfo, Skill};
use crate::protocol::sandbox::Profile;
use crate::protocol::text;
use front_matter::FrontMatter;

const MAX_INSTRUCTION_BYTES: u64 = 128 << 10;
const MAX_SKILLS: usize = 100;
const MAX_NAME_CHARS: usize = 64;
const MAX_DESCRIPTION_CHARS: usize = 300;
const INSTRUCTION_FILES: [&str; 2] = ["AGENTS.md", "CLAUDE.md"];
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
    let folders = folders_from_root(workspace);
    let mut reader = Reader {
        profile,
        warnings: Vec::new(),
    };

    let mut skill_files = skill_files(paths, &folders);
    if skill_files.len() > MAX_SKILLS {
        reader.warnings.push(format!(
            "Of {} skills, those past the limit of {MAX_SKILLS} are not used.",
            skill_files.len()
        ));
        skill_files.truncate(MAX_SKILLS);
    }

    let instructions = folders
        .iter()
        .filter_map(|folder| reader.instructions_in(folder))
        .collect();
    let skills = skill_files
        .into_iter()
        .filter_map(|file| reader.skill(file))
        .collect();

    MachineInfo {
        knows_changes: true,
        instructions,
        skills,
        warnings: reader.warnings,
        workspace: workspace.to_owned(),
        home: paths.home.clone(),
        os: std::env::consts::OS.to_owned(),
        shell: shell.to_owned(),
        binary: os::process::own_binary(),
        env: os::process::own_env(),
    }
}

/// From the repository's root down to the workspace; outside a repository, the workspace alone.
fn folders_from_root(workspace: &Path) -> Vec<&Path> {
    let depth = workspace
        .ancestors()
        .position(|folder| folder.join(".git").exists())
        .unwrap_or(0);
    let mut folders: Vec<&Path> = workspace.ancestors().take(depth + 1).collect();
    folders.reverse();
    folders
}

fn skill_files(paths: &Paths, project_folders: &[&Path]) -> Vec<PathBuf> {
    let mut collections = vec![paths.config_dir.join("skills")];
    for folder in project_folders.iter().chain([&paths.home.as_path()]) {
        collections.extend(SKILL_FOLDERS.map(|name| folder.join(name)));
    }

    let mut files: Vec<PathBuf> = collections
        .iter()
        .flat_map(|collection| file::list(collection))
        .map(|skill| skill.join("SKILL.md"))
        .filter(|file| file.is_file() && file.to_str().is_some())
        .collect();
    files.sort();
    files.dedup();
    files
}

impl Reader<'_> {
    pub fn instructions_in(&mut self, folder: &Path) -> Option<(PathBuf, String)> {
        let file = INSTRUCTION_FILES
            .map(|name| folder.join(name))
            .into_iter()
            .find(|file| file.symlink_metadata().is_ok())?;
        let text = self.read(&file)?.trim().to_owned();
        (!text.is_empty()).then_some((file, text))
    }

    /// One whose front matter is faulty is still listed, with what could be read of it.
    fn skill(&mut self, file: PathBuf) -> Option<Skill> {
        let front = FrontMatter::of(&self.read(&file)?);
        if let Some(fault) = front.fault {
            self.warnings.push(format!(
                "The front matter of {} is not valid YAML ({fault}), so the skill's name or \
                 description may be missing.",
                file.display()
            ));
        }

        let folder_name = file.parent()?.file_name()?.to_string_lossy();
        let name = front.name.as_deref().unwrap_or(&folder_name);
        let description = front.description.unwrap_or_default();
        Some(Skill {
            name: text::one_line(name, MAX_NAME_CHARS),
            description: text::one_line(&description, MAX_DESCRIPTION_CHARS),
            file,
        })
    }

    fn read(&mut self, file: &Path) -> Option<String> {
        let cause = match self.read_if_allowed(&os::resolve(file)) {
            Ok(text) => return Some(text),
            Err(error) if error.kind() == ErrorKind::NotFound => "it is a broken link".to_owned(),
            Err(error) => error.to_string(),
        };
        self.warnings
            .push(format!("{} is not used: {cause}.", file.display()));
        None
    }

    fn read_if_allowed(&self, resolved: &Path) -> io::Result<String> {
        if let Some(profile) = self.profile
            && let Err(rule) = profile.check_read(resolved)
        {
            return Err(io::Error::other(rule.to_string()));
        }
        if resolved.starts_with("/proc") {
            return Err(io::Error::other("it leads into /proc"));
        }
        text_file::read_lossy(resolved, MAX_INSTRUCTION_BYTES)
    }
}
