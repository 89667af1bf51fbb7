//! How each kind of entry looks.

use ratatui::style::{Modifier, Style};

use super::entries::Kind;
use crate::protocol::approval::{self, Card, Decider, Verdict};
use crate::protocol::diff::{Counts, parse};
use crate::protocol::event::Level;
use crate::protocol::model::{Message, PlanStep, StepStatus};
use crate::protocol::receipt::Receipt;
use crate::protocol::{AgentId, SessionId, text};
use crate::tui::text::{Break, Row, Sheet, diff, markdown, plain, span};
use crate::tui::theme::{BOLD, Theme};

const FOLDED_DIFF_ROWS: usize = 24;
const MIN_TITLE_CHARS: usize = 20;
const FOLDED_MESSAGE_ROWS: usize = 16;

/// Which end of a long stretch stays in view.
#[derive(Clone, Copy)]
pub enum Keep {
    First(usize),
    Last(usize),
}

pub struct Painter<'a> {
    pub sheet: Sheet,
    pub is_unfolded: bool,
    /// For the steps of a sub-agent that is folded: no output, and no diffs.
    pub is_terse: bool,
    pub theme: &'a Theme,
}

/// An entry, with those that stand under it.
pub struct Shown<'a> {
    pub kind: &'a Kind,
    pub members: Vec<Self>,
}

impl Shown<'_> {
    pub(super) fn render(
        &self,
        agent: Option<AgentId>,
        width: usize,
        is_unfolded: bool,
        theme: &Theme,
    ) -> Vec<Row> {
        let mut sheet = Sheet::new(width);
        sheet.blank();
        if agent.is_some() {
            sheet.rule(span("  ┊ ", theme.keyword));
        }
        let mut painter = Painter {
            sheet,
            is_unfolded,
            is_terse: false,
            theme,
        };
        painter.group(self);

        // An entry that shows nothing has no blank row above it either.
        let rows = painter.sheet.rows;
        if rows.len() == 1 { Vec::new() } else { rows }
    }
}

impl Painter<'_> {
    pub fn entry(&mut self, kind: &Kind) {
        let depth = self.sheet.depth();
        match kind {
            Kind::Nothing => {}
            Kind::Reasoning(text) | Kind::Answer(text) if text.trim().is_empty() => {}
            Kind::Person(message) => self.message(message),
            Kind::Reasoning(text) => self.reasoning(text),
            Kind::Answer(text) => {
                self.sheet.indent(plain("  "));
                markdown::render(&mut self.sheet, text, self.theme);
            }
            Kind::Activity(activity) => self.activity(activity),
            Kind::Receipt(numbered) => {
                self.sheet.indent(plain("  "));
                self.receipt(&numbered.receipt, numbered.session);
            }
            Kind::Change { path, diff } => self.change(path, diff),
            Kind::Answered(card, verdict) => self.answered(card, verdict),
            Kind::Plan(steps) => self.plan(steps),
            Kind::Notice(level, text) => self.notice(*level, text),
        }
        self.sheet.outdent_to(depth);
    }

    fn message(&mut self, message: &Message) {
        self.sheet.ground = self.theme.own;
        self.sheet.indent(span("› ", self.theme.accent.patch(BOLD)));
        self.folded(Keep::First(FOLDED_MESSAGE_ROWS), |sheet| {
            sheet.say(&message.text, Style::new());
        });
        if !message.images.is_empty() {
            let images = text::count(message.images.len(), "image");
            self.sheet.say(format!("with {images}"), self.theme.faint);
        }
    }

    fn reasoning(&mut self, text: &str) {
        let faint = self.theme.faint;
        let shown = if self.is_unfolded {
            self.sheet.indent(span("▾ ", faint));
            text.trim().to_owned()
        } else {
            self.sheet.indent(span("▸ ", faint));
            let latest = format!("Thinking: {}", text::last_lines(text, 1));
            text::one_line(&latest, self.sheet.room())
        };
        self.sheet.say(shown, faint.add_modifier(Modifier::ITALIC));
    }

    fn change(&mut self, path: &str, diff: &str) {
        let theme = self.theme;
        let verb = if diff.starts_with("--- /dev/null") {
            "Created "
        } else if diff.contains("\n+++ /dev/null\n") {
            "Deleted "
        } else {
            "Changed "
        };
        let mut heading = vec![span(verb, BOLD), plain(path), plain("  ")];
        heading.extend(diff::counts(Counts::of(&parse(diff)), theme));

        self.sheet.indent(span("✎ ", theme.good));
        self.sheet.write(heading, Break::AtWords);
        if !self.is_terse {
            self.folded(Keep::First(FOLDED_DIFF_ROWS), |sheet| {
                diff::render(sheet, diff, false, theme);
            });
        }
    }

    /// The plan stays, as it was when the person answered.
    fn settled_plan(&mut self, plan: &str, verdict: &Verdict) {
        let message = verdict.message.as_deref();
        let (plan, words) = match (verdict.answer.allows(), message) {
            (true, Some(edited)) => (edited, "✓ Accepted, with your edits".to_owned()),
            (true, None) => (plan, "✓ Accepted".to_owned()),
            (false, Some(why)) => (plan, format!("✗ Sent back: {why}")),
            (false, None) => (plan, "✗ Not accepted".to_owned()),
        };
        markdown::render(&mut self.sheet, plan, self.theme);
        let style = if verdict.answer.allows() {
            self.theme.good
        } else {
            self.theme.warning
        };
        self.sheet.say(words, style);
    }

    fn answered(&mut self, card: &Card, verdict: &Verdict) {
        match (card.question.kind, &verdict.message) {
            (approval::Kind::Plan, _) => return self.settled_plan(&card.question.subject, verdict),
            (approval::Kind::Question, answer) => {
                self.sheet.say(&card.question.subject, Style::new());
                return match answer {
                    Some(answer) => self.message(&answer.clone().into()),
                    None => self.sheet.say("Not answered", self.theme.faint),
                };
            }
            _ => {}
        }
        // The call's own error, or the receipt, tells of it.
        if !self.is_unfolded && verdict.by == Decider::Withdrawn {
            return;
        }

        let (mark, style) = if verdict.answer.allows() {
            ("✓ ", self.theme.good)
        } else {
            ("✗ ", self.theme.warning)
        };
        let answer = span(verdict.to_string(), style);
        self.sheet.indent(span(mark, style));
        let mut title = card.question.title.clone();
        if !self.is_unfolded && verdict.message.is_none() {
            title = text::one_line(
                &title,
                self.sheet
                    .room()
                    .saturating_sub(answer.width() + 1)
                    .max(MIN_TITLE_CHARS),
            );
        }
        let title = span(format!("{title} "), self.theme.faint);
        self.sheet.write(vec![title, answer], Break::AtWords);
    }

    fn plan(&mut self, steps: &[PlanStep]) {
        self.sheet.indent(span("≡ ", self.theme.accent));
        self.sheet.say("Plan", BOLD);
        for step in steps {
            let (mark, style) = match step.status {
                StepStatus::Completed => ("✓ ", self.theme.faint),
                StepStatus::InProgress => ("▸ ", self.theme.accent),
                StepStatus::Pending => ("○ ", Style::new()),
            };
            self.sheet.indent(span(mark, style));
            self.sheet.say(&step.step, style);
            self.sheet.outdent();
        }
    }

    fn notice(&mut self, level: Level, text: &str) {
        let (mark, style) = match level {
            Level::Info => ("· ", self.theme.faint),
            Level::Warning => ("! ", self.theme.warning),
            Level::Error => ("✗ ", self.theme.bad),
        };
        self.sheet.indent(span(mark, style));
        self.sheet.say(text, style);
    }

    pub fn receipt(&mut self, receipt: &Receipt, session: Option<SessionId>) {
        // The settled card tells of a yes.
        if !receipt.is_denial() && !self.is_unfolded {
            return;
        }
        let theme = self.theme;
        let style = if receipt.is_denial() {
            theme.warning
        } else {
            theme.good
        };
        let (action, details) = receipt.headline();
        let mut headline = vec![span(action, style.patch(BOLD)), plain(details)];
        if let Some(id) = session {
            headline.push(span(format!(" · session {id}"), theme.faint));
        }

        self.sheet.rule(span("▌ ", style));
        self.sheet.write(headline, Break::AtWords);
        for line in receipt.lines().iter().skip(1) {
            self.sheet.say(line, theme.faint);
        }
        self.sheet.outdent();
    }

    /// Unless the entry is unfolded, cuts what `write` adds down to the rows that `keep` names.
    pub fn folded(&mut self, keep: Keep, write: impl FnOnce(&mut Sheet)) {
        let start = self.sheet.rows.len();
        write(&mut self.sheet);
        self.fold_from(start, keep);
    }

    pub fn fold_from(&mut self, start: usize, keep: Keep) {
        let end = self.sheet.rows.len();

        let (Keep::First(kept) | Keep::Last(kept)) = keep;
        if self.is_unfolded || end - start <= kept + 1 {
            return;
        }
        let hidden = match keep {
            Keep::First(_) => start + kept..end,
            Keep::Last(_) => start..end - kept,
        };
        let style = self.theme.faint.add_modifier(Modifier::ITALIC);
        self.sheet
            .say(format!("… {} more rows", hidden.len()), style);
        let remark = self.sheet.rows.split_off(end);
        self.sheet.rows.splice(hidden, remark);
    }
}
