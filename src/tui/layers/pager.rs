//! Long text over the whole screen: a session's output, or help.

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::widgets::{Clear, Widget};

use super::pages::{Format, Pages};
use super::{Event, Followed, Layer, Outcome, Purpose, Slot, status, take_bottom};
use crate::config::Action;
use crate::protocol::SessionId;
use crate::protocol::text::one_line;
use crate::tui::dialogs::SearchBox;
use crate::tui::keymap::{Keypress, Stroke};
use crate::tui::text::{self, span};
use crate::tui::theme::{REVERSED, Theme};
use crate::tui::view::{Chat, Context};
use crate::tui::viewport::{Released, Viewport};
use crate::tui::window::Window;

const MAX_TITLE_CHARS: usize = 50;

pub struct Pager {
    title: String,
    viewport: Viewport,
    pages: Pages,
    search: Option<SearchBox>,
    /// The session that it follows.
    session: Option<SessionId>,
}

impl Pager {
    pub fn of_markdown(title: &str, text: String, theme: Theme) -> Self {
        Self::new(title, Pages::new(Format::Markdown, text, theme))
    }

    pub fn of_session(title: &str, session: SessionId, theme: Theme) -> Self {
        Self {
            viewport: Viewport::default(),
            session: Some(session),
            ..Self::new(title, Pages::new(Format::Output, String::new(), theme))
        }
    }

    fn new(title: &str, pages: Pages) -> Self {
        Self {
            title: one_line(title, MAX_TITLE_CHARS),
            viewport: Viewport::at_start(),
            pages,
            search: None,
            session: None,
        }
    }

    /// Its session's output is about to come from the start.
    pub fn restart(&mut self, theme: Theme) {
        self.pages = Pages::new(Format::Output, String::new(), theme);
    }

    pub fn add_output(&mut self, finished: &str, unfinished: &str) {
        self.pages.extend(finished, unfinished);
    }
}

/// For a page, in the status line's place.
pub fn draw_title(buffer: &mut Buffer, title: &str, hints: &[impl AsRef<str>], cx: &Context) {
    let theme = &cx.window.theme;
    let mut screen = buffer.area;
    let line = status::take_line(&mut screen);
    Clear.render(line, buffer);

    let mut title = vec![span(format!(" {title} "), REVERSED)];
    if !cx.chat.transcript.cards.is_empty() {
        title.push(span(" A card is waiting. ", theme.warning));
    }
    let rest = text::draw(buffer, line, &title);
    let flashed = cx
        .window
        .flashed()
        .map(|flash| span(format!(" {flash} "), REVERSED));
    match flashed {
        Some(flashed) => text::draw_right(buffer, line, &[flashed]),
        None => text::draw_right(
            buffer,
            rest,
            &[span(text::hints(hints, rest.width), theme.faint)],
        ),
    }
}

impl Layer for Pager {
    fn slot(&self) -> Slot {
        Slot::Page
    }

    fn place(&mut self, free: &mut Rect, _: &mut Context) -> Rect {
        take_bottom(free, usize::MAX)
    }

    fn draw(&mut self, buffer: &mut Buffer, mut area: Rect, cx: &mut Context) -> Option<Position> {
        let mut cursor = None;
        if let Some(search) = &mut self.search {
            let own = SearchBox::place(&mut area);
            cursor = Some(search.draw(buffer, own, &cx.window.theme));
        }
        self.viewport.draw(&mut self.pages, buffer, area);
        draw_title(
            buffer,
            &self.title,
            &["↑↓ scroll", "/ search", "q close"],
            cx,
        );
        cursor
    }

    fn on_key(&mut self, key: &Keypress, _: &mut Context) -> Outcome {
        if let Some(search) = &mut self.search {
            if search.on_stroke(&key.stroke, &mut self.viewport, &mut self.pages) == Outcome::Closed
            {
                self.search = None;
            }
            return Outcome::Taken;
        }

        match action_of(&key.stroke) {
            Some(Action::Interrupt | Action::Cancel | Action::Detach) => return Outcome::Closed,
            Some(Action::Search) => self.search = Some(SearchBox::default()),
            Some(action) => self.viewport.apply(action, &mut self.pages),
            None => {}
        }
        Outcome::Taken
    }

    fn on_event(&mut self, event: Event, cx: &mut Context) -> Outcome {
        let Event::Mouse(mouse, at) = event else {
            return Outcome::Passed;
        };
        if let Some(Released::Selected(text)) = self.viewport.on_mouse(mouse, at, &mut self.pages) {
            cx.copy(&text);
        }
        Outcome::Taken
    }

    fn follows(&self, _: &Chat, _: &Window) -> Option<Followed> {
        Some(Followed {
            session: self.session?,
            purpose: Purpose::Log,
        })
    }
}

/// With the letters of `less`.
pub fn action_of(stroke: &Stroke) -> Option<Action> {
    Some(match stroke {
        Stroke::Char('q') => Action::Interrupt,
        Stroke::Char('/' | '?') => Action::Search,
        Stroke::Char('g') | Stroke::Action(Action::LineStart) => Action::Top,
        Stroke::Char('G') | Stroke::Action(Action::LineEnd) => Action::Bottom,
        Stroke::Char('k') => Action::Up,
        Stroke::Char('j') | Stroke::Action(Action::Submit) => Action::Down,
        Stroke::Char('b') => Action::PageUp,
        Stroke::Char(' ') => Action::PageDown,
        Stroke::Action(action) => *action,
        Stroke::Char(_) | Stroke::Paste(_) | Stroke::Unbound => return None,
    })
}
