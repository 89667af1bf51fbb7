//! What a command finds in place of the person's credentials.
//!
//! A filter can't see a path, so to catch one read it would have to pause them all. In its place
//! each stand-in is an empty file with a lease on it: the kernel makes whoever opens it wait, and
//! tells the keeper.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result};
use rustix::fs::Mode;
use rustix::mount::UnmountFlags;
use rustix::process::Signal;

use super::template::FOLDER_MASK;
use super::{mounts, sys};
use crate::os::{file, process};
use crate::protocol::sandbox::Profile;

/// Under each credential. What a folder holds beyond that is missing until it is granted.
const MAX_ENTRIES: usize = 48;

#[derive(Default)]
pub struct StandIns {
    covered: Vec<PathBuf>,
    pub files: Vec<StandIn>,
    /// Readable when one has been opened.
    alarm: Option<UnixStream>,
}

pub struct StandIn {
    /// Of the file that it stands for.
    pub path: PathBuf,
    file: File,
    pub state: State,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum State {
    Armed,
    /// Whoever did it is still to be found.
    Opened {
        at: Instant,
    },
    /// It is armed again once nobody has it open.
    InUse,
    /// The kernel refuses it by itself.
    Closed,
}

impl StandIns {
    /// `first` is [`State::Closed`] where the witness sees each read anyway, or there is none.
    pub fn put_in_place(profile: &Profile, first: State) -> Result<Self> {
        let mut all = Self::default();
        if profile.credentials.is_empty() {
            return Ok(all);
        }
        all.alarm = Some(process::signal_pipe(&[Signal::IO])?);

        // The mask is borrowed as a place to make them, and then put back on top.
        let mask = mounts::copy(mounts::open(FOLDER_MASK)?)?;
        mounts::mount_new("tmpfs", FOLDER_MASK, c"mode=700")
            .context("making stand-ins for credentials")?;
        for (number, path) in profile.credentials.iter().enumerate() {
            let stand_in = Path::new(FOLDER_MASK).join(number.to_string());
            all.mirror(path, &stand_in, first)
                .and_then(|()| mounts::cover(path, &stand_in))
                .with_context(|| format!("hiding {}", path.display()))?;
            all.covered.push(path.clone());
        }
        mounts::attach(mask, mounts::open(FOLDER_MASK)?)?;
        Ok(all)
    }

    /// The names nearest the top come first.
    fn mirror(&mut self, top: &Path, stand_in: &Path, first: State) -> io::Result<()> {
        let mut entries = vec![(top.to_owned(), stand_in.to_owned())];
        let mut next = 0;
        while let Some((path, copy)) = entries.get(next).filter(|_| next < MAX_ENTRIES).cloned() {
            next += 1;
            if path.is_dir() {
                rustix::fs::mkdir(&copy, Mode::RWXU)?;
                let inside = file::list(&path).take(MAX_ENTRIES);
                entries.extend(
                    inside.filter_map(|inner| Some((inner.clone(), copy.join(inner.file_name()?)))),
                );
                continue;
            }
            let flags = rustix::fs::OFlags::CREATE | rustix::fs::OFlags::CLOEXEC;
            let file = rustix::fs::open(&copy, flags, Mode::RUSR | Mode::WUSR)?.into();
            let mut stand_in = StandIn {
                path,
                file,
                state: State::Armed,
            };
            if first == State::Closed || sys::take_lease(&stand_in.file).is_err() {
                stand_in.close();
            }
            self.files.push(stand_in);
        }
        Ok(())
    }

    pub fn alarm(&self) -> Option<BorrowedFd<'_>> {
        self.alarm.as_ref().map(AsFd::as_fd)
    }

    pub fn note_openings(&mut self) {
        self.alarm().map(process::drain);
        for stand_in in &mut self.files {
            if stand_in.state == State::Armed && !sys::holds_lease(&stand_in.file) {
                stand_in.state = State::Opened { at: Instant::now() };
            }
        }
    }

    pub fn need_attention(&self) -> bool {
        self.files
            .iter()
            .any(|file| matches!(file.state, State::Opened { .. } | State::InUse))
    }

    /// Takes away those whose credentials have been granted.
    pub fn uncover_granted(&mut self, profile: &Profile) {
        for path in self
            .covered
            .extract_if(.., |path| !profile.credentials.contains(path))
        {
            let _ = rustix::mount::unmount(&path, UnmountFlags::DETACH | UnmountFlags::NOFOLLOW);
            self.files.retain(|file| !file.path.starts_with(&path));
        }
    }
}

impl StandIn {
    /// Whoever still waits to open it gets an empty file.
    pub fn arm(&mut self) {
        self.state = match sys::take_lease(&self.file) {
            Ok(()) => State::Armed,
            Err(_) => State::InUse,
        };
    }

    pub fn close(&mut self) {
        let _ = rustix::fs::fchmod(&self.file, Mode::empty());
        self.state = State::Closed;
    }
}
