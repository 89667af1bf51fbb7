//! Making processes: forks, and perch's own binary in another role.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{BorrowedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use rustix::process::{Pid, Resource, Rlimit, Signal};
#[cfg(target_os = "linux")]
use rustix::thread::UnshareFlags;

use crate::os::process::Use;

/// Call this first of all.
pub fn prepare() {
    // A static binary that loaded the machine's own modules for names would mix two C libraries.
    #[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
    for (database, services) in [(c"hosts", c"files dns"), (c"passwd", c"files")] {
        unsafe extern "C" {
            fn __nss_configure_lookup(
                database: *const libc::c_char,
                services: *const libc::c_char,
            ) -> i32;
        }
        // SAFETY: both strings end in NUL, and live for as long as the process.
        unsafe { __nss_configure_lookup(database.as_ptr(), services.as_ptr()) };
    }
}

/// glibc gives each thread a heap of its own, and each keeps its largest buffers for good. Call this
/// before the first thread starts.
pub fn use_one_heap() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: It takes no pointer, and only sets a limit.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
    }
}

/// Gives freed memory back to the system, which glibc does not do for the middle of its heap.
pub fn release_free_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: It takes no pointer, and touches only memory that is free.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Whether no process has the file open or mapped for that, apart from this handle, which must be
/// read-only. `None` where that can't be known.
pub fn is_unused(_file: &std::fs::File, _kind: Use) -> Option<bool> {
    #[cfg(target_os = "linux")]
    {
        const F_SETSIG: i32 = 10;
        let fd = std::os::fd::AsRawFd::as_raw_fd(_file);
        // SAFETY: These commands take a number, and no pointer.
        let set = |command: i32, value: i32| unsafe { libc::fcntl(fd, command, value) } == 0;
        let lease = match _kind {
            Use::Any => libc::F_WRLCK,
            Use::Writing => libc::F_RDLCK,
        };
        // The kernel grants a lease only then. Whoever opens the file meanwhile causes a signal,
        // and this one does nothing by default.
        if set(F_SETSIG, libc::SIGURG) && set(libc::F_SETLEASE, lease) {
            return Some(set(libc::F_SETLEASE, libc::F_UNLCK));
        }
        if io::Error::last_os_error().kind() == io::ErrorKind::WouldBlock {
            return Some(false);
        }
    }
    None
}

/// For systems that can't close a range of descriptors at once.
const LAST_LIKELY_FD: u32 = 4096;

/// On Linux it still names this very build after the file on disk has been replaced.
pub fn own_binary() -> String {
    let installed = || {
        std::env::current_exe()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned()
    };
    if cfg!(target_os = "linux") {
        "/proc/self/exe".to_owned()
    } else {
        installed()
    }
}

/// A file with no name.
pub fn scratch_file() -> io::Result<std::fs::File> {
    #[cfg(target_os = "linux")]
    return Ok(rustix::fs::memfd_create("perch", rustix::fs::MemfdFlags::CLOEXEC)?.into());
    #[cfg(target_os = "macos")]
    tempfile::tempfile()
}

/// The user at the other end of a Unix socket.
pub fn peer_user(socket: BorrowedFd) -> Option<u32> {
    #[cfg(target_os = "linux")]
    return rustix::net::sockopt::socket_peercred(socket)
        .ok()
        .map(|peer| peer.uid.as_raw());
    #[cfg(target_os = "macos")]
    {
        let mut user = 0;
        let mut group = 0;
        // SAFETY: both pointers are to live values of the right type.
        (unsafe {
            libc::getpeereid(
                std::os::fd::AsRawFd::as_raw_fd(&socket),
                &mut user,
                &mut group,
            )
        } == 0)
            .then_some(user)
    }
}

/// What the keeper gave this process as `number`.
pub fn read_inherited(number: i32) -> io::Result<Vec<u8>> {
    std::fs::read(format!("/dev/fd/{number}"))
}

pub fn write_inherited(number: i32, bytes: &[u8]) -> io::Result<()> {
    std::fs::write(format!("/dev/fd/{number}"), bytes)
}

/// This binary. It is given no folder or session, since a static build would then have to fork.
pub fn own_command() -> Command {
    let mut command = Command::new(own_binary());
    command.arg0("perch");
    command
}

/// For a role that calls [`leave_terminal`], and needs nothing of the person's environment.
pub fn as_service(command: &mut Command) -> &mut Command {
    command.env_clear()
}

/// For a role that calls [`leave_terminal`].
pub fn as_detached(command: &mut Command) -> &mut Command {
    command
}

/// From now on nothing that happens to the parent's terminal reaches this process, and it is in no
/// folder that anybody would want to remove.
pub fn leave_terminal() -> io::Result<()> {
    rustix::process::setsid()?;
    std::env::set_current_dir("/")
}

/// Runs `line` in the system's own shell, whichever one the person prefers.
pub fn shell_command(line: &str) -> Command {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", line]);
    command
}

/// Runs the program that a shell would find by that name.
pub fn program_command(name: &str) -> Command {
    Command::new(name)
}

/// For commands, when the settings name none. Models write for bash, so fish is passed over.
pub fn default_shell() -> String {
    let login = std::env::var("SHELL").unwrap_or_default();
    let is_like_bash = matches!(login.rsplit('/').next(), Some("bash" | "zsh"));
    let candidates = is_like_bash.then_some(&*login).into_iter();
    let mut candidates = candidates.chain(["/bin/bash", "/usr/bin/bash"]);
    let found = candidates.find(|path| Path::new(path).is_file());
    found.unwrap_or("/bin/sh").to_owned()
}

/// As [`own_env`](crate::os::process::own_env) spells it.
pub fn variable_name(name: String) -> String {
    name
}

/// For a child that was started [`without_terminal`], and so leads a group.
pub fn kill_group(child: &tokio::process::Child) {
    if let Some(group) = child.id().and_then(|id| Pid::from_raw(id as i32)) {
        let _ = rustix::process::kill_process_group(group, Signal::KILL);
    }
}

/// Whether this process may signal that one, in any way. At most SIGCONT is sent.
pub fn can_signal(id: u32) -> bool {
    let Some(pid) = i32::try_from(id).ok().and_then(Pid::from_raw) else {
        return false;
    };
    let can_kill = rustix::process::test_kill_process(pid).is_ok();
    #[cfg(target_os = "linux")]
    let can_kill = can_kill
        || rustix::process::pidfd_open(pid, rustix::process::PidfdFlags::empty())
            .and_then(|process| rustix::process::pidfd_send_signal(process, Signal::CONT))
            .is_ok();
    can_kill
}

/// As many open files as the system allows this user.
pub fn raise_file_limit() {
    let limit = rustix::process::getrlimit(Resource::Nofile);
    let _ = rustix::process::setrlimit(
        Resource::Nofile,
        Rlimit {
            current: limit.maximum,
            ..limit
        },
    );
}

/// Shows as `name` in `ps` and `top`, which would otherwise say "exe".
pub fn set_name(_name: &std::ffi::CStr) {
    #[cfg(target_os = "linux")]
    let _ = rustix::thread::set_name(_name);
}

/// The socket that the parent gave as standard input, which then reads as empty.
pub(super) fn take_parent_socket() -> io::Result<UnixStream> {
    let socket = rustix::stdio::stdin().try_clone_to_owned()?;
    rustix::stdio::dup2_stdin(std::fs::File::open("/dev/null")?)?;
    Ok(socket.into())
}

/// Runs `child` in a copy of this process, which exits with what it returns.
///
/// Only for processes with one thread: the keeper, and the warden before it serves.
pub fn fork(child: impl FnOnce() -> i32) -> io::Result<Pid> {
    // SAFETY: with one thread no lock can be held at this point, so the copy may run any code.
    after_fork(unsafe { libc::fork() }, child)
}

/// As [`fork`], with the copy born in `cgroup` if the kernel lets it. Moving it there afterwards
/// would take milliseconds.
#[cfg(target_os = "linux")]
pub fn fork_into(cgroup: BorrowedFd, child: impl FnOnce() -> i32) -> io::Result<Pid> {
    use std::os::fd::AsRawFd;
    const CLONE_INTO_CGROUP: u64 = 1 << 33;
    // A `clone_args`: the flags, the signal for its exit, and the cgroup.
    let mut arguments = [0u64; 11];
    arguments[0] = CLONE_INTO_CGROUP;
    arguments[4] = libc::SIGCHLD as u64;
    arguments[10] = cgroup.as_raw_fd() as u64;
    // SAFETY: as in `fork`. The kernel reads `arguments`, which names no memory.
    match unsafe { libc::syscall(libc::SYS_clone3, &arguments, size_of_val(&arguments)) } {
        ..0 => fork(child),
        pid => after_fork(pid as i32, child),
    }
}

fn after_fork(pid: i32, child: impl FnOnce() -> i32) -> io::Result<Pid> {
    match pid {
        0 => exit_now(std::panic::catch_unwind(std::panic::AssertUnwindSafe(child)).unwrap_or(101)),
        pid => Pid::from_raw(pid.max(0)).ok_or_else(io::Error::last_os_error),
    }
}

/// Exits without running destructors or flushing buffers.
pub fn exit_now(code: i32) -> ! {
    // SAFETY: `_exit` takes no pointer and does not return.
    unsafe { libc::_exit(code) }
}

#[cfg(target_os = "linux")]
pub fn unshare(namespaces: UnshareFlags) -> io::Result<()> {
    debug_assert!(!namespaces.contains(UnshareFlags::FILES));
    // SAFETY: the descriptor table, the one thing that is unsound to unshare, stays as it is.
    Ok(unsafe { rustix::thread::unshare_unsafe(namespaces) }?)
}

/// Closes every descriptor above standard error but `keep`. For a forked child, which exits
/// without ever dropping the values that own them.
pub fn close_fds_except(keep: &[RawFd]) {
    let mut keep: Vec<u32> = keep
        .iter()
        .filter(|fd| **fd > 2)
        .map(|fd| *fd as u32)
        .collect();
    keep.sort_unstable();
    let mut first = 3;
    for kept in keep {
        if kept > first {
            close_range(first, kept - 1);
        }
        first = kept + 1;
    }
    close_range(first, u32::MAX);
}

fn close_range(first: u32, last: u32) {
    #[cfg(target_os = "linux")]
    // SAFETY: takes no pointer, and the caller never uses these descriptors again.
    if unsafe { libc::syscall(libc::SYS_close_range, first, last, 0) } == 0 {
        return;
    }
    for fd in first..=last.min(LAST_LIKELY_FD) {
        // SAFETY: as above.
        unsafe { libc::close(fd as RawFd) };
    }
}

/// Keeps whatever perch's own parent left open from reaching a command. For a forked child.
pub fn close_all_on_exec() {
    #[cfg(target_os = "linux")]
    // SAFETY: takes no pointer, and closes nothing before the exec.
    if unsafe {
        libc::syscall(
            libc::SYS_close_range,
            3,
            u32::MAX,
            libc::CLOSE_RANGE_CLOEXEC,
        )
    } == 0
    {
        return;
    }
    for fd in 3..=LAST_LIKELY_FD {
        // SAFETY: as above.
        unsafe { libc::fcntl(fd as RawFd, libc::F_SETFD, libc::FD_CLOEXEC) };
    }
}

/// Makes `source` survive an exec under the number `target`. For a forked child.
pub fn inherit_as(source: RawFd, target: RawFd) -> io::Result<()> {
    // SAFETY: takes no pointer, and the child execs before it uses any owner of `target`.
    let failed =
        unsafe { libc::dup2(source, target) < 0 || libc::fcntl(target, libc::F_SETFD, 0) < 0 };
    if failed {
        Err(io::Error::last_os_error())
    } else {
        Ok(())
    }
}

/// Ignored signals outlive an exec, so one `nohup` far above would deafen every command.
pub fn reset_signals() {
    for signal in 1..32 {
        // SAFETY: the default action runs none of this process's code.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
}

pub fn ignore_signals(signals: &[Signal]) {
    for signal in signals {
        // SAFETY: ignoring a signal runs none of this process's code.
        unsafe { libc::signal(signal.as_raw(), libc::SIG_IGN) };
    }
}

/// A descriptor that becomes readable when one of `signals` arrives.
pub fn signal_pipe(signals: &[Signal]) -> io::Result<UnixStream> {
    let (reader, writer) = UnixStream::pair()?;
    reader.set_nonblocking(true)?;
    for signal in signals {
        signal_hook::low_level::pipe::register(signal.as_raw(), writer.try_clone()?)?;
    }
    Ok(reader)
}

/// Empties a [`signal_pipe`] and tells whether a signal had arrived.
pub fn drain(pipe: BorrowedFd) -> bool {
    rustix::io::read(pipe, &mut [0; 256]).is_ok_and(|count| count > 0)
}

/// Copies from another process's memory, stopping short at an unmapped page.
#[cfg(target_os = "linux")]
pub fn read_memory(pid: Pid, address: u64, buffer: &mut [u8]) -> io::Result<usize> {
    let local = libc::iovec {
        iov_base: buffer.as_mut_ptr().cast(),
        iov_len: buffer.len(),
    };
    let remote = libc::iovec {
        iov_base: address as *mut libc::c_void,
        iov_len: buffer.len(),
    };
    // SAFETY: the kernel writes only into `buffer`; the remote address is never dereferenced here.
    let count = unsafe { libc::process_vm_readv(pid.as_raw_pid(), &local, 1, &remote, 1, 0) };
    usize::try_from(count).map_err(|_| io::Error::last_os_error())
}

/// Starts `command` with no controlling terminal, as the leader of its own process group.
pub fn without_terminal(command: &mut Command) -> &mut Command {
    // SAFETY: `setsid` is async-signal-safe and allocates nothing.
    unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) }
}
