//! Unix sockets at paths of any length, open to the user alone.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;

/// Listens at `path`, replacing a socket that a dead process left there.
pub fn listen(path: &Path) -> io::Result<UnixListener> {
    let _ = std::fs::remove_file(path);
    by_short_path(path, |short| UnixListener::bind(short))
}

pub fn connect(path: &Path) -> io::Result<UnixStream> {
    by_short_path(path, |short| UnixStream::connect(short))
}

pub fn peer_is_user(stream: impl AsFd) -> bool {
    super::process::peer_user(stream.as_fd()) == Some(rustix::process::geteuid().as_raw())
}

/// A socket address holds 108 bytes, which a deep home folder exceeds.
fn by_short_path<T>(path: &Path, act: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) if cfg!(target_os = "linux") && path.as_os_str().len() > 100 => {
            let folder = File::open(parent)?;
            act(&Path::new(&format!("/proc/self/fd/{}", folder.as_raw_fd())).join(name))
        }
        _ => act(path),
    }
}
