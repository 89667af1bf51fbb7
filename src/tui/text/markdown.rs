//! Markdown, laid out for a terminal.

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};
use ratatui::style::{Modifier, Style};

use super::{Break, Sheet, Spans, code, diff, plain, span, table};
use crate::tui::theme::{BOLD, Theme};

const MAX_RULE_COLUMNS: usize = 40;

struct Writer<'a> {
    sheet: &'a mut Sheet,
    theme: &'a Theme,
    line: Spans,
    styles: Vec<Style>,
    /// The next number of each open list, if it has numbers.
    lists: Vec<Option<u64>>,
    code: Option<CodeBlock>,
    link: Option<String>,
    table: Vec<Vec<Spans>>,
    needs_gap: bool,
}

#[derive(Default)]
struct CodeBlock {
    language: String,
    text: String,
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
    for event in parser(source) {
        writer.take(event);
    }
    writer.flush();
}

/// The exact text of each code block.
pub fn code_blocks(source: &str) -> Vec<String> {
    let mut blocks = Vec::new();
    let mut open = None;
    for event in parser(source) {
        match (event, &mut open) {
            (Event::Start(Tag::CodeBlock(_)), _) => open = Some(String::new()),
            (Event::Text(text), Some(block)) => *block += &text,
            (Event::End(TagEnd::CodeBlock), Some(block)) => {
                blocks.push(block.strip_suffix('\n').unwrap_or(block).to_owned());
                open = None;
            }
            _ => {}
        }
    }
    blocks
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
                Some(block) => block.text += &text,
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
                self.sheet.say(
                    "─".repeat(self.sheet.room().min(MAX_RULE_COLUMNS)),
                    self.theme.faint,
                );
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
                let language = info.split([' ', ',']).next().unwrap_or_default();
                self.code.insert(CodeBlock::default()).language = language.to_owned();
            }
            Tag::CodeBlock(CodeBlockKind::Indented) => self.code = Some(Default::default()),
            Tag::List(first) => self.lists.push(first),
            Tag::Item => self.open_item(),
            Tag::TableHead | Tag::TableRow => self.table.push(Vec::new()),
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                self.link = Some(dest_url.into_string())
            }
            _ => {}
        }
    }

    fn open_item(&mut self) {
        let mut mark = "• ".to_owned();
        if let Some(Some(number)) = self.lists.last_mut() {
            mark = format!("{number}. ");
            *number = number.saturating_add(1);
        }
        self.sheet.indent(span(mark, self.theme.faint));
    }

    fn close(&mut self, tag: TagEnd) {
        self.styles.pop();
        match tag {
            TagEnd::Paragraph | TagEnd::Heading(_) | TagEnd::HtmlBlock => self.flush(),
            TagEnd::BlockQuote(_) => self.sheet.outdent(),
            TagEnd::CodeBlock => self.write_code(),
            TagEnd::Table => {
                table::render(self.sheet, &std::mem::take(&mut self.table), self.theme)
            }
            _ => return self.close_inner(tag),
        }
        self.needs_gap = true;
    }

    /// For what may end in the middle of a block.
    fn close_inner(&mut self, tag: TagEnd) {
        match tag {
            TagEnd::Item => {
                self.flush();
                self.sheet.outdent();
            }
            TagEnd::List(_) => {
                self.lists.pop();
                self.needs_gap |= self.lists.is_empty();
            }
            TagEnd::TableCell => {
                if let Some(row) = self.table.last_mut() {
                    row.push(std::mem::take(&mut self.line));
                }
            }
            // The address is always shown, so a link can't pass for another.
            TagEnd::Link | TagEnd::Image => {
                if let Some(address) = self.link.take()
                    && self.line.last().is_none_or(|text| text.content != address)
                {
                    self.line
                        .push(span(format!(" ({address})"), self.theme.faint));
                }
            }
            _ => {}
        }
    }

    fn write_code(&mut self) {
        let CodeBlock { language, text } = self.code.take().unwrap_or_default();
        self.sheet.indent(plain("  "));
        if language == "diff" && text.contains("\n@@ -") {
            diff::render(self.sheet, &text, true, self.theme);
        } else {
            let text = text.strip_suffix('\n').unwrap_or(&text);
            self.sheet
                .write(code::highlight(text, &language, self.theme), Break::Code);
        }
        self.sheet.outdent();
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
}
