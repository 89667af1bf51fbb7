//! Carrying out what the view asks for.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::Shell;
use super::attach::Attachment;
use super::clipboard;
use super::tab::Tab;
use crate::client::export::{self, Format};
use crate::client::{keepers, manage, mentions};
use crate::os::signal::Signal;
use crate::os::text_file;
use crate::protocol::changes::Reversal;
use crate::protocol::event::Level;
use crate::protocol::host::Op;
use crate::protocol::keeper::ToKeeper;
use crate::protocol::model::Message;
use crate::protocol::{ConversationId, SessionId};
use crate::store::Conversation;
use crate::tui::editor::MAX_DRAFT_BYTES;
use crate::tui::effect::{Effect, Rewound};
use crate::tui::layers::{Cards, Pager};
use crate::tui::{Leaving, dialogs};

const CTRL_C: u8 = 3;

impl Shell<'_> {
    pub(super) fn perform(&mut self, effect: Effect) -> Result<()> {
        match effect {
            Effect::Send(op) => self.tab.host.send(op),
            Effect::Configure { overrides, then } => self.tab.host.configure(overrides, then),
            Effect::Submit(text) => self.submit(&text, Op::Submit)?,
            Effect::Invoke(text) if starts_with_path(&text) => self.submit(&text, Op::Submit)?,
            Effect::Invoke(text) => self.submit(&text, Op::Invoke)?,
            Effect::LoadCommands => self.tab.host.send_quietly(Op::ListCommands),
            Effect::PasteImage => {
                let mark = self.pasted.add(clipboard::image()?);
                self.tab.view.chat.draft.insert(&mark);
            }
            Effect::OpenBrowser(address) => _ = open::that_detached(address),
            Effect::EditPlan(plan) => {
                let edited = self.edit(&plan)?;
                if let Some(cards) = self.tab.view.layer::<Cards>() {
                    cards.replace_plan(&plan, edited);
                }
            }
            Effect::Attach(id) => self.attach(id)?,
            Effect::OpenLog(id) => self.open_log(id)?,
            Effect::InterruptSession(id) => self.interrupt_session(id)?,
            Effect::Keys(bytes) => self.tab.type_in_pane(bytes),
            Effect::Copy(text) => self.terminal.copy(&text),
            Effect::Notify(text) => self.terminal.notify(self.window.config.tui.notify, text),
            Effect::EditDraft => {
                let edited = self.edit(&self.tab.view.chat.draft.editor().text())?;
                self.tab.view.chat.draft.set(&edited);
            }
            Effect::Redraw => self.terminal.forget(),
            Effect::Suspend => {
                self.terminal.suspend()?;
                self.reclaim_screen();
            }
            Effect::LoadFiles => self.tab.start_listing(),
            Effect::ChooseConversationToResume => {
                let all = self.store.conversations()?;
                self.with_view(|cx| dialogs::choose_to_resume(all, cx));
            }
            Effect::ChooseConversationToDelete => {
                let all = self.store.conversations()?;
                self.with_view(|cx| dialogs::choose_to_delete(all, cx));
            }
            Effect::ChooseTurnToFork => {
                let messages = self.messages_of_turns()?;
                self.with_view(|cx| dialogs::choose_turn_to_fork(&messages, cx));
            }
            Effect::ChooseTurnToRewind => {
                let messages = self.messages_of_turns()?;
                self.with_view(|cx| dialogs::choose_turn_to_rewind(&messages, cx));
            }
            Effect::Rewind(turn, what) => self.rewind(turn, what)?,
            Effect::NewConversation => self.start_conversation()?,
            Effect::Resume(id) => self.switch_to(self.store.conversation(&id.0)?)?,
            Effect::Fork(turn) => self.fork(turn)?,
            Effect::Delete(id) => self.delete(&id)?,
            Effect::Export(file) => self.export(file)?,
            Effect::UseProvider(name) => self.use_provider(name)?,
            Effect::SaveChoice(choice) => self.save_choice(&choice)?,
            Effect::Quit => self.leaving = Some(Leaving::Quit),
            Effect::Tour => self.leaving = Some(Leaving::ForTour),
        }
        Ok(())
    }

    fn submit(&mut self, text: &str, op: fn(Message) -> Op) -> Result<()> {
        let mut message = mentions::message(
            text.to_owned(),
            self.paths,
            &self.tab.conversation.workspace,
        )
        .inspect_err(|_| self.tab.view.chat.draft.set(text))?;
        message.images.extend(self.pasted.marked_in(text));
        self.tab.host.submit(message, op);
        Ok(())
    }

    /// A session that has ended, or has no terminal, opens in the pager.
    fn attach(&mut self, id: SessionId) -> Result<()> {
        if self.store.session(id)?.tty
            && let Some(keeper) = keepers::connect(self.paths, id)
        {
            let keys = &self.window.config.keys;
            self.attachment = Some(Attachment::start(id, keeper, keys, &mut self.terminal));
            return Ok(());
        }
        self.open_log(id)
    }

    fn open_log(&mut self, id: SessionId) -> Result<()> {
        let title = format!("Session {}", self.store.session(id)?.label());
        ensure!(
            self.paths.session(id).exists(),
            "the output of session {id} is no longer kept"
        );
        self.with_view(|cx| cx.push(Pager::of_session(&title, id, cx.window.theme)));
        // The new pager needs the output from its start.
        self.tab.follow(None, self.paths);
        Ok(())
    }

    fn interrupt_session(&self, id: SessionId) -> Result<()> {
        let mut keeper = keepers::connect(self.paths, id).context("that session has ended")?;
        let interruption = if self.store.session(id)?.tty {
            let bytes = vec![CTRL_C];
            ToKeeper::Keys { bytes }
        } else {
            let number = Signal::INT.number();
            ToKeeper::Signal { number }
        };
        Ok(keeper.send(&interruption)?)
    }

    /// In the person's editor.
    fn edit(&mut self, text: &str) -> Result<String> {
        let editor = persons_editor();
        let words = shlex::split(&editor).unwrap_or_default();
        let (program, arguments) = words
            .split_first()
            .with_context(|| format!("can't read the editor's name, {editor:?}"))?;

        // Not in /tmp, where a sandboxed command could write the person's message for them.
        let mut file = tempfile::Builder::new()
            .prefix("draft-")
            .suffix(".md")
            .tempfile_in(self.paths.run())?;
        file.write_all(text.as_bytes())?;

        let mut command = Command::new(program);
        command.args(arguments).arg(file.path());
        let status = self.terminal.while_away(|| command.status())?;
        self.reclaim_screen();
        let status = status.with_context(|| format!("can't start {program}; set EDITOR"))?;
        ensure!(
            status.success(),
            "{program} failed, so the text is as it was"
        );

        let edited = text_file::read(file.path(), MAX_DRAFT_BYTES as u64)?;
        Ok(edited.trim_end().to_owned())
    }

    fn switch_to(&mut self, conversation: Conversation) -> Result<()> {
        let mut next = Tab::open(self.paths, conversation, &mut self.window)?;
        // What was cut to make room for the command can still be brought back.
        std::mem::swap(&mut next.view.chat.draft, &mut self.tab.view.chat.draft);
        self.tab = next;
        Ok(())
    }

    /// In the same workspace, and with the same settings.
    fn start_conversation(&mut self) -> Result<()> {
        let own = self.store.conversation(&self.tab.conversation.id.0)?;
        self.switch_to(
            self.store
                .create_conversation(&own.workspace, &own.overrides)?,
        )
    }

    /// The message of that turn becomes the fork's draft.
    fn fork(&mut self, turn: Option<usize>) -> Result<()> {
        let messages = self.messages_of_turns()?;
        self.switch_to(manage::fork(self.store, &self.tab.conversation.id, turn)?)?;

        if let Some(message) = turn.and_then(|turn| messages.get(turn.checked_sub(1)?)) {
            self.tab.view.chat.draft.set(message);
        }
        self.window.flash("This is the fork");
        Ok(())
    }

    /// The chat goes on in a fork, so the later messages can still be resumed.
    fn rewind(&mut self, turn: usize, what: Rewound) -> Result<()> {
        let reversal = Reversal::Rewind {
            since_ms: manage::time_of_turn(self.store, &self.tab.conversation.id, turn)?,
            turn: turn.try_into()?,
        };
        let op = Op::Reverse(reversal);
        match what {
            Rewound::Chat => self.fork(Some(turn))?,
            Rewound::Files => self.tab.host.send(op),
            Rewound::Both => self.tab.host.send_then(op, Effect::Fork(Some(turn))),
        }
        Ok(())
    }

    fn messages_of_turns(&self) -> Result<Vec<String>> {
        let records = self.store.records(&self.tab.conversation.id)?;
        let turns = manage::turns(&records).into_iter();
        Ok(turns.map(|(_, message)| message.to_owned()).collect())
    }

    fn delete(&mut self, id: &ConversationId) -> Result<()> {
        manage::delete(self.store, self.paths, id)?;
        self.tab
            .view
            .chat
            .say(Level::Info, format!("Deleted conversation {id}."));
        Ok(())
    }

    fn export(&mut self, file: Option<PathBuf>) -> Result<()> {
        let Conversation { id, workspace, .. } = &self.tab.conversation;
        let file = file.unwrap_or_else(|| format!("perch-{id}.md").into());
        let file = self.paths.expand(&file, workspace.folder_here());
        let format = match file.extension() {
            Some(extension) if extension == "jsonl" => Format::Jsonl,
            _ => Format::Markdown,
        };

        let text = export::export(&self.store.records(id)?, format);
        File::create_new(&file)
            .and_then(|mut new| new.write_all(text.as_bytes()))
            .with_context(|| format!("can't save {}", file.display()))?;
        self.tab
            .view
            .chat
            .say(Level::Info, format!("Saved {}.", file.display()));
        Ok(())
    }
}

/// As "/tmp is full" does.
fn starts_with_path(text: &str) -> bool {
    let first = text.split_whitespace().next();
    first.is_some_and(|first| Path::new(first).is_dir())
}

fn persons_editor() -> String {
    ["VISUAL", "EDITOR"]
        .into_iter()
        .filter_map(|name| std::env::var(name).ok())
        .find(|editor| !editor.trim().is_empty())
        .unwrap_or_else(|| "vi".to_owned())
}
