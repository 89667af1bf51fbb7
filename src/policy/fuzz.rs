//! What the fuzzer holds the policy's parsers to.

use std::path::Path;

use super::dialect::Dialect;
use super::git::{Format, GitFolder, Guard};
use super::hosts::{Destination, split_port};
use super::rules::{Judge, Route, Ruling};
use super::{infer, read_only, script};
use crate::protocol::sandbox::{Confinement, Profile};

pub fn script(source: &str) {
    let rules = toml::from_str("allow = ['git status']\nforbid = ['rm -r']").unwrap();
    for dialect in [Dialect::Bash, Dialect::PowerShell, Dialect::Cmd] {
        let script = script::parse_as(dialect, source);
        for command in &script.commands {
            read_only::is_read_only(command);
        }
        let judge = Judge {
            dialect,
            rules: &rules,
            permissions: &[],
            is_planted: &|_| false,
        };
        let is_allowed = judge.rule_on(source, Route::Escalated, &[]) == Ruling::Allowed;
        assert!(!is_allowed || script.is_plain && script.is_parsed);
    }
}

pub fn denial(output: &str) {
    let profile = Profile {
        home: "/home/me".into(),
        credentials: vec!["/home/me/.ssh".into()],
        ..Profile::default()
    };
    for confinement in [
        Confinement::Namespaces,
        Confinement::Landlock,
        Confinement::Seatbelt,
        Confinement::RestrictedToken,
        Confinement::AppContainer,
    ] {
        let receipt = infer::denial(output, Path::new("/home/me/work"), &profile, confinement);
        let _ = receipt.map(|receipt| receipt.lines());
    }
}

pub fn git_file(text: &str) {
    let folder = GitFolder {
        path: "/work/.git".into(),
        guard: Guard::Nested,
    };
    for format in [Format::Head, Format::Settings, Format::Steps] {
        assert!(folder.risky_lines(format, text, text).is_empty());
    }
    // Nothing that comes before a risky setting may hide it.
    let with_program = format!("{text}\n[core]\n\tpager = program\n");
    let risky = folder.risky_lines(Format::Settings, "", &with_program);
    assert!(risky.iter().any(|line| line.contains("pager = program")));
}

pub fn address(authority: &str) {
    let (host, port) = split_port(authority);
    let Some(destination) = Destination::new(host, port.unwrap_or(80)) else {
        return;
    };
    destination.narrowest_grant();
    destination.is_allowed_by(&[authority.to_owned()]);
    assert!(!destination.is_allowed_by(&[]));

    // A card shows the destination that a grant is for.
    let shown = destination.to_string();
    let again = Destination::new(split_port(&shown).0, destination.port);
    assert_eq!(again.map(|again| again.to_string()), Some(shown));
}
