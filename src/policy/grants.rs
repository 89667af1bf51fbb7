//! Which grant a refused write calls for, what it puts at stake, and which refusals don't matter.

use std::path::Path;

use super::zones::is_kernel_folder;
use crate::protocol::receipt::{Grant, Rule};
use crate::protocol::sandbox::Profile;

/// Under the home folder. A build fills many folders inside these, and one question covers them.
const CACHES: [&str; 13] = [
    ".cargo/registry",
    ".cargo/git",
    ".npm",
    ".yarn/berry",
    ".bun/install",
    ".local/share/pnpm",
    ".local/share/uv",
    "go/pkg",
    ".gradle",
    ".m2/repository",
    ".nuget/packages",
    ".ccache",
    ".gem",
];

/// Beginnings of names, under the home folder, of writes that programs survive losing.
const HARMLESS: [&str; 19] = [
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
];

/// Programs that make these folders at start, and carry on when they can't.
const HARMLESS_FOLDERS: [(&str, &[&str]); 3] = [
    ("go", &[".config", ".config/go"]),
    ("htop", &[".config"]),
    ("nano", &[".local", ".local/share"]),
];

/// Sockets that the C library tries first, and does without.
const HARMLESS_SOCKETS: [&str; 6] = [
    "/run/nscd",
    "/var/run/nscd",
    "/run/systemd",
    "/dev/log",
    "/var/lib/sss",
    "/run/avahi-daemon",
];

const START_UP_FILES: [&str; 15] = [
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
];

const CREDENTIALS: [&str; 11] = [
    ".ssh",
    ".gnupg",
    ".aws",
    ".kube",
    ".docker",
    ".netrc",
    ".npmrc",
    ".pypirc",
    ".git-credentials",
    ".config/gh",
    ".cargo/credentials.toml",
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
        // Half a git folder can't be protected: any file in it can redirect the hooks.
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

fn outside(home: &Path, path: &Path, target: Target) -> Option<Grant> {
    let parent = path.parent()?;
    let is_cache = |folder: &&Path| {
        let Ok(folder) = folder.strip_prefix(home) else {
            return false;
        };
        folder.parent() == Some(Path::new(".cache"))
            || CACHES.iter().any(|cache| folder == Path::new(cache))
    };
    let is_git = |folder: &&Path| folder.ends_with(".git");
    Some(
        match parent
            .ancestors()
            .find(is_git)
            .or_else(|| parent.ancestors().find(is_cache))
        {
            Some(whole) => Grant::Folder(whole.to_owned()),
            None if target == Target::NewFolder => Grant::Folder(path.to_owned()),
            None if home.starts_with(parent) => Grant::File(path.to_owned()),
            None => Grant::Folder(parent.to_owned()),
        },
    )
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

pub fn is_harmless_socket(path: &Path) -> bool {
    HARMLESS_SOCKETS.iter().any(|start| path.starts_with(start))
}

/// Whether a change here can make git run a program later, outside the sandbox.
pub fn controls_git(path: &Path) -> bool {
    let mut inside = path
        .iter()
        .skip_while(|name| !name.as_encoded_bytes().ends_with(b".git"))
        .skip(1)
        .peekable();
    let is_branch_or_object = inside
        .peek()
        .is_some_and(|first| ["refs", "logs", "objects"].iter().any(|name| first == name));
    let is_sample = path
        .extension()
        .is_some_and(|extension| extension == "sample");
    let controls = ["config", "config.worktree", "commondir", "hooks"];
    !is_branch_or_object
        && !is_sample
        && inside.any(|name| controls.iter().any(|control| name == *control))
}

/// What a person should know before they give this grant.
pub fn stakes(home: &Path, grant: &Grant, rule: Rule) -> Vec<String> {
    let (Grant::Folder(path) | Grant::File(path)) = grant else {
        return Vec::new();
    };
    let touched = |names: &[&str]| {
        let overlaps =
            |name: &&&str| path.starts_with(home.join(name)) || home.join(name).starts_with(path);
        names.iter().find(overlaps).map(|name| format!("~/{name}"))
    };
    let git = (rule == Rule::GitFolder || path.ends_with(".git")).then(|| {
        "This opens all of the git folder. \
         Its hooks and config run programs outside the sandbox when you next use git."
            .to_owned()
    });
    let start_up = touched(&START_UP_FILES).map(|name| {
        format!(
            "What is written to {name} can run outside the sandbox, \
             the next time you open a shell or use the program."
        )
    });
    let credentials = touched(&CREDENTIALS).map(|name| {
        format!("{name} holds credentials. Changing it can give others access to your accounts.")
    });
    [git, start_up, credentials].into_iter().flatten().collect()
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
        ];
        for (path, target, grant) in table {
            assert_eq!(
                narrowest(&profile(), Path::new(path), target),
                grant,
                "{path}"
            );
        }
    }

    #[test]
    fn a_branch_named_config_does_not_control_git() {
        assert!(controls_git(Path::new("/w/.git/hooks/pre-commit")));
        assert!(controls_git(Path::new("/w/.git/worktrees/x/commondir")));
        assert!(!controls_git(Path::new("/w/.git/refs/heads/config")));
        assert!(!controls_git(Path::new("/w/config")));
    }
}
