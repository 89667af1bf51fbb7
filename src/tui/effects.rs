//! Carrying out what the interface asks for.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};

use super::app::Effect;
use super::attach::Attachment;
use super::pager::Pager;
use super::{Driver, Leaving};
use crate::client::export::{self, Format};
use crate::client::{keepers, manage, mentions};
use crate::config::presets::KeySource;
use crate::config::{self, Choice, Workspace, presets, string_override};
use crate::os::{process, text_file};
use crate::protocol::event::Level;
use crate::protocol::host::Op;
use crate::protocol::keeper::ToKeeper;
use crate::protocol::{SessionId, text};
use crate::provider::chatgpt::{Account, USAGE_PAGE};

const MAX_LISTED_FILES: usize = 200_000;

impl Driver<'_> {
    pub(super) fn perform(&mut self, effect: Effect) -> Result<()> {
        let (paths, store) = (self.paths, self.store);
        match effect {
            Effect::Send(op) => self.host.post(&op),
            Effect::Submit(text) => {
                let message = mentions::message(text.clone(), paths, &self.conversation.workspace)
                    .inspect_err(|_| self.app.set_draft(&text))?;
                self.host.post(&Op::Submit(message));
            }
            Effect::Attach(id) => {
                match keepers::connect(paths, id)
                    .filter(|_| store.session(id).is_ok_and(|info| info.tty))
                {
                    Some(keeper) => {
                        self.attachment = Some(Attachment::start(
                            id,
                            keeper,
                            &self.app.config.keys,
                            &mut self.terminal,
                        ))
                    }
                    None => self.open_log(id)?,
                }
            }
            Effect::OpenLog(id) => self.open_log(id)?,
            Effect::InterruptSession(id) => {
                let mut keeper = keepers::connect(paths, id).context("that session has ended")?;
                keeper.send(&if store.session(id)?.tty {
                    ToKeeper::Keys { bytes: vec![3] }
                } else {
                    ToKeeper::Signal {
                        number: libc::SIGINT,
                    }
                })?;
            }
            Effect::Keys(bytes) => self
                .watcher
                .iter_mut()
                .flat_map(|watcher| &mut watcher.keeper)
                .for_each(|keeper| {
                    keeper.post(&ToKeeper::Keys {
                        bytes: bytes.clone(),
                    })
                }),
            Effect::Copy(text) => self.terminal.copy(&text),
            Effect::Notify(text) => self.terminal.notify(self.app.config.tui.notify, text),
            Effect::EditDraft => self.edit_draft()?,
            Effect::Redraw => self.terminal.forget(),
            Effect::Suspend => {
                self.terminal.suspend()?;
                self.reclaim_screen();
            }
            Effect::LoadFiles => {
                let workspace = self.conversation.workspace.clone();
                self.listing = Some(std::thread::spawn(move || list_files(&workspace)));
            }
            Effect::LoadHistory => self.app.set_older_messages(store.recent_messages()?),
            Effect::ListConversations(menu) => {
                self.app.choose_conversation(menu, store.conversations()?)
            }
            Effect::ListTurns => self
                .app
                .choose_turn(&manage::turns(&store.records(&self.conversation.id)?)),
            Effect::Open(Some(id)) => self.switch_to(store.conversation(&id.0)?)?,
            Effect::Open(None) => self.switch_to(store.create_conversation(
                &self.conversation.workspace,
                &store.conversation(&self.conversation.id.0)?.overrides,
            )?)?,
            Effect::Fork(turn) => {
                let (records, fork) = (
                    store.records(&self.conversation.id)?,
                    manage::fork(store, &self.conversation.id, turn)?,
                );
                self.switch_to(fork)?;
                turn.and_then(|turn| manage::turns(&records).get(turn - 1).copied())
                    .into_iter()
                    .for_each(|(_, text)| self.app.set_draft(text));
                self.app.flash("This is the fork");
            }
            Effect::Delete(id) => {
                manage::delete(store, paths, &id)?;
                self.app
                    .say(Level::Info, format!("Deleted conversation {id}."));
            }
            Effect::Export(file) => self.export(file)?,
            Effect::UseProvider(name) => self.use_provider(name)?,
            Effect::SaveChoice(choice) => self.save_choice(&choice)?,
            Effect::Quit => self.leaving = Some(Leaving::Quit),
            Effect::Tour => self.leaving = Some(Leaving::ForTour),
        }
        Ok(())
    }

    fn open_log(&mut self, id: SessionId) -> Result<()> {
        let info = self.store.session(id)?;
        ensure!(
            self.paths.session(id).exists(),
            "the output of session {id} is no longer kept"
        );
        self.app.pager = Some(Pager::of_session(
            format!("Session {}", info.label()),
            id,
            self.app.transcript.theme,
        ));
        self.watcher = None;
        Ok(())
    }

    fn edit_draft(&mut self) -> Result<()> {
        let editor = ["VISUAL", "EDITOR"]
            .iter()
            .find_map(|name| {
                std::env::var(name)
                    .ok()
                    .filter(|editor| !editor.trim().is_empty())
            })
            .unwrap_or("vi".to_owned());
        let words = shlex::split(&editor).unwrap_or_default();
        let (program, arguments) = words
            .split_first()
            .with_context(|| format!("can't read the editor's name, {editor:?}"))?;
        // Not in /tmp, where a sandboxed command could write the person's message for them.
        let mut file = tempfile::Builder::new()
            .prefix("draft-")
            .suffix(".md")
            .tempfile_in(self.paths.run())?;
        file.write_all(self.app.draft.text().as_bytes())?;
        let status = self.terminal.while_away(|| {
            std::process::Command::new(program)
                .args(arguments)
                .arg(file.path())
                .status()
        })?;
        self.reclaim_screen();
        ensure!(
            status
                .with_context(|| format!("can't start {program}; set EDITOR"))?
                .success(),
            "{program} failed, so the draft is as it was"
        );
        self.app.set_draft(
            text_file::read(file.path(), super::editor::MAX_DRAFT_BYTES as u64)?.trim_end(),
        );
        Ok(())
    }

    fn export(&mut self, file: Option<PathBuf>) -> Result<()> {
        let id = &self.conversation.id;
        let file = self.paths.expand(
            &file.unwrap_or_else(|| format!("perch-{id}.md").into()),
            Workspace::folder_here(&self.conversation.workspace),
        );
        let format = if file
            .extension()
            .is_some_and(|extension| extension == "jsonl")
        {
            Format::Jsonl
        } else {
            Format::Markdown
        };
        let text = export::export(&self.store.records(id)?, format);
        std::fs::File::create_new(&file)
            .and_then(|mut new| new.write_all(text.as_bytes()))
            .with_context(|| format!("can't save {}", file.display()))?;
        self.app
            .say(Level::Info, format!("Saved {}.", file.display()));
        Ok(())
    }

    fn use_provider(&mut self, name: String) -> Result<()> {
        let overrides = vec![string_override("provider", &name)];
        let endpoint = config::load(self.paths, Some(&self.conversation.workspace), &overrides)?
            .endpoint(self.paths)?;
        match endpoint.key {
            KeySource::Missing
                if presets::find(&name).is_some_and(|preset| preset.env_key.is_some()) =>
            {
                self.app.ask_for_key(name, None);
                return Ok(());
            }
            KeySource::ChatGpt(_) => {
                if !Account::of(&endpoint)?.is_signed_in() {
                    self.sign_in()?;
                }
                self.app.say(
                    Level::Info,
                    format!("Using your ChatGPT plan. Manage usage at {USAGE_PAGE}"),
                );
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
        login.stdin(Stdio::inherit()).stdout(Stdio::inherit());
        let ran = self
            .terminal
            .while_away(|| login.output())?
            .context("can't start `perch login`");
        self.reclaim_screen();
        let ran = ran?;
        let said = String::from_utf8_lossy(&ran.stderr);
        ensure!(
            ran.status.success(),
            "you are not signed in. {}",
            text::capitalized(said.trim().trim_start_matches("perch: "))
        );
        Ok(())
    }

    /// The first choice becomes the default. A later one is for this conversation.
    fn save_choice(&mut self, choice: &Choice) -> Result<()> {
        let saved = config::load(self.paths, Some(&self.conversation.workspace), &[])?;
        config::save_choice(self.paths, choice, saved.chosen_provider().is_none())?;
        // The model in the settings is one of the provider in the settings.
        let is_usual = saved
            .chosen_provider()
            .is_none_or(|usual| usual == choice.provider);
        let model = saved.model.filter(|_| is_usual).unwrap_or_default();
        self.host.post(&Op::Configure {
            overrides: vec![
                string_override("provider", &choice.provider),
                string_override("model", &model),
            ],
        });
        self.app.config.providers =
            config::load(self.paths, Some(&self.conversation.workspace), &[])?.providers;
        self.app.say(
            Level::Info,
            format!("Using {}. /model lists its models.", choice.provider),
        );
        Ok(())
    }
}

fn list_files(workspace: &Path) -> Vec<String> {
    let mut walker = ignore::WalkBuilder::new(workspace);
    let entries = walker
        .hidden(false)
        .require_git(false)
        .filter_entry(|entry| entry.file_name() != ".git")
        .build()
        .flatten()
        .skip(1);
    let mut files: Vec<String> = entries
        .filter_map(|entry| {
            Some(
                entry
                    .path()
                    .strip_prefix(workspace)
                    .ok()?
                    .to_str()?
                    .to_owned(),
            )
        })
        .take(MAX_LISTED_FILES)
        .collect();
    files.sort_by(|a, b| (a.len(), a).cmp(&(b.len(), b)));
    files
}
