//! `perch doctor`: the settings in force, and what the sandbox enforces on this machine.

mod apparmor;
mod self_test;
mod trial;

use std::process::ExitCode;

use anyhow::Result;

pub use self_test::run as self_test;
pub use trial::main as trial_main;

use super::{Setting, say};
use crate::config::presets::KeySource;
use crate::config::{Config, Paths, spelling};
use crate::os::{self, IS_LINUX};
use crate::protocol::sandbox::{Abilities, Confinement};
use crate::provider::chatgpt::Account;
use crate::session::Local;
use trial::Finding;

const NAMESPACE_ADVICE: &str = "To get namespaces: check that the sysctl user.max_user_namespaces \
    is not 0, and in Docker, use a seccomp profile that allows unshare and mount.";
const LANDLOCK_ADVICE: &str =
    "Landlock, the fallback, needs Linux 5.19 or later with `landlock` among its security modules.";
const LANDLOCK_LIMITS: &str = "With Landlock alone, .git and file modes are guarded only by the \
    witness, and deny_read can't hide a file in the workspace.";
const WITNESS_ADVICE: &str = "With no witness, nothing is held and receipts are inferred. To get \
    the witness: use Linux 5.19 or later, run perch outside another sandbox that watches system \
    calls, and in a container allow seccomp, pidfd_getfd and process_vm_readv.";

pub fn run(setting: &Setting) -> Result<ExitCode> {
    let config = setting.config()?;
    show_settings(&setting.paths, &config)?;

    match try_sandbox(setting, &config) {
        Ok(true) => Ok(ExitCode::SUCCESS),
        Ok(false) => Ok(ExitCode::FAILURE),
        Err(error) => {
            say(&format!("Sandbox   {error:#}"))?;
            if IS_LINUX {
                say(&format!("\n{LANDLOCK_ADVICE} {}", namespace_advice()))?;
            }
            Ok(ExitCode::FAILURE)
        }
    }
}

fn show_settings(paths: &Paths, config: &Config) -> Result<()> {
    let file = paths.config_file();
    let absence = if file.exists() {
        ""
    } else {
        " (not there, so the defaults apply)"
    };
    say(&format!("Settings  {}{absence}", file.display()))?;
    say(&format!("State     {}", paths.state.display()))?;
    say(&format!("Model     {}", describe_model(paths, config)?))?;

    let approvals = spelling(config.approval_policy);
    let mode = spelling(config.sandbox_mode);
    say(&format!("Policy    {approvals}, {mode}"))
}

fn describe_model(paths: &Paths, config: &Config) -> Result<String> {
    let endpoint = match config.endpoint(paths) {
        Ok(endpoint) => endpoint,
        Err(error) => return Ok(format!("{error:#}")),
    };
    let key = match endpoint.key {
        KeySource::Missing => "with no key",
        KeySource::Given(_) => "with a key",
        KeySource::Command(..) => "with a key from key_command",
        KeySource::ChatGpt(_) if Account::of(&endpoint)?.is_signed_in() => "signed in",
        KeySource::ChatGpt(_) => "not signed in; run `perch login`",
    };
    let model = endpoint.model.as_deref().unwrap_or("the first listed");
    let provider = &endpoint.name;
    Ok(format!("{model} of {provider}, {key} (not contacted)"))
}

/// Tells whether the sandbox is usable, and can enforce the person's own settings.
fn try_sandbox(setting: &Setting, config: &Config) -> Result<bool> {
    let owner = os::random_hex(8);
    let local = Local::new(
        &setting.paths,
        &owner,
        &setting.folder()?,
        &config.machine(),
    )?;
    let abilities = local.abilities()?;
    say(&format!("Sandbox   {}\n", describe(&abilities)))?;

    let findings = trial::run(&setting.paths, config, &local)?;
    for Finding { promise, holds, .. } in findings.all() {
        let verdict = if holds { "yes" } else { "NO " };
        say(&format!("  {verdict}  {promise}"))?;
    }

    for paragraph in advice(abilities) {
        say(&format!("\n{paragraph}"))?;
    }
    if let Err(error) = local.ready(&[]) {
        say(&format!(
            "\nYour settings can't be enforced here: {error:#}."
        ))?;
        return Ok(false);
    }
    Ok(findings.is_usable())
}

fn describe(abilities: &Abilities) -> String {
    let witness = if abilities.witness { "the" } else { "no" };
    format!(
        "{}, with {witness} witness",
        spelling(abilities.confinement)
    )
}

fn advice(abilities: Abilities) -> Vec<String> {
    let mut paragraphs = abilities.lacks;
    if abilities.confinement == Confinement::Landlock {
        paragraphs.push(format!("{LANDLOCK_LIMITS} {}", namespace_advice()));
    }
    if IS_LINUX && !abilities.witness {
        paragraphs.push(WITNESS_ADVICE.to_owned());
    }
    paragraphs
}

fn namespace_advice() -> String {
    apparmor::advice().unwrap_or_else(|| NAMESPACE_ADVICE.to_owned())
}
