//! The settings that an editor shows as menus: the mode, the model and the effort.

use agent_client_protocol::v1::schema::{
    SessionConfigOption, SessionConfigOptionCategory as Category, SessionConfigSelectOption,
    SessionMode, SessionModeState,
};
use anyhow::{Result, bail};

use crate::config::{EFFORTS, plan_override, string_override};
use crate::protocol::host::Overview;

pub const MODE: &str = "mode";
const MODEL: &str = "model";
const EFFORT: &str = "effort";
const DEFAULT: &str = "default";
const PLAN: &str = "plan";
/// Each with its name and what it means.
const MODES: [[&str; 3]; 2] = [
    [
        DEFAULT,
        "Work",
        "Changes files and runs commands, as the settings allow",
    ],
    [
        PLAN,
        "Plan",
        "Reads and runs, and can change nothing until you accept a plan",
    ],
];

pub fn mode(overview: &Overview) -> &'static str {
    if overview.is_planning { PLAN } else { DEFAULT }
}

/// For editors that know no config options.
pub fn modes(overview: &Overview) -> SessionModeState {
    let modes =
        MODES.map(|[id, name, meaning]| SessionMode::new(id, name).description(meaning.to_owned()));
    SessionModeState::new(mode(overview), modes.into())
}

/// `models` are those that the server lists.
pub fn all(overview: &Overview, models: &[String]) -> Vec<SessionConfigOption> {
    let modes = MODES.map(|[id, name, meaning]| {
        SessionConfigSelectOption::new(id, name).description(meaning.to_owned())
    });
    let modes = SessionConfigOption::select(MODE, "Mode", mode(overview), Vec::from(modes));
    let mut options = vec![modes.category(Category::Mode)];

    if let Some(model) = &overview.model {
        let models = menu(MODEL, "Model", model, models.iter().map(String::as_str));
        options.push(models.category(Category::Model));
    }
    let effort = overview.effort.as_deref().unwrap_or(DEFAULT);
    let efforts = menu(
        EFFORT,
        "Effort",
        effort,
        [DEFAULT].into_iter().chain(EFFORTS),
    );
    options.push(efforts.category(Category::ThoughtLevel));
    options
}

fn menu<'a>(
    id: &'static str,
    name: &str,
    current: &'a str,
    usual: impl Iterator<Item = &'a str>,
) -> SessionConfigOption {
    let mut values: Vec<&str> = usual.collect();
    if !values.contains(&current) {
        values.insert(0, current);
    }
    let choice = |value: &str| SessionConfigSelectOption::new(value.to_owned(), value);
    let choices: Vec<_> = values.into_iter().map(choice).collect();
    SessionConfigOption::select(id, name, current.to_owned(), choices)
}

/// The override that makes a choice.
pub fn setting(option: &str, value: &str) -> Result<String> {
    Ok(match (option, value) {
        (MODE, DEFAULT | PLAN) => plan_override(value == PLAN),
        (MODE, _) => bail!("the modes are {DEFAULT} and {PLAN}"),
        (MODEL, _) => string_override("model", value),
        (EFFORT, DEFAULT) => string_override("reasoning_effort", ""),
        (EFFORT, _) => string_override("reasoning_effort", value),
        _ => bail!("the options are {MODE}, {MODEL} and {EFFORT}"),
    })
}
