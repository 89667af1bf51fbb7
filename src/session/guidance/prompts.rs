//! Skills and Markdown commands.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::front_matter::FrontMatter;
use super::reader::{Reader, find};
use crate::os::{self, file, text_file};
use crate::protocol::event::Level;
use crate::protocol::guidance::{Author, Command, Prompt, first_of_each_name};
use crate::protocol::machine::Skill;
use crate::protocol::text::one_line;

/// Of those that the model is told of.
const MAX_SKILLS: usize = 100;
pub(super) const MAX_NAME_CHARS: usize = 64;
const MAX_DESCRIPTION_CHARS: usize = 1536;
const MAX_HELP_CHARS: usize = 200;

pub(super) const BY_SANDBOX: &str = "perch's sandbox and rules decide what runs";
/// Keys of front matter that have no effect, and what holds instead.
const UNUSED_IN_PROMPTS: [(&str, &str); 4] = [
    ("allowed-tools", BY_SANDBOX),
    ("model", "it runs on the conversation's model"),
    ("context", "it runs in the conversation itself"),
    ("hooks", "hooks go in the settings"),
];

impl Reader<'_> {
    /// Those that the model may use.
    pub fn skills_for_model(&mut self, collections: &[(PathBuf, Author)]) -> Vec<Skill> {
        let mut files = self.skill_files(collections);
        if let Some((first, _)) = files.get(MAX_SKILLS) {
            let fate = format!(
                "runs only as a command. Of {} skills, those past the limit of {MAX_SKILLS} are \
                 kept from the model",
                files.len()
            );
            self.pass_over(first, Level::Warning, fate);
            files.truncate(MAX_SKILLS);
        }

        let read = |(file, by)| self.skill(file, by);
        let skills = files.into_iter().filter_map(read).collect();
        self.found.prompts.clear();
        first_of_each_name(
            skills,
            |one| (&one.name, &one.file),
            &mut self.found.passed_over,
        )
    }

    /// Keeps as prompts those that the person may run.
    pub fn skills_for_person(&mut self, collections: &[(PathBuf, Author)]) {
        for (file, by) in self.skill_files(collections) {
            self.skill(file, by);
        }
    }

    /// Keeps it as a prompt, and gives it unless it is kept from the model.
    fn skill(&mut self, file: PathBuf, by: Author) -> Option<Skill> {
        let content = self.read(&file)?;
        let (front, body) = self.split(&file, &content);
        let folder = file.parent()?;
        let name = front.text("name").or(folder.file_name()?.to_str())?;
        let name = one_line(name, MAX_NAME_CHARS);

        if front.flag("user-invocable") != Some(false) {
            let folder = folder.to_str()?;
            let mut prompt = self.prompt(&file, &name, &front, body);
            prompt.by = by;
            let steps = body.replace("${CLAUDE_SKILL_DIR}", folder);
            prompt.template = format!("Follow this skill, whose files are in {folder}.\n\n{steps}");
            self.found.prompts.push(prompt);
        }
        if front.flag("disable-model-invocation") == Some(true) || is_explicit_only(folder) {
            let fate = format!("is kept from the model, as it asks; /{name} runs it");
            self.pass_over(&file, Level::Info, fate);
            return None;
        }
        Some(Skill {
            description: self.description(&file, &front),
            name,
            file,
        })
    }

    /// One in a sub-folder is named `folder:name`.
    pub fn commands_in(&mut self, folder: &Path) {
        for file in self.files_in(folder, "md") {
            let Some(content) = self.read(&file) else {
                continue;
            };
            let (front, body) = self.split(&file, &content);
            if body.is_empty() {
                self.pass_over(&file, Level::Info, "is not used: it has no text");
                continue;
            }
            let below = file.strip_prefix(folder).unwrap_or(&file);
            let name = below
                .with_extension("")
                .to_string_lossy()
                .replace(std::path::is_separator, ":");
            let prompt = self.prompt(&file, &name, &front, body);
            self.found.prompts.push(prompt);
        }
    }

    fn prompt(&mut self, file: &Path, name: &str, front: &FrontMatter, body: &str) -> Prompt {
        self.name_unused(file, |key| front.has(key), &UNUSED_IN_PROMPTS);
        let first_line = body.lines().next().unwrap_or_default();
        let help = front.text("description").unwrap_or(first_line);
        // YAML takes a hint such as `[file]` for a list.
        let bracketed = || Some(format!("[{}]", front.list("argument-hint")?.join(", ")));
        let hint = front.text("argument-hint").map(String::from);
        let parameters = front.list("arguments").unwrap_or_default().join(" ");
        Prompt {
            command: Command {
                name: one_line(name, MAX_NAME_CHARS).replace(' ', "-"),
                arguments: one_line(&hint.or_else(bracketed).unwrap_or_default(), MAX_NAME_CHARS),
                help: one_line(help.trim_start_matches(['#', ' ']), MAX_HELP_CHARS),
            },
            file: file.to_owned(),
            by: self.author(),
            template: body.to_owned(),
            parameters: parameters.split_whitespace().map(String::from).collect(),
        }
    }

    pub(super) fn description(&mut self, file: &Path, front: &FrontMatter) -> String {
        let parts = ["description", "when_to_use"].map(|key| front.text(key));
        self.within_limit(file, &Vec::from_iter(parts.into_iter().flatten()).join(" "))
    }

    pub(super) fn within_limit(&mut self, file: &Path, whole: &str) -> String {
        if whole.chars().count() > MAX_DESCRIPTION_CHARS {
            let fate = format!("has its description cut at {MAX_DESCRIPTION_CHARS} characters");
            self.pass_over(file, Level::Info, fate);
        }
        one_line(whole, MAX_DESCRIPTION_CHARS)
    }

    pub(super) fn name_unused(
        &mut self,
        file: &Path,
        has: impl Fn(&str) -> bool,
        unused: &[(&str, &str)],
    ) {
        for (key, instead) in unused.iter().filter(|(key, _)| has(key)) {
            let fate = format!("is used without its `{key}`: {instead}");
            self.pass_over(file, Level::Info, fate);
        }
    }

    /// People link one collection to another, and such a skill counts once.
    fn skill_files(&mut self, collections: &[(PathBuf, Author)]) -> Vec<(PathBuf, Author)> {
        let mut all = Vec::new();
        for (collection, by) in collections {
            // Codex keeps its own skills in a hidden folder.
            let is_shown = |entry: &PathBuf| {
                !entry
                    .file_name()
                    .unwrap_or_default()
                    .as_encoded_bytes()
                    .starts_with(b".")
            };
            let mut entries: Vec<_> = file::list(collection).filter(is_shown).collect();
            entries.sort();
            for entry in entries {
                let files = skills_at(&entry);
                if files.is_empty() && !entry.ends_with("README.md") {
                    let fate = "is not used: a skill is a folder with a SKILL.md";
                    self.pass_over(&entry, Level::Info, fate);
                }
                all.extend(files.into_iter().map(|file| (file, *by)));
            }
        }
        let mut seen = HashSet::new();
        all.retain(|(file, _)| seen.insert(os::resolve(file)));
        all
    }
}

/// The folder is a skill, or groups some.
fn skills_at(folder: &Path) -> Vec<PathBuf> {
    if let Some(file) = find(folder, "SKILL.md") {
        return vec![file];
    }
    let inner = file::list(folder).take(MAX_SKILLS);
    let mut files: Vec<_> = inner.filter_map(|one| find(&one, "SKILL.md")).collect();
    files.sort();
    files
}

/// Codex's way to say `disable-model-invocation`.
fn is_explicit_only(skill: &Path) -> bool {
    let metadata = text_file::read_lossy(&skill.join("agents/openai.yaml"), 64 << 10);
    let is_it = |line: &str| {
        line.replace(' ', "")
            .starts_with("allow_implicit_invocation:false")
    };
    metadata.is_ok_and(|metadata| metadata.lines().any(is_it))
}
