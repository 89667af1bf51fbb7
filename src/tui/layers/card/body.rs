//! What a card asks, as rows.

use ratatui::style::Style;

use crate::protocol::approval::{Kind, Question};
use crate::tui::text::{Break, Row, Sheet, code, diff, markdown, plain, span};
use crate::tui::theme::{BOLD, Theme};
use crate::tui::view::Context;

pub fn rows(question: &Question, width: usize, cx: &Context) -> Vec<Row> {
    let theme = &cx.window.theme;
    let mut sheet = Sheet::new(width);
    sheet.say(&question.title, BOLD);
    write_subject(&mut sheet, question, theme);

    if cx
        .chat
        .overview()
        .is_none_or(|overview| question.cwd != overview.workspace.folder())
    {
        sheet.say(
            format!("in {}", cx.window.short_path(&question.cwd)),
            theme.faint,
        );
    }
    for line in question.change.iter().flat_map(|change| change.lines()) {
        let style = if line.starts_with('-') {
            theme.bad
        } else {
            theme.good
        };
        sheet.write(vec![span(line, style)], Break::Anywhere);
    }
    if let Some(reason) = &question.reason {
        // The model's own words must not pass for perch's.
        let label = if question.kind == Kind::Escalation {
            "Its reason: "
        } else {
            ""
        };
        sheet.write(
            vec![span(label, theme.faint), plain(reason)],
            Break::AtWords,
        );
    }
    for warning in &question.warnings {
        sheet.indent(span("! ", theme.warning));
        sheet.say(warning, theme.warning);
        sheet.outdent();
    }
    sheet.rows
}

fn write_subject(sheet: &mut Sheet, question: &Question, theme: &Theme) {
    let subject = &question.subject;
    match question.kind {
        Kind::Edit | Kind::Undo | Kind::Apply => diff::render(sheet, subject, true, theme),
        // A file tool's hold shows its change.
        Kind::Hold if question.session.is_none() => diff::render(sheet, subject, true, theme),
        Kind::Tool => sheet.write(code::highlight(subject, "json", theme), Break::Anywhere),
        Kind::Trust => {
            sheet.write(
                code::highlight(subject.trim_end(), "toml", theme),
                Break::Anywhere,
            );
        }
        Kind::Question | Kind::Plan => markdown::render(sheet, subject, theme),
        Kind::NoSandbox | Kind::Copy => sheet.say(subject, Style::new()),
        Kind::Input => {
            let marked = subject.replace('\n', "⏎\n");
            sheet.write(vec![plain(marked.trim_end_matches('\n'))], Break::Anywhere);
        }
        Kind::Command | Kind::Escalation | Kind::Hold | Kind::Rerun => {
            sheet.indent(span("$ ", theme.accent));
            sheet.write(code::highlight(subject, "sh", theme), Break::Code);
            sheet.outdent();
        }
    }
}
