//! What takes the composer's place for a moment: a menu, or a question with a one-line answer.

use super::keys::Stroke;
use super::{App, Effect};
use crate::config::presets::{self, PRESETS};
use crate::config::{Action, BaseUrl, Choice, string_override};
use crate::protocol::event::Level;
use crate::protocol::host::{LiveSession, Op};
use crate::protocol::{ConversationId, SessionId, text};
use crate::store::Conversation;
use crate::tui::editor::Editor;
use crate::tui::picker::{Item, Picker};
use crate::tui::text::short_path;
use crate::tui::viewport::{Blocks, Direction, Viewport};

const CUSTOM_PROVIDER: &str = "custom";

pub(super) struct Dialog {
    pub title: String,
    pub hint: &'static str,
    pub purpose: Purpose,
    pub line: Editor,
    pub picker: Picker<Pick>,
}

#[derive(PartialEq)]
pub(super) enum Purpose {
    /// Typing narrows the items.
    Menu,
    /// Letters act on the session.
    Sessions,
    Search {
        is_found: bool,
    },
    Address,
    Key {
        provider: String,
        base_url: Option<String>,
    },
}

#[derive(Clone, PartialEq)]
pub(super) enum Pick {
    Session(SessionId),
    Model(String),
    Provider(String),
    OtherServer,
    Tour,
    Resume(ConversationId),
    AskToDelete(ConversationId, String),
    Delete(ConversationId),
    Fork(Option<usize>),
    Draft(String),
    Nothing,
}

#[derive(Clone, Copy)]
pub enum ConversationMenu {
    Resume,
    Delete,
}

impl App {
    fn open(
        &mut self,
        title: impl Into<String>,
        hint: &'static str,
        purpose: Purpose,
        items: Vec<Item<Pick>>,
    ) {
        self.dialog = Some(Dialog {
            title: title.into(),
            hint,
            purpose,
            line: Editor::default(),
            picker: Picker::new(items),
        });
    }

    fn open_menu(&mut self, title: impl Into<String>, items: Vec<Item<Pick>>) {
        self.open(
            title,
            "type to search · Enter chooses · Esc closes",
            Purpose::Menu,
            items,
        );
    }

    pub(super) fn open_search(&mut self, needle: &str) {
        self.open(
            "Search",
            "Enter or ↑ earlier · ↓ later · Esc closes",
            Purpose::Search { is_found: true },
            Vec::new(),
        );
        self.on_dialog_stroke(Stroke::Paste(needle.to_owned()));
    }

    pub(super) fn open_history(&mut self) {
        let items = self
            .history()
            .into_iter()
            .map(|text| Item::new(text::head(text, 400), "", Pick::Draft(text.to_owned())))
            .collect();
        self.open_menu("Earlier messages", items);
    }

    pub(super) fn choose_model(&mut self, names: Vec<String>) {
        let models = names
            .into_iter()
            .map(|name| Item::new(name.clone(), "", Pick::Model(name)));
        self.open_menu("Model (/provider goes to another server)", models.collect());
    }

    pub fn choose_provider(&mut self) {
        let own = self
            .config
            .providers
            .keys()
            .filter(|name| presets::find(name).is_none())
            .map(|name| Item::new(name, "from your settings", Pick::Provider(name.clone())));
        let detail = |preset: &presets::Preset| {
            if preset.name == presets::CHATGPT {
                "Continue with ChatGPT, in the browser".to_owned()
            } else if preset.env_key.is_some() {
                "hosted; needs a key".to_owned()
            } else {
                format!("on this machine, at {}", preset.base_url)
            }
        };
        let known = PRESETS.iter().map(|preset| {
            Item::new(
                preset.title,
                detail(preset),
                Pick::Provider(preset.name.to_owned()),
            )
        });
        let others = [
            Item::new(
                "Another server",
                "any that speaks Chat Completions",
                Pick::OtherServer,
            ),
            Item::new(
                "Take the tour",
                "two minutes, with no key and no network",
                Pick::Tour,
            ),
            Item::new(
                "No model for now",
                "!commands, sessions and the sandbox still work",
                Pick::Nothing,
            ),
        ];
        let items = own.chain(known).chain(others).collect();
        self.open_menu(
            "Choose a model server. Nothing is contacted until you do.",
            items,
        );
    }

    pub fn ask_for_key(&mut self, provider: String, base_url: Option<String>) {
        let title = format!(
            "The key for {}",
            base_url
                .as_ref()
                .map_or(provider.clone(), |url| format!("{url}, if it wants one"))
        );
        self.open(
            title,
            "saved in a file that only you can read · Enter saves · Esc closes",
            Purpose::Key { provider, base_url },
            Vec::new(),
        );
    }

    pub fn choose_conversation(
        &mut self,
        menu: ConversationMenu,
        mut conversations: Vec<Conversation>,
    ) {
        let (own, workspace) = self
            .overview
            .as_ref()
            .map(|overview| (&overview.conversation, &overview.workspace))
            .unzip();
        conversations.retain(|conversation| Some(&conversation.id) != own);
        conversations.sort_by_key(|conversation| Some(&conversation.workspace) != workspace);
        let item = |Conversation {
                        id,
                        workspace,
                        title,
                        updated_ms,
                        ..
                    }| {
            let detail = format!(
                "{} ago · {} · {id}",
                text::age(updated_ms, self.now_ms),
                short_path(&workspace, &self.home)
            );
            Item::new(
                title.clone(),
                detail,
                if let ConversationMenu::Resume = menu {
                    Pick::Resume(id)
                } else {
                    Pick::AskToDelete(id, title)
                },
            )
        };
        match (
            conversations.into_iter().map(item).collect::<Vec<_>>(),
            menu,
        ) {
            (items, _) if items.is_empty() => {
                self.say(Level::Info, "There is no other conversation.")
            }
            (items, ConversationMenu::Resume) => self.open_menu("Resume a conversation", items),
            (items, ConversationMenu::Delete) => self.open_menu("Delete a conversation", items),
        }
    }

    pub fn choose_turn(&mut self, turns: &[(u64, &str)]) {
        let earlier = turns.iter().enumerate().rev().map(|(index, (_, text))| {
            Item::new(
                text::head(text, 400),
                format!("before turn {}", index + 1),
                Pick::Fork(Some(index + 1)),
            )
        });
        self.open_menu(
            "Fork. Files are not changed.",
            std::iter::once(Item::new("All of it", "", Pick::Fork(None)))
                .chain(earlier)
                .collect(),
        );
    }

    pub(super) fn choose_session(&mut self) {
        self.open(
            "Sessions",
            "Enter attach · l output · p pane · i interrupt · x kill · Esc close",
            Purpose::Sessions,
            Vec::new(),
        );
        self.refresh_session_menu();
    }

    pub(super) fn refresh_session_menu(&mut self) {
        let item = |session: &LiveSession| {
            let (info, ports) = (
                &session.info,
                session.ports.iter().map(|port| format!(":{}", port.number)),
            );
            let age = text::age(info.started_ms, self.now_ms);
            let doing = if session.needs_person() {
                format!("NEEDS YOU: {}", session.doing())
            } else {
                session.doing().to_owned()
            };
            let facts: Vec<String> = [
                doing,
                age,
                if info.sandboxed {
                    "sandboxed"
                } else {
                    "no sandbox"
                }
                .to_owned(),
            ]
            .into_iter()
            .chain(ports)
            .collect();
            Item::new(
                format!("{}  {}", info.id, text::head(&info.command, 400)),
                facts.join(" · "),
                Pick::Session(info.id),
            )
        };
        let items: Vec<_> = self.sessions.iter().map(item).collect();
        match &mut self.dialog {
            Some(Dialog {
                purpose: Purpose::Sessions,
                ..
            }) if items.is_empty() => self.dialog = None,
            Some(Dialog {
                purpose: Purpose::Sessions,
                picker,
                ..
            }) => picker.refill(items),
            _ => {}
        }
    }

    pub(super) fn previewed_session(&self) -> Option<SessionId> {
        if let Pick::Session(id) = self.dialog.as_ref()?.picker.selected()? {
            Some(*id)
        } else {
            None
        }
    }

    pub(super) fn on_dialog_stroke(&mut self, stroke: Stroke) {
        let session = self.previewed_session();
        let Some(mut dialog) = self.dialog.take() else {
            return;
        };
        let is_list = matches!(dialog.purpose, Purpose::Menu | Purpose::Sessions);
        match (&stroke, session) {
            (Stroke::Action(Action::Interrupt | Action::Cancel), _)
            | (Stroke::Char('q'), Some(_)) => {
                return self.searched().0.end_search();
            }
            (Stroke::Char('/' | '!'), _) if is_list && dialog.line.text().is_empty() => {
                return self.on_composer_stroke(stroke, &[]);
            }
            (Stroke::Action(action), _) if is_list && dialog.picker.apply(*action) => {}
            (Stroke::Action(Action::Submit), _)
                if !matches!(dialog.purpose, Purpose::Search { .. }) =>
            {
                return self.conclude(dialog);
            }
            (Stroke::Char('l'), Some(id)) => return self.effects.push(Effect::OpenLog(id)),
            (Stroke::Char('p'), Some(id)) => {
                return (self.pane.is_wanted, self.pane.chosen) = (Some(true), Some(id));
            }
            (Stroke::Char('i'), Some(id)) => self.effects.push(Effect::InterruptSession(id)),
            (Stroke::Char('x'), Some(session)) => {
                self.effects.push(Effect::Send(Op::Kill { session }))
            }
            (_, Some(_)) => {}
            _ => {
                stroke.edit(&mut dialog.line, true);
                dialog.picker.narrow(dialog.line.text());
                if let Purpose::Search { is_found } = &mut dialog.purpose {
                    let (view, blocks) = self.searched();
                    *is_found = view.search(
                        blocks,
                        dialog.line.text(),
                        if stroke == Stroke::Action(Action::Down) {
                            Direction::Later
                        } else {
                            Direction::Earlier
                        },
                    );
                }
            }
        }
        self.dialog = Some(dialog);
    }

    fn searched(&mut self) -> (&mut Viewport, &mut dyn Blocks) {
        match &mut self.pager {
            Some(pager) => (&mut pager.view, &mut pager.pages),
            None => (&mut self.view, &mut self.transcript),
        }
    }

    fn conclude(&mut self, dialog: Dialog) {
        let line = dialog.line.text().trim().to_owned();
        let effect = match (dialog.purpose, dialog.picker.selected().cloned()) {
            (Purpose::Address, _) => {
                return match BaseUrl::try_from(line.clone()) {
                    Ok(_) => self.ask_for_key(CUSTOM_PROVIDER.to_owned(), Some(line)),
                    Err(reason) => self.say(Level::Error, reason),
                };
            }
            (Purpose::Key { provider, base_url }, _) => Effect::SaveChoice(Choice {
                provider,
                base_url,
                key: Some(line).filter(|key| !key.is_empty()),
            }),
            (_, Some(Pick::Session(id))) => Effect::Attach(id),
            (_, Some(Pick::Model(name))) => Effect::Send(Op::Configure {
                overrides: vec![string_override("model", &name)],
            }),
            (_, Some(Pick::Provider(name))) => Effect::UseProvider(name),
            (_, Some(Pick::Tour)) => Effect::Tour,
            (_, Some(Pick::Resume(id))) => Effect::Open(Some(id)),
            (_, Some(Pick::Delete(id))) => Effect::Delete(id),
            (_, Some(Pick::Fork(turn))) => Effect::Fork(turn),
            (_, Some(Pick::OtherServer)) => {
                return self.open(
                    "The server's address",
                    "such as http://127.0.0.1:8080/v1 · Esc closes",
                    Purpose::Address,
                    Vec::new(),
                );
            }
            (_, Some(Pick::AskToDelete(id, title))) => {
                let items = vec![
                    Item::new("Keep it", "", Pick::Nothing),
                    Item::new(
                        "Delete it",
                        "with its sessions' output; this can't be undone",
                        Pick::Delete(id),
                    ),
                ];
                return self
                    .open_menu(format!("Delete \"{}\"?", text::one_line(&title, 40)), items);
            }
            (_, Some(Pick::Draft(text))) => return self.set_draft(&text),
            // What matches nothing was probably meant for the composer.
            (_, None) => return self.draft.insert(&line),
            (_, Some(Pick::Nothing)) => return,
        };
        self.effects.push(effect);
    }
}
