//! Putting what the person typed after a command's name into its prompt. No I/O.

use std::sync::LazyLock;

use regex::{Captures, Regex};

static PLACEHOLDER: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r"(?-u)(?<escape>[\\$])?\$(?:ARGUMENTS\[(?<index>\d+)\]|(?<digit>\d)\b|(?<name>[A-Za-z_]\w*))").ok()
});

/// As a shell would split them, unless a quote is left open, as in "don't".
pub fn words(arguments: &str) -> Vec<String> {
    let by_spaces = || arguments.split_whitespace().map(String::from).collect();
    // To a shell `#12` starts a comment.
    let split = shlex::split(arguments).filter(|_| !arguments.contains('#'));
    split.unwrap_or_else(by_spaces)
}

/// A placeholder with nothing for it stays, since it may be a shell's or awk's. Words that no
/// placeholder takes come at the end.
pub fn fill(template: &str, parameters: &[String], arguments: &str) -> String {
    let Some(placeholder) = &*PLACEHOLDER else {
        return template.to_owned();
    };
    let words = words(arguments);
    // Claude Code has come to count from 0. Codex and its earlier releases count from 1.
    let has_zero = |found: Captures| {
        found
            .name("digit")
            .is_some_and(|digit| digit.as_str() == "0")
    };
    let first = usize::from(!placeholder.captures_iter(template).any(has_zero));

    let mut is_taken = vec![false; words.len()];
    let mut filled = placeholder.replace_all(template, |found: &Captures| {
        let number = |group| found.name(group)?.as_str().parse::<usize>().ok();
        let name = found.name("name").map_or("", |name| name.as_str());
        if found.name("escape").is_some() {
            return found[0][1..].to_owned();
        }
        if name == "ARGUMENTS" {
            is_taken.fill(true);
            return arguments.to_owned();
        }

        let key = format!("{name}=");
        let by_key = words
            .iter()
            .position(|word| !name.is_empty() && word.starts_with(&key));
        let index = by_key
            .or(parameters.iter().position(|parameter| parameter == name))
            .or(number("index"))
            .or(number("digit").map(|digit| digit - first));
        let Some(index) = index.filter(|index| *index < words.len()) else {
            return found[0].to_owned();
        };
        is_taken[index] = true;
        words[index][by_key.map_or(0, |_| key.len())..].to_owned()
    });

    if is_taken.contains(&false) {
        filled
            .to_mut()
            .extend(["\n\nThe person added: ", arguments]);
    }
    filled.into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_way_to_name_an_argument_works_and_no_word_is_lost() {
        let cases = [
            ("Fix $ARGUMENTS.", "a \"b c\"", "Fix a \"b c\"."),
            ("$2, $1", "a \"b c\"", "b c, a"),
            ("$0 to $1", "a b", "a to b"),
            ("$ARGUMENTS[1] $ARGUMENTS[0]", "a b", "b a"),
            ("$issue on $branch", "7 main", "7 on main"),
            ("$FILE in $HOME", "FILE='a b'", "a b in $HOME"),
            ("$1 $2", "#12 don't", "#12 don't"),
            ("$1", "'$ARGUMENTS'", "$ARGUMENTS"),
            ("awk '{print $1}' $ARGUMENTS", "", "awk '{print $1}' "),
            ("\\$1 $$1 $10 $1", "a", "$1 $1 $10 a"),
            ("Go.", "fast", "Go.\n\nThe person added: fast"),
            ("Go $1.", "a b", "Go a.\n\nThe person added: a b"),
        ];
        let parameters = ["issue", "branch"].map(String::from);
        for (template, arguments, expected) in cases {
            assert_eq!(fill(template, &parameters, arguments), expected);
        }
    }
}
