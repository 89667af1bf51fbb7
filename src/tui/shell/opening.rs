//! Opening the window, on a conversation or on the board.

use anyhow::Result;

use super::Shell;
use super::board::Board;
use super::front::Front;
use super::keyboard::Keyboard;
use super::lobby;
use super::terminal::Terminal;
use crate::client::tasks::Origin;
use crate::config::{Config, Paths};
use crate::store::{Conversation, Store};
use crate::tui::effect::Effect;
use crate::tui::theme::Theme;
use crate::tui::view::Context;
use crate::tui::window::Window;
use crate::tui::{Departure, Opening, dialogs};

/// `overrides` are settings that the conversation does not have yet.
pub fn run(
    paths: &Paths,
    store: &Store,
    conversation: Conversation,
    overrides: Vec<String>,
    opening: Opening,
) -> Result<Departure> {
    let (mut terminal, mut window) = open_window(conversation.config(paths, &overrides)?, paths)?;
    let is_new = conversation.title.is_empty();
    let origin = Origin {
        workspace: conversation.workspace.clone(),
        overrides: if is_new {
            conversation.overrides.clone()
        } else {
            overrides.clone()
        },
    };

    let mut keyboard = Keyboard::default();
    let mut tab = lobby::open_tab(
        paths,
        store,
        conversation,
        &mut terminal,
        &mut keyboard,
        &mut window,
    )?;
    window.roster.wants_worktree = tab.view.chat.worktree.is_some();
    if !overrides.is_empty() {
        tab.host.configure(overrides, None);
    }
    tab.view.with(&mut window, |cx| begin(opening, is_new, cx));
    let front = Front::Conversation(Box::new(tab));
    let shell = Shell::new(paths, store, terminal, window, front, origin);
    Shell { keyboard, ..shell }.see_through()
}

pub fn run_board(
    paths: &Paths,
    store: &Store,
    origin: Origin,
    wants_worktree: bool,
) -> Result<Departure> {
    let (terminal, mut window) = open_window(origin.config(paths)?, paths)?;
    window.roster.wants_worktree = wants_worktree;
    let front = Front::Board(Box::new(Board::new(&window)));
    let mut shell = Shell::new(paths, store, terminal, window, front, origin);
    shell.fill_board()?;
    shell.see_through()
}

fn open_window(config: Config, paths: &Paths) -> Result<(Terminal, Window)> {
    let mut terminal = Terminal::open(config.tui.mouse != Some(false))?;
    terminal.take_over();
    let theme = Theme::choose(config.tui.theme, None);
    let window = Window::new(config, theme, paths.home.clone(), terminal.size());
    Ok((terminal, window))
}

fn begin(opening: Opening, is_new: bool, cx: &mut Context) {
    let has_provider = cx.window.config.chosen_provider().is_some();
    match opening {
        Opening::Message(text) if has_provider => cx.request(Effect::Submit(text)),
        Opening::Message(text) => cx.chat.draft.set(&text),
        Opening::ResumePicker => cx.request(Effect::ChooseConversationToResume),
        Opening::Plain => {}
    }
    if is_new && !has_provider {
        dialogs::choose_provider(cx);
    }
}

impl<'a> Shell<'a> {
    fn new(
        paths: &'a Paths,
        store: &'a Store,
        terminal: Terminal,
        window: Window,
        front: Front,
        origin: Origin,
    ) -> Self {
        terminal.ask_about_keys_and_colours(window.config.tui.theme);
        Self {
            paths,
            store,
            terminal,
            keyboard: Keyboard::default(),
            has_read_older_messages: false,
            window,
            front,
            hidden: Vec::new(),
            roll: None,
            origin,
            task_draft: Default::default(),
            starting: Vec::new(),
            attachment: None,
            pasted: Default::default(),
            leaving: None,
        }
    }

    fn see_through(mut self) -> Result<Departure> {
        let how = self.run()?;
        self.finish_starting();

        let last = self.front.tab().ok().or(self.hidden.last_mut());
        let last = last.filter(|tab| tab.view.chat.transcript.last_seq > 0);
        Ok(Departure {
            how,
            is_turn_running: last.as_ref().is_some_and(|tab| tab.view.chat.is_working()),
            conversation: last.map(|tab| tab.conversation.id.clone()),
        })
    }
}
