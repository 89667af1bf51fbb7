//! Making processes, and perch's own binary in another role.

use std::ffi::{CStr, OsStr, OsString};
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::windows::ffi::OsStringExt;
use std::os::windows::io::{AsRawHandle, BorrowedHandle, OwnedHandle};
use std::os::windows::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::ptr::null_mut;

use windows_sys::Win32::Foundation::{HANDLE_FLAG_INHERIT, MAX_PATH, SetHandleInformation};
use windows_sys::Win32::System::Console::{STD_INPUT_HANDLE, SetStdHandle};
use windows_sys::Win32::System::SystemInformation::GetSystemDirectoryW;
use windows_sys::Win32::System::Threading::{
    CREATE_BREAKAWAY_FROM_JOB, CREATE_NO_WINDOW, GetCurrentProcess, OpenProcess, PROCESS_TERMINATE,
    TerminateProcess,
};

use super::{check, job, own};
use crate::os::process::{NO_PROGRAM_FROM_HERE, PROGRAM_EXTENSIONS, Use};

/// What Windows itself needs, and where a user's own folders are.
const SERVICE_VARIABLES: [&str; 5] = ["SYSTEMROOT", "USERPROFILE", "LOCALAPPDATA", "TEMP", "TMP"];

/// Call this first of all.
pub fn prepare() {
    // SAFETY: on Windows it is always safe. Hooks and MCP servers inherit it.
    unsafe { std::env::set_var(NO_PROGRAM_FROM_HERE.0, NO_PROGRAM_FROM_HERE.1) };

    // Otherwise every child would hold these open.
    let streams = [
        io::stdin().as_raw_handle(),
        io::stdout().as_raw_handle(),
        io::stderr().as_raw_handle(),
    ];
    for stream in streams {
        // SAFETY: it takes no pointer, and only changes a flag.
        unsafe { SetHandleInformation(stream, HANDLE_FLAG_INHERIT, 0) };
    }
}

pub fn use_one_heap() {}

pub fn release_free_memory() {}

pub fn set_name(_: &CStr) {}

/// That can't be known.
pub fn is_unused(_: &File, _: Use) -> Option<bool> {
    None
}

pub fn own_binary() -> String {
    let path = std::env::current_exe().unwrap_or_default();
    path.to_string_lossy().into_owned()
}

/// A file that goes when its last handle does.
pub fn scratch_file() -> io::Result<File> {
    tempfile::tempfile()
}

/// The variable that holds the handle which a child knows as `number`.
pub fn inherited_variable(number: i32) -> String {
    format!("PERCH_HANDLE_{number}")
}

fn inherited(number: i32) -> io::Result<File> {
    let value = std::env::var(inherited_variable(number)).unwrap_or_default();
    let handle: usize = value.parse().map_err(|_| io::ErrorKind::NotFound)?;
    // SAFETY: nothing in this process closes the handle, and a wrong number only fails the copy.
    let copy = unsafe { BorrowedHandle::borrow_raw(handle as _) }.try_clone_to_owned();
    copy.map(File::from)
}

/// What the keeper gave this process as `number`.
pub fn read_inherited(number: i32) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    inherited(number)?.read_to_end(&mut bytes)?;
    Ok(bytes)
}

pub fn write_inherited(number: i32, bytes: &[u8]) -> io::Result<()> {
    inherited(number)?.write_all(bytes)
}

/// Which then reads as empty.
pub(super) fn take_standard_input() -> io::Result<OwnedHandle> {
    let input = io::stdin().as_raw_handle();
    // SAFETY: once it is no longer the standard input, nothing else has it.
    unsafe {
        check(SetStdHandle(STD_INPUT_HANDLE, null_mut()))?;
        own(input)
    }
}

/// Such as `C:\Windows\System32`. No variable can steer it.
pub(super) fn system_folder() -> PathBuf {
    let mut name = [0; MAX_PATH as usize];
    // SAFETY: the buffer is as long as it is said to be.
    let length = unsafe { GetSystemDirectoryW(name.as_mut_ptr(), MAX_PATH) };
    OsString::from_wide(name.get(..length as usize).unwrap_or_default()).into()
}

/// This binary, in no folder that anybody would want to remove.
pub fn own_command() -> Command {
    let mut command = Command::new(own_binary());
    command.current_dir(system_folder());
    command
}

/// For a role that outlives the terminal, and needs nothing of the person's environment.
pub fn as_service(command: &mut Command) -> &mut Command {
    let kept = SERVICE_VARIABLES.map(|name| Some((name, std::env::var_os(name)?)));
    without_terminal(command)
        .env_clear()
        .envs(kept.into_iter().flatten())
}

pub use without_terminal as as_detached;

/// [`as_service`] or [`as_detached`] has seen to it.
pub fn leave_terminal() -> io::Result<()> {
    Ok(())
}

/// Starts `command` on a console of its own that has no window, and outside a job that would end
/// it with the terminal.
pub fn without_terminal(command: &mut Command) -> &mut Command {
    let leaving = if job::can_be_left() {
        CREATE_BREAKAWAY_FROM_JOB
    } else {
        0
    };
    command.creation_flags(CREATE_NO_WINDOW | leaving)
}

/// Runs `line` in the system's own shell, whichever one the person prefers.
pub fn shell_command(line: &str) -> Command {
    let mut command = Command::new(system_folder().join("cmd.exe"));
    command.raw_arg(format!("/d /s /c \"{line}\""));
    command
}

/// Runs the program that a shell would find by that name, such as `npx.cmd` for `npx`.
pub fn program_command(name: &str) -> Command {
    let path = std::env::var_os("PATH").unwrap_or_default();
    Command::new(find_program(name, &path, Path::new("")).unwrap_or_else(|| name.into()))
}

/// A bare name is looked for in the absolute folders of `path` alone.
pub(super) fn find_program(name: &str, path: &OsStr, cwd: &Path) -> Option<PathBuf> {
    let folders = if name.contains(['/', '\\']) {
        vec![cwd.to_owned()]
    } else {
        Vec::from_iter(std::env::split_paths(path).filter(|folder| folder.is_absolute()))
    };
    let is_whole = |kind: &&str| name.to_lowercase().ends_with(kind);
    let names = match PROGRAM_EXTENSIONS.iter().any(is_whole) {
        true => vec![name.to_owned()],
        false => PROGRAM_EXTENSIONS
            .map(|kind| format!("{name}{kind}"))
            .into(),
    };
    let mut files = folders
        .iter()
        .flat_map(|folder| names.iter().map(|name| folder.join(name)));
    files.find(|file| file.is_file())
}

/// For commands, when the settings name none.
pub fn default_shell() -> String {
    let newest = std::env::var_os("PROGRAMFILES")
        .map(|folder| Path::new(&folder).join(r"PowerShell\7\pwsh.exe"));
    let included = system_folder().join(r"WindowsPowerShell\v1.0\powershell.exe");
    let found = newest
        .into_iter()
        .chain([included])
        .find(|shell| shell.is_file());
    let shell = found.unwrap_or_else(|| system_folder().join("cmd.exe"));
    shell.to_string_lossy().into_owned()
}

/// As [`own_env`](crate::os::process::own_env) spells it.
pub fn variable_name(name: String) -> String {
    name.to_uppercase()
}

/// Ends the child and what it has started.
pub fn kill_group(child: &tokio::process::Child) {
    let Some(id) = child.id() else { return };
    let _ = Command::new(system_folder().join("taskkill.exe"))
        .args(["/f", "/t", "/pid", &id.to_string()])
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .status();
}

/// Whether this process could end that one.
pub fn can_signal(id: u32) -> bool {
    // SAFETY: it takes no pointer, and gives a new handle.
    unsafe { own(OpenProcess(PROCESS_TERMINATE, 0, id)) }.is_ok()
}

/// Exits without running destructors or flushing buffers.
pub fn exit_now(code: i32) -> ! {
    // SAFETY: it takes no pointer.
    unsafe { TerminateProcess(GetCurrentProcess(), code as u32) };
    std::process::exit(code)
}
