//! The wording of the cards that the person's own `/undo` and `/apply` put up.

use std::path::Path;

use super::{Draft, Subject};
use crate::protocol::approval::{Kind, Question};
use crate::protocol::changes::Plan;

pub fn undo(plan: &Plan, cwd: &Path) -> Question {
    let subject = Subject::outside_session(plan.shown(), cwd);
    Draft::new(Kind::Undo, &plan.order.question(), subject)
        .warnings(&plan.warnings)
        .once("make these changes")
        .or_no("leave the files as they are")
}

pub fn overlap(plan: &Plan, cwd: &Path) -> Question {
    let subject = Subject::outside_session(&plan.shown_if_overwritten, cwd);
    Draft::new(Kind::Undo, Plan::OVERLAP_QUESTION, subject)
        .once("make these changes too")
        .or_no("leave these as they are, and do the rest")
}

pub fn apply(title: &str, diff: &str, warnings: Vec<String>, cwd: &Path) -> Question {
    Draft::new(Kind::Apply, title, Subject::outside_session(diff, cwd))
        .warnings(warnings)
        .once("make these changes there")
        .or_no("leave it as it is")
}

pub fn hand_back(checkout: &str, conflicts: &str, cwd: &Path) -> Question {
    let title = format!("This work conflicts with {checkout}. Hand it back to the agent?");
    Draft::new(
        Kind::Apply,
        &title,
        Subject::outside_session(conflicts, cwd),
    )
    .reason("Your checkout stays as it is. A yes merges it into the worktree.".to_owned())
    .once("have the agent resolve it")
    .or_no("change nothing")
}
