//! The words in which Windows programs report a refusal.

use std::path::Path;

use super::named_paths;
use crate::os::{self, IS_WINDOWS};
use crate::policy::grants::{self, Target};
use crate::protocol::receipt::{Denial, Operation, Rule};
use crate::protocol::sandbox::{Confinement, Profile};

/// The numbers are the same in every language.
const REFUSALS: [&str; 6] = [
    "is denied",
    "permission denied",
    "eperm",
    "eacces",
    "(os error 5)",
    "[winerror 5]",
];
const NETWORK_ERRORS: [&str; 5] = [
    "error 10013",
    "connect eacces",
    "getaddrinfo",
    "could not resolve host",
    "no such host is known",
];
/// How the name of a conversation's temporary folder starts, or that of a folder above it.
const TEMP_NAME: &str = "perch.";

pub fn denial_in_line(
    line: &str,
    cwd: &Path,
    profile: &Profile,
    confinement: Confinement,
) -> Option<Denial> {
    let lower = line.to_lowercase();
    let says = |words: &[&str]| words.iter().any(|word| lower.contains(word));
    let is_container = confinement == Confinement::AppContainer;
    if says(&["spawn eperm"]) {
        return Some(Denial::new(Operation::Use, "a pipe", Rule::NodePipe));
    } else if says(&["sec_e_no_credentials", "0x8009030e"]) {
        return Some(Denial::new(
            Operation::Use,
            "Windows' own TLS",
            Rule::NeedsFullToken,
        ));
    } else if says(&["couldn't create signal pipe"]) {
        return Some(Denial::new(
            Operation::Use,
            "an MSYS program",
            Rule::NeedsFullToken,
        ));
    } else if is_container && says(&NETWORK_ERRORS) {
        return Some(Denial::new(
            Operation::Connect,
            "the network",
            Rule::NoNetwork,
        ));
    } else if !says(&REFUSALS) {
        return None;
    }

    named_paths(line).find_map(|name| {
        let mut path = os::absolute(cwd, name);
        if IS_WINDOWS {
            // Programs print a name in whichever case they were given it.
            path = os::resolve(&path);
        }
        let refusal = profile.check_write(&path).err();
        let is_below = |root: &std::path::PathBuf| path.starts_with(root);
        let is_readable = profile
            .workspace
            .iter()
            .chain(&profile.readable)
            .any(is_below);
        let is_in_temp = path
            .iter()
            .any(|name| name.to_string_lossy().starts_with(TEMP_NAME));

        let (operation, rule) = match profile.check_read(&path) {
            _ if is_in_temp && refusal.is_some() && says(&["permissionerror"]) => {
                return Some(Denial::new(
                    Operation::Use,
                    path.display(),
                    Rule::PrivateFolder,
                ));
            }
            Err(rule) if is_container => (Operation::Read, rule),
            _ => match refusal? {
                Rule::OutsideWritableRoots if is_container && !is_readable => {
                    (Operation::Use, Rule::OutsideContainer)
                }
                rule => (Operation::Write, rule),
            },
        };
        let grant = grants::narrowest(profile, &path, Target::Entry)
            .filter(|_| operation != Operation::Read);
        Some(Denial::new(operation, path.display(), rule).with_grant(grant))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::sandbox::Access;

    #[test]
    fn each_sandbox_is_blamed_only_for_what_it_limits() {
        let scratch = tempfile::tempdir().unwrap();
        let work = os::resolve(scratch.path()).join("work");
        let mut profile = Profile {
            workspace: Some(work.clone()),
            ..Profile::default()
        };
        profile.add_zone(&work, Access::Writable);
        profile.add_zone(work.join(".git"), Access::Git);

        let outside = [
            Some(Rule::OutsideWritableRoots),
            Some(Rule::OutsideContainer),
        ];
        let table = [
            (
                "Set-Content : Access to the path '../x' is denied.",
                outside,
            ),
            (
                "Error: EPERM: operation not permitted, open '../x'",
                outside,
            ),
            ("'../x': Zugriff verweigert (os error 5)", outside),
            (
                "fatal: Unable to create '.git/index.lock': Permission denied",
                [Some(Rule::GitFolder); 2],
            ),
            (
                "PermissionError: [WinError 5] Access is denied: '../perch.1/tmpa'",
                [Some(Rule::PrivateFolder); 2],
            ),
            (
                "schannel: failed: SEC_E_NO_CREDENTIALS",
                [Some(Rule::NeedsFullToken); 2],
            ),
            ("Error: spawn EPERM", [Some(Rule::NodePipe); 2]),
            (
                "curl: (6) Could not resolve host: a.example",
                [None, Some(Rule::NoNetwork)],
            ),
            ("Access to the path 'locked' is denied.", [None; 2]),
            ("Access is denied.", [None; 2]),
        ];
        for (line, rules) in table {
            let rule = |confinement| Some(denial_in_line(line, &work, &profile, confinement)?.rule);
            assert_eq!(
                [Confinement::RestrictedToken, Confinement::AppContainer].map(rule),
                rules,
                "{line}"
            );
        }
    }
}
