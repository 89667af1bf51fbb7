//! Paths in one spelling.

use std::path::{Component, Path, PathBuf};

/// Joins and removes `..` without looking at the disk.
pub fn absolute(base: &Path, name: impl AsRef<Path>) -> PathBuf {
    let mut path = PathBuf::new();
    for component in base.join(name).components() {
        match component {
            Component::ParentDir => _ = path.pop(),
            other => path.push(other),
        }
    }
    path
}

/// Absolute, with the links followed in as much of it as exists.
pub fn resolve(path: &Path) -> PathBuf {
    let path = Path::new(".").join(path);
    let resolved = path.ancestors().find_map(|start| {
        Some(absolute(
            &start.canonicalize().ok()?,
            path.strip_prefix(start).ok()?,
        ))
    });
    resolved.unwrap_or(path)
}

/// `~` is `home`, and a relative path starts at `base`.
pub fn expand(path: &Path, home: &Path, base: &Path) -> PathBuf {
    path.strip_prefix("~")
        .map_or_else(|_| base.join(path), |rest| home.join(rest))
}

/// Fails if any part of the path is a link.
pub fn open_folder_strictly(path: &Path) -> rustix::io::Result<std::os::fd::OwnedFd> {
    use rustix::fs::{self, Mode, OFlags};
    let flags = OFlags::DIRECTORY | OFlags::CLOEXEC;
    #[cfg(target_os = "linux")]
    return fs::openat2(
        fs::CWD,
        path,
        flags | OFlags::PATH,
        Mode::empty(),
        fs::ResolveFlags::NO_SYMLINKS,
    );
    #[cfg(target_os = "macos")]
    fs::open(
        path,
        flags | OFlags::from_bits_retain(libc::O_NOFOLLOW_ANY as u32),
        Mode::empty(),
    )
}
