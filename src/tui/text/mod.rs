//! Text as rows of cells. All text reaches the screen through here, with its control characters spelled out.

pub mod code;
pub mod diff;
pub mod markdown;

use std::path::{Path, PathBuf};

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::Span;
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use crate::protocol::text::visible;

const TAB_WIDTH: usize = 4;

pub type Spans = Vec<Span<'static>>;

#[derive(Debug, Clone, Default)]
pub struct Row {
    /// Never copied.
    pub margin: Spans,
    pub spans: Spans,
    /// The line goes on in the next row.
    pub is_wrapped: bool,
    pub ground: Style,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Break {
    AtWords,
    Anywhere,
}

/// Rows being laid out for one width.
pub struct Sheet {
    pub width: usize,
    pub rows: Vec<Row>,
    /// Each level of indentation: what its next row shows, and what the rest do.
    margins: Vec<(Span<'static>, Span<'static>)>,
    pub ground: Style,
}

pub fn span(text: impl AsRef<str>, style: Style) -> Span<'static> {
    Span::styled(visible(text.as_ref()), style)
}

pub fn plain(text: impl AsRef<str>) -> Span<'static> {
    span(text, Style::new())
}

/// With `~` for the home folder.
pub fn short_path(path: &Path, home: &Path) -> String {
    match path.strip_prefix(home) {
        Ok(rest) if home.parent().is_some() => Path::new("~")
            .iter()
            .chain(rest)
            .collect::<PathBuf>()
            .display()
            .to_string(),
        _ => path.display().to_string(),
    }
}

pub fn cells(grapheme: &str) -> usize {
    if grapheme == "\t" {
        TAB_WIDTH
    } else {
        grapheme.width()
    }
}

pub fn width(spans: &[Span]) -> usize {
    spans
        .iter()
        .flat_map(|span| span.content.graphemes(true))
        .map(cells)
        .sum()
}

impl Sheet {
    pub fn new(width: usize) -> Self {
        Self {
            width,
            rows: Vec::new(),
            margins: Vec::new(),
            ground: Style::new(),
        }
    }

    /// `first` marks the next row, and spaces line up the rest.
    pub fn indent(&mut self, first: Span<'static>) {
        let spaces = Span::raw(" ".repeat(first.width()));
        self.margins.push((first, spaces));
    }

    /// `bar` marks every row.
    pub fn rule(&mut self, bar: Span<'static>) {
        self.margins.push((bar.clone(), bar));
    }

    pub fn outdent(&mut self) {
        self.margins.pop();
    }

    /// What is left beside the margins, which give way when they are too deep.
    pub fn room(&self) -> usize {
        self.width.saturating_sub(self.margin_levels().1).max(2)
    }

    fn margin_levels(&self) -> (usize, usize) {
        let totals = self.margins.iter().scan(0, |total, (_, rest)| {
            *total += rest.width();
            Some(*total)
        });
        totals
            .take_while(|total| *total <= self.width * 2 / 3)
            .enumerate()
            .last()
            .map_or((0, 0), |(index, total)| (index + 1, total))
    }

    pub fn blank(&mut self) {
        self.push(Vec::new(), false);
    }

    pub fn say(&mut self, text: impl AsRef<str>, style: Style) {
        self.write(vec![span(text, style)], Break::AtWords);
    }

    pub fn write(&mut self, spans: Spans, breaking: Break) {
        let room = self.room();
        let (mut row, mut used): (Vec<(&str, Style)>, usize) = (Vec::new(), 0);
        for (grapheme, style) in spans.iter().flat_map(|span| {
            span.content
                .graphemes(true)
                .map(|grapheme| (grapheme, span.style))
        }) {
            // A space may hang over the edge, so that no row starts with one.
            let hangs = breaking == Break::AtWords && grapheme == " " && used <= room;
            if grapheme == "\n" {
                self.push(joined(row.drain(..)), false);
                used = 0;
                continue;
            } else if used + cells(grapheme) > room && !row.is_empty() && !hangs {
                let after_word = row
                    .iter()
                    .rposition(|(grapheme, _)| *grapheme == " " || cells(grapheme) > 1)
                    .filter(|_| breaking == Break::AtWords);
                self.push(
                    joined(row.drain(..after_word.map_or(row.len(), |index| index + 1))),
                    true,
                );
                used = row.iter().map(|(grapheme, _)| cells(grapheme)).sum();
            }
            row.push((grapheme, style));
            used += cells(grapheme);
        }
        self.push(joined(row.drain(..)), false);
    }

    fn push(&mut self, spans: Spans, is_wrapped: bool) {
        let levels = self.margin_levels().0;
        let margin = self.margins[..levels]
            .iter_mut()
            .map(|(next, rest)| std::mem::replace(next, rest.clone()))
            .collect();
        self.rows.push(Row {
            margin,
            spans,
            is_wrapped,
            ground: self.ground,
        });
    }
}

fn joined<'a>(graphemes: impl Iterator<Item = (&'a str, Style)>) -> Spans {
    let mut spans = Spans::new();
    for (grapheme, style) in graphemes {
        match spans.last_mut().filter(|last| last.style == style) {
            Some(last) => last.content.to_mut().push_str(grapheme),
            None => spans.push(Span::styled(grapheme.to_owned(), style)),
        }
    }
    spans
}

impl Row {
    pub fn draw(&self, buffer: &mut Buffer, line: Rect) {
        buffer.set_style(line, self.ground);
        let rest = draw(buffer, line, &self.margin);
        draw(buffer, rest, &self.spans);
    }

    /// Each grapheme of the text, with the column at which it starts.
    pub fn graphemes(&self) -> impl Iterator<Item = (usize, &str)> {
        self.spans
            .iter()
            .flat_map(|span| span.content.graphemes(true))
            .scan(width(&self.margin), |column, grapheme| {
                *column += cells(grapheme);
                Some((*column - cells(grapheme), grapheme))
            })
    }
}

/// Draws on one line as much as fits, and gives what is left of the line.
pub fn draw(buffer: &mut Buffer, mut line: Rect, spans: &[Span]) -> Rect {
    line = line.intersection(buffer.area);
    for span in spans
        .iter()
        .filter(|_| !line.is_empty())
        .collect::<Vec<_>>()
    {
        let text = span.content.replace('\t', &" ".repeat(TAB_WIDTH));
        let (end, _) = buffer.set_stringn(line.x, line.y, text, line.width.into(), span.style);
        (line.width, line.x) = (line.right().saturating_sub(end), end);
    }
    line
}

/// Draws at the right end of the line, if all of it fits.
pub fn draw_right(buffer: &mut Buffer, line: Rect, spans: &[Span]) {
    if let Some(gap) = u16::try_from(width(spans))
        .ok()
        .and_then(|needed| line.width.checked_sub(needed))
    {
        draw(
            buffer,
            Rect {
                x: line.x + gap,
                width: line.width - gap,
                ..line
            },
            spans,
        );
    }
}
