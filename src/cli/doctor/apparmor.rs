//! How to get namespaces where AppArmor withholds them, as on Ubuntu 24.04.

use std::path::Path;

use crate::os::text_file;

const RESTRICTION: &str = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns";
const PROFILE_FILE: &str = "/etc/apparmor.d/perch";

/// `None` where AppArmor is not in the way.
pub fn advice() -> Option<String> {
    let is_restricted =
        text_file::read(Path::new(RESTRICTION), 16).is_ok_and(|value| value.trim() == "1");
    let binary = std::env::current_exe().ok().filter(|_| is_restricted)?;
    Some(advice_for(&binary.to_string_lossy()))
}

fn advice_for(binary: &str) -> String {
    // The path goes into a profile, where some marks make a pattern, and into a line of shell.
    if !binary
        .chars()
        .all(|c| c.is_alphanumeric() || "/._-+ ".contains(c))
    {
        return "To get namespaces, which AppArmor withholds: move perch to a plain path, such as \
            /usr/local/bin/perch, and run `perch doctor` again."
            .to_owned();
    }
    format!(
        "To get namespaces, which AppArmor withholds: run this one command, and start perch again. \
         It installs a profile that lets the program at that path make them.

sudo sh -c 'cat >{PROFILE_FILE} && apparmor_parser -r {PROFILE_FILE}' <<'END'
abi <abi/4.0>,
include <tunables/global>
profile perch \"{binary}\" flags=(unconfined) {{
  userns,
}}
END"
    )
}
