//! `perch mcp` and its subcommands.

mod serve;

use anyhow::{Context, Result, bail, ensure};
use toml::Table;

use super::login::in_browser;
use super::{Setting, say};
use crate::config::{self, McpServer, Project, add_to_file, nested};
use crate::os::block_on;
use crate::tools::{McpServers, SignIn, Surroundings, Tokens};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Add a server to your settings: `add NAME -- COMMAND ARGS…` or `add NAME URL`
    Add(Addition),
    /// Start each server, and show its state, tools and stderr
    List,
    /// Take a server out of your settings
    Remove { name: String },
    /// Sign in to a server with OAuth
    Login { name: String },
    /// Forget that sign-in
    Logout { name: String },
}

#[derive(clap::Args)]
pub struct Addition {
    name: String,
    /// A variable for its program
    #[arg(short, long, value_name = "NAME=VALUE")]
    env: Vec<String>,
    /// Its address, for streamable HTTP
    #[arg(long, conflicts_with = "command")]
    url: Option<String>,
    /// A header for each request
    #[arg(short = 'H', long, value_name = "NAME: VALUE")]
    header: Vec<String>,
    /// The variable that holds its token
    #[arg(long, value_name = "NAME")]
    bearer_token_env_var: Option<String>,
    /// Not needed: a URL means http, and a command stdio
    #[arg(short, long, value_parser = ["stdio", "http"])]
    transport: Option<String>,
    /// Whether it is for all your projects or only this one
    #[arg(short, long, value_enum, default_value_t = Scope::User)]
    scope: Scope,
    #[arg(required_unless_present = "url")]
    command: Vec<String>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Scope {
    User,
    Local,
}

pub fn run(mut setting: Setting, command: Option<Command>) -> Result<()> {
    match command {
        None => serve::run(&setting),
        Some(Command::Add(addition)) => {
            // Here `--env` is a variable, and no environment's name.
            setting.overrides.clear();
            add(&setting, addition)
        }
        Some(Command::List) => block_on(list(&setting)),
        Some(Command::Remove { name }) => remove(&setting, &name),
        Some(Command::Login { name }) => block_on(login(&setting, &name)),
        Some(Command::Logout { name }) => {
            let tokens = Tokens::of(&setting.paths, &server(&setting, &name)?)?;
            ensure!(tokens.forget(), "you are not signed in to {name}");
            say(&format!("Signed out of {name}."))
        }
    }
}

fn server(setting: &Setting, name: &str) -> Result<McpServer> {
    let server = setting.config()?.mcp_servers.remove(name);
    server.with_context(|| format!("there is no MCP server {name:?}; `perch mcp list` lists them"))
}

fn file_for(setting: &Setting, scope: Scope) -> Result<std::path::PathBuf> {
    let project = Project::of(&setting.paths, &setting.folder()?);
    Ok(match (scope, project) {
        (Scope::Local, Some(project)) => project.imported_file(),
        _ => setting.paths.config_file(),
    })
}

fn add(setting: &Setting, addition: Addition) -> Result<()> {
    let name = &addition.name;
    ensure!(
        !setting.config()?.mcp_servers.contains_key(name),
        "there is a server {name} already; `perch mcp remove {name}` takes it out"
    );
    let file = file_for(setting, addition.scope)?;
    add_to_file(&file, &nested(&["mcp_servers", name], addition.entry()?))?;
    say(&format!(
        "Added {name} to {}. `perch mcp list` tries it.",
        file.display()
    ))
}

impl Addition {
    fn entry(&self) -> Result<Table> {
        let is_url = |text: &str| text.starts_with("http://") || text.starts_with("https://");
        let words = Vec::from_iter(self.url.iter().chain(&self.command).map(String::as_str));
        let wants_url = self.url.is_some() || self.transport.as_deref() == Some("http");
        let mut entry = match &words[..] {
            [url] if is_url(url) => nested(&["url"], *url),
            [program, arguments @ ..] if !wants_url => {
                let mut entry = nested(&["command"], *program);
                entry.extend(nested(&["args"], arguments.to_vec()));
                entry
            }
            _ => bail!("give one URL that starts with https:// or http://"),
        };

        for (key, pairs, separator) in [("env", &self.env, '='), ("headers", &self.header, ':')] {
            let mut table = Table::new();
            for pair in pairs {
                let split = pair.split_once(separator);
                let (name, value) =
                    split.with_context(|| format!("{pair:?} has no `{separator}`"))?;
                table.insert(name.trim().to_owned(), value.trim().into());
            }
            entry.extend((!table.is_empty()).then(|| (key.to_owned(), table.into())));
        }
        if let Some(variable) = &self.bearer_token_env_var {
            entry.extend(nested(&["bearer_token_env_var"], variable.as_str()));
        }
        Ok(entry)
    }
}

fn remove(setting: &Setting, name: &str) -> Result<()> {
    config::remove_server(&file_for(setting, Scope::Local)?, name)
        .or_else(|_| config::remove_server(&setting.paths.config_file(), name))?;
    say(&format!("Removed {name}."))
}

async fn list(setting: &Setting) -> Result<()> {
    let servers = McpServers::new(Surroundings {
        paths: setting.paths.clone(),
        workspace: setting.folder()?.into(),
        warn: Box::new(drop),
    });
    servers.follow_settings(&setting.config()?);
    for server in servers.all() {
        server.settled().await;
    }
    say(&servers.describe().await)?;
    super::trust::mention_servers(setting)
}

async fn login(setting: &Setting, name: &str) -> Result<()> {
    let sign_in = SignIn::begin(&setting.paths, &server(setting, name)?).await;
    let sign_in = sign_in.with_context(|| format!("can't sign in to {name}"))?;
    let what = format!("Sign in to {name}");
    let read = |address: &str| sign_in.answer_in(address);
    let answer = in_browser(&what, sign_in.address(), &sign_in.callback, read).await?;
    sign_in.finish(answer).await?;
    say(&format!(
        "Signed in to {name}. In a conversation that is open, /mcp restart {name} takes it up."
    ))
}
