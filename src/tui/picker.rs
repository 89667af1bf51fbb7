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
}

/// The indexes of the texts that match, the best first.
pub fn rank<S: AsRef<str>>(texts: impl Iterator<Item = S>, query: &str) -> Vec<usize> {
    let (pattern, mut matcher, mut scratch) = (
        Pattern::parse(query, CaseMatching::Smart, Normalization::Smart),
        Matcher::new(Config::DEFAULT.match_paths()),
        Vec::new(),
    );
    let mut scored: Vec<(u32, usize)> = texts
        .zip(0..)
        .filter_map(|(text, index)| {
            Some((
                pattern.score(Utf32Str::new(text.as_ref(), &mut scratch), &mut matcher)?,
                index,
            ))
        })
        .collect();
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
        (self.shown, self.selected) = (
            rank(
                self.items
                    .iter()
                    .map(|item| format!("{} {}", item.label, item.detail)),
                query,
            ),
            0,
        );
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
            Action::PageUp => self.selected.saturating_sub(10),
            Action::PageDown => last.min(self.selected + 10),
            _ => return false,
        };
        true
    }

    pub fn draw(&self, buffer: &mut Buffer, area: Rect, theme: &Theme) {
        let first = (self.selected + 1).saturating_sub(area.height.into());
        let visible = || {
            self.shown
                .iter()
                .enumerate()
                .skip(first)
                .take(area.height.into())
                .map(|(position, index)| (position, &self.items[*index]))
        };
        let longest = |part: fn(&Item<T>) -> &str| {
            visible()
                .map(|(_, item)| text::width(&[text::plain(one_line(part(item), 200))]))
                .max()
                .unwrap_or(0)
        };
        let room = usize::from(area.width).saturating_sub(4);
        let label_width =
            longest(|item| &item.label).min(room - longest(|item| &item.detail).min(room / 2));
        for ((position, item), line) in visible().zip(area.rows()) {
            let (mark, style) = if position == self.selected {
                ("❯ ", theme.accent.patch(BOLD))
            } else {
                ("  ", Style::new())
            };
            let (label, detail) = (
                Rect {
                    width: line.width.min(label_width as u16 + 2),
                    ..line
                },
                line.width.min(label_width as u16 + 4),
            );
            text::draw(
                buffer,
                label,
                &[
                    span(mark, style),
                    span(one_line(&item.label, label_width), style),
                ],
            );
            let rest = Rect {
                x: line.x + detail,
                width: line.width - detail,
                ..line
            };
            text::draw(
                buffer,
                rest,
                &[span(one_line(&item.detail, rest.width.into()), theme.faint)],
            );
        }
    }
}
