//! A terminal with a program in it, as a person would see it.

use std::fs::File;
use std::io::{Read, Write};
use std::num::NonZeroU16;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus};
use std::sync::{Arc, Condvar, Mutex};

use rustix::fs::{Mode, OFlags};
use rustix::process::{Pid, Signal};
use rustix::pty::OpenptFlags;
use rustix::termios::{LocalModes, Winsize};

use super::{PATIENCE, eventually};

pub const ESC: &str = "\x1b";
pub const DETACH: &str = "\x1c";

pub struct Tty {
    pub child: Child,
    master: Option<File>,
    shared: Arc<(Mutex<Seen>, Condvar)>,
}

pub struct Seen {
    pub parser: vt100::Parser,
    pub bytes: Vec<u8>,
    is_hung_up: bool,
}

fn positive(count: u16) -> NonZeroU16 {
    count.try_into().unwrap()
}

impl Tty {
    pub fn spawn(command: Command, rows: u16, cols: u16) -> Self {
        Self::answering(command, rows, cols, &[])
    }

    /// Each of `replies` is a query, and what this terminal says to it.
    #[allow(unsafe_code)]
    pub fn answering(
        mut command: Command,
        rows: u16,
        cols: u16,
        replies: &'static [(&str, &str)],
    ) -> Self {
        let master = File::from(
            rustix::pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC)
                .unwrap(),
        );
        rustix::pty::unlockpt(&master).unwrap();
        rustix::termios::tcsetwinsize(
            &master,
            Winsize {
                ws_row: rows,
                ws_col: cols,
                ws_xpixel: 0,
                ws_ypixel: 0,
            },
        )
        .unwrap();
        // Otherwise a Ctrl+C just after a program's last write makes the kernel drop what it wrote.
        let mut modes = rustix::termios::tcgetattr(&master).unwrap();
        modes.local_modes |= LocalModes::NOFLSH;
        rustix::termios::tcsetattr(&master, rustix::termios::OptionalActions::Now, &modes).unwrap();
        let name = rustix::pty::ptsname(&master, Vec::new()).unwrap();
        let slave = || {
            File::from(
                rustix::fs::open(
                    &name,
                    OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC,
                    Mode::empty(),
                )
                .unwrap(),
            )
        };
        command
            .stdin(slave())
            .stdout(slave())
            .stderr(slave())
            .env("GPG_TTY", name.to_str().unwrap());
        // SAFETY: both calls are async-signal-safe and allocate nothing.
        unsafe {
            command.pre_exec(|| {
                Ok(rustix::process::setsid()
                    .and_then(|_| rustix::process::ioctl_tiocsctty(rustix::stdio::stdin()))?)
            })
        };
        let child = command.spawn().unwrap();
        let seen = Seen {
            parser: vt100::Parser::new(positive(rows), positive(cols), 0),
            bytes: Vec::new(),
            is_hung_up: false,
        };
        let (shared, mut reader) = (
            Arc::new((Mutex::new(seen), Condvar::new())),
            master.try_clone().unwrap(),
        );
        let fed = Arc::clone(&shared);
        std::thread::spawn(move || {
            let mut chunk = [0; 65536];
            while !fed.0.lock().unwrap().is_hung_up
                && let Ok(count @ 1..) = reader.read(&mut chunk)
            {
                let asked = replies.iter().filter(|(query, _)| {
                    memchr::memmem::find(&chunk[..count], query.as_bytes()).is_some()
                });
                asked.for_each(|(_, reply)| _ = reader.write_all(reply.as_bytes()));
                let mut seen = fed.0.lock().unwrap();
                seen.parser.process(&chunk[..count]);
                seen.bytes.extend(&chunk[..count]);
                fed.1.notify_all();
            }
        });
        Self {
            child,
            master: Some(master),
            shared,
        }
    }

    pub fn send(&self, keys: impl AsRef<[u8]>) {
        self.master
            .as_ref()
            .unwrap()
            .write_all(keys.as_ref())
            .unwrap();
    }

    /// Types into the composer and presses Enter.
    #[track_caller]
    pub fn enter(&self, line: &str) {
        self.send(line);
        let end: String = line
            .chars()
            .skip(line.chars().count().saturating_sub(6))
            .collect();
        let is_in_composer = |seen: &Seen| {
            let (screen, (row, column)) =
                (seen.parser.screen(), seen.parser.screen().cursor_position());
            let typed = screen.contents_between(row, 2, row, column);
            !screen.hide_cursor()
                && !typed.is_empty()
                && (typed.ends_with(&end) || end.ends_with(&typed))
        };
        self.wait_until("the line in the composer", is_in_composer);
        self.send("\r");
        self.wait_until("the line to leave the composer", |seen| {
            !is_in_composer(seen)
        });
    }

    /// Waits for a card to be armed, gives its text, and answers it.
    #[track_caller]
    pub fn answer(&self, key: &str) -> String {
        let card = self.wait_for("ready for your answer");
        // Less the title, whose count changes as other cards come.
        let body = |screen: &str| {
            let (_, below_title) = screen.rsplit_once("╭ Approval")?.1.split_once('\n')?;
            Some(
                below_title
                    .split_once("ready for your answer")?
                    .0
                    .to_owned(),
            )
        };
        self.send(key);
        self.wait_until("the card to go", |seen| body(&seen.text()) != body(&card));
        unwrapped(&card[card.rfind("╭ Approval").unwrap()..])
    }

    pub fn look<T>(&self, look: impl FnOnce(&Seen) -> T) -> T {
        look(&self.shared.0.lock().unwrap())
    }

    pub fn screen(&self) -> String {
        self.look(Seen::text)
    }

    #[track_caller]
    pub fn wait_until(&self, what: &str, condition: impl Fn(&Seen) -> bool) -> String {
        // perch wraps each frame in these, and half of one shows a screen that no person sees.
        let is_whole = |seen: &Seen| {
            memchr::memmem::rfind(&seen.bytes, b"\x1b[?2026")
                .is_none_or(|start| seen.bytes.get(start + 7) == Some(&b'l'))
        };
        let (seen, waited) = self
            .shared
            .1
            .wait_timeout_while(self.shared.0.lock().unwrap(), PATIENCE, |seen| {
                !(is_whole(seen) && condition(seen))
            })
            .unwrap();
        let text = seen.text();
        drop(seen);
        assert!(!waited.timed_out(), "never saw {what} on:\n{text}");
        text
    }

    /// The text may be wrapped over several rows.
    #[track_caller]
    pub fn wait_for(&self, text: &str) -> String {
        self.wait_until(&format!("{text:?}"), |seen| {
            seen.text().contains(text) || unwrapped(&seen.text()).contains(text)
        })
    }

    #[track_caller]
    pub fn wait_for_absence(&self, text: &str) -> String {
        self.wait_until(&format!("the end of {text:?}"), |seen| {
            !seen.text().contains(text)
        })
    }

    #[track_caller]
    pub fn wait_for_bytes(&self, bytes: &str) {
        self.wait_for_bytes_after(0, bytes);
    }

    #[track_caller]
    pub fn wait_for_bytes_after(&self, start: usize, bytes: &str) {
        let is_missing = |seen: &mut Seen| {
            memchr::memmem::find(&seen.bytes[start..], bytes.as_bytes()).is_none()
        };
        let waited = self
            .shared
            .1
            .wait_timeout_while(self.shared.0.lock().unwrap(), PATIENCE, is_missing)
            .unwrap()
            .1;
        assert!(
            !waited.timed_out(),
            "never got {bytes:?}, with:\n{}",
            self.screen()
        );
    }

    pub fn resize(&self, rows: u16, cols: u16) {
        self.shared
            .0
            .lock()
            .unwrap()
            .parser
            .set_size(positive(rows), positive(cols));
        rustix::termios::tcsetwinsize(
            self.master.as_ref().unwrap(),
            Winsize {
                ws_row: rows,
                ws_col: cols,
                ws_xpixel: 0,
                ws_ypixel: 0,
            },
        )
        .unwrap();
    }

    pub fn signal(&self, signal: Signal) {
        rustix::process::kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Closes the terminal. The reader lets go of it at the next output.
    pub fn hang_up(&mut self) {
        self.shared.0.lock().unwrap().is_hung_up = true;
        self.send("x");
        self.master = None;
    }

    #[track_caller]
    pub fn wait_for_exit(&mut self) -> ExitStatus {
        eventually("the program's exit", || self.child.try_wait().unwrap())
    }

    #[track_caller]
    pub fn assert_restored(&self) {
        self.wait_until("the terminal as it was found", |seen| {
            let (screen, count) = (seen.parser.screen(), |code: &str| {
                memchr::memmem::find_iter(&seen.bytes, code).count()
            });
            let has_mouse = screen.mouse_protocol_mode() != vt100::MouseProtocolMode::None;
            !(screen.alternate_screen()
                || screen.hide_cursor()
                || screen.bracketed_paste()
                || screen.application_cursor()
                || has_mouse)
                && count("\x1b[>1u") == count("\x1b[<u")
        });
        let is_cooked = || {
            rustix::termios::tcgetattr(self.master.as_ref().unwrap())
                .unwrap()
                .local_modes
                .contains(LocalModes::ICANON | LocalModes::ECHO | LocalModes::ISIG)
        };
        super::until("line mode", is_cooked);
    }
}

impl Seen {
    pub fn text(&self) -> String {
        let screen = self.parser.screen();
        screen
            .rows(0, screen.size().1.get())
            .map(|row| row.trim_end().to_owned())
            .collect::<Vec<_>>()
            .join("\n")
    }
}

/// The words of a screen in one line, with no frames or bars.
pub fn unwrapped(screen: &str) -> String {
    screen
        .split(|c: char| c.is_whitespace() || "│▌".contains(c))
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join(" ")
}

impl Drop for Tty {
    fn drop(&mut self) {
        if std::thread::panicking()
            && let Ok(seen) = self.shared.0.lock()
        {
            eprintln!(
                "A terminal of this test showed:\n{}",
                seen.text().trim_end()
            );
        }
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
