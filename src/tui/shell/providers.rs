//! Switching to another model server.

use std::process::Stdio;

use anyhow::{Context, Result, ensure};

use super::Shell;
use crate::config::presets::KeySource;
use crate::config::{self, Choice, Config, presets, string_override};
use crate::os::process;
use crate::protocol::event::Level;
use crate::protocol::text;
use crate::provider::chatgpt::{Account, USAGE_PAGE};
use crate::tui::dialogs;

impl Shell<'_> {
    pub(super) fn use_provider(&mut self, name: String) -> Result<()> {
        let config = self.load_settings(&[string_override("provider", &name)])?;
        let endpoint = config.endpoint(self.paths)?;
        let wants_key = presets::find(&name).is_some_and(|preset| preset.env_key.is_some());
        match endpoint.key {
            KeySource::Missing if wants_key => {
                self.with_view(|cx| dialogs::ask_for_key(name, None, cx));
                return Ok(());
            }
            KeySource::ChatGpt(_) => {
                if !Account::of(&endpoint)?.is_signed_in() {
                    self.sign_in()?;
                }
                let remark = format!("Using your ChatGPT plan. Manage usage at {USAGE_PAGE}");
                self.front.view().chat.say(Level::Info, remark);
            }
            _ => {}
        }

        self.save_choice(&Choice {
            provider: name,
            base_url: None,
            key: None,
        })
    }

    /// On the ordinary screen, where the address can be clicked and copied whole.
    fn sign_in(&mut self) -> Result<()> {
        let mut login = process::role_command("login");
        // Away from the project and its settings, as a sign-in is for all projects.
        login.current_dir(&self.paths.state);
        login.stdin(Stdio::inherit()).stdout(Stdio::inherit());
        let output = self.terminal.while_away(|| login.output())?;
        self.reclaim_screen();

        let output = output.context("can't start `perch login`")?;
        let said = String::from_utf8_lossy(&output.stderr);
        ensure!(
            output.status.success(),
            "you are not signed in. {}",
            text::capitalized(said.trim().trim_start_matches("perch: "))
        );
        Ok(())
    }

    /// The first choice becomes the default. A later one is for this conversation.
    pub(super) fn save_choice(&mut self, choice: &Choice) -> Result<()> {
        let saved = self.load_settings(&[])?;
        let usual = saved.chosen_provider();
        config::save_choice(self.paths, choice, usual.is_none())?;

        // The model in the settings is one of the provider in the settings.
        let is_usual = usual.is_none_or(|usual| usual == choice.provider);
        let model = saved.model.filter(|_| is_usual).unwrap_or_default();
        let overrides = vec![
            string_override("provider", &choice.provider),
            string_override("model", &model),
        ];
        let remark = format!("Using {}. /model lists its models.", choice.provider);
        self.front.tab()?.host.configure(overrides, Some(remark));

        self.window.config.providers = self.load_settings(&[])?.providers;
        Ok(())
    }

    fn load_settings(&mut self, overrides: &[String]) -> Result<Config> {
        config::load(
            self.paths,
            self.front.tab()?.conversation.workspace.local_folder(),
            overrides,
        )
    }
}
