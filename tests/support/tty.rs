//! A terminal with a program in it, as a person would see it.

use std::fs::File;
use std::io::{Read, Write};
use std::num::NonZeroU16;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};

use memchr::memmem;
use rustix::fs::{Mode, OFlags};
use rustix::process::{Pid, Signal};
use rustix::pty::OpenptFlags;
use rustix::termios::{LocalModes, Winsize};

use super::{PATIENCE, eventually};

pub const ESC: &str = "\x1b";
pub const DETACH: &str = "\x1c";
/// What the composer shows while there is no draft.
pub const EMPTY_COMPOSER: &str = "› Message";

pub struct Tty {
    pub child: Child,
    master: Option<File>,
    shared: Arc<Shared>,
}

/// Each is a query, and what the terminal says to it.
type Replies = &'static [(&'static str, &'static str)];

/// What the thread that reads the terminal shares with the test.
struct Shared {
    seen: Mutex<Seen>,
    changed: Condvar,
}

pub struct Seen {
    pub parser: vt100::Parser,
    pub bytes: Vec<u8>,
    is_hung_up: bool,
}

fn positive(count: u16) -> NonZeroU16 {
    count.try_into().unwrap()
}

fn set_size(master: &File, rows: u16, cols: u16) {
    let size = Winsize {
        ws_row: rows,
        ws_col: cols,
        ws_xpixel: 0,
        ws_ypixel: 0,
    };
    rustix::termios::tcsetwinsize(master, size).unwrap();
}

fn open_terminal(rows: u16, cols: u16) -> File {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let master = File::from(rustix::pty::openpt(flags).unwrap());
    rustix::pty::unlockpt(&master).unwrap();
    set_size(&master, rows, cols);

    // Otherwise a Ctrl+C just after a program's last write makes the kernel drop what it wrote.
    let mut modes = rustix::termios::tcgetattr(&master).unwrap();
    modes.local_modes |= LocalModes::NOFLSH;
    rustix::termios::tcsetattr(&master, rustix::termios::OptionalActions::Now, &modes).unwrap();
    master
}

#[allow(unsafe_code)]
fn start_on(master: &File, mut command: Command) -> Child {
    let name = rustix::pty::ptsname(master, Vec::new()).unwrap();
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let slave = || rustix::fs::open(&name, flags, Mode::empty()).unwrap();
    command.stdin(slave()).stdout(slave()).stderr(slave());
    command.env("GPG_TTY", name.to_str().unwrap());

    let take_terminal = || {
        rustix::process::setsid()?;
        rustix::process::ioctl_tiocsctty(rustix::stdio::stdin())?;
        Ok(())
    };
    // SAFETY: both calls are async-signal-safe and allocate nothing.
    unsafe { command.pre_exec(take_terminal) };
    command.spawn().unwrap()
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, Seen> {
        self.seen.lock().unwrap()
    }

    fn feed(&self, mut master: File, replies: Replies) {
        let mut buffer = [0; 65536];
        while !self.lock().is_hung_up
            && let Ok(count @ 1..) = master.read(&mut buffer)
        {
            let chunk = &buffer[..count];
            for (query, reply) in replies {
                if memmem::find(chunk, query.as_bytes()).is_some() {
                    let _ = master.write_all(reply.as_bytes());
                }
            }

            let mut seen = self.lock();
            seen.parser.process(chunk);
            seen.bytes.extend_from_slice(chunk);
            self.changed.notify_all();
        }
    }

    /// Gives the screen on which the condition held, or as an error the last one.
    fn wait(&self, condition: impl Fn(&Seen) -> bool) -> Result<String, String> {
        let (seen, waited) = self
            .changed
            .wait_timeout_while(self.lock(), PATIENCE, |seen| !condition(seen))
            .unwrap();
        if waited.timed_out() {
            return Err(seen.text());
        }
        Ok(seen.text())
    }
}

impl Tty {
    pub fn spawn(command: Command, rows: u16, cols: u16) -> Self {
        Self::answering(command, rows, cols, &[])
    }

    pub fn answering(command: Command, rows: u16, cols: u16, replies: Replies) -> Self {
        let master = open_terminal(rows, cols);
        let child = start_on(&master, command);

        let seen = Seen {
            parser: vt100::Parser::new(positive(rows), positive(cols), 0),
            bytes: Vec::new(),
            is_hung_up: false,
        };
        let shared = Arc::new(Shared {
            seen: Mutex::new(seen),
            changed: Condvar::new(),
        });

        let reader = master.try_clone().unwrap();
        let fed = Arc::clone(&shared);
        std::thread::spawn(move || fed.feed(reader, replies));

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
            let screen = seen.parser.screen();
            let (row, column) = screen.cursor_position();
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
            let (_, below_title) = screen.rsplit_once("╭ ")?.1.split_once('\n')?;
            Some(
                below_title
                    .split_once("ready for your answer")?
                    .0
                    .to_owned(),
            )
        };
        // Enter spares the pause after the key, but only with no draft. `m` has a message to come.
        if key != "m" && card.contains(EMPTY_COMPOSER) {
            self.send(format!("{key}\r"));
        } else {
            self.send(key);
        }
        self.wait_until("the card to go", |seen| body(&seen.text()) != body(&card));
        unwrapped(&card[card.rfind("╭ ").unwrap()..])
    }

    /// For work that takes one card or several. Gives them all.
    #[track_caller]
    pub fn answer_all_until(&self, key: &str, end: &str) -> Vec<String> {
        let has_either = |seen: &Seen| {
            let screen = seen.text();
            screen.contains(end) || screen.contains("ready for your answer")
        };
        let mut cards = Vec::new();
        while !self.wait_until(end, has_either).contains(end) {
            cards.push(self.answer(key));
        }
        cards
    }

    pub fn look<T>(&self, look: impl FnOnce(&Seen) -> T) -> T {
        look(&self.shared.lock())
    }

    pub fn screen(&self) -> String {
        self.look(Seen::text)
    }

    #[track_caller]
    pub fn wait_until(&self, what: &str, condition: impl Fn(&Seen) -> bool) -> String {
        match self.shared.wait(|seen| seen.is_whole() && condition(seen)) {
            Ok(screen) => screen,
            Err(screen) => panic!("never saw {what} on:\n{screen}"),
        }
    }

    /// The text may be wrapped over several rows.
    #[track_caller]
    pub fn wait_for(&self, text: &str) -> String {
        self.wait_until(&format!("{text:?}"), |seen| {
            let screen = seen.text();
            screen.contains(text) || unwrapped(&screen).contains(text)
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
        let has_come = |seen: &Seen| memmem::find(&seen.bytes[start..], bytes.as_bytes()).is_some();
        if let Err(screen) = self.shared.wait(has_come) {
            panic!("never got {bytes:?}, with:\n{screen}");
        }
    }

    pub fn resize(&self, rows: u16, cols: u16) {
        let mut seen = self.shared.lock();
        seen.parser.set_size(positive(rows), positive(cols));
        set_size(self.master.as_ref().unwrap(), rows, cols);
    }

    pub fn signal(&self, signal: Signal) {
        rustix::process::kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }

    /// Closes the terminal. The reader lets go of it at the next output.
    pub fn hang_up(&mut self) {
        self.shared.lock().is_hung_up = true;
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
            let screen = seen.parser.screen();
            let count = |code: &str| memmem::find_iter(&seen.bytes, code).count();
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
    /// perch wraps each frame in these marks, and half of one shows a screen that no person sees.
    fn is_whole(&self) -> bool {
        const MARK: &[u8] = b"\x1b[?2026";
        let last_mark = memmem::rfind(&self.bytes, MARK);
        last_mark.is_none_or(|start| self.bytes.get(start + MARK.len()) == Some(&b'l'))
    }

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
        .split(|c: char| c.is_whitespace() || "│▌↪".contains(c))
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join(" ")
}

impl Drop for Tty {
    fn drop(&mut self) {
        if std::thread::panicking()
            && let Ok(seen) = self.shared.seen.lock()
        {
            eprintln!(
                "A terminal of this test showed:\n{}",
                seen.text().trim_end()
            );
        }
        self.kill();
    }
}
