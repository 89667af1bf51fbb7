//! A session on the whole of the real terminal: its frames out, and every key but one in.

use std::io::Write;

use anyhow::Result;

use super::terminal::{self, Terminal};
use crate::config::{Action, Keys};
use crate::os::channel::Channel;
use crate::os::poll::Source;
use crate::os::{self, poll};
use crate::protocol::keeper::{FromKeeper, ToKeeper};
use crate::protocol::{SessionId, VERSION};

pub struct Attachment {
    id: SessionId,
    keeper: Channel,
    is_held: bool,
    is_unreachable: bool,
    detach_bytes: Vec<u8>,
    /// Lies over a corner of the screen until the first key.
    hint: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Parting {
    Detached,
    Ended,
}

impl Attachment {
    pub fn start(id: SessionId, keeper: Channel, keys: &Keys, terminal: &mut Terminal) -> Self {
        terminal.hand_over();
        let detach_key = keys.name(Action::Detach);
        let mut attachment = Self {
            id,
            keeper,
            is_held: false,
            is_unreachable: false,
            detach_bytes: keys.detach_bytes(),
            hint: Some(format!("session {id} · {detach_key} detaches")),
        };
        attachment.fit(terminal);
        attachment
    }

    pub fn id(&self) -> SessionId {
        self.id
    }

    pub fn is_held(&self) -> bool {
        self.is_held
    }

    pub fn source(&self) -> Source<'_> {
        self.keeper.source()
    }

    /// Also brings a whole frame.
    pub fn fit(&mut self, terminal: &Terminal) {
        self.keeper.post(&ToKeeper::Attach {
            version: VERSION,
            size: terminal.size(),
        });
    }

    pub fn on_keeper(&mut self, terminal: &Terminal) -> Option<Parting> {
        let earlier_trouble = self.trouble();
        let mut frames = self.receive_frames();

        // A whole frame wipes the old notice.
        let has_changed = self.trouble() != earlier_trouble;
        if has_changed && earlier_trouble.is_some() {
            self.fit(terminal);
        }
        if let Some(notice) = self.trouble().or(self.hint.as_deref())
            && (has_changed || !frames.is_empty())
        {
            frames += &in_corner(notice, terminal.size().cols.into());
        }

        terminal::write(&frames);
        (!self.keeper.is_open()).then_some(Parting::Ended)
    }

    fn receive_frames(&mut self) -> String {
        self.keeper.transfer();
        let mut frames = String::new();
        while let Some(message) = self.keeper.pop() {
            match message {
                FromKeeper::Frame { text, .. } => frames += &text,
                FromKeeper::Status { status, .. } => {
                    self.is_held = !status.holds.is_empty();
                    self.is_unreachable = status.is_unreachable;
                }
                FromKeeper::CouldNotStart { .. } => {}
            }
        }
        frames
    }

    fn trouble(&self) -> Option<&'static str> {
        if self.is_unreachable {
            Some("unreachable: keys are sent when the link is back")
        } else if self.is_held {
            Some("held for approval: answer in `perch resume`")
        } else {
            None
        }
    }

    pub fn on_input(&mut self, bytes: &[u8], terminal: &Terminal) -> Option<Parting> {
        let detach_at = bytes
            .iter()
            .position(|byte| self.detach_bytes.contains(byte));
        let bytes = bytes[..detach_at.unwrap_or(bytes.len())].to_vec();
        if !bytes.is_empty() {
            self.keeper.post(&ToKeeper::Keys { bytes });
            if self.hint.take().is_some() {
                self.fit(terminal);
            }
        }
        detach_at.map(|_| Parting::Detached)
    }
}

/// The codes that draw it at the top right. The last column is left alone, so that nothing wraps.
fn in_corner(notice: &str, width: usize) -> String {
    match width.saturating_sub(notice.chars().count() + 2) {
        0 => String::new(),
        column => format!("\x1b7\x1b[1;{column}H\x1b[0;7m {notice} \x1b8"),
    }
}

/// `perch attach`, for a session on a PTY.
pub fn attach(id: SessionId, keeper: Channel, keys: &Keys) -> Result<Parting> {
    std::io::stdout().flush()?;
    let mut terminal = Terminal::open(false)?;
    let mut attachment = Attachment::start(id, keeper, keys, &mut terminal);
    loop {
        let sources = [
            os::terminal::input(),
            terminal.resized.source(),
            terminal.ending.source(),
            attachment.source(),
        ];
        let [has_input, is_resized, is_ending, has_frames] = poll::wait(sources.map(Some), None)?;

        if is_resized && terminal.resized.take() {
            attachment.fit(&terminal);
        }
        if has_input {
            let Some(bytes) = terminal.read() else {
                return Ok(Parting::Detached);
            };
            if let Some(parting) = attachment.on_input(&bytes, &terminal) {
                return Ok(parting);
            }
        }
        if is_ending {
            return Ok(Parting::Detached);
        }
        if has_frames && let Some(parting) = attachment.on_keeper(&terminal) {
            return Ok(parting);
        }
    }
}
