//! Which grant a refused write calls for, what it puts at stake, and which refusals don't matter.

use std::path::Path;

use super::caches::Tool;
use super::credentials;
use super::sockets::Service;
use super::zones::is_kernel_folder;
use crate::protocol::receipt::{Grant, Rule};
use crate::protocol::sandbox::Profile;

/// Under the home folder. Each program has a folder of its own in these, so none is granted whole.
const SHARED_FOLDERS: [&str; 5] = [
    ".cache",
    ".config",
    ".local/share",
    ".local/state",
    ".local",
];

/// Beginnings of names, under the home folder, of writes that programs survive losing.
const HARMLESS: [&str; 31] = [
    ".python_history",
    ".bash_history",
    ".zsh_history",
    ".sqlite_history",
    ".psql_history",
    ".node_repl_history",
    ".irb_history",
    ".viminf",
    ".lesshs",
    ".wget-hsts",
    ".zcompdump",
    ".local/state/lesshs",
    ".npm/_logs",
    ".npm/_update-notifier-last-checked",
    ".cargo/.package-cache",
    ".cargo/.global-cache",
    ".config/go/telemetry",
    ".config/htop",
    ".local/share/nano",
    ".cache/dconf",
    ".cache/fontconfig",
    ".cache/mesa_shader_cache",
    ".fontconfig",
    ".config/chromium/Crash Reports",
    ".config/google-chrome/Crash Reports",
    ".pki",
    ".local/share/pki",
    ".gnupg/.#lk",
    ".gnupg/random_seed",
    ".gnupg/trustdb.gpg",
    ".ssh/known_hosts.",
];

/// Programs that make these folders at start, and carry on when they can't.
const HARMLESS_FOLDERS: [(&str, &[&str]); 5] = [
    ("chromium", &[".config/chromium", ".local", ".local/share"]),
    (
        "chrome",
        &[".config/google-chrome", ".local", ".local/share"],
    ),
    ("go", &[".config", ".config/go"]),
    ("htop", &[".config"]),
    ("nano", &[".local", ".local/share"]),
];

const START_UP_FILES: [&str; 18] = [
    ".bashrc",
    ".bash_profile",
    ".bash_login",
    ".profile",
    ".zshrc",
    ".zshenv",
    ".zprofile",
    ".gitconfig",
    ".config/git",
    ".config/fish",
    ".config/systemd",
    ".config/autostart",
    ".vimrc",
    ".local/bin",
    ".cargo/bin",
    ".bun/install/global",
    ".gradle/init.d",
    ".local/share/uv",
];

/// What the call is aimed at.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Target {
    Entry,
    NewFolder,
}

/// The narrowest grant that lets the work go on, and never the whole home folder.
pub fn narrowest(profile: &Profile, path: &Path, target: Target) -> Option<Grant> {
    let grant = match profile.check_write(path).err()? {
        // The kernel can't protect half a git folder. Only the witness offers less.
        Rule::GitFolder => Grant::Folder(profile.zone_of(path)?.path.clone()),
        Rule::OutsideWritableRoots if profile.home.starts_with(path) || is_kernel_folder(path) => {
            return None;
        }
        Rule::OutsideWritableRoots => outside(&profile.home, path, target)?,
        _ => return None,
    };
    // A grant travels as JSON, which holds only UTF-8.
    matches!(&grant, Grant::Folder(path) | Grant::File(path) if path.to_str().is_some())
        .then_some(grant)
}

/// The grant that opens the credential at `path`.
pub fn reading(profile: &Profile, path: &Path) -> Option<Grant> {
    Some(Grant::Read(profile.credential_at(path)?.to_str()?.into()))
}

fn outside(home: &Path, path: &Path, target: Target) -> Option<Grant> {
    let parent = path.parent()?;
    let git = parent.ancestors().find(|folder| folder.ends_with(".git"));
    let cache = || Tool::owning(home, path).map(|(_, cache)| cache);
    if let Some(whole) = git.map(Path::to_owned).or_else(cache) {
        return Some(Grant::Folder(whole));
    }

    let is_shared = |folder: &Path| home.starts_with(folder) || is_shared_folder(home, folder);
    let programs_own = parent.ancestors().find(|folder| {
        let above = folder.parent().unwrap_or(folder);
        !is_shared(folder) && is_shared_folder(home, above) && !above.ends_with(".local")
    });
    Some(match programs_own {
        Some(folder) => Grant::Folder(folder.to_owned()),
        None if target == Target::NewFolder && !is_shared(path) => Grant::Folder(path.to_owned()),
        None if is_shared(parent) || parent == home.join(credentials::SSH_FOLDER) => {
            Grant::File(path.to_owned())
        }
        None => Grant::Folder(parent.to_owned()),
    })
}

pub fn is_shared_folder(home: &Path, path: &Path) -> bool {
    let name = path.strip_prefix(home);
    name.is_ok_and(|name| SHARED_FOLDERS.iter().any(|shared| name == *shared))
}

pub fn is_harmless_write(home: &Path, path: &Path, program: impl Fn() -> Option<String>) -> bool {
    if path.iter().any(|name| name == "__pycache__") {
        return true;
    }
    let Some(name) = path.strip_prefix(home).ok().and_then(Path::to_str) else {
        return false;
    };
    HARMLESS.iter().any(|start| name.starts_with(start))
        || HARMLESS_FOLDERS
            .iter()
            .any(|(maker, folders)| folders.contains(&name) && program().as_deref() == Some(maker))
}

/// What a person should know before they give this grant.
pub fn stakes(home: &Path, grant: &Grant, rule: Rule) -> Option<&'static str> {
    let path = match grant {
        Grant::Folder(path) | Grant::File(path) => path,
        Grant::Socket(socket) => return Some(Service::at(socket).stakes()),
        Grant::Read(_) => {
            return Some("It holds a secret. What a command prints goes to the model.");
        }
        Grant::Host(_) | Grant::Git(_) | Grant::BeyondUndo | Grant::SharedWith(_) => return None,
    };
    let overlaps =
        |name: &str| path.starts_with(home.join(name)) || home.join(name).starts_with(path);
    if rule == Rule::GitControl && matches!(grant, Grant::File(_)) {
        Some("A step there can run a program when you go on with the rebase.")
    } else if matches!(rule, Rule::GitFolder | Rule::GitControl) || path.ends_with(".git") {
        Some("Hooks and settings run programs outside the sandbox when you use git.")
    } else if START_UP_FILES.into_iter().any(overlaps) {
        Some("What is written there can run outside the sandbox later.")
    } else if !path.ends_with("known_hosts") && credentials::places().any(overlaps) {
        Some("It holds credentials. A change can let others into your accounts.")
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::zones::tests::profile;

    #[test]
    fn grants_are_narrow_and_never_the_home_folder() {
        let folder = |path: &str| Some(Grant::Folder(path.into()));
        let table = [
            ("/srv/data/a", Target::Entry, folder("/srv/data")),
            (
                "/home/me/.bashrc",
                Target::Entry,
                Some(Grant::File("/home/me/.bashrc".into())),
            ),
            ("/home/me/new", Target::NewFolder, folder("/home/me/new")),
            (
                "/home/me/.cache/pip/http/a/b",
                Target::NewFolder,
                folder("/home/me/.cache/pip"),
            ),
            (
                "/home/me/.cargo/registry/src/x",
                Target::Entry,
                folder("/home/me/.cargo/registry"),
            ),
            (
                "/home/me/work/.git/objects/ab",
                Target::NewFolder,
                folder("/home/me/work/.git"),
            ),
            ("/home/me/.config/perch/config.toml", Target::Entry, None),
            ("/home/me", Target::Entry, None),
            (
                "/home/me/.config/browser/random",
                Target::NewFolder,
                folder("/home/me/.config/browser"),
            ),
            (
                "/home/me/.cache",
                Target::NewFolder,
                Some(Grant::File("/home/me/.cache".into())),
            ),
            (
                "/home/me/.config/list",
                Target::Entry,
                Some(Grant::File("/home/me/.config/list".into())),
            ),
        ];
        for (path, target, grant) in table {
            assert_eq!(
                narrowest(&profile(), Path::new(path), target),
                grant,
                "{path}"
            );
        }
    }
}
