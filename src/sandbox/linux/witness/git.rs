//! Judging a change in a git folder.
//!
//! The kernel keeps such a folder read-only even under a grant to commit, so every change to it is
//! made here. One that is nested in the workspace is guarded only by its name.

use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;

use rustix::fs::{self, AtFlags, FileType, Mode, OFlags};
use rustix::io::Errno;

use super::call::{Action, FileCall};
use super::perform::{Outside, open_regular};
use super::place::Place;
use super::{JailState, Judgement, Paused, Witness};
use crate::os;
use crate::policy::git::{self, Format, GitFolder, Guard, Part};
use crate::protocol::receipt::{Denial, Grant, Operation, Rule};
use crate::protocol::sandbox::{Access, OnDenial};
use crate::protocol::text;
use crate::sandbox::linux::sys::Response;

const MAX_VETTED_BYTES: u64 = 4 << 20;
const MAX_SHOWN_BYTES: usize = 4096;
/// Where git points the link with which it tries whether links work.
const PROBE_TARGET: &str = "testing";

enum Finding {
    Harmless,
    /// The file is to be replaced by these bytes, which are harmless.
    Replacement(Vec<u8>),
    /// With the lines that make it so, if it is a matter of lines.
    Risky(Option<String>),
}

impl Witness {
    /// `None` leaves the call to be judged as any other.
    pub(super) fn judge_git(
        &mut self,
        paused: &Paused,
        call: &FileCall,
        jail: &mut JailState,
    ) -> Option<Judgement> {
        let place = *call.written_places().last()?;
        let folder_of = |place: &Place| jail.profile.git_folder(&place.path);
        let folder = folder_of(place);
        if let Some(source) = call.all_places().find(|other| !std::ptr::eq(*other, place)) {
            let (from, to) = (folder_of(source), folder.as_ref());
            let is_whole = |folder: Option<&GitFolder>| {
                folder.is_some_and(|folder| folder.guard == Guard::Whole)
            };
            let links_control = matches!(call.action, Action::Link { .. })
                && from
                    .as_ref()
                    .is_some_and(|from| part(from, &source.path) != Part::Data);
            let crosses = from.as_ref().map(|from| &from.path) != to.map(|to| &to.path);
            let moves_all = from.as_ref().is_some_and(|from| from.path == source.path);
            // Programs then copy, and each step of that is judged.
            if links_control || crosses && !moves_all && (is_whole(from.as_ref()) || is_whole(to)) {
                return Some(Judgement::fail(Errno::XDEV));
            }
        }
        let folder = folder.filter(|_| self.shares_our_view(paused))?;

        let is_whole = folder.guard == Guard::Whole;
        // An editor writes the steps of a rebase in place, where they can't be looked at first.
        let is_steps = part(&folder, &place.path) == Part::Vetted(Format::Steps);
        let has_own_grant = is_steps
            && jail
                .profile
                .paths(Access::WritableFile)
                .any(|file| file == place.path);
        let finding = self.examine(call, &folder, place, has_own_grant);
        if let Finding::Risky(change) = finding {
            if let Some(judgement) = self.make_empty_settings(paused, call, &folder, jail) {
                return Some(judgement);
            }
            let operation = if change.is_some() {
                Operation::Change
            } else {
                call.operation()
            };
            let grant = if is_steps {
                Grant::File(place.path.clone())
            } else {
                Grant::Folder(folder.path)
            };
            let denial = Denial::new(operation, place.path.display(), Rule::GitControl)
                .with_grant(place.path.to_str().map(|_| grant));
            return Some(self.refuse_unless_futile(call, Denial { change, ..denial }));
        }
        if is_whole && !jail.profile.committable.contains(&folder.path) {
            if place.path.ends_with("index.lock")
                && git::only_looks(&self.proc.arguments(paused.trap.thread))
            {
                return Some(Judgement::fail(Errno::ROFS));
            }
            // Where nobody is asked, the receipt names a grant that the settings can give.
            let grant = if jail.profile.on_denial == OnDenial::Refuse {
                Grant::Folder
            } else {
                Grant::Git
            };
            let denial = call.denial(place, Rule::GitFolder, Some(grant(folder.path)));
            return Some(self.refuse_unless_futile(call, denial));
        }

        match finding {
            Finding::Replacement(bytes) => {
                if let Err(held) = self.before_change(paused, call, jail) {
                    return Some(held);
                }
                let replaced = self.replace(&call.place.path, &place.path, &folder.path, &bytes);
                Some(Judgement::Respond(Response::Return(replaced)))
            }
            _ => is_whole.then(|| self.carry_out(paused, call, jail)),
        }
    }

    fn refuse_unless_futile(&self, call: &FileCall, denial: Denial) -> Judgement {
        match Outside(&self.outside).would_allow(call) {
            Ok(()) => Judgement::Deny(denial, Errno::ROFS),
            Err(errno) => Judgement::fail(errno),
        }
    }

    /// `place` is the one that the call writes last.
    fn examine(
        &self,
        call: &FileCall,
        folder: &GitFolder,
        place: &Place,
        is_granted: bool,
    ) -> Finding {
        let is_nested = folder.guard == Guard::Nested;
        let written = match part(folder, &place.path) {
            // A broken one could send git only to a repository that any command can make anyway.
            Part::Vetted(Format::Head) if is_nested => Part::Data,
            _ if is_granted => Part::Data,
            part => part,
        };
        let is_data_file = |source: &Place| {
            let is_own = source.path.starts_with(&folder.path);
            matches!(source.existing, Some(FileType::RegularFile) | None)
                && (!is_own || part(folder, &source.path) == Part::Data)
        };
        let is_backup = call.place.existing == Some(FileType::RegularFile)
            && part(folder, &call.place.path) == Part::Vetted(Format::Steps);
        let is_in_progress = place.path.parent().is_some_and(|parent| {
            parent.ends_with("rebase-merge") || parent.ends_with("sequencer")
        });

        let is_harmless = match (&call.action, written) {
            (Action::Rename { flags: 0, .. }, Part::Vetted(format))
                if is_data_file(&call.place) =>
            {
                return self
                    .vet(&call.place.path, place, format, folder)
                    .unwrap_or(Finding::Risky(None));
            }
            (Action::Rename { flags, .. }, Part::Data) => {
                flags & libc::RENAME_EXCHANGE == 0 && (is_data_file(&call.place) || is_backup)
            }
            (Action::Link { source }, Part::Data) => is_data_file(source),
            (Action::Symlink { target }, Part::Data) => target == PROBE_TARGET,
            (Action::MakeNode { .. }, _) => false,
            (_, Part::Data) => true,
            (Action::Remove { .. }, _) => is_nested || is_in_progress,
            (Action::MakeFolder { .. }, _) => is_nested,
            // Making a hook executable would switch it on.
            (Action::SetMode { .. }, Part::Control) => {
                is_nested && place.existing == Some(FileType::Directory)
            }
            _ => (is_nested || is_in_progress) && call.operation() == Operation::Change,
        };
        if is_harmless {
            Finding::Harmless
        } else {
            Finding::Risky(None)
        }
    }

    fn vet(
        &self,
        source: &Path,
        target: &Place,
        format: Format,
        folder: &GitFolder,
    ) -> Option<Finding> {
        let new = self.read_whole(source)?;
        let old = if target.existing.is_some() {
            self.read_whole(&target.path)?
        } else {
            Vec::new()
        };
        let risky = folder.risky_lines(
            format,
            &String::from_utf8_lossy(&old),
            &String::from_utf8_lossy(&new),
        );
        if risky.is_empty() {
            return Some(Finding::Replacement(new));
        }
        Some(Finding::Risky(Some(text::clipped(
            &risky.join("\n"),
            MAX_SHOWN_BYTES,
        ))))
    }

    fn read_whole(&self, path: &Path) -> Option<Vec<u8>> {
        let (parent, name) = Outside(&self.outside).locate(path).ok()?;
        let file = File::from(open_regular(&parent, name, OFlags::NONBLOCK, 0).ok()?);
        let mut bytes = Vec::new();
        file.take(MAX_VETTED_BYTES + 1)
            .read_to_end(&mut bytes)
            .ok()?;
        (bytes.len() as u64 <= MAX_VETTED_BYTES).then_some(bytes)
    }

    /// With a new file, since the command may still have `source` open for writing.
    fn replace(
        &self,
        source: &Path,
        target: &Path,
        folder: &Path,
        bytes: &[u8],
    ) -> Result<(), Errno> {
        let outside = Outside(&self.outside);
        let fresh = folder.join(format!("vetted-{}", os::random_hex(8)));
        let (source, target, fresh) = (
            outside.locate(source)?,
            outside.locate(target)?,
            outside.locate(&fresh)?,
        );
        let mode = fs::statat(&source.0, source.1, AtFlags::SYMLINK_NOFOLLOW)?.st_mode & 0o666
            | Mode::RUSR.bits();

        let file = open_regular(
            &fresh.0,
            fresh.1,
            OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL,
            mode,
        )?;
        let written = File::from(file)
            .write_all(bytes)
            .map_err(|error| Errno::from_io_error(&error).unwrap_or(Errno::IO));
        if let Err(errno) =
            written.and_then(|()| fs::renameat(&fresh.0, fresh.1, &target.0, target.1))
        {
            let _ = fs::unlinkat(&fresh.0, fresh.1, AtFlags::empty());
            return Err(errno);
        }
        fs::unlinkat(&source.0, source.1, AtFlags::empty())
    }

    /// `cargo new` starts a repository with an empty config, which it then replaces. It gets a
    /// descriptor through which nothing can be written.
    fn make_empty_settings(
        &mut self,
        paused: &Paused,
        call: &FileCall,
        folder: &GitFolder,
        jail: &mut JailState,
    ) -> Option<Judgement> {
        let Action::Open { flags, .. } = call.action else {
            return None;
        };
        let is_first = folder.guard == Guard::Nested
            && call.place.existing.is_none()
            && call.place.path == folder.path.join("config");
        if !is_first || self.program(paused.trap.thread)? != "cargo" {
            return None;
        }
        self.before_change(paused, call, jail).ok()?;
        let (parent, name) = Outside(&self.outside).locate(&call.place.path).ok()?;
        let file = open_regular(&parent, name, OFlags::CREATE | OFlags::EXCL, 0o644).ok()?;
        Some(Judgement::Respond(Response::Opened {
            file,
            close_on_exec: flags & libc::O_CLOEXEC != 0,
        }))
    }
}

fn part(folder: &GitFolder, path: &Path) -> Part {
    folder.part(path, |module| {
        module.join("config").is_file() && module.join("HEAD").is_file()
    })
}
