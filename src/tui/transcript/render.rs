//! How each kind of entry looks.

use ratatui::style::{Modifier, Style};

use super::call::{Activity, Verb};
use super::{Entry, Kind};
use crate::protocol::approval::{Decider, Kind as CardKind};
use crate::protocol::event::Level;
use crate::protocol::model::StepStatus;
use crate::protocol::receipt::Receipt;
use crate::protocol::session::{Exit, State};
use crate::protocol::{SessionId, text};
use crate::tui::text::{Break, Row, Sheet, code, diff, markdown, plain, span};
use crate::tui::theme::{BOLD, Theme};

const FOLDED_OUTPUT_ROWS: usize = 6;
const FOLDED_COMMAND_ROWS: usize = 8;
const FOLDED_DIFF_ROWS: usize = 24;
const FOLDED_MESSAGE_ROWS: usize = 16;

/// Which end of a long stretch stays in view.
#[derive(Clone, Copy)]
enum Keep {
    First(usize),
    Last(usize),
}

struct Painter<'a> {
    sheet: Sheet,
    is_unfolded: bool,
    theme: &'a Theme,
}

impl Entry {
    pub(super) fn render(&self, width: usize, is_unfolded: bool, theme: &Theme) -> Vec<Row> {
        let mut painter = Painter {
            sheet: Sheet::new(width),
            is_unfolded,
            theme,
        };
        painter.sheet.blank();
        if self.agent.is_some() {
            painter.sheet.rule(span("  ┊ ", theme.keyword));
        }
        painter.entry(&self.kind);
        let rows = painter.sheet.rows;
        if rows.len() == 1 { Vec::new() } else { rows }
    }
}

impl Kind {
    /// What a search looks through.
    pub(super) fn texts(&self) -> Vec<String> {
        match self {
            Self::Nothing => Vec::new(),
            Self::Person(message) => vec![message.text.clone()],
            Self::Reasoning(text)
            | Self::Answer(text)
            | Self::Notice(_, text)
            | Self::Change { diff: text, .. } => vec![text.clone()],
            Self::Activity(activity) => {
                let own = [activity.subject.clone(), activity.output.clone()]
                    .into_iter()
                    .chain(activity.error.clone());
                own.chain(activity.receipts.values().flat_map(Receipt::lines))
                    .collect()
            }
            Self::Receipt(_, _, receipt) => receipt.lines(),
            Self::Settled(card, verdict) => vec![card.question.title.clone(), verdict.to_string()],
            Self::Plan(steps) => steps.iter().map(|step| step.step.clone()).collect(),
        }
    }
}

impl Painter<'_> {
    fn entry(&mut self, kind: &Kind) {
        let (sheet, theme) = (&mut self.sheet, self.theme);
        match kind {
            Kind::Reasoning(text) | Kind::Answer(text) if text.trim().is_empty() => {}
            Kind::Nothing => {}
            Kind::Person(message) => {
                sheet.ground = theme.own;
                sheet.indent(span("› ", theme.accent.patch(BOLD)));
                self.folded(Keep::First(FOLDED_MESSAGE_ROWS), |sheet| {
                    sheet.say(&message.text, Style::new())
                });
                if !message.images.is_empty() {
                    self.sheet.say(
                        format!("with {}", text::count(message.images.len(), "image")),
                        theme.faint,
                    );
                }
            }
            Kind::Reasoning(text) => {
                sheet.indent(span(
                    if self.is_unfolded { "▾ " } else { "▸ " },
                    theme.faint,
                ));
                let shown = if self.is_unfolded {
                    text.trim().to_owned()
                } else {
                    text::one_line(
                        &format!("Thinking: {}", text::last_lines(text, 1)),
                        sheet.room(),
                    )
                };
                sheet.say(shown, theme.faint.add_modifier(Modifier::ITALIC));
            }
            Kind::Answer(text) => {
                sheet.indent(plain("  "));
                markdown::render(sheet, text, theme);
            }
            Kind::Activity(activity) => self.activity(activity),
            Kind::Receipt(session, _, receipt) => {
                sheet.indent(plain("  "));
                self.receipt(receipt, *session);
            }
            Kind::Change { path, diff } => {
                let (added, removed) = diff::counts(diff);
                let verb = if diff.starts_with("--- /dev/null") {
                    "Created "
                } else if diff.contains("\n+++ /dev/null\n") {
                    "Deleted "
                } else {
                    "Changed "
                };
                sheet.indent(span("✎ ", theme.good));
                sheet.write(
                    vec![
                        span(verb, BOLD),
                        plain(path),
                        span(format!("  +{added}"), theme.good),
                        span(format!(" -{removed}"), theme.bad),
                    ],
                    Break::AtWords,
                );
                self.folded(Keep::First(FOLDED_DIFF_ROWS), |sheet| {
                    diff::render(sheet, diff, false, theme)
                });
            }
            // The call's own error, or the receipt, tells of these.
            Kind::Settled(_, verdict) if verdict.by == Decider::Withdrawn && !self.is_unfolded => {}
            Kind::Settled(card, verdict)
                if card.question.kind == CardKind::Hold
                    && verdict.by != Decider::Reviewer
                    && verdict.message.is_none()
                    && !self.is_unfolded => {}
            Kind::Settled(card, verdict) => {
                let (mark, style) = if verdict.answer.allows() {
                    ("✓ ", theme.good)
                } else {
                    ("✗ ", theme.warning)
                };
                sheet.indent(span(mark, style));
                sheet.write(
                    vec![
                        span(format!("{} ", card.question.title), theme.faint),
                        span(verdict.to_string(), style),
                    ],
                    Break::AtWords,
                );
            }
            Kind::Plan(steps) => {
                sheet.indent(span("≡ ", theme.accent));
                sheet.say("Plan", BOLD);
                for step in steps {
                    let (mark, style) = match step.status {
                        StepStatus::Completed => ("✓ ", theme.faint),
                        StepStatus::InProgress => ("▸ ", theme.accent),
                        StepStatus::Pending => ("○ ", Style::new()),
                    };
                    sheet.indent(span(mark, style));
                    sheet.say(&step.step, style);
                    sheet.outdent();
                }
            }
            Kind::Notice(level, text) => {
                let (mark, style) = match level {
                    Level::Info => ("· ", theme.faint),
                    Level::Warning => ("! ", theme.warning),
                    Level::Error => ("✗ ", theme.bad),
                };
                sheet.indent(span(mark, style));
                sheet.say(text, style);
            }
        }
    }

    fn activity(&mut self, activity: &Activity) {
        let (theme, report) = (self.theme, activity.report.as_ref());
        let is_running = report.map_or(activity.is_open, |report| {
            report.state == State::Running && activity.command().is_some()
        });
        let has_failed = activity.error.is_some()
            || report.is_some_and(|report| {
                report.state == State::Lost || report.exit.is_some_and(|exit| exit != Exit::Code(0))
            });
        let (mark, style) = if has_failed {
            ("✗ ", theme.bad)
        } else if activity.is_open && activity.verb == Verb::Run && activity.session.is_none() {
            // It waits for the call before it, or for a card.
            ("○ ", theme.faint)
        } else if is_running || activity.is_open {
            ("● ", theme.accent)
        } else {
            ("✓ ", theme.good)
        };
        let mut head = match &activity.verb {
            Verb::Quiet(_) if !activity.is_open && !has_failed => return,
            Verb::Run | Verb::RunAgain | Verb::RunByPerson => {
                code::highlight(activity.subject.trim_end(), "sh", theme)
            }
            Verb::Quiet(verb) | Verb::OnSession(verb) => {
                vec![span(format!("{verb} "), BOLD), plain(&activity.subject)]
            }
            Verb::Other(verb) => vec![span(format!("{verb} "), BOLD), plain(&activity.subject)],
        };
        self.sheet.indent(span(mark, style));
        let facts = [
            (activity.verb == Verb::RunAgain).then(|| "second attempt".to_owned()),
            activity.is_unsandboxed.then(|| "no sandbox".to_owned()),
            activity
                .ending()
                .filter(|ending| ending != "exit 0" || activity.command().is_none()),
            report
                .filter(|report| report.exit.is_some() && activity.command().is_some())
                .map(|report| text::duration(report.run_ms)),
            activity.session.map(|id| {
                format!(
                    "{} {id}",
                    if is_running && activity.command().is_some() {
                        "running as session"
                    } else {
                        "session"
                    }
                )
            }),
        ];
        let facts = span(
            facts.into_iter().flatten().collect::<Vec<_>>().join(" · "),
            theme.faint,
        );
        if activity.command().is_some() {
            self.sheet.indent(span(
                if activity.verb == Verb::RunByPerson {
                    "! "
                } else {
                    "$ "
                },
                theme.accent.patch(BOLD),
            ));
        } else {
            self.sheet.indent(plain(""));
        }
        let fits = !activity.subject.trim_end().contains('\n')
            && crate::tui::text::width(&head) + 2 + facts.width() <= self.sheet.room();
        head.extend(
            fits.then(|| [plain("  "), facts.clone()])
                .into_iter()
                .flatten(),
        );
        self.folded(Keep::First(FOLDED_COMMAND_ROWS), |sheet| {
            sheet.write(head, Break::Anywhere)
        });
        if !fits && facts.width() > 0 {
            self.sheet.write(vec![facts], Break::AtWords);
        }
        self.sheet.outdent();
        let output = activity.output.trim_end().trim_start_matches('\n');
        if !output.is_empty() && (self.is_unfolded || !matches!(activity.verb, Verb::Other(_))) {
            self.sheet.rule(span("│ ", theme.faint));
            let rows = if activity.verb == Verb::RunByPerson {
                FOLDED_DIFF_ROWS
            } else {
                FOLDED_OUTPUT_ROWS
            };
            let (keep, shown) = if activity.is_screen {
                (Keep::First(rows), squeezed(output))
            } else {
                (Keep::Last(rows), output.to_owned())
            };
            self.folded(keep, |sheet| {
                sheet.write(vec![span(shown, theme.faint)], Break::Anywhere)
            });
            self.sheet.outdent();
        }
        activity
            .receipts
            .values()
            .for_each(|receipt| self.receipt(receipt, None));
        if let Some(error) = &activity.error {
            self.folded(Keep::First(FOLDED_OUTPUT_ROWS), |sheet| {
                sheet.say(error, theme.bad)
            });
        }
    }

    fn receipt(&mut self, receipt: &Receipt, session: Option<SessionId>) {
        let style = if receipt.is_denial() {
            self.theme.warning
        } else {
            self.theme.good
        };
        self.sheet.rule(span("▌ ", style));
        let (action, details) = receipt.headline();
        let whose = session.map(|id| span(format!(" · session {id}"), self.theme.faint));
        let headline = [span(action, style.patch(BOLD)), plain(details)]
            .into_iter()
            .chain(whose);
        self.sheet.write(headline.collect(), Break::AtWords);
        receipt
            .lines()
            .iter()
            .skip(1)
            .for_each(|line| self.sheet.say(line, self.theme.faint));
        self.sheet.outdent();
    }

    fn folded(&mut self, keep: Keep, write: impl FnOnce(&mut Sheet)) {
        let start = self.sheet.rows.len();
        write(&mut self.sheet);
        let (end, Keep::First(kept) | Keep::Last(kept)) = (self.sheet.rows.len(), keep);
        if self.is_unfolded || end - start <= kept + 1 {
            return;
        }
        self.sheet.say(
            format!("… {} more rows", end - start - kept),
            self.theme.faint.add_modifier(Modifier::ITALIC),
        );
        let remark = self.sheet.rows.split_off(end);
        self.sheet.rows.splice(
            if let Keep::First(_) = keep {
                start + kept..end
            } else {
                start..end - kept
            },
            remark,
        );
    }
}

/// A screen's empty rows and wide gaps would crowd out what it shows.
fn squeezed(screen: &str) -> String {
    const WIDE_GAP: &str = "                ";
    let narrowed = |line: &str| {
        line.split(WIDE_GAP)
            .filter(|part| !part.trim().is_empty())
            .collect::<Vec<_>>()
            .join("  ")
    };
    screen
        .lines()
        .filter(|line| !["", "~"].contains(line))
        .map(narrowed)
        .collect::<Vec<_>>()
        .join("\n")
}
