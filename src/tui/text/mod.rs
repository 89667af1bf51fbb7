//! Text as rows of cells.
//!
//! All text reaches the screen through here, with its control characters spelled out.

pub mod code;
pub mod diff;
pub mod markdown;
mod table;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::Span;
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

pub use crate::protocol::text::short_path;
use crate::protocol::text::visible;

const TAB_WIDTH: usize = 4;
const WRAP_MARK: &str = "↪ ";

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
    /// Anywhere, with a mark in the margin, since a break in code could pass for a new line.
    Code,
}

impl Break {
    /// How many graphemes of a full row stay in it.
    fn end_of(self, row: &[(&str, Style)]) -> usize {
        let ends_word = |(grapheme, _): &(&str, Style)| *grapheme == " " || cells(grapheme) > 1;
        match self {
            Self::AtWords => row
                .iter()
                .rposition(ends_word)
                .map_or(row.len(), |index| index + 1),
            Self::Anywhere | Self::Code => row.len(),
        }
    }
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

    pub fn depth(&self) -> usize {
        self.margins.len()
    }

    pub fn outdent_to(&mut self, depth: usize) {
        self.margins.truncate(depth);
    }

    /// What is left beside the margins, which give way when they are too deep.
    pub fn room(&self) -> usize {
        let margins = &self.margins[..self.shown_margins()];
        let used: usize = margins.iter().map(|(_, rest)| rest.width()).sum();
        self.width.saturating_sub(used).max(2)
    }

    fn shown_margins(&self) -> usize {
        let mut used = 0;
        for (index, (_, rest)) in self.margins.iter().enumerate() {
            used += rest.width();
            if used > self.width * 2 / 3 {
                return index;
            }
        }
        self.margins.len()
    }

    pub fn blank(&mut self) {
        self.push(Vec::new(), false);
    }

    pub fn say(&mut self, text: impl AsRef<str>, style: Style) {
        self.write(vec![span(text, style)], Break::AtWords);
    }

    pub fn write(&mut self, spans: Spans, breaking: Break) {
        let room = self.room();
        let first = self.rows.len();
        let mut row: Vec<(&str, Style)> = Vec::new();
        let mut used = 0;
        for span in &spans {
            for grapheme in span.content.graphemes(true) {
                if grapheme == "\n" {
                    self.push(joined(row.drain(..)), false);
                    used = 0;
                    continue;
                }

                // A space may hang over the edge, so that no row starts with one.
                let hangs = breaking == Break::AtWords && grapheme == " " && used <= room;
                if used + cells(grapheme) > room && !row.is_empty() && !hangs {
                    let end = breaking.end_of(&row);
                    self.push(joined(row.drain(..end)), true);
                    used = row.iter().map(|(grapheme, _)| cells(grapheme)).sum();
                }
                row.push((grapheme, span.style));
                used += cells(grapheme);
            }
        }
        self.push(joined(row.drain(..)), false);

        for index in (first + 1..self.rows.len()).filter(|_| breaking == Break::Code) {
            if self.rows[index - 1].is_wrapped {
                self.rows[index].mark_as_continued();
            }
        }
    }

    fn push(&mut self, spans: Spans, is_wrapped: bool) {
        let levels = self.shown_margins();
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
    /// The mark takes the end of a blank margin.
    fn mark_as_continued(&mut self) {
        let mut margins = self.margin.iter_mut().rev();
        if let Some(last) = margins.find(|margin| margin.width() > 0)
            && let Some(start) = last.content.strip_suffix("  ")
        {
            *last = Span::styled(format!("{start}{WRAP_MARK}"), Style::new().dim());
        }
    }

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
    if line.is_empty() {
        return line;
    }
    for span in spans {
        let text = span.content.replace('\t', &" ".repeat(TAB_WIDTH));
        let (end, _) = buffer.set_stringn(line.x, line.y, text, line.width.into(), span.style);
        line.width = line.right().saturating_sub(end);
        line.x = end;
    }
    line
}

/// Draws at the right end of the line, if all of it fits.
pub fn draw_right(buffer: &mut Buffer, line: Rect, spans: &[Span]) {
    if let Ok(needed) = u16::try_from(width(spans))
        && needed <= line.width
    {
        let end = Rect {
            x: line.right() - needed,
            width: needed,
            ..line
        };
        draw(buffer, end, spans);
    }
}

/// As many as fit in a line. The last one, which says how to leave, goes last.
pub fn hints(all: &[impl AsRef<str>], width: u16) -> String {
    let mut shown = Vec::from_iter(all.iter().map(AsRef::as_ref));
    while shown.len() > 1 && shown.join(" · ").width() >= width.into() {
        shown.remove(shown.len() - 2);
    }
    shown.join(" · ")
}

/// As Markdown and as a diff, at a width that the length gives.
#[cfg(any(test, fuzzing))]
pub fn fuzz(source: &str) {
    let theme = super::theme::Theme::of(crate::config::ThemeChoice::Dark);
    let mut sheet = Sheet::new(source.len() % 60);
    markdown::render(&mut sheet, source, &theme);
    markdown::code_blocks(source);
    diff::render(&mut sheet, source, true, &theme);
    for row in &sheet.rows {
        for span in row.margin.iter().chain(&row.spans) {
            assert!(!span.content.contains(|c: char| c.is_control() && c != '\t'));
        }
    }
}
