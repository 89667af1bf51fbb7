//! What a worktree is called. The name is also that of a folder and of a branch.

use anyhow::{Result, ensure};

const MAX_CHARS: usize = 60;
const WORDS_OF_TASK: usize = 4;
const CHARS_OF_TASK: usize = 28;

#[derive(Debug, Clone, PartialEq)]
pub enum Naming {
    /// If the repository has a worktree of that name, it is the one.
    Given(String),
    /// A new one, named after this task.
    After(String),
}

impl Naming {
    /// The first that `is_free` accepts, unless one was given.
    pub(super) fn choose(&self, is_free: impl Fn(&str) -> Result<bool>) -> Result<String> {
        let stem = match self {
            Self::Given(name) => return check(name).map(|()| name.clone()),
            Self::After(task) => stem_for(task),
        };
        let mut name = stem.clone();
        for number in 2.. {
            if is_free(&name)? {
                break;
            }
            name = format!("{stem}-{number}");
        }
        Ok(name)
    }
}

fn check(name: &str) -> Result<()> {
    let is_plain = |c: char| c.is_alphanumeric() || "-_.".contains(c);
    ensure!(
        name.chars().all(is_plain)
            && name.starts_with(char::is_alphanumeric)
            && name.chars().count() <= MAX_CHARS
            && !(name.contains("..") || name.ends_with('.') || name.ends_with(".lock")),
        "{name:?} can't name a worktree; use up to {MAX_CHARS} letters, digits, - and _"
    );
    Ok(())
}

fn stem_for(task: &str) -> String {
    let words = task.split(|c: char| !c.is_alphanumeric());
    let words = words.filter(|word| !word.is_empty()).take(WORDS_OF_TASK);
    let joined = Vec::from_iter(words).join("-");
    let start = String::from_iter(joined.chars().take(CHARS_OF_TASK));
    match start.trim_end_matches('-') {
        "" => "task".to_owned(),
        stem => stem.to_lowercase(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_safe_as_a_folder_a_branch_and_an_argument() {
        for name in ["", "-f", "..", "a/b", "a b", "a.lock", ".git", "a\x1b"] {
            assert!(check(name).is_err(), "{name:?}");
        }
        let cases = [
            ("Fix the cart's total, now", "fix-the-cart-s"),
            ("/plan ../../x", "plan-x"),
            ("?!", "task-2"),
        ];
        for (task, expected) in cases {
            let name = Naming::After(task.into()).choose(|name| Ok(name != "task"));
            assert_eq!(name.unwrap(), expected);
        }
    }
}
