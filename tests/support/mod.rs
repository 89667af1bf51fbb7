mod history;
pub mod model;
pub mod replies;
mod running;
pub mod servers;
#[cfg(target_os = "linux")]
pub mod ssh;
#[cfg(target_os = "linux")]
pub mod tty;
#[cfg(target_os = "linux")]
pub mod world;

use std::io::{Read, Write};
use std::net::TcpListener;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

pub use serde_json::{Value, json};

pub use model::Model;
pub use running::{Ran, Running};
pub use servers::Server;
#[cfg(target_os = "linux")]
pub use {tty::Tty, world::Confinement, world::World};

/// Only a test that is failing ever waits this long.
pub const PATIENCE: Duration = Duration::from_secs(100);

/// For facts that no event announces, such as a file that another process writes.
#[track_caller]
pub fn eventually<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(started.elapsed() < PATIENCE, "never happened: {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

#[track_caller]
pub fn until(what: &str, mut condition: impl FnMut() -> bool) {
    eventually(what, || condition().then_some(()));
}

pub fn binary() -> PathBuf {
    // `.ci/run` gives a copy that an ordinary user can reach.
    let named = std::env::var_os("PERCH_TEST_BINARY");
    std::path::absolute(named.unwrap_or(env!("CARGO_BIN_EXE_perch").into())).unwrap()
}

pub fn find_program(name: &str) -> Option<PathBuf> {
    std::env::split_paths(&std::env::var_os("PATH")?)
        .map(|folder| folder.join(format!("{name}{}", std::env::consts::EXE_SUFFIX)))
        .find(|path| path.is_file())
}

/// Tells whether the test can go on. In CI nothing is ever skipped.
pub fn can_run(is_possible: bool, lack: &str) -> bool {
    assert!(is_possible || std::env::var_os("CI").is_none(), "{lack}");
    if !is_possible {
        // Straight to the stream, since the test runner hides what a passing test prints.
        let _ = writeln!(
            std::io::stderr(),
            "skipped {}: {lack}",
            std::thread::current().name().unwrap_or_default()
        );
    }
    is_possible
}

#[macro_export]
macro_rules! needs {
    ($($program:expr),*) => {$(
        let is_installed = $crate::support::find_program($program).is_some();
        if !$crate::support::can_run(is_installed, &format!("{} is not installed", $program)) {
            return;
        }
    )*};
}

/// Asserts that the text holds each part, and none of those marked with `!`.
#[macro_export]
macro_rules! has {
    ($text:expr $(, $part:expr)* $(; not $($absent:expr),*)?) => {{
        let text = &$text;
        $(assert!(text.contains(&*$part), "{:?} is missing from:\n{text}", $part);)*
        $($(assert!(!text.contains(&*$absent), "{:?} should not be in:\n{text}", $absent);)*)?
    }};
}

/// The id in a result that says that its process is still there.
#[track_caller]
pub fn session_id(result: &str) -> u32 {
    let rest = result
        .split("session ID ")
        .nth(1)
        .unwrap_or_else(|| panic!("no session in:\n{result}"));
    rest.chars()
        .take_while(char::is_ascii_digit)
        .collect::<String>()
        .parse()
        .unwrap()
}

pub fn output_of(result: &str) -> &str {
    result
        .split_once("Output:\n")
        .map_or("", |(_, output)| output.trim_end())
}

/// A web server on loopback that answers with the first line of each request. Gives its port.
pub fn mock_host() -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let mut request = Vec::new();
            while !request.ends_with(b"\r\n\r\n")
                && Read::take(&stream, 1)
                    .read_to_end(&mut request)
                    .is_ok_and(|count| count > 0)
            {}
            let body = format!(
                "mock saw {}\n",
                String::from_utf8_lossy(&request)
                    .lines()
                    .next()
                    .unwrap_or_default()
            );
            let _ = write!(
                stream,
                "HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}",
                body.len()
            );
        }
    });
    port
}

/// One that stays free: it is below those that the kernel hands out, and no other test gets it.
pub fn free_port() -> u16 {
    static TRIED: AtomicU32 = AtomicU32::new(0);
    eventually("a free port", || {
        let offset = std::process::id()
            .wrapping_mul(16)
            .wrapping_add(TRIED.fetch_add(1, Ordering::Relaxed));
        Some(20_000 + (offset % 10_000) as u16)
            .filter(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok())
    })
}

pub fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap()
        .block_on(work)
}
