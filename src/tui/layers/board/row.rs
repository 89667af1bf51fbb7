//! One conversation in the board's list.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;

use crate::client::roll::{Entry, Health, State};
use crate::protocol::diff::Counts;
use crate::protocol::text::{count, dollars, one_line};
use crate::tui::text::{self, Spans, diff, plain, span};
use crate::tui::theme::{BOLD, Theme};
use crate::tui::window::Window;

pub const LINES: usize = 2;
/// Facts give way rather than leave the title less.
const LEAST_TITLE_COLUMNS: usize = 14;
const MAX_PORTS: usize = 2;

/// A mark, a word and their style.
pub fn looks(state: State, theme: &Theme) -> (char, &'static str, Style) {
    match state {
        State::NeedsYou => ('!', "needs you", theme.warning.patch(BOLD)),
        State::Stuck => ('?', "stuck", theme.bad),
        State::Dead => ('✗', "host died", theme.bad),
        State::Working => ('●', "working", theme.accent),
        State::Unread => ('✓', "unread", theme.good.patch(BOLD)),
        State::Read => ('·', "done", theme.faint),
    }
}

pub fn title(entry: &Entry) -> &str {
    match entry.standing.title.as_str() {
        "" => "New conversation",
        title => title,
    }
}

pub fn draw(
    buffer: &mut Buffer,
    lines: [Rect; LINES],
    entry: &Entry,
    is_selected: bool,
    window: &Window,
) {
    let theme = &window.theme;
    let [first, second] = lines;
    if is_selected {
        buffer.set_style(first, theme.own);
        buffer.set_style(second, theme.own);
    }

    let (mark, word, style) = looks(entry.state(), theme);
    let pointer = if is_selected { "❯ " } else { "  " };
    let state = [
        span(pointer, theme.accent.patch(BOLD)),
        span(format!("{mark} {word:<10}"), style),
    ];
    let rest = text::draw(buffer, first, &state);

    let mut shown = Spans::new();
    for fact in facts(entry, theme) {
        let with_it = [shown.clone(), vec![plain("  ")], fact].concat();
        if text::width(&with_it) + LEAST_TITLE_COLUMNS <= rest.width.into() {
            shown = with_it;
        }
    }
    text::draw_right(buffer, rest, &shown);
    let width = rest.width.saturating_sub(text::width(&shown) as u16);
    let style = if is_selected { BOLD } else { Style::new() };
    text::draw(
        buffer,
        Rect { width, ..rest },
        &[span(one_line(title(entry), width.into()), style)],
    );

    let place = place(entry, usize::from(second.width) / 2, window);
    let rest = text::draw(
        buffer,
        second,
        &[span(format!("    {place}  "), theme.faint)],
    );
    let (doing, style) = doing(entry, theme);
    text::draw(
        buffer,
        rest,
        &[span(one_line(&doing, rest.width.into()), style)],
    );
}

fn facts(entry: &Entry, theme: &Theme) -> Vec<Spans> {
    let standing = &entry.standing;
    let mut facts = Vec::from_iter(entry.is_applied.then(|| vec![span("applied", theme.good)]));
    if standing.lines != Counts::default() {
        facts.push(diff::counts(standing.lines, theme));
    }
    if standing.cost_usd > 0.0 {
        facts.push(vec![span(dollars(standing.cost_usd), theme.faint)]);
    }
    if !standing.sessions.is_empty() {
        facts.push(vec![span(
            count(standing.sessions.len(), "session"),
            theme.faint,
        )]);
    }
    let ports = standing.sessions.iter().flat_map(|session| &session.ports);
    facts.extend(
        ports
            .take(MAX_PORTS)
            .map(|port| vec![span(port.label(), theme.accent)]),
    );
    facts
}

/// The folder and the branch. A long path gives way to its last name.
fn place(entry: &Entry, room: usize, window: &Window) -> String {
    let branch = entry
        .standing
        .branch
        .as_ref()
        .map(|branch| format!(" ({branch})"));
    let branch = branch.unwrap_or_default();
    let whole = window.short_path(&entry.project.label()) + &branch;
    if whole.chars().count() <= room {
        return one_line(&whole, room);
    }
    let name = entry.project.folder().file_name().unwrap_or_default();
    one_line(&format!("{}{branch}", name.display()), room)
}

fn doing(entry: &Entry, theme: &Theme) -> (String, Style) {
    let standing = &entry.standing;
    let (words, style) = match entry.state() {
        State::NeedsYou => return (standing.need().unwrap_or_default(), theme.warning),
        State::Stuck => ("Its host does not answer.", theme.bad),
        State::Dead => ("Its host has died. Opening it starts a new one.", theme.bad),
        _ if entry.host == Health::OfEarlierRelease => {
            ("Its host is of an earlier release.", theme.faint)
        }
        _ if standing.has_failed => (&*standing.doing, theme.bad),
        _ => (&*standing.doing, Style::new()),
    };
    (words.to_owned(), style)
}
