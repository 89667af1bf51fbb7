//! A session on the whole of the real terminal: its frames out, and every key but one in.

use std::io::Write;
use std::os::fd::AsFd;

use anyhow::Result;
use rustix::event::{PollFd, PollFlags};

use super::terminal::{self, Terminal};
use crate::config::{Action, Keys};
use crate::os::channel::Channel;
use crate::os::{self, process};
use crate::protocol::keeper::{FromKeeper, ToKeeper};
use crate::protocol::{SessionId, VERSION};

pub struct Attachment {
    pub id: SessionId,
    pub keeper: Channel,
    pub is_held: bool,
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
        let hint = Some(format!(
            "session {id} · {} detaches",
            keys.name(Action::Detach)
        ));
        let mut attachment = Self {
            id,
            keeper,
            is_held: false,
            is_unreachable: false,
            detach_bytes: keys.detach_bytes(),
            hint,
        };
        attachment.fit(terminal);
        attachment
    }

    /// Also brings a whole frame.
    pub fn fit(&mut self, terminal: &Terminal) {
        self.keeper.post(&ToKeeper::Attach {
            version: VERSION,
            size: terminal.size(),
        });
    }

    pub fn on_keeper(&mut self, terminal: &Terminal) -> Option<Parting> {
        self.keeper.flush();
        self.keeper.fill();
        let (mut frames, earlier) = (String::new(), self.trouble());
        while let Some(message) = self.keeper.pop() {
            match message {
                FromKeeper::Frame { text, .. } => frames += &text,
                FromKeeper::Status { status, .. } => {
                    (self.is_held, self.is_unreachable) =
                        (!status.holds.is_empty(), status.is_unreachable)
                }
                FromKeeper::CouldNotStart { .. } => {}
            }
        }
        if earlier.is_some() && earlier != self.trouble() {
            self.fit(terminal);
        }
        if let Some(hint) = self
            .trouble()
            .or(self.hint.as_deref())
            .filter(|_| !frames.is_empty() || self.trouble() != earlier)
        {
            // The last column is left alone, so that nothing wraps.
            if let Some(column @ 1..) =
                usize::from(terminal.size().cols).checked_sub(hint.chars().count() + 2)
            {
                frames += &format!("\x1b7\x1b[1;{column}H\x1b[0;7m {hint} \x1b8");
            }
        }
        terminal::write(&frames);
        (!self.keeper.is_open()).then_some(Parting::Ended)
    }

    fn trouble(&self) -> Option<&'static str> {
        let unreachable = self
            .is_unreachable
            .then_some("unreachable: keys are sent when the link is back");
        unreachable.or(self
            .is_held
            .then_some("held for approval: answer in `perch resume`"))
    }

    pub fn on_input(&mut self, bytes: &[u8], terminal: &Terminal) -> Option<Parting> {
        let end = bytes
            .iter()
            .position(|byte| self.detach_bytes.contains(byte));
        let keys = &bytes[..end.unwrap_or(bytes.len())];
        if !keys.is_empty() {
            self.keeper.post(&ToKeeper::Keys {
                bytes: keys.to_vec(),
            });
            if self.hint.take().is_some() {
                self.fit(terminal);
            }
        }
        end.map(|_| Parting::Detached)
    }
}

/// `perch attach`, for a session on a PTY.
pub fn attach(id: SessionId, keeper: Channel, keys: &Keys) -> Result<Parting> {
    std::io::stdout().flush()?;
    let mut terminal = Terminal::open(false)?;
    let mut attachment = Attachment::start(id, keeper, keys, &mut terminal);
    loop {
        let sources = [
            terminal.input(),
            terminal.resized.as_fd(),
            terminal.ending.as_fd(),
        ]
        .map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN));
        let mut fds: Vec<PollFd> = sources
            .into_iter()
            .chain([PollFd::new(
                &attachment.keeper,
                attachment.keeper.interest(),
            )])
            .collect();
        os::poll(&mut fds, None)?;
        let [has_input, is_resized, is_ending, has_frames] =
            std::array::from_fn(|index| !fds[index].revents().is_empty());
        if is_resized && process::drain(terminal.resized.as_fd()) {
            attachment.fit(&terminal);
        }
        let typed = has_input.then(|| {
            terminal.read().map_or(Some(Parting::Detached), |bytes| {
                attachment.on_input(&bytes, &terminal)
            })
        });
        let parting = typed
            .flatten()
            .or(is_ending.then_some(Parting::Detached))
            .or_else(|| has_frames.then(|| attachment.on_keeper(&terminal))?);
        if let Some(parting) = parting {
            return Ok(parting);
        }
    }
}
