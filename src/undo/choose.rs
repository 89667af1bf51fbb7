//! Which takes an undo, a redo or a rewind means.

use anyhow::{Context, Result};

use super::history::{Gap, History, Take};
use crate::protocol::changes::{Actor, Among, Author, Order, Reversal, Selection, Turn};
use crate::protocol::text;
use crate::record::KEPT;
use crate::record::change::{self, Change};

const MAX_COMMAND_CHARS: usize = 40;

pub fn order(history: &History, among: &Among, reversal: Reversal) -> Result<Order> {
    let takes = history.takes.iter();
    let (reversals, work): (Vec<&Take>, Vec<&Take>) = takes
        .filter(|take| among.has(&take.author))
        .partition(|take| take.order.is_some());
    if let Some(order) = cut_short(&reversals, &reversal) {
        return Ok(order);
    }

    let (chosen, subject) = match &reversal {
        Reversal::Undo(selection) => to_undo(history, &work, selection).with_context(|| {
            let (what, days) = (described(selection), KEPT.as_secs() / (24 * 3600));
            format!("the record has no change{what} left to take back; it goes back {days} days")
        })?,
        Reversal::Redo => to_redo(history, &reversals).context("there is no undo to take back")?,
        Reversal::Rewind { turn, since_ms } => to_rewind(&work, *turn, *since_ms),
    };

    let conversation = match among {
        Among::Conversation { id, .. } => Some(id.clone()),
        Among::Folder => chosen.last().and_then(|it| it.author.conversation.clone()),
    };
    Ok(Order {
        reversal,
        takes: chosen.iter().map(|take| take.id.clone()).collect(),
        conversation,
        subject,
        overwrite: Vec::new(),
    })
}

/// The order that was left unfinished, if `asked` is that or names nothing in particular.
fn cut_short(reversals: &[&Take], asked: &Reversal) -> Option<Order> {
    let last = reversals.last()?;
    let mut order = last.order.clone()?;
    let is_plain = *asked == Reversal::Undo(Selection::default());
    let fits = *asked == order.reversal || is_plain && order.reversal != Reversal::Redo;
    order.takes.push(last.id.clone());
    (fits && !last.is_finished).then_some(order)
}

fn to_undo<'a>(
    history: &History,
    work: &[&'a Take],
    selection: &Selection,
) -> Option<(Vec<&'a Take>, String)> {
    let paths = history.resolve(&selection.paths);
    let is_plain = *selection == Selection::default();
    let mut left = work.to_vec();
    left.retain(|take| selection.admits(&take.author) && !(is_plain && take.is_passed));
    // The person's own commands are theirs to keep, unless nothing else can be meant.
    left.sort_by_key(|take| take.author.actor == Actor::Agent);

    while let Some(last) = left.last().copied() {
        let belongs = |take: &mut &Take| {
            selection.session.is_some() || take.id == last.id || go_together(take, last)
        };
        let mut group: Vec<&Take> = left.extract_if(.., belongs).collect();
        group.sort_by_key(|take| &take.id);

        let net = change::net(group.iter().flat_map(|take| take.standing(&paths)));
        let has_gap = |take: &&Take| take.gap.as_ref().is_some_and(Gap::hides_changes);
        // Whoever wants `node_modules` back must hear that it is gone, and not lose an earlier turn.
        let is_meant = |change: &Change| change.matters() || change.clears_rebuilt();
        if net.iter().any(is_meant) || paths.is_empty() && group.iter().any(has_gap) {
            return Some((group, subject(&last.author, selection)));
        }
    }
    None
}

fn go_together(one: &Take, other: &Take) -> bool {
    let (one, other) = (&one.author, &other.author);
    let is_one_turn = one.conversation == other.conversation && one.turn == other.turn;
    let is_one_actor = match one.actor {
        Actor::Agent => other.actor == Actor::Agent,
        Actor::Person => other.actor == Actor::Person && one.session == other.session,
    };
    one.turn.is_some() && is_one_turn && is_one_actor
}

fn to_redo<'a>(history: &'a History, reversals: &[&'a Take]) -> Option<(Vec<&'a Take>, String)> {
    let (undo, order) = reversals.iter().rev().find_map(|take| {
        let order = take.order.as_ref()?;
        let has_done_something = !take.changes.is_empty() || order.takes.len() > 1;
        (order.reversal != Reversal::Redo && !take.is_passed && has_done_something)
            .then_some((*take, order))
    })?;
    let earlier = order.takes.iter().filter_map(|id| history.take(id));
    let attempts = earlier.filter(|take| take.order.is_some());
    Some((attempts.chain([undo]).collect(), order.subject.clone()))
}

fn to_rewind<'a>(work: &[&'a Take], turn: Turn, since_ms: u64) -> (Vec<&'a Take>, String) {
    let is_later = |take: &&Take| match take.author.turn {
        Some(own) => own >= turn,
        None => take.id.started_ms() >= since_ms,
    };
    let later = work.iter().copied().filter(is_later);
    let chosen = later.filter(|take| {
        let stands = take.standing(&[]).iter().any(Change::matters);
        take.author.actor == Actor::Agent && (stands || take.gap.is_some() && !take.is_passed)
    });
    (chosen.collect(), format!("turn {turn} and later"))
}

fn subject(author: &Author, selection: &Selection) -> String {
    let command = author.command.as_deref().unwrap_or_default();
    let command = text::one_line(command, MAX_COMMAND_CHARS);
    let is_whole_turn = selection.session.is_none() && author.actor == Actor::Agent;
    match (author.turn, author.session) {
        (Some(turn), _) if is_whole_turn => format!("turn {turn}"),
        (_, Some(session)) => format!("session {session} ({command})"),
        _ if command.is_empty() => "the last turn".to_owned(),
        _ => format!("`{command}`"),
    }
}

fn described(selection: &Selection) -> String {
    let paths = selection.paths.iter();
    let paths = paths.map(|path| format!(" to {}", path.display()));
    let session = selection.session.map(|id| format!(" by session {id}"));
    let turn = selection.turn.map(|turn| format!(" in turn {turn}"));
    paths.chain(session).chain(turn).collect()
}
