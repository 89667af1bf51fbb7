//! The ways to give perch a model, as an editor offers them.

use agent_client_protocol::v1::schema::{AuthMethod, AuthMethodAgent, AuthMethodTerminal};
use anyhow::Result;

use crate::config::{Config, Paths};

/// What `perch acp --sign-in` does, in a terminal that the editor opens.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum SignIn {
    Chatgpt,
    Provider,
}

/// The editor is told so with the protocol's own code.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Required(String);

pub fn methods(has_terminal: bool) -> Vec<AuthMethod> {
    let settings = AuthMethodAgent::new("settings", "Use perch's settings").description(
        "Run `perch` or `perch login` in a terminal once, or set a key such as OPENAI_API_KEY"
            .to_owned(),
    );
    let in_terminal = |id: &'static str, name| {
        let arguments = vec!["--sign-in".to_owned(), id.to_owned()];
        AuthMethod::Terminal(AuthMethodTerminal::new(id, name).args(arguments))
    };

    let mut methods = vec![AuthMethod::Agent(settings)];
    if has_terminal {
        methods.push(in_terminal("chatgpt", "Continue with ChatGPT"));
        methods.push(in_terminal(
            "provider",
            "Choose a provider, and give its key",
        ));
    }
    methods
}

/// Whether a key is right shows only with the first request.
pub fn check(config: &Config, paths: &Paths) -> Result<()> {
    let endpoint = config.endpoint(paths);
    Ok(endpoint
        .map(drop)
        .map_err(|error| Required(format!("{error:#}")))?)
}
