//! Markdown, laid out for a terminal.

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};
use ratatui::style::{Modifier, Style};

use super::{Break, Sheet, Spans, code, diff, plain, span, width};
use crate::tui::theme::{BOLD, Theme};

const COLUMN_GAP: &str = " │ ";
const MIN_COLUMN_WIDTH: usize = 6;

struct Writer<'a> {
    sheet: &'a mut Sheet,
    theme: &'a Theme,
    line: Spans,
    styles: Vec<Style>,
    /// The next number of each open list, if it has numbers.
    lists: Vec<Option<u64>>,
    code: Option<(String, String)>,
    link: Option<String>,
    table: Vec<Vec<Spans>>,
    needs_gap: bool,
}

pub fn render(sheet: &mut Sheet, source: &str, theme: &Theme) {
    let mut writer = Writer {
        sheet,
        theme,
        line: Vec::new(),
        styles: Vec::new(),
        lists: Vec::new(),
        code: None,
        link: None,
        table: Vec::new(),
        needs_gap: false,
    };
    parser(source).for_each(|event| writer.take(event));
    writer.flush();
}

/// The exact text of each code block.
pub fn code_blocks(source: &str) -> Vec<String> {
    let (mut blocks, mut is_inside) = (Vec::<String>::new(), false);
    for event in parser(source) {
        match event {
            Event::Start(Tag::CodeBlock(_)) => (is_inside, ()) = (true, blocks.push(String::new())),
            Event::End(TagEnd::CodeBlock) => is_inside = false,
            Event::Text(text) if is_inside => blocks
                .last_mut()
                .into_iter()
                .for_each(|block| *block += &text),
            _ => {}
        }
    }
    blocks
        .into_iter()
        .map(|block| block.strip_suffix('\n').unwrap_or(&block).to_owned())
        .collect()
}

fn parser(source: &str) -> Parser<'_> {
    Parser::new_ext(
        source,
        Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS,
    )
}

impl Writer<'_> {
    fn take(&mut self, event: Event) {
        let style = self.styles.last().copied().unwrap_or_default();
        match event {
            Event::Start(tag) => self.open(tag, style),
            Event::End(tag) => self.close(tag),
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => match &mut self.code
            {
                Some((_, code)) => *code += &text,
                None => self.line.push(span(text, style)),
            },
            Event::Code(text) => self.line.push(span(text, style.patch(self.theme.accent))),
            // Models break a line when they mean to.
            Event::SoftBreak | Event::HardBreak => self.line.push(plain("\n")),
            Event::TaskListMarker(is_done) => {
                self.line.push(plain(if is_done { "[x] " } else { "[ ] " }))
            }
            Event::Rule => {
                self.start_block();
                self.sheet
                    .say("─".repeat(self.sheet.room().min(40)), self.theme.faint);
                self.needs_gap = true;
            }
            _ => {}
        }
    }

    fn open(&mut self, tag: Tag, style: Style) {
        let inline = match &tag {
            Tag::Strong | Tag::TableHead => BOLD,
            Tag::Heading { .. } => self.theme.accent.patch(BOLD),
            Tag::Emphasis => Modifier::ITALIC.into(),
            Tag::Strikethrough => Modifier::CROSSED_OUT.into(),
            Tag::Link { .. } | Tag::Image { .. } => Modifier::UNDERLINED.into(),
            _ => Style::new(),
        };
        self.styles.push(style.patch(inline));
        if matches!(
            tag,
            Tag::Paragraph
                | Tag::Heading { .. }
                | Tag::BlockQuote(_)
                | Tag::CodeBlock(_)
                | Tag::List(_)
                | Tag::Item
                | Tag::Table(_)
                | Tag::HtmlBlock
        ) {
            self.start_block();
        }
        match tag {
            Tag::BlockQuote(_) => self.sheet.rule(span("▎ ", self.theme.faint)),
            Tag::CodeBlock(CodeBlockKind::Fenced(info)) => {
                self.code = Some((
                    info.split([' ', ',']).next().unwrap_or_default().to_owned(),
                    String::new(),
                ))
            }
            Tag::CodeBlock(CodeBlockKind::Indented) => self.code = Some(Default::default()),
            Tag::List(first) => self.lists.push(first),
            Tag::Item => {
                let number = self
                    .lists
                    .last_mut()
                    .and_then(Option::as_mut)
                    .map(|next| std::mem::replace(next, next.saturating_add(1)));
                self.sheet.indent(span(
                    number.map_or("• ".to_owned(), |number| format!("{number}. ")),
                    self.theme.faint,
                ));
            }
            Tag::TableHead | Tag::TableRow => self.table.push(Vec::new()),
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                self.link = Some(dest_url.into_string())
            }
            _ => {}
        }
    }

    fn close(&mut self, tag: TagEnd) {
        self.styles.pop();
        match tag {
            TagEnd::Paragraph | TagEnd::Heading(_) | TagEnd::HtmlBlock => self.flush(),
            TagEnd::BlockQuote(_) => self.sheet.outdent(),
            TagEnd::Item => {
                self.flush();
                return self.sheet.outdent();
            }
            TagEnd::List(_) => {
                self.lists.pop();
                self.needs_gap |= self.lists.is_empty();
                return;
            }
            TagEnd::CodeBlock => {
                let (language, code) = self.code.take().unwrap_or_default();
                self.sheet.indent(plain("  "));
                if language == "diff" && code.contains("\n@@ -") {
                    diff::render(self.sheet, &code, true, self.theme);
                } else {
                    self.sheet.write(
                        code::highlight(
                            code.strip_suffix('\n').unwrap_or(&code),
                            &language,
                            self.theme,
                        ),
                        Break::Anywhere,
                    );
                }
                self.sheet.outdent();
            }
            TagEnd::TableCell => {
                return self
                    .table
                    .last_mut()
                    .into_iter()
                    .for_each(|row| row.push(std::mem::take(&mut self.line)));
            }
            TagEnd::Table => self.write_table(),
            TagEnd::Link | TagEnd::Image => {
                // The address is always shown, so a link can't pass for another.
                let address = self
                    .link
                    .take()
                    .filter(|address| self.line.last().is_none_or(|text| text.content != *address));
                return self.line.extend(
                    address.map(|address| span(format!(" ({address})"), self.theme.faint)),
                );
            }
            _ => return,
        }
        self.needs_gap = true;
    }

    fn start_block(&mut self) {
        self.flush();
        if std::mem::take(&mut self.needs_gap) {
            self.sheet.blank();
        }
    }

    fn flush(&mut self) {
        if !self.line.is_empty() {
            self.sheet
                .write(std::mem::take(&mut self.line), Break::AtWords);
        }
    }

    fn write_table(&mut self) {
        let table = std::mem::take(&mut self.table);
        let columns = table.first().map_or(0, Vec::len);
        let room = self
            .sheet
            .room()
            .saturating_sub(columns.saturating_sub(1) * 3);
        let natural: Vec<usize> = (0..columns)
            .map(|column| {
                table
                    .iter()
                    .filter_map(|row| row.get(column))
                    .map(|cell| width(cell))
                    .max()
                    .unwrap_or(0)
                    .max(2)
            })
            .collect();
        let fits = |cap: &usize| natural.iter().map(|width| *width.min(cap)).sum::<usize>() <= room;
        let Some(cap) = (MIN_COLUMN_WIDTH..=room).rev().find(fits) else {
            return self.write_records(&table);
        };
        let widths: Vec<usize> = natural.iter().map(|width| cap.min(*width)).collect();
        for (index, row) in table.into_iter().enumerate() {
            let wrap = |(cell, width): (Spans, &usize)| {
                let mut sheet = Sheet::new(*width);
                sheet.write(cell, Break::AtWords);
                sheet.rows
            };
            let cells: Vec<_> = row.into_iter().zip(&widths).map(wrap).collect();
            for line in 0..cells.iter().map(Vec::len).max().unwrap_or(0) {
                let mut spans = Spans::new();
                for (cell, column_width) in cells.iter().zip(&widths) {
                    let mut piece = cell
                        .get(line)
                        .map(|row| row.spans.clone())
                        .unwrap_or_default();
                    piece
                        .last_mut()
                        .into_iter()
                        .for_each(|last| last.content = last.content.trim_end().to_owned().into());
                    let padding = plain(" ".repeat(column_width.saturating_sub(width(&piece))));
                    spans.extend(
                        piece
                            .into_iter()
                            .chain([padding, span(COLUMN_GAP, self.theme.faint)]),
                    );
                }
                spans.truncate(spans.len().saturating_sub(2));
                self.sheet.write(spans, Break::Anywhere);
            }
            if index == 0 {
                self.sheet.say(
                    widths
                        .iter()
                        .map(|width| "─".repeat(*width))
                        .collect::<Vec<_>>()
                        .join("─┼─"),
                    self.theme.faint,
                );
            }
        }
    }

    /// Where the columns don't fit, each row becomes a list of its cells.
    fn write_records(&mut self, table: &[Vec<Spans>]) {
        for (index, row) in table.iter().enumerate().skip(1) {
            if index > 1 {
                self.sheet.blank();
            }
            for (title, cell) in table[0].iter().zip(row) {
                self.sheet
                    .write([&title[..], &[plain(": ")], cell].concat(), Break::AtWords);
            }
        }
    }
}
