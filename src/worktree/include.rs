//! `.worktreeinclude`: the ignored files, such as `.env`, that a new worktree gets copies of.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::git::{self, Git};
use crate::config::read_if_there;
use crate::os::entry::{Entry, Kind, Root};
use crate::os::{self, file};
use crate::protocol::sandbox::Profile;

const FILE_NAME: &str = ".worktreeinclude";

/// It copies nothing that `guard` hides, since other conversations could read the copy.
pub fn copy(checkout: &Git, to: &Path, guard: &Profile) -> Result<()> {
    let from = checkout.folder();
    let Some(text) = read_if_there(&from.join(FILE_NAME))? else {
        return Ok(());
    };
    let mut patterns = tempfile::NamedTempFile::new()?;
    for line in text.lines() {
        writeln!(patterns, "{}", line.trim())?;
    }

    let option = format!("--exclude-from={}", patterns.path().display());
    let named = checkout.paths(&["ls-files", "-z", "--others", "--ignored", &option], &[])?;
    // It fails when none is ignored.
    let ignored = checkout.attempt(&["check-ignore", "-z", "--stdin"], &named)?;
    for name in git::split(&ignored.stdout) {
        if guard.check_read(&from.join(&name)).is_ok() && to.join(&name).symlink_metadata().is_err()
        {
            copy_file(&from.join(&name), &to.join(&name)).with_context(|| {
                format!("can't copy {}, which {FILE_NAME} names", name.display())
            })?;
        }
    }
    Ok(())
}

/// Into a new worktree. It follows no link, even one that a command puts in its way meanwhile.
/// What is neither a file nor a link is passed over.
pub fn copy_file(from: &Path, to: &Path) -> Result<()> {
    let found = Root::default().find(from)?;
    let is_copied = |kind| matches!(kind, Kind::File | Kind::Link);
    let Some((source, stat)) = found.filter(|(_, stat)| is_copied(stat.mode.kind())) else {
        return Ok(());
    };
    let folder = to.parent().unwrap_or(to);
    ensure!(os::resolve(folder) == folder, "a link is in its way");
    std::fs::create_dir_all(folder)?;

    let copy = Entry::at(to)?;
    if stat.mode.kind() == Kind::Link {
        return Ok(copy.make_link(file::path_from_bytes(&source.read_link()?))?);
    }
    std::io::copy(&mut source.open_to_read()?, &mut copy.create()?)?;
    Ok(copy.set_mode(stat.mode)?)
}
