//! A list to choose from, narrowed by typing.

use nucleo_matcher::pattern::{CaseMatching, Normalization, Pattern};
use nucleo_matcher::{Config, Matcher, Utf32Str};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;

use super::text::{self, span};
use super::theme::{BOLD, Theme};
use crate::config::Action;
use crate::protocol::text::one_line;

const PAGE_ITEMS: usize = 10;
/// The mark before a label takes this much, and so does the gap after it.
const GAP: u16 = 2;
const MAX_MEASURED_CHARS: usize = 200;

pub struct Item<T> {
    pub label: String,
    pub detail: String,
    pub value: T,
}

pub struct Picker<T> {
    items: Vec<Item<T>>,
    /// Indexes of the items that match, the best first.
    shown: Vec<usize>,
    selected: usize,
}

impl<T> Item<T> {
    pub fn new(label: impl Into<String>, detail: impl Into<String>, value: T) -> Self {
        Self {
            label: label.into(),
            detail: detail.into(),
            value,
        }
    }

    fn draw(
        &self,
        buffer: &mut Buffer,
        line: Rect,
        label_width: u16,
        is_selected: bool,
        theme: &Theme,
    ) {
        let mark = if is_selected { "❯ " } else { "  " };
        let style = if is_selected {
            theme.accent.patch(BOLD)
        } else {
            Style::new()
        };
        let label = one_line(&self.label, label_width.into());
        let label_area = Rect {
            width: line.width.min(GAP + label_width),
            ..line
        };
        text::draw(buffer, label_area, &[span(mark, style), span(label, style)]);

        let indent = line.width.min(GAP + label_width + GAP);
        let rest = Rect {
            x: line.x + indent,
            width: line.width - indent,
            ..line
        };
        let detail = one_line(&self.detail, rest.width.into());
        text::draw(buffer, rest, &[span(detail, theme.faint)]);
    }
}

/// The indexes of the texts that match, the best first.
pub fn rank<S: AsRef<str>>(texts: impl Iterator<Item = S>, query: &str) -> Vec<usize> {
    let pattern = Pattern::parse(query, CaseMatching::Smart, Normalization::Smart);
    let mut matcher = Matcher::new(Config::DEFAULT.match_paths());
    let mut scratch = Vec::new();

    let mut scored = Vec::new();
    for (index, text) in texts.enumerate() {
        let text = Utf32Str::new(text.as_ref(), &mut scratch);
        if let Some(score) = pattern.score(text, &mut matcher) {
            scored.push((score, index));
        }
    }
    scored.sort_by_key(|(score, _)| std::cmp::Reverse(*score));
    scored.into_iter().map(|(_, index)| index).collect()
}

impl<T> Picker<T> {
    pub fn new(items: Vec<Item<T>>) -> Self {
        Self {
            shown: (0..items.len()).collect(),
            items,
            selected: 0,
        }
    }

    /// The selection stays on its item, or else in its place.
    pub fn refill(&mut self, items: Vec<Item<T>>)
    where
        T: PartialEq,
    {
        let same = items
            .iter()
            .position(|item| Some(&item.value) == self.selected());
        *self = Self {
            selected: same.unwrap_or(self.selected.min(items.len().saturating_sub(1))),
            ..Self::new(items)
        };
    }

    pub fn narrow(&mut self, query: &str) {
        let texts = self
            .items
            .iter()
            .map(|item| format!("{} {}", item.label, item.detail));
        self.shown = rank(texts, query);
        self.selected = 0;
    }

    pub fn count(&self) -> usize {
        self.shown.len()
    }

    pub fn selected(&self) -> Option<&T> {
        Some(&self.items[*self.shown.get(self.selected)?].value)
    }

    /// Tells whether the action was a move.
    pub fn apply(&mut self, action: Action) -> bool {
        let last = self.count().saturating_sub(1);
        self.selected = match action {
            Action::Up => self.selected.checked_sub(1).unwrap_or(last),
            Action::Down | Action::History => (self.selected + 1) % (last + 1),
            Action::PageUp => self.selected.saturating_sub(PAGE_ITEMS),
            Action::PageDown => last.min(self.selected + PAGE_ITEMS),
            _ => return false,
        };
        true
    }

    pub fn draw(&self, buffer: &mut Buffer, area: Rect, theme: &Theme) {
        let first = (self.selected + 1).saturating_sub(area.height.into());
        let visible: Vec<&Item<T>> = self.shown[first.min(self.count())..]
            .iter()
            .take(area.height.into())
            .map(|index| &self.items[*index])
            .collect();

        // Details get up to half of the room.
        let room = area.width.saturating_sub(2 * GAP);
        let detail_width = widest(visible.iter().map(|item| &item.detail)).min(room / 2);
        let label_width = widest(visible.iter().map(|item| &item.label)).min(room - detail_width);

        for (index, (item, line)) in visible.iter().zip(area.rows()).enumerate() {
            let is_selected = first + index == self.selected;
            item.draw(buffer, line, label_width, is_selected, theme);
        }
    }
}

fn widest<'a>(texts: impl Iterator<Item = &'a String>) -> u16 {
    let width_of = |text: &String| text::width(&[text::plain(one_line(text, MAX_MEASURED_CHARS))]);
    texts.map(width_of).max().unwrap_or(0) as u16
}
