//! A diff as the review shows it: a list of its files, and then one item for each line.

use std::rc::Rc;

use ratatui::style::Style;

use crate::protocol::diff::{self, Counts, File, Hunk, Line, NOT_SHOWN, Part, Sign};
use crate::protocol::text::count;
use crate::tui::text::diff::{counts, heading, partners, write_gap, write_line, write_words};
use crate::tui::text::{self, Break, Row, Sheet, Spans, plain, span};
use crate::tui::theme::{BOLD, Theme};
use crate::tui::view::Comment;
use crate::tui::viewport::Blocks;

/// The column of the cursor's mark.
const GUTTER: usize = 1;
const DIVIDER: &str = " │";

pub struct Document {
    parts: Vec<Part>,
    items: Vec<Item>,
    pub is_side_by_side: bool,
    pub comments: Vec<Comment>,
    pub theme: Theme,
}

/// The numbers are indexes of parts, and of lines in a hunk.
#[derive(Clone, Copy, PartialEq)]
pub enum Item {
    Total,
    Listed {
        file: usize,
    },
    Words(usize),
    Heading {
        file: usize,
    },
    Gap,
    /// Side by side, it also shows its partner.
    Line {
        file: usize,
        hunk: usize,
        line: usize,
        partner: Option<usize>,
    },
}

impl Document {
    pub fn new(text: &str, is_side_by_side: bool, theme: Theme) -> Self {
        let parts = diff::parse(text);
        let files = (0..parts.len()).filter(|index| matches!(parts[*index], Part::File(_)));
        let mut items = vec![Item::Total];
        items.extend(files.map(|file| Item::Listed { file }));

        let mut file = 0;
        for (index, part) in parts.iter().enumerate() {
            match part {
                Part::File(_) => {
                    file = index;
                    items.push(Item::Heading { file });
                }
                Part::Hunk(Hunk { lines, .. }) => {
                    items.extend((index > file + 1).then_some(Item::Gap));
                    for (line, partner) in partners(lines).into_iter().enumerate() {
                        let is_beside =
                            is_side_by_side && lines[line].sign == Sign::Added && partner.is_some();
                        let hunk = index;
                        items.extend((!is_beside).then_some(Item::Line {
                            file,
                            hunk,
                            line,
                            partner,
                        }));
                    }
                }
                _ => items.push(Item::Words(index)),
            }
        }
        Self {
            parts,
            items,
            is_side_by_side,
            comments: Vec::new(),
            theme,
        }
    }

    pub fn items(&self) -> &[Item] {
        &self.items
    }

    pub fn file(&self, index: usize) -> Option<&File> {
        match self.parts.get(index)? {
            Part::File(file) => Some(file),
            _ => None,
        }
    }

    pub fn hunk(&self, index: usize) -> Option<&Hunk> {
        match self.parts.get(index)? {
            Part::Hunk(hunk) => Some(hunk),
            _ => None,
        }
    }

    /// The lines that an item shows, the old one first.
    fn lines_of(&self, item: Item) -> Option<(&File, Vec<&Line>)> {
        let Item::Line {
            file,
            hunk,
            line,
            partner,
        } = item
        else {
            return None;
        };
        let lines = &self.hunk(hunk)?.lines;
        let shown = [line]
            .into_iter()
            .chain(partner.filter(|_| self.is_side_by_side));
        Some((self.file(file)?, shown.map(|index| &lines[index]).collect()))
    }

    /// The comment that is on this item, or else an empty one for it.
    pub fn comment_at(&self, item: Item) -> Option<Comment> {
        let (file, lines) = self.lines_of(item)?;
        let earlier = self.comments_on(file, &lines).next().cloned();
        earlier.or(Some(Comment::on(file, lines.last()?)))
    }

    fn comments_on(&self, file: &File, lines: &[&Line]) -> impl Iterator<Item = &Comment> {
        let places = Vec::from_iter(lines.iter().map(|line| Comment::on(file, line)));
        let all = self.comments.iter();
        all.filter(move |comment| places.iter().any(|place| comment.has_place_of(place)))
    }

    fn counts_of(&self, file: usize) -> Spans {
        let hunks = self.parts[file + 1..].iter();
        let hunks = hunks.take_while(|part| matches!(part, Part::Hunk(_) | Part::Remark(_)));
        counts(Counts::of(hunks), &self.theme)
    }

    fn name_and_counts(&self, file: usize) -> Spans {
        let name = self.file(file).map(|file| heading(file, &self.theme));
        [
            name.unwrap_or_default(),
            vec![plain("  ")],
            self.counts_of(file),
        ]
        .concat()
    }

    fn write(&self, sheet: &mut Sheet, item: Item) {
        let theme = &self.theme;
        match item {
            Item::Total => {
                let files = self.parts.iter().filter_map(|part| match part {
                    Part::File(file) => Some(&file.name),
                    _ => None,
                });
                let files = std::collections::HashSet::<&String>::from_iter(files).len();
                let named = self.parts.iter().filter(
                    |part| matches!(part, Part::Remark(remark) if remark.ends_with(NOT_SHOWN)),
                );
                let total = match named.count() {
                    0 => count(files, "file"),
                    named => format!(
                        "{}, of which {named} only named",
                        count(files + named, "file")
                    ),
                };
                let total = vec![span(total + "  ", BOLD)];
                sheet.write(
                    [total, counts(Counts::of(&self.parts), theme)].concat(),
                    Break::AtWords,
                );
            }
            Item::Listed { file } => {
                let mut spans = self.name_and_counts(file);
                spans[0].style = Style::new();
                sheet.indent(plain("  "));
                sheet.write(spans, Break::Anywhere);
            }
            Item::Heading { file } => {
                sheet.blank();
                sheet.ground = theme.own;
                sheet.write(self.name_and_counts(file), Break::Anywhere);
            }
            Item::Words(index) => {
                if !matches!(self.parts[index], Part::Remark(_)) {
                    sheet.blank();
                }
                write_words(sheet, &self.parts[index], theme);
            }
            Item::Gap => write_gap(sheet, theme),
            Item::Line { hunk, partner, .. } => {
                let Some((file, lines)) = self.lines_of(item) else {
                    return;
                };
                let partner = partner.and_then(|index| self.hunk(hunk)?.lines.get(index));
                if self.is_side_by_side {
                    self.write_side_by_side(sheet, file, lines[0], partner);
                } else {
                    write_line(
                        sheet,
                        lines[0],
                        lines[0].number(),
                        partner,
                        &file.name,
                        theme,
                    );
                }
                sheet.rule(span("     ▌ ", theme.warning));
                for comment in self.comments_on(file, &lines) {
                    sheet.say(&comment.text, theme.warning);
                }
            }
        }
    }

    fn write_side_by_side(
        &self,
        sheet: &mut Sheet,
        file: &File,
        line: &Line,
        partner: Option<&Line>,
    ) {
        let (old, new) = match line.sign {
            Sign::Same => (Some(line), Some(line)),
            Sign::Removed => (Some(line), partner),
            Sign::Added => (None, Some(line)),
        };
        let width = sheet.room().saturating_sub(DIVIDER.chars().count()) / 2;
        let half = |own: Option<&Line>, other: Option<&Line>, number: fn(&Line) -> usize| {
            let mut half = Sheet::new(width);
            if let Some(own) = own {
                let other = other.filter(|_| own.sign != Sign::Same);
                write_line(&mut half, own, number(own), other, &file.name, &self.theme);
            }
            half.rows
        };
        let left = half(old, new, |line| line.old_number);
        let right = half(new, old, |line| line.new_number);

        for index in 0..left.len().max(right.len()) {
            let divider = vec![span(DIVIDER, self.theme.faint)];
            let [left, right] = [&left, &right].map(|rows| padded(rows.get(index), width));
            sheet.write([left, divider, right].concat(), Break::Anywhere);
        }
    }
}

/// All of a row as spans of exactly `width`, each with the row's ground.
fn padded(row: Option<&Row>, width: usize) -> Spans {
    let Row {
        margin,
        spans,
        ground,
        ..
    } = row.cloned().unwrap_or_default();
    let mut all = [margin, spans].concat();
    all.push(plain(" ".repeat(width.saturating_sub(text::width(&all)))));
    for span in &mut all {
        span.style = ground.patch(span.style);
    }
    all
}

impl Blocks for Document {
    fn count(&self) -> usize {
        self.items.len()
    }

    fn rows(&mut self, index: usize, width: usize) -> Rc<[Row]> {
        let mut sheet = Sheet::new(width);
        sheet.rule(plain(" ".repeat(GUTTER)));
        self.write(&mut sheet, self.items[index]);
        sheet.rows.into()
    }

    fn reveal(&mut self, index: usize, needle: &str) -> bool {
        let holds = |text: &str| text.to_lowercase().contains(needle);
        match self.items[index] {
            Item::Listed { file } | Item::Heading { file } => {
                self.file(file).is_some_and(|file| holds(&file.name))
            }
            Item::Words(index) => {
                matches!(&self.parts[index], Part::Turn(text) | Part::Command(text) | Part::Remark(text) if holds(text))
            }
            item => self
                .lines_of(item)
                .is_some_and(|(_, lines)| lines.iter().any(|line| holds(&line.text))),
        }
    }
}
