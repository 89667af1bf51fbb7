//! Carrying out what the view asks for.

use std::fs::File;
use std::io::Write;
use std::path::MAIN_SEPARATOR;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::Shell;
use super::attach::Attachment;
use super::clipboard;
use super::front::Front;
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
            Effect::Send(op) => match &mut self.front {
                Front::Conversation(tab) => tab.host.send(op),
                Front::Board(board) => board.send(op),
            },
            Effect::TakeBack(op) => {
                let tab = self.front.tab()?;
                let show_again = Op::DiffOf(tab.view.chat.reviewed.clone());
                tab.host.send_from_page(op, Effect::Send(show_again));
            }
            Effect::OpenBoard => self.toggle_board()?,
            Effect::StartTask(task) => self.start_task(task),
            Effect::Visit(id, op) => self.visit(&id, op)?,
            Effect::Configure { overrides, then } => {
                self.front.tab()?.host.configure(overrides, then)
            }
            Effect::Submit(text) => self.submit(&text, Op::Submit)?,
            Effect::Invoke(text) if starts_with_path(&text) => self.submit(&text, Op::Submit)?,
            Effect::Invoke(text) => self.submit(&text, Op::Invoke)?,
            Effect::LoadCommands => self.front.tab()?.host.send_quietly(Op::ListCommands),
            Effect::PasteImage => {
                let mark = self.pasted.add(clipboard::image()?);
                self.front.view().chat.draft.insert(&mark);
            }
            Effect::OpenBrowser(address) => _ = open::that_detached(address),
            Effect::EditPlan(plan) => {
                let edited = self.edit(&plan)?;
                if let Some(cards) = self.front.view().layer::<Cards>() {
                    cards.replace_plan(&plan, edited);
                }
            }
            Effect::Attach(id) => self.attach(id)?,
            Effect::OpenLog(id) => self.open_log(id)?,
            Effect::InterruptSession(id) => self.interrupt_session(id)?,
            Effect::Keys(bytes) => self.front.tab()?.type_in_pane(bytes),
            Effect::Copy(text) => self.terminal.copy(&text),
            Effect::Notify(text) => self.terminal.notify(self.window.config.tui.notify, text),
            Effect::EditDraft => {
                let text = self.front.view().chat.draft.editor().text();
                let edited = self.edit(&text)?;
                self.front.view().chat.draft.set(&edited);
            }
            Effect::Redraw => self.terminal.forget(),
            Effect::Suspend => {
                self.terminal.suspend()?;
                self.reclaim_screen();
            }
            Effect::LoadFiles => self.front.tab()?.start_listing(),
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
        let tab = self.front.tab()?;
        let mut message =
            mentions::message(text.to_owned(), self.paths, &tab.conversation.workspace)
                .inspect_err(|_| tab.view.chat.draft.set(text))?;
        message.images.extend(self.pasted.marked_in(text));
        tab.host.submit(message, op);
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
        self.front.tab()?.follow(None, self.paths);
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
        let words = shlex::split(&editor.replace(MAIN_SEPARATOR, "/")).unwrap_or_default();
        let (program, arguments) = words
            .split_first()
            .with_context(|| format!("can't read the editor's name, {editor:?}"))?;

        // Not in /tmp, where a sandboxed command could write the person's message for them.
        let mut file = tempfile::Builder::new()
            .prefix("draft-")
            .suffix(".md")
            .tempfile_in(self.paths.run())?;
        file.write_all(text.as_bytes())?;
        // A Windows editor can't save a file that is open.
        let file = file.into_temp_path();

        let mut command = crate::os::process::program_command(program);
        command.args(arguments).arg(&file);
        let status = self.terminal.while_away(|| command.status())?;
        self.reclaim_screen();
        let status = status.with_context(|| format!("can't start {program}; set EDITOR"))?;
        ensure!(
            status.success(),
            "{program} failed, so the text is as it was"
        );

        let edited = text_file::read(&file, MAX_DRAFT_BYTES as u64)?;
        Ok(edited.trim_end().to_owned())
    }

    /// In the same workspace, and with the same settings.
    fn start_conversation(&mut self) -> Result<()> {
        let own = self.store.conversation(&self.own_id()?.0)?;
        let new = self
            .store
            .create_conversation(&own.workspace, &own.overrides)?;
        self.visit(&new.id, None)
    }

    fn own_id(&mut self) -> Result<ConversationId> {
        Ok(self.front.tab()?.conversation.id.clone())
    }

    /// The message of that turn becomes the fork's draft.
    fn fork(&mut self, turn: Option<usize>) -> Result<()> {
        let messages = self.messages_of_turns()?;
        let fork = manage::fork(self.store, &self.own_id()?, turn)?;
        self.visit(&fork.id, None)?;

        if let Some(message) = turn.and_then(|turn| messages.get(turn.checked_sub(1)?)) {
            self.front.view().chat.draft.set(message);
        }
        self.window.flash("This is the fork");
        Ok(())
    }

    /// The chat goes on in a fork, so the later messages can still be resumed.
    fn rewind(&mut self, turn: usize, what: Rewound) -> Result<()> {
        let reversal = Reversal::Rewind {
            since_ms: manage::time_of_turn(self.store, &self.own_id()?, turn)?,
            turn: turn.try_into()?,
        };
        let op = Op::Reverse(reversal);
        match what {
            Rewound::Chat => self.fork(Some(turn))?,
            Rewound::Files => self.front.tab()?.host.send(op),
            Rewound::Both => self
                .front
                .tab()?
                .host
                .send_then(op, Effect::Fork(Some(turn))),
        }
        Ok(())
    }

    fn messages_of_turns(&mut self) -> Result<Vec<String>> {
        let records = self.store.records(&self.own_id()?)?;
        let turns = manage::turns(&records).into_iter();
        Ok(turns.map(|(_, message)| message.to_owned()).collect())
    }

    fn delete(&mut self, id: &ConversationId) -> Result<()> {
        if let Some(tab) = self.place_among_hidden(id) {
            let chat = &self.hidden[tab].view.chat;
            ensure!(
                !chat.is_working() && chat.sessions().is_empty(),
                "conversation {id} is at work; open it, and stop its turn and its sessions first"
            );
            self.hidden.remove(tab);
            self.window.roster.has_way_back = !self.hidden.is_empty();
            manage::keep_hosts_out(self.paths, id)?;
        }
        let account = manage::delete(self.store, self.paths, id)?;
        // The board's preview is about to be another's.
        self.hear_others()?;
        self.match_view();
        self.front.view().chat.say(Level::Info, account);
        Ok(())
    }

    fn export(&mut self, file: Option<PathBuf>) -> Result<()> {
        let Conversation { id, workspace, .. } = &self.front.tab()?.conversation;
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
        self.front
            .view()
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
        .unwrap_or_else(|| {
            if crate::os::IS_WINDOWS {
                "notepad"
            } else {
                "vi"
            }
            .to_owned()
        })
}
