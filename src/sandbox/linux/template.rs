//! The mounts that every session of a conversation starts from.

use std::io;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use libc::{MOUNT_ATTR_NODEV, MOUNT_ATTR_NOSUID, MOUNT_ATTR_RDONLY};
use rustix::fs::{CWD, FileType, Mode};
use rustix::mount::MountPropagationFlags;

use super::mounts::{attach, cover, mount_new, open, read_only_copy, seal};
use super::sys::{Depth, change_mount};
use crate::os::text_file;
use crate::sandbox::secrets::Search;

pub const RESOLVER: SocketAddrV4 = SocketAddrV4::new(Ipv4Addr::new(127, 0, 0, 53), 53);
const SSH_FOLDER: &str = "/etc/ssh";
const MAX_SSH_FILES: usize = 64;
const MAX_SSH_FILE_BYTES: u64 = 1 << 20;
const DEVICES: [&str; 6] = [
    "/dev/null",
    "/dev/zero",
    "/dev/full",
    "/dev/random",
    "/dev/urandom",
    "/dev/tty",
];
/// Unreadable stand-ins for hidden paths.
pub const FOLDER_MASK: &str = "/dev/.perch-folder";
pub const FILE_MASK: &str = "/dev/.perch-file";
/// Empty but for the folder that gpg must find there, or it looks for its agent elsewhere.
pub const RUNTIME_MASK: &str = "/dev/.perch-runtime";

/// Turns a fresh mount namespace into the one that every session copies: all of it read-only, with
/// a `/dev` and a `/proc` of its own.
pub fn build(lent: &[PathBuf]) -> Result<()> {
    let private = MountPropagationFlags::PRIVATE | MountPropagationFlags::REC;
    rustix::mount::mount_change("/", private).context("making the mounts private")?;
    let mut devices = Vec::new();
    let mut names: Vec<&Path> = DEVICES.map(Path::new).into();
    names.extend(lent.iter().map(PathBuf::as_path));
    names.retain(|device| device.exists());
    names.sort();
    names.dedup_by(|inner, outer| inner.starts_with(outer));
    for device in names {
        // A device can still be written on a read-only mount, but root can't change its mode.
        devices.push((
            device,
            read_only_copy(open(device)?)
                .with_context(|| format!("binding {}", device.display()))?,
        ));
    }
    let sealed = MOUNT_ATTR_RDONLY | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOSUID;
    change_mount(open("/")?, sealed, 0, Depth::Recursive).context("making the root read-only")?;
    build_dev(devices).context("making /dev")?;
    mount_new("proc", "/proc", c"").context("mounting /proc")?;
    if rustix::process::geteuid().is_root() {
        // The kernel lets user 0 write these without any capability.
        for control in [
            "sys",
            "sysrq-trigger",
            "irq",
            "bus",
            "fs",
            "acpi",
            "scsi",
            "asound",
            "driver",
        ] {
            seal(&Path::new("/proc").join(control)).context("protecting the kernel's settings")?;
        }
    }
    Ok(())
}

fn build_dev(devices: Vec<(&Path, OwnedFd)>) -> io::Result<()> {
    mount_new("tmpfs", "/dev", c"mode=755")?;
    for (path, device) in devices {
        if FileType::from_raw_mode(rustix::fs::fstat(&device)?.st_mode).is_dir() {
            std::fs::create_dir_all(path)?;
        } else {
            std::fs::create_dir_all(path.parent().unwrap_or(path))?;
            std::fs::File::create(path)?;
        }
        attach(device, open(path)?)?;
    }
    std::fs::create_dir("/dev/pts")?;
    mount_new("devpts", "/dev/pts", c"newinstance,ptmxmode=666,mode=600")?;
    std::fs::create_dir("/dev/shm")?;
    mount_new("tmpfs", "/dev/shm", c"mode=1777")?;
    symlink("pts/ptmx", "/dev/ptmx")?;
    for (name, target) in [
        ("fd", ""),
        ("stdin", "/0"),
        ("stdout", "/1"),
        ("stderr", "/2"),
    ] {
        symlink(format!("/proc/self/fd{target}"), format!("/dev/{name}"))?;
    }
    rustix::fs::mkdir(FOLDER_MASK, Mode::empty())?;
    rustix::fs::mknodat(CWD, FILE_MASK, FileType::RegularFile, Mode::empty(), 0)?;
    rustix::fs::mkdir(RUNTIME_MASK, Mode::RWXU)?;
    rustix::fs::mkdir(format!("{RUNTIME_MASK}/gnupg"), Mode::RWXU)?;
    replace_system_files()?;
    change_mount(open("/dev")?, MOUNT_ATTR_RDONLY, 0, Depth::Top)
}

/// Gives the sandbox its own resolver, and an ssh that starts.
fn replace_system_files() -> io::Result<()> {
    let resolver = (
        PathBuf::from("/etc/resolv.conf"),
        format!("nameserver {}\n", RESOLVER.ip()),
    );
    for (number, (path, text)) in ssh_includes().into_iter().chain([resolver]).enumerate() {
        let Ok(path) = path.canonicalize() else {
            continue;
        };
        let copy = PathBuf::from(format!("/dev/.perch-copy-{number}"));
        std::fs::write(&copy, text)?;
        rustix::fs::chmod(&copy, Mode::from_raw_mode(0o644))?;
        cover(&path, &copy)?;
    }
    Ok(())
}

/// In a user namespace root's files seem to be nobody's, and ssh refuses to include such a file.
/// A copy is the user's own.
fn ssh_includes() -> Vec<(PathBuf, String)> {
    let is_foreign = |path: &Path| {
        path.metadata()
            .is_ok_and(|file| file.uid() != rustix::process::geteuid().as_raw())
    };
    let mut pending = vec![Path::new(SSH_FOLDER).join("ssh_config")];
    let mut files = Vec::new();
    while files.len() < MAX_SSH_FILES
        && let Some(path) = pending.pop()
    {
        let Ok(text) = text_file::read(&path, MAX_SSH_FILE_BYTES) else {
            continue;
        };
        for line in text.lines() {
            let words = shlex::split(line).unwrap_or_default();
            if let [keyword, names @ ..] = &words[..]
                && keyword.eq_ignore_ascii_case("include")
            {
                let names: Vec<PathBuf> = names
                    .iter()
                    .map(|name| Path::new(SSH_FOLDER).join(name))
                    .collect();
                pending.extend(Search::expand(&names).unwrap_or_default());
            }
        }
        files.push((path, text));
    }
    files
        .into_iter()
        .skip(1)
        .filter(|(path, _)| is_foreign(path))
        .collect()
}
