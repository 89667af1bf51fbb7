//! The terminal interface.
//!
//! The `shell` does all the I/O: the terminal, the connections, and the effects that it is asked
//! for. It shows a `view`, of one conversation or of the board, which is a stack of `layers`.

mod commands;
mod dialogs;
mod editor;
mod effect;
mod frame;
mod input;
mod keymap;
mod layers;
mod peek;
mod picker;
mod roster;
mod shell;
#[cfg(test)]
mod tests;
mod text;
mod theme;
mod transcript;
mod view;
mod viewport;
mod window;

pub use shell::{Parting, attach, ensure_terminal, run, run_board};
#[cfg(any(test, fuzzing))]
pub use text::fuzz as fuzz_text;

use crate::protocol::ConversationId;

pub enum Opening {
    Plain,
    Message(String),
    ResumePicker,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Leaving {
    Quit,
    ForTour,
    /// By a signal, or because the terminal has gone.
    CutOff,
}

pub struct Departure {
    pub how: Leaving,
    /// The one that was shown last, unless it is empty.
    pub conversation: Option<ConversationId>,
    pub is_turn_running: bool,
}

/// The bytes as keys, and as a model's Markdown.
#[cfg(any(test, fuzzing))]
pub fn fuzz(bytes: &[u8]) {
    use ratatui::buffer::Buffer;
    use ratatui::layout::Rect;

    let theme = theme::Theme::of(crate::config::ThemeChoice::Dark);
    let size = crate::protocol::session::Size { rows: 9, cols: 20 };
    let mut window = window::Window::new(Default::default(), theme, "/".into(), size);
    let mut view = view::View::new(&window);
    *view.chat.transcript.streamed(transcript::Stream::Text) =
        String::from_utf8_lossy(bytes).into_owned();

    let mut decoder = input::Decoder::default();
    for chunk in bytes.chunks(24) {
        for (input, bytes) in decoder.push(chunk, window.now) {
            view.on_input(input, bytes, &mut window);
        }
        let width = 1 + u16::from(chunk[0] % 30);
        let mut buffer = Buffer::empty(Rect::new(0, 0, width, size.rows));
        view.draw(&mut buffer, &mut window);
        for cell in &buffer.content {
            assert!(!cell.symbol().contains(char::is_control));
        }
    }
}
