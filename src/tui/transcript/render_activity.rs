//! How a call or a command looks: a mark, its heading, a few facts, and its body.

use ratatui::text::Span;

use super::activity::{Activity, Body, Source};
use super::render::{Keep, Painter};
use crate::protocol::session::State;
use crate::protocol::text;
use crate::tui::text::{Break, code, plain, span, width};
use crate::tui::theme::{BOLD, Theme};

const FOLDED_OUTPUT_ROWS: usize = 6;
const FOLDED_COMMAND_ROWS: usize = 8;
/// The person ran their own command to see its output.
const FOLDED_OWN_OUTPUT_ROWS: usize = 24;

impl Painter<'_> {
    pub fn activity(&mut self, activity: &Activity) {
        if matches!(activity.body, Body::Recorded) {
            return;
        }
        let theme = self.theme;
        self.sheet.indent(mark(activity, theme));
        self.heading(activity);
        self.body(activity);
        if let Some(changed) = activity.report.as_ref().and_then(|it| it.changed.as_ref()) {
            self.sheet.say(changed, theme.faint);
        }

        for receipt in activity.receipts.values() {
            self.receipt(receipt, None);
        }
        if let Some(error) = &activity.error {
            self.folded(Keep::First(FOLDED_OUTPUT_ROWS), |sheet| {
                sheet.say(error, theme.bad);
            });
        }
    }

    pub fn heading(&mut self, activity: &Activity) {
        let theme = self.theme;
        let subject = &activity.heading.subject;
        let mut heading = if activity.is_command() {
            let prompt = match activity.source {
                Source::Person => "! ",
                Source::Call | Source::SecondAttempt => "$ ",
            };
            self.sheet.indent(span(prompt, theme.accent.patch(BOLD)));
            code::highlight(subject.trim_end(), "sh", theme)
        } else {
            self.sheet.indent(plain(""));
            let verb = format!("{} ", activity.heading.verb);
            vec![span(verb, BOLD), plain(subject)]
        };

        let facts = span(facts(activity).join(" · "), theme.faint);
        let is_one_line = !subject.trim_end().contains('\n');
        let fits = is_one_line && width(&heading) + 2 + facts.width() <= self.sheet.room();
        if fits {
            heading.extend([plain("  "), facts.clone()]);
        }
        let breaking = if activity.is_command() {
            Break::Code
        } else {
            Break::AtWords
        };
        self.folded(Keep::First(FOLDED_COMMAND_ROWS), |sheet| {
            sheet.write(heading, breaking);
        });
        if !fits && facts.width() > 0 {
            self.sheet.write(vec![facts], Break::AtWords);
        }
        self.sheet.outdent();
    }

    fn body(&mut self, activity: &Activity) {
        let text = activity.body.text().trim_end().trim_start_matches('\n');
        let rows = match activity.source {
            Source::Person => FOLDED_OWN_OUTPUT_ROWS,
            Source::Call | Source::SecondAttempt => FOLDED_OUTPUT_ROWS,
        };
        let (keep, shown) = match activity.body {
            _ if text.is_empty() || self.is_terse => return,
            Body::Folded(_) if !self.is_unfolded => return,
            Body::Screen(_) => (Keep::First(rows), squeezed(text)),
            Body::Summary(_) => (Keep::First(rows), text.to_owned()),
            _ => (Keep::Last(rows), text.to_owned()),
        };

        let faint = self.theme.faint;
        self.sheet.rule(span("│ ", faint));
        self.folded(keep, |sheet| {
            sheet.write(vec![span(shown, faint)], Break::Anywhere);
        });
        self.sheet.outdent();
    }
}

pub fn mark(activity: &Activity, theme: &Theme) -> Span<'static> {
    // It waits for the call before it, or for a card.
    let is_waiting = activity.is_open && activity.is_command() && activity.session.is_none();
    if activity.has_failed() {
        span("✗ ", theme.bad)
    } else if is_waiting {
        span("○ ", theme.faint)
    } else if activity.is_open || activity.is_running() {
        span("● ", theme.accent)
    } else {
        span("✓ ", theme.good)
    }
}

fn facts(activity: &Activity) -> Vec<String> {
    let is_command = activity.is_command();
    let mut facts = Vec::new();
    if activity.source == Source::SecondAttempt {
        facts.push("second attempt".to_owned());
    }
    if activity.is_unsandboxed {
        facts.push("no sandbox".to_owned());
    }
    if let Some(report) = &activity.report {
        // A command's mark already says that it went well.
        let went_well = report.exit.is_some() && !report.timed_out && !activity.has_failed();
        let is_implied = is_command && went_well && report.state != State::Killed;
        facts.extend(activity.ending().filter(|_| !is_implied));
        if is_command && report.exit.is_some() {
            facts.push(text::duration(report.run_ms));
        }
    }
    match activity.session {
        Some(id) if is_command && activity.is_running() => {
            facts.push(format!("running as session {id}"));
        }
        Some(id) => facts.push(format!("session {id}")),
        None => {}
    }
    facts
}

/// A screen's empty rows and wide gaps would crowd out what it shows.
fn squeezed(screen: &str) -> String {
    const WIDE_GAP: &str = "                ";
    let mut rows = Vec::new();
    for row in screen.lines().filter(|row| !["", "~"].contains(row)) {
        let parts = row.split(WIDE_GAP).filter(|part| !part.trim().is_empty());
        rows.push(parts.collect::<Vec<_>>().join("  "));
    }
    rows.join("\n")
}
