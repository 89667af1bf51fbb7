//! How entries that stand together look: a run of looking, and a sub-agent with its steps.

use super::activity::{Activity, Body};
use super::entries::Kind;
use super::look::Look;
use super::render::{Keep, Painter, Shown};
use super::render_activity::mark;
use crate::protocol::text::{count, one_line};
use crate::tui::text::{Break, markdown, span};
use crate::tui::theme::BOLD;

const FOLDED_STEP_ROWS: usize = 6;
const FOLDED_ANSWER_ROWS: usize = 12;

impl Painter<'_> {
    pub fn group(&mut self, shown: &Shown) {
        let depth = self.sheet.depth();
        match shown.kind {
            Kind::Activity(call) if call.has_sub_agent => self.sub_agent(call, &shown.members),
            kind if shown.members.is_empty() => self.entry(kind),
            first => {
                let rest = shown.members.iter().map(|member| member.kind);
                self.run(&Vec::from_iter([first].into_iter().chain(rest)));
            }
        }
        self.sheet.outdent_to(depth);
    }

    fn sub_agent(&mut self, call: &Activity, steps: &[Shown]) {
        let theme = self.theme;
        self.sheet.indent(mark(call, theme));
        self.heading(call);

        self.sheet.rule(span("┊ ", theme.keyword));
        let start = self.sheet.rows.len();
        self.is_terse = !self.is_unfolded;
        steps.iter().for_each(|step| self.group(step));
        self.is_terse = false;
        self.fold_from(start, Keep::Last(FOLDED_STEP_ROWS));
        self.sheet.outdent();

        self.folded(Keep::First(FOLDED_ANSWER_ROWS), |sheet| {
            match (&call.error, &call.body) {
                (Some(error), _) => sheet.say(error, theme.bad),
                (None, Body::Folded(answer)) => markdown::render(sheet, answer, theme),
                (None, _) => {}
            }
        });
    }

    fn run(&mut self, all: &[&Kind]) {
        if self.is_unfolded {
            return all.iter().for_each(|kind| self.entry(kind));
        }
        let calls = all.iter().filter_map(|kind| match kind {
            Kind::Activity(call) => Some((*kind, &**call)),
            _ => None,
        });
        let (notable, plain): (Vec<_>, Vec<_>) = calls.partition(|(_, call)| call.is_notable());
        if !plain.is_empty() {
            self.summary(&Vec::from_iter(plain.into_iter().map(|(_, call)| call)));
        }
        notable.into_iter().for_each(|(kind, _)| self.entry(kind));
    }

    fn summary(&mut self, calls: &[&Activity]) {
        let theme = self.theme;
        self.sheet.indent(if calls.iter().any(|call| call.is_open) {
            span("● ", theme.accent)
        } else {
            span("✓ ", theme.good)
        });

        let (mut files, mut searches, mut surveys) = (Vec::new(), 0, 0);
        for look in calls.iter().filter_map(|call| call.look()) {
            match look {
                Look::Read(file) if files.contains(&file.as_str()) => {}
                Look::Read(file) => files.push(file.as_str()),
                Look::Search => searches += 1,
                Look::Survey => surveys += 1,
            }
        }
        let parts = [
            (files.len(), format!("read {}", count(files.len(), "file"))),
            (searches, format!("searched {}", times(searches))),
            (surveys, format!("looked around {}", times(surveys))),
        ];
        let parts = parts.into_iter().filter(|(number, _)| *number > 0);
        let done = Vec::from_iter(parts.map(|(_, words)| words)).join(", ");
        let done = one_line(
            &crate::protocol::text::capitalized(&done),
            self.sheet.room(),
        );

        let mut line = vec![span(&done, BOLD)];
        let room = self.sheet.room().saturating_sub(line[0].width() + 2);
        if !files.is_empty() && room > 0 {
            let names = files.iter().filter_map(|file| file.rsplit('/').next());
            let names = one_line(&Vec::from_iter(names).join(", "), room);
            line.push(span(format!("  {names}"), theme.faint));
        }
        self.sheet.write(line, Break::Anywhere);
        self.sheet.outdent();
    }
}

fn times(number: usize) -> String {
    match number {
        1 => "once".to_owned(),
        2 => "twice".to_owned(),
        _ => format!("{number} times"),
    }
}
