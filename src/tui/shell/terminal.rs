//! The person's real terminal: its modes, its input and its frames. It is put back on every way out.

use std::io::{self, Write};
use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Result, ensure};
use base64::Engine;
use ratatui::backend::{Backend, CrosstermBackend};
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};

use crate::config::{Notify, ThemeChoice};
use crate::os::signal::{self, Signal, Signals};
use crate::os::terminal::{self, write_all};
use crate::protocol::session::Size;
use crate::protocol::text::one_line;

/// Paste brackets, focus reports, and no wrapping.
const OWN_MODES: &str = "\x1b[?2004h\x1b[?1004h\x1b[?7l";
const OWN_MOUSE: &str = "\x1b[?1002h\x1b[?1006h";
/// Undoes all that perch, or a frame of an attached program, may have set.
const PLAIN_MODES: &str = "\x1b[?2026l\x1b[?9l\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1005l\
    \x1b[?1006l\x1b[?1004l\x1b[?2004l\x1b[?1l\x1b>\x1b[?7h\x1b[0m\x1b[?25h";
/// The kitty protocol: keys that can be told apart, and then also each key's place in a US layout.
const PUSH_KEY_FLAGS: &str = "\x1b[>1u\x1b[=4;2u";
const POP_KEY_FLAGS: &str = "\x1b[<u";
const PUSH_TITLE: &str = "\x1b[22;2t";
/// A terminal that keeps no earlier title is left with none.
const POP_TITLE: &str = "\x1b]2;\x1b\\\x1b[23;2t";
const MAX_TITLE_CHARS: usize = 80;
const MAX_READ_BYTES: usize = 64 << 10;
const USUAL_SIZE: Size = Size { rows: 24, cols: 80 };

static IS_ENTERED: AtomicBool = AtomicBool::new(false);
static HAS_TITLE: AtomicBool = AtomicBool::new(false);
static HAS_KEY_FLAGS: AtomicBool = AtomicBool::new(false);

pub struct Terminal {
    pub resized: Signals,
    pub ending: Signals,
    /// The suspend signal, sent from outside.
    pub stopping: Signals,
    wants_mouse: bool,
    shown: Buffer,
    cursor: Option<Position>,
    title: String,
}

impl Terminal {
    pub fn open(wants_mouse: bool) -> Result<Self> {
        ensure_terminal()?;
        leave_on_panic();

        let terminal = Self {
            resized: Signals::resize()?,
            ending: Signals::catch(&[Signal::TERM, Signal::HUP, Signal::INT, Signal::QUIT])?,
            stopping: Signals::catch(&[Signal::TSTP])?,
            wants_mouse,
            shown: Buffer::default(),
            cursor: None,
            title: String::new(),
        };
        enter()?;
        Ok(terminal)
    }

    /// For perch's own screen.
    pub fn take_over(&mut self) {
        self.hand_over();
        write(OWN_MODES);
        self.set_plain_keys(false);
        if self.wants_mouse {
            write(OWN_MOUSE);
        }
    }

    /// For a program's frames, which set the modes that it wants.
    pub fn hand_over(&mut self) {
        write(&plain_modes());
        self.forget();
    }

    /// While a program gets the keys, they must come as any terminal sends them.
    pub fn set_plain_keys(&self, plain: bool) {
        if HAS_KEY_FLAGS.swap(!plain, Ordering::SeqCst) == plain {
            write(if plain { POP_KEY_FLAGS } else { PUSH_KEY_FLAGS });
        }
    }

    /// The answers come as input, if at all, and nothing waits for them.
    pub fn ask_about_keys_and_colours(&self, theme: ThemeChoice) {
        write("\x1b[?u");
        if theme == ThemeChoice::Auto {
            write("\x1b]11;?\x1b\\");
        }
    }

    /// Gives the terminal back as it was found, for as long as `act` runs.
    pub fn while_away<T>(&mut self, act: impl FnOnce() -> T) -> Result<T> {
        leave();
        let result = act();
        // Ctrl+C in an editor was not meant for perch.
        self.ending.take();
        enter()?;
        self.title.clear();
        self.forget();
        Ok(result)
    }

    pub fn suspend(&mut self) -> Result<()> {
        self.while_away(signal::suspend_self)
    }

    /// `None` when the terminal has gone.
    pub fn read(&self) -> Option<Vec<u8>> {
        terminal::read(&mut vec![0; MAX_READ_BYTES]).map(<[u8]>::to_vec)
    }

    pub fn size(&self) -> Size {
        let size = terminal::size().map(|(rows, cols)| Size { rows, cols });
        crate::screen::clamp(size.unwrap_or(USUAL_SIZE))
    }

    /// The next frame is drawn whole.
    pub fn forget(&mut self) {
        self.shown = Buffer::default();
    }

    /// Writes only the cells that changed. `paint` gives the place of the cursor.
    pub fn draw(&mut self, paint: impl FnOnce(&mut Buffer) -> Option<Position>) -> io::Result<()> {
        let Size { rows, cols } = self.size();
        let mut next = Buffer::empty(Rect::new(0, 0, cols, rows));
        let cursor = paint(&mut next);

        let mut bytes = b"\x1b[?2026h\x1b[?25l".to_vec();
        if next.area != self.shown.area {
            self.shown = Buffer::empty(next.area);
            bytes.extend(b"\x1b[0m\x1b[2J");
        } else if next == self.shown && cursor == self.cursor {
            return Ok(());
        }
        CrosstermBackend::new(&mut bytes).draw(self.shown.diff(&next).into_iter())?;
        if let Some(Position { x, y }) = cursor {
            write!(bytes, "\x1b[{};{}H\x1b[?25h", y + 1, x + 1)?;
        }
        bytes.extend(b"\x1b[?2026l");

        self.shown = next;
        self.cursor = cursor;
        write_all(&bytes)
    }

    /// Through the terminal, so it reaches the person's own clipboard over SSH too.
    pub fn copy(&self, text: &str) {
        write(&format!(
            "\x1b]52;c;{}\x07",
            base64::engine::general_purpose::STANDARD.encode(text)
        ));
    }

    pub fn set_title(&mut self, title: &str) {
        if self.title != title {
            if !HAS_TITLE.swap(true, Ordering::SeqCst) {
                write(PUSH_TITLE);
            }
            write(&format!(
                "\x1b]2;{}\x1b\\",
                one_line(title, MAX_TITLE_CHARS)
            ));
            self.title = title.to_owned();
        }
    }

    pub fn notify(&self, how: Notify, text: &'static str) {
        match how {
            Notify::Bell => write("\x07"),
            Notify::Desktop => write(&format!("\x1b]9;perch: {text}\x07")),
            Notify::Off => {}
        }
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        leave();
    }
}

pub fn ensure_terminal() -> Result<()> {
    ensure!(
        terminal::is_present(),
        "this needs a terminal; in a script, use `perch exec` or `perch logs`"
    );
    Ok(())
}

fn leave_on_panic() {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            leave();
            report(panic);
        }));
    });
}

fn enter() -> io::Result<()> {
    terminal::enable_raw_mode()?;
    IS_ENTERED.store(true, Ordering::SeqCst);
    write_all(b"\x1b[?1049h")
}

fn leave() {
    if IS_ENTERED.swap(false, Ordering::SeqCst) {
        write(&(plain_modes() + "\x1b[?1049l"));
        if HAS_TITLE.swap(false, Ordering::SeqCst) {
            write(POP_TITLE);
        }
        // Replies and mouse reports that are still unread would otherwise reach the shell.
        terminal::discard_input();
        let _ = terminal::disable_raw_mode();
    }
}

fn plain_modes() -> String {
    let had_key_flags = HAS_KEY_FLAGS.swap(false, Ordering::SeqCst);
    let pop = if had_key_flags { POP_KEY_FLAGS } else { "" };
    format!("{pop}{PLAIN_MODES}")
}

/// A terminal that has gone is noticed on the reading side.
pub fn write(codes: &str) {
    let _ = write_all(codes.as_bytes());
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    const IN_CHILD: &str = "PERCH_TEST_PANICS";

    /// Runs itself again on a PTY, where it is the one that panics.
    #[test]
    fn a_panic_is_reported_on_a_restored_terminal() {
        if crate::os::IS_WINDOWS {
            let _ = writeln!(
                io::stderr(),
                "skipped a panic: a console rewrites escape codes"
            );
            return;
        }
        if std::env::var_os(IN_CHILD).is_some() {
            let mut terminal = std::mem::ManuallyDrop::new(Terminal::open(true).unwrap());
            terminal.take_over();
            panic!("the report");
        }
        let pair = portable_pty::native_pty_system()
            .openpty(Default::default())
            .unwrap();
        let mut command = portable_pty::CommandBuilder::new(std::env::current_exe().unwrap());
        command.args([
            "--nocapture",
            "--exact",
            std::thread::current().name().unwrap(),
        ]);
        command.env(IN_CHILD, "1");
        command.cwd("/");
        let mut child = pair.slave.spawn_command(command).unwrap();
        drop(pair.slave);
        let mut shown = Vec::new();
        let _ = pair
            .master
            .try_clone_reader()
            .unwrap()
            .read_to_end(&mut shown);
        assert!(!child.wait().unwrap().success());
        let shown = String::from_utf8_lossy(&shown);
        let (_, after) = shown
            .split_once(&format!(
                "{OWN_MOUSE}{POP_KEY_FLAGS}{PLAIN_MODES}\x1b[?1049l"
            ))
            .expect(&shown);
        // A newline comes with a carriage return only outside raw mode.
        assert!(after.contains("the report\r\n"), "{shown:?}");
    }
}
