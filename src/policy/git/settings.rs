//! Which lines of a git config file could make git run a program.
//!
//! Only lines in the plain form that git itself writes are read. Any other counts as risky, so no
//! trick of the syntax can pass for something harmless.

use std::collections::HashSet;

use super::Guard;

/// A header is repeated for each of its lines, so the list could be far longer than the file.
const MAX_LISTED_BYTES: usize = 1 << 20;

/// Each section, with its keys in lower case.
const HARMLESS: [(&str, &[&str]); 12] = [
    (
        "branch",
        &[
            "merge",
            "rebase",
            "description",
            "vscode-merge-base",
            "gh-merge-base",
        ],
    ),
    ("commit", &["gpgsign"]),
    (
        "core",
        &[
            "repositoryformatversion",
            "filemode",
            "bare",
            "logallrefupdates",
            "symlinks",
            "ignorecase",
            "precomposeunicode",
            "autocrlf",
        ],
    ),
    ("extensions", &["objectformat", "refstorage"]),
    ("init", &["defaultbranch"]),
    (
        "options",
        &[
            "no-commit",
            "edit",
            "signoff",
            "record-origin",
            "allow-ff",
            "mainline",
            "allow-empty",
            "allow-empty-message",
            "drop-redundant-commits",
            "keep-redundant-commits",
            "allow-rerere-auto",
            "default-msg-cleanup",
        ],
    ),
    ("pull", &["rebase", "ff"]),
    ("push", &["default", "autosetupremote"]),
    (
        "remote",
        &["fetch", "tagopt", "promisor", "partialclonefilter"],
    ),
    ("submodule", &["active"]),
    ("tag", &["gpgsign"]),
    ("user", &["name", "email"]),
];

/// These sections have a subsection, and no other may.
const NAMED: [&str; 3] = ["branch", "remote", "submodule"];

struct Section<'a> {
    name: &'a str,
    subsection: Option<&'a str>,
}

/// In order, each after the header of its section. Where they are too many, the whole text counts as one.
pub fn risky(text: &str, guard: Guard) -> Vec<String> {
    let lines = || {
        text.lines()
            .map(|line| line.trim_matches([' ', '\t', '\r']))
    };
    let remotes = remotes_with_url(lines());
    let mut found = Vec::new();
    let mut found_bytes = 0;
    let mut header = "";
    let mut section = None;
    let mut is_continued = false;

    for line in lines() {
        // A zero in a header would end a key's name early.
        let is_odd = line.contains(|c: char| c.is_control() && c != '\t');
        let is_plain = !is_continued && !line.ends_with('\\') && !is_odd;
        is_continued = line.ends_with('\\');
        if line.starts_with('[') {
            header = line;
            section = parse_header(line).filter(|_| is_plain);
            found.extend(section.is_none().then(|| line.to_owned()));
            continue;
        }
        let is_harmless = line.is_empty()
            || line.starts_with(['#', ';'])
            || section
                .as_ref()
                .is_some_and(|section| section.allows(line, &remotes, guard));
        if !(is_plain && is_harmless) {
            found.push(format!("{header} {line}"));
            found_bytes += header.len() + 1 + line.len();
        }
        if found_bytes > MAX_LISTED_BYTES {
            return vec![text.to_owned()];
        }
    }
    found
}

/// Git takes any other name of a remote for a path, and would run the hooks that it finds there.
fn remotes_with_url<'a>(lines: impl Iterator<Item = &'a str>) -> HashSet<&'a str> {
    let mut remotes = HashSet::from(["."]);
    let mut remote = None;
    for line in lines {
        if line.starts_with('[') {
            let section = parse_header(line).filter(|section| section.name == "remote");
            remote = section.and_then(|section| section.subsection);
        } else if line.starts_with("url = ") {
            remotes.extend(remote);
        }
    }
    remotes
}

fn parse_header(line: &str) -> Option<Section<'_>> {
    let inside = line.strip_prefix('[')?.strip_suffix(']')?;
    let (name, subsection) = match inside.split_once(" \"") {
        Some((name, quoted)) => (name, Some(quoted.strip_suffix('"')?)),
        None => (inside, None),
    };
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric())
        && !subsection.is_some_and(|text| text.contains(['"', '\\']));
    is_plain.then_some(Section { name, subsection })
}

impl Section<'_> {
    fn allows(&self, line: &str, remotes: &HashSet<&str>, guard: Guard) -> bool {
        let Some((key, value)) = line.split_once(" = ") else {
            return false;
        };
        let key = key.to_ascii_lowercase();
        match (self.name, key.as_str()) {
            (name, _) if self.subsection.is_some() != NAMED.contains(&name) => false,
            ("remote", _) if !self.subsection.is_some_and(|name| remotes.contains(name)) => false,
            ("branch", "remote" | "pushremote") => remotes.contains(value),
            // A clone needs its first. `NAME::ADDRESS` would run a helper.
            ("remote", "url") => {
                guard == Guard::Nested && !value.contains("::") && !value.contains('"')
            }
            (name, key) => HARMLESS
                .iter()
                .any(|(section, keys)| *section == name && keys.contains(&key)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::Format;
    use super::super::tests::folder;

    const OLD: &str = "[core]\n\tpager = less\n[remote \"origin\"]\n\turl = host:a\n";

    #[test]
    fn an_upstream_is_harmless_and_nothing_can_hide_behind_it() {
        let table = [
            (
                "[branch \"a\"]\n\tremote = origin\n\tmerge = refs/heads/a\n",
                true,
            ),
            ("[user]\r\n\tName = A B\r\n", true),
            ("[branch \"a\"]\n\tremote = folder\n", false),
            ("[core]\n\tfsmonitor = x\n", false),
            ("[CORE]\n\tpager=x\n", false),
            ("[user] [core] pager = x\n", false),
            ("[core]\n\tbare = \\\n[user]\n\tname = x\n", false),
            ("[user]\n[core] # [user]\n", false),
            ("[core \"fsmonitor\0\"]\n\tbare = x\n", false),
            ("[remote \"folder\"]\n\tpromisor = true\n", false),
            ("[include]\n\tpath = x\n", false),
            ("\turl = elsewhere\n", false),
        ];
        for (added, is_harmless) in table {
            let risky = folder().risky_lines(Format::Settings, OLD, &format!("{OLD}{added}"));
            assert_eq!(risky.is_empty(), is_harmless, "{added}");
        }
    }

    #[test]
    fn a_change_is_shown_with_its_section() {
        let risky = folder().risky_lines(Format::Settings, OLD, &OLD.replace("less", "x"));
        assert_eq!(risky, ["-[core] pager = less", "+[core] pager = x"]);
    }
}
