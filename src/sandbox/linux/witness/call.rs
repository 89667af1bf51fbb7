//! A paused system call, with its arguments read once.

use std::ffi::OsString;
use std::os::fd::OwnedFd;

use rustix::fs::Timestamps;

use super::place::Place;
use super::sending::Sending;
use crate::sandbox::linux::sys::Stopped;

pub enum Call {
    File(FileCall),
    /// Asks whether the place can be written.
    Probe(Place),
    Bind {
        socket: OwnedFd,
    },
    Connect {
        socket: OwnedFd,
        address: Vec<u8>,
    },
    Listen {
        socket: OwnedFd,
        backlog: i32,
    },
    Send(Sending),
    Kill {
        target: i32,
        signal: i32,
    },
    /// Makes a process that shares the caller's descriptors.
    Clone,
    /// Waits to open a stand-in. No filter paused it.
    OpenStandIn {
        credential: std::path::PathBuf,
        thread: Stopped,
    },
    // A filter judges these two, unless they come through `socketcall`.
    Socket {
        family: i32,
        kind: i32,
        protocol: i32,
    },
    SetOption {
        socket: OwnedFd,
        level: i32,
        name: i32,
        value: Option<i32>,
    },
}

pub struct FileCall {
    pub place: Place,
    pub action: Action,
}

pub enum Action {
    Open {
        flags: i32,
        mode: u32,
    },
    MakeFolder {
        mode: u32,
    },
    MakeNode {
        mode: u32,
    },
    Symlink {
        target: OsString,
    },
    Link {
        source: Place,
    },
    Remove {
        folder: bool,
    },
    Rename {
        to: Place,
        flags: u32,
    },
    Truncate {
        length: u64,
    },
    SetMode {
        mode: u32,
    },
    SetOwner {
        user: u32,
        group: u32,
    },
    SetTimes(Timestamps),
    /// `None` removes the attribute.
    SetAttribute {
        name: OsString,
        value: Option<Vec<u8>>,
    },
}
