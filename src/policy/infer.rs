//! Guessing a denial from a failed command's output, for machines with no witness.

mod windows;

use std::path::Path;

use super::grants::{self, Target};
use crate::os::absolute;
use crate::protocol::receipt::{Certainty, Denial, Operation, Outcome, Receipt, Rule};
use crate::protocol::sandbox::{Confinement, Profile};

/// The error that ended a command is near the end of its output.
const MAX_LINES: usize = 200;
const NETWORK_ERRORS: [&str; 3] = [
    "network is unreachable",
    "temporary failure in name resolution",
    "could not resolve host",
];

/// An error counts only when it names a path that the profile does refuse, so that a command
/// can't raise a receipt by printing "permission denied".
pub fn denial(
    output: &str,
    cwd: &Path,
    profile: &Profile,
    confinement: Confinement,
) -> Option<Receipt> {
    let mut last_lines = output.lines().rev().take(MAX_LINES);
    let denial = last_lines.find_map(|line| denial_in_line(line, cwd, profile, confinement))?;
    Some(Receipt::new(denial, Certainty::Inferred, Outcome::Refused))
}

fn denial_in_line(
    line: &str,
    cwd: &Path,
    profile: &Profile,
    confinement: Confinement,
) -> Option<Denial> {
    if let Confinement::RestrictedToken | Confinement::AppContainer = confinement {
        return windows::denial_in_line(line, cwd, profile, confinement);
    }
    let lower = line.to_lowercase();
    if NETWORK_ERRORS.iter().any(|error| lower.contains(error)) {
        return Some(Denial::new(
            Operation::Connect,
            "the network",
            Rule::BypassesProxy,
        ));
    }

    let is_refused = lower.contains(match confinement {
        Confinement::Seatbelt => "operation not permitted",
        _ => "permission denied",
    });
    // Without namespaces, a write fails with the same error as a read.
    let may_be_write = lower.contains("read-only file system")
        || (is_refused && confinement != Confinement::Namespaces);
    let target = if lower.contains("create directory") {
        Target::NewFolder
    } else {
        Target::Entry
    };

    named_paths(line).find_map(|name| {
        let path = absolute(cwd, name);
        let (operation, rule) = match profile.check_read(&path) {
            Err(rule) if is_refused => (Operation::Read, rule),
            _ if may_be_write => (Operation::Write, profile.check_write(&path).err()?),
            _ => return None,
        };
        let grant = match rule {
            Rule::Credential => grants::reading(profile, &path),
            _ => grants::narrowest(profile, &path, target),
        };
        Some(Denial::new(operation, path.display(), rule).with_grant(grant))
    })
}

/// What is quoted in the line, or else the field before the error, as in `tee: PATH: error`.
fn named_paths(line: &str) -> impl Iterator<Item = &str> {
    let quoted: Vec<&str> = line
        .split(['\'', '"', '‘', '’', '`'])
        .skip(1)
        .step_by(2)
        .collect();
    let fields: Vec<&str> = line.split(": ").collect();
    let plain = match fields[..] {
        // zsh puts the path last.
        [_, .., error, path]
            if ["read-only", "permission", "operation not"]
                .iter()
                .any(|start| error.starts_with(start)) =>
        {
            Some(path)
        }
        [_, .., field, _] => field.rsplit(' ').next(),
        _ => None,
    };
    let plain = plain.filter(|_| quoted.is_empty());
    quoted
        .into_iter()
        .rev()
        .chain(plain)
        .filter(|name| !name.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::zones::tests::profile;

    #[test]
    fn only_an_error_about_a_refused_path_is_a_denial() {
        let table = [
            (
                "tee: /home/me/.bashrc: Read-only file system",
                Some("write /home/me/.bashrc"),
            ),
            (
                "bash: line 1: ../x: Read-only file system",
                Some("write /home/me/x"),
            ),
            ("zsh:1: read-only file system: /srv/x", Some("write /srv/x")),
            (
                "sh: 1: cannot create /srv/x: Read-only file system",
                Some("write /srv/x"),
            ),
            (
                "OSError: [Errno 30] Read-only file system: '/srv/a b'",
                Some("write /srv/a b"),
            ),
            (
                "cat: secret/env: Permission denied",
                Some("read /home/me/work/secret/env"),
            ),
            ("cat: locked: Permission denied", None),
            ("permission denied", None),
            ("/opt/sandbox/x: not found", None),
        ];
        for (output, action) in table {
            let receipt = denial(
                output,
                Path::new("/home/me/work"),
                &profile(),
                Confinement::Namespaces,
            );
            assert_eq!(
                receipt
                    .map(|receipt| receipt.denial.action().replace('\\', "/"))
                    .as_deref(),
                action,
                "{output}"
            );
        }
    }
}
