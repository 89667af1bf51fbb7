//! What runs as `/name arguments` and becomes a message: Markdown commands, skills and the
//! prompts of MCP servers.

mod template;

use anyhow::Result;

use super::shared::Shared;
use crate::protocol::guidance::{Author, Command, Prompt, Wanted, first_of_each_name};
use crate::protocol::slash::{self, Help};

/// Each with its prompt. A file of the same name goes before it.
const BUILT_IN: [(Help, &str); 2] = [
    (slash::INIT, include_str!("../../../assets/init.md")),
    (slash::REVIEW, include_str!("../../../assets/review.md")),
];
/// They reach a command whose name is also one of a client's own.
const PREFIXES: [&str; 3] = ["prompts:", "project:", "user:"];
/// The model runs them, so they meet the same rules, cards and sandbox as any other command.
const RUN_FIRST: &str =
    "\n\nEach !`command` above stands for what that command prints. Run those first.";

pub struct Expansion {
    pub text: String,
    /// `None` where an `@` in it names no file.
    pub by: Option<Author>,
}

/// Reads the files afresh, so that one which has just been written works.
async fn read(shared: &Shared) -> Result<Vec<Prompt>> {
    let settings = shared.orchestrator().settings();
    let of_project = settings.guidance(Wanted::Prompts);
    let (mut all, of_project) =
        tokio::try_join!(shared.personal(|own| own.commands()), of_project)?;
    all.extend(of_project);
    let mut prompts = std::mem::take(&mut all.prompts);
    prompts.sort_by_key(|prompt| prompt.by != Author::Person);

    let prompts = first_of_each_name(
        prompts,
        |one| (&one.command.name, &one.file),
        &mut all.passed_over,
    );
    shared.instructions().note(&all, shared.orchestrator());
    Ok(prompts)
}

/// Without those of servers that are still starting.
pub async fn list(shared: &Shared) -> Result<Vec<Command>> {
    let prompts = read(shared).await?;
    let mut commands: Vec<Command> = prompts.into_iter().map(|one| one.command).collect();
    for (own, _) in BUILT_IN {
        if commands.iter().all(|command| command.name != own.name) {
            commands.push(own.into());
        }
    }
    for server in shared.servers().all() {
        commands.extend(server.commands());
    }
    Ok(commands)
}

/// `None` if there is no such command.
pub async fn expand(shared: &Shared, name: &str, arguments: &str) -> Result<Option<Expansion>> {
    let prompts = read(shared).await?;
    if let Some(prompt) = find(&prompts, name) {
        let mut text = template::fill(&prompt.template, &prompt.parameters, arguments);
        if prompt.template.starts_with("!`")
            || [" !`", "\n!`"]
                .iter()
                .any(|start| prompt.template.contains(start))
        {
            text += RUN_FIRST;
        }
        return Ok(Some(Expansion {
            text,
            by: Some(prompt.by),
        }));
    }
    if let Some((_, template)) = BUILT_IN.iter().find(|(own, _)| own.name == name) {
        let text = template::fill(template.trim_end(), &[], arguments);
        return Ok(Some(Expansion { text, by: None }));
    }
    for server in shared.servers().all() {
        if server.may_have_command(name)
            && let Some(text) = server.prompt(name, &template::words(arguments)).await?
        {
            return Ok(Some(Expansion { text, by: None }));
        }
    }
    Ok(None)
}

/// One in a sub-folder also goes by its own name alone.
fn find<'a>(prompts: &'a [Prompt], name: &str) -> Option<&'a Prompt> {
    let bare = PREFIXES.iter().find_map(|prefix| name.strip_prefix(prefix));
    let bare = bare.unwrap_or(name);
    let named = |name: &str| {
        prompts
            .iter()
            .find(|one| one.command.name.eq_ignore_ascii_case(name))
    };
    let in_folder = || {
        prompts
            .iter()
            .find(|one| one.command.name.ends_with(&format!(":{bare}")))
    };
    let is_built_in = BUILT_IN.iter().any(|(own, _)| own.name == name);
    named(name)
        .or(named(bare))
        .or_else(|| in_folder().filter(|_| !is_built_in))
}

/// The first line is what was typed after the name.
#[cfg(any(test, fuzzing))]
pub fn fuzz(text: &str) {
    let (arguments, prompt) = text.split_once('\n').unwrap_or(("", text));
    let filled = template::fill(prompt, &["file".to_owned()], arguments);
    assert!(prompt.contains('$') || filled.starts_with(prompt));
}
