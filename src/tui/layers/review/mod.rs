//! `/diff`: the changes as a pull request shows them, with comments and a way to take a hunk back.

mod document;

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};

use super::{Event, Layer, Outcome, Slot, pager, take_bottom};
use crate::config::Action;
use crate::protocol::changes::{Reversal, Selection};
use crate::protocol::diff::Fate;
use crate::protocol::host::Op;
use crate::protocol::text::count;
use crate::tui::dialogs::SearchBox;
use crate::tui::editor::Editor;
use crate::tui::effect::Effect;
use crate::tui::frame;
use crate::tui::keymap::{Keypress, Stroke};
use crate::tui::text::{self, span};
use crate::tui::theme::{BOLD, Theme};
use crate::tui::view::{Comment, Context};
use crate::tui::viewport::{Released, Viewport};
use document::{Document, Item};

const SIDE_BY_SIDE_COLUMNS: u16 = 160;
const TITLE: &str = "What the agent changed";

pub struct Review {
    /// What it all comes to. `None` from a host of an earlier release.
    net: Option<String>,
    by_command: String,
    is_by_command: bool,
    /// `None` leaves it to the width of the window.
    wants_side_by_side: Option<bool>,
    document: Document,
    viewport: Viewport,
    /// An index of the document's items.
    cursor: usize,
    mode: Mode,
}

enum Mode {
    Reading,
    Searching(SearchBox),
    Commenting(Comment, Editor),
    /// The same key again takes the cursor's hunk back.
    Confirming,
}

impl Review {
    pub fn new(by_command: String, net: Option<String>, theme: Theme) -> Self {
        let mut review = Self {
            net: None,
            by_command: String::new(),
            is_by_command: false,
            wants_side_by_side: None,
            document: Document::new("", false, theme),
            viewport: Viewport::at_start(),
            cursor: 0,
            mode: Mode::Reading,
        };
        review.refill(by_command, net);
        review
    }

    /// The cursor stays about where it is.
    pub fn refill(&mut self, by_command: String, net: Option<String>) {
        (self.by_command, self.net) = (by_command, net);
        self.lay_out(self.document.is_side_by_side);
        self.mode = Mode::Reading;
    }

    fn lay_out(&mut self, is_side_by_side: bool) {
        let before = self.item();
        let text = self.net.as_ref().filter(|_| !self.is_by_command);
        let text = text.unwrap_or(&self.by_command);
        self.document = Document::new(text, is_side_by_side, self.document.theme);

        let items = self.document.items();
        let same = items.iter().position(|item| Some(*item) == before);
        self.viewport = Viewport::at_start_in(self.viewport.area());
        self.go_to(same.unwrap_or(self.cursor));
    }

    fn item(&self) -> Option<Item> {
        self.document.items().get(self.cursor).copied()
    }

    fn go_to(&mut self, index: usize) {
        self.cursor = index.min(self.document.items().len() - 1);
        self.viewport
            .bring_into_view(&mut self.document, self.cursor);
    }

    /// To the next item for which `is_start` holds, given the one before it; or the last before.
    fn jump(&mut self, forward: bool, is_start: impl Fn(Item, Item) -> bool) {
        let items = self.document.items();
        let is_wanted = |index: &usize| is_start(items[index - 1], items[*index]);
        let found = match forward {
            true => (self.cursor + 1..items.len()).find(is_wanted),
            false => (1..self.cursor).rfind(is_wanted).or(Some(0)),
        };
        if let Some(index) = found {
            self.cursor = index;
            self.viewport.put_at_top(index.saturating_sub(1));
        }
    }

    fn read(&mut self, stroke: &Stroke, cx: &mut Context) -> Outcome {
        let is_file = |_, item| matches!(item, Item::Heading { .. });
        let is_hunk = |before, item| {
            !matches!(before, Item::Line { .. }) && matches!(item, Item::Line { .. })
        };
        match (stroke, self.item()) {
            (Stroke::Action(Action::Submit), Some(Item::Listed { file })) => {
                self.jump(true, |_, item| item == Item::Heading { file });
            }
            (Stroke::Char('c') | Stroke::Action(Action::Submit), item) => {
                match item.and_then(|item| self.document.comment_at(item)) {
                    Some(comment) => {
                        let mut editor = Editor::default();
                        editor.set(&comment.text);
                        self.mode = Mode::Commenting(comment, editor);
                    }
                    None => cx.window.flash("Move to a line of a file first"),
                }
            }
            (Stroke::Char('x'), Some(Item::Line { .. })) => self.mode = Mode::Confirming,
            (Stroke::Char('x'), _) => cx.window.flash("Move to a line of the hunk first"),
            (Stroke::Char('s'), _) => return send_comments(cx),
            (Stroke::Char(key @ ('n' | 'p')), _) => self.jump(*key == 'n', is_hunk),
            (Stroke::Char(key @ (']' | '[')), _) => self.jump(*key == ']', is_file),
            (Stroke::Action(Action::Complete), _) => self.jump(true, is_file),
            (Stroke::Char('v'), _) => {
                self.wants_side_by_side = Some(!self.document.is_side_by_side)
            }
            (Stroke::Char('t'), _) => {
                self.is_by_command = !self.is_by_command;
                self.cursor = 0;
                self.lay_out(self.document.is_side_by_side);
            }
            _ => return self.scroll(stroke),
        }
        Outcome::Taken
    }

    fn scroll(&mut self, stroke: &Stroke) -> Outcome {
        match pager::action_of(stroke) {
            Some(Action::Interrupt | Action::Cancel | Action::Detach) => return Outcome::Closed,
            Some(Action::Search) => self.mode = Mode::Searching(SearchBox::default()),
            Some(Action::Up) => self.go_to(self.cursor.saturating_sub(1)),
            Some(Action::Down) => self.go_to(self.cursor + 1),
            Some(Action::Top) => self.go_to(0),
            Some(Action::Bottom) => self.go_to(usize::MAX),
            Some(action) => self.viewport.apply(action, &mut self.document),
            None => {}
        }
        Outcome::Taken
    }

    fn take_back(&self, cx: &mut Context) -> Option<Outcome> {
        let Item::Line { file, hunk, .. } = self.item()? else {
            return None;
        };
        let (file, hunk) = (self.document.file(file)?, self.document.hunk(hunk)?);
        if cx.chat.is_working() {
            cx.window
                .flash("A turn is running; wait for it, or interrupt it");
            return None;
        }
        let path = file.name.clone().into();
        // Only the record has a deleted file's mode and exact bytes, and what the diff leaves out.
        if file.fate == Fate::Deleted || !hunk.is_whole {
            let paths = vec![path];
            cx.send(Op::Reverse(Reversal::Undo(Selection {
                paths,
                ..Selection::default()
            })));
            return Some(Outcome::Closed);
        }
        let hunk = hunk.retraction(file.fate);
        cx.request(Effect::TakeBack(Op::TakeBack { path, hunk }));
        None
    }

    fn draw_cursor(&self, buffer: &mut Buffer, theme: &Theme) {
        let hunk_of = |item: Option<&Item>| match item? {
            Item::Line { hunk, .. } => Some(*hunk),
            _ => None,
        };
        let doomed =
            hunk_of(self.item().as_ref()).filter(|_| matches!(self.mode, Mode::Confirming));
        let mut last = None;
        for (block, line) in self
            .viewport
            .shown_blocks()
            .zip(self.viewport.area().rows())
        {
            if doomed.is_some() && hunk_of(self.document.items().get(block)) == doomed {
                text::draw(buffer, line, &[span("✗", theme.bad.patch(BOLD))]);
            } else if block == self.cursor {
                let is_line = matches!(self.item(), Some(Item::Line { .. }));
                last = last.filter(|_| is_line).or(Some(line));
            }
        }
        if let Some(line) = last {
            text::draw(buffer, line, &[span("❯", theme.accent.patch(BOLD))]);
        }
    }

    fn hints(&self, comments: usize) -> Vec<String> {
        if matches!(self.mode, Mode::Confirming) {
            return vec!["x again takes this hunk back; any other key keeps it".to_owned()];
        }
        let order = if self.is_by_command {
            "t by file"
        } else {
            "t by turn"
        };
        let rest = [
            "c comment",
            "x take back",
            order,
            "n p hunk",
            "] [ file",
            "v sides",
            "/ search",
            "q close",
        ];
        let sending = (comments > 0).then(|| format!("s sends {}", count(comments, "comment")));
        sending.into_iter().chain(rest.map(String::from)).collect()
    }
}

fn send_comments(cx: &mut Context) -> Outcome {
    if cx.chat.comments.is_empty() {
        cx.window.flash("There is no comment to send; c writes one");
        return Outcome::Taken;
    }
    let message = Comment::as_message(&std::mem::take(&mut cx.chat.comments));
    cx.chat.viewport.go_to_end();
    cx.request(Effect::Submit(message));
    Outcome::Closed
}

impl Layer for Review {
    fn slot(&self) -> Slot {
        Slot::Page
    }

    fn place(&mut self, free: &mut Rect, _: &mut Context) -> Rect {
        take_bottom(free, usize::MAX)
    }

    fn draw(&mut self, buffer: &mut Buffer, mut area: Rect, cx: &mut Context) -> Option<Position> {
        let theme = &cx.window.theme;
        let is_side_by_side = self
            .wants_side_by_side
            .unwrap_or(area.width >= SIDE_BY_SIDE_COLUMNS);
        if is_side_by_side != self.document.is_side_by_side {
            self.lay_out(is_side_by_side);
        }
        self.document.theme = *theme;
        self.document.comments.clone_from(&cx.chat.comments);

        let caret = match &mut self.mode {
            Mode::Searching(search) => {
                Some(search.draw(buffer, SearchBox::place(&mut area), theme))
            }
            Mode::Commenting(comment, editor) => {
                let hint = span(
                    "Enter keeps it, or removes an empty one · Esc goes back",
                    theme.faint,
                );
                let title = format!("Comment on {}", comment.place());
                let own = frame::place_dialog(&mut area, 1);
                let line = frame::draw_dialog(buffer, own, &title, hint, theme);
                let field = frame::draw_prompt(buffer, line, theme);
                Some(editor.draw(buffer, field))
            }
            Mode::Reading | Mode::Confirming => None,
        };
        self.viewport.draw(&mut self.document, buffer, area);
        // Scrolling takes the cursor along, but the room for a comment must not.
        if !matches!(self.mode, Mode::Commenting(..)) {
            let nearest = self
                .viewport
                .shown_blocks()
                .min_by_key(|block| block.abs_diff(self.cursor));
            self.cursor = nearest.unwrap_or(self.cursor);
        }
        self.draw_cursor(buffer, theme);

        let hints = self.hints(cx.chat.comments.len());
        pager::draw_title(buffer, TITLE, &hints, cx);
        caret
    }

    fn on_key(&mut self, key: &Keypress, cx: &mut Context) -> Outcome {
        self.document.comments.clone_from(&cx.chat.comments);
        match (&mut self.mode, &key.stroke) {
            (Mode::Reading, stroke) => return self.read(stroke, cx),
            (Mode::Searching(search), stroke) => {
                let outcome = search.on_stroke(stroke, &mut self.viewport, &mut self.document);
                self.cursor = self.viewport.found_block().unwrap_or(self.cursor);
                if outcome != Outcome::Closed {
                    return Outcome::Taken;
                }
            }
            (Mode::Confirming, Stroke::Char('x')) => {
                if let Some(outcome) = self.take_back(cx) {
                    return outcome;
                }
            }
            (Mode::Commenting(comment, editor), Stroke::Action(Action::Submit)) => {
                comment.text = editor.text().trim().to_owned();
                let comments = &mut cx.chat.comments;
                comments.retain(|other| !other.has_place_of(comment));
                comments.extend(Some(comment.clone()).filter(|it| !it.text.is_empty()));
            }
            (Mode::Confirming, _) | (_, Stroke::Action(Action::Interrupt | Action::Cancel)) => {}
            (Mode::Commenting(_, editor), stroke) => {
                editor.edit_line(stroke);
                return Outcome::Taken;
            }
        }
        self.mode = Mode::Reading;
        self.go_to(self.cursor);
        Outcome::Taken
    }

    fn on_event(&mut self, event: Event, cx: &mut Context) -> Outcome {
        let Event::Mouse(mouse, at) = event else {
            return Outcome::Passed;
        };
        if matches!(self.mode, Mode::Confirming) {
            self.mode = Mode::Reading;
        }
        match self.viewport.on_mouse(mouse, at, &mut self.document) {
            Some(Released::Selected(text)) => cx.copy(&text),
            Some(Released::Click { block }) => self.cursor = block,
            None => {}
        }
        Outcome::Taken
    }
}
