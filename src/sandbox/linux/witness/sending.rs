//! Judging `sendto`, `sendmsg` and `sendmmsg`, which can name an address with no `connect`.
//!
//! A call on a socket that takes no address is let through if nothing can swap that socket for
//! another. Otherwise the witness sends its own copy of the message.

use std::cell::Cell;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::time::Instant;

use rustix::fs::OFlags;
use rustix::io::Errno;
use rustix::net::sockopt::{self, Timeout};
use rustix::net::{AddressFamily, SocketType};
use rustix::process::Signal;

use super::memory::{Caller, number};
use super::sockets::is_internet;
use super::{JailState, Judgement, Paused, Witness, reading};
use crate::protocol::sandbox::Confinement;
use crate::sandbox::linux::filter::ROUTING_OPTIONS;
use crate::sandbox::linux::sys::{self, Response};

/// The kernel's own limit, for the pieces of a message and for the messages of a call.
const MAX_PIECES: usize = 1024;
/// More than a socket's buffer takes at once.
const MAX_COPIED_BYTES: usize = 1 << 20;
const MAX_CONTROL_BYTES: u64 = 128 << 10;
/// A `msghdr`. In an `mmsghdr`, the count of the bytes that were sent comes next.
const HEADER_WORDS: usize = 7;

pub struct Sending {
    socket: OwnedFd,
    descriptor: u64,
    form: Form,
    flags: i32,
    /// Of a stream, while the caller waits for room for the rest.
    sent: Cell<usize>,
    pub last_progress: Cell<Instant>,
}

enum Form {
    Plain(Message),
    Header(u64),
    Headers { first: u64, count: usize },
}

/// Where its parts are in the caller's memory, each with its length.
#[derive(Clone)]
struct Message {
    address: (u64, u64),
    pieces: Vec<(u64, u64)>,
    control: (u64, u64),
}

impl Sending {
    pub fn new(socket: OwnedFd, number: i64, [descriptor, b, c, d, e, f]: [u64; 6]) -> Self {
        let (form, flags) = match number {
            libc::SYS_sendto => (
                Form::Plain(Message {
                    address: (e, f),
                    pieces: vec![(b, c)],
                    control: (0, 0),
                }),
                d,
            ),
            libc::SYS_sendmsg => (Form::Header(b), c),
            _ => (
                Form::Headers {
                    first: b,
                    count: (c as u32 as usize).min(MAX_PIECES),
                },
                d,
            ),
        };
        Self {
            socket,
            descriptor,
            form,
            flags: flags as i32,
            sent: Cell::new(0),
            last_progress: Cell::new(Instant::now()),
        }
    }

    /// What a call that is cut short returns, if it has done something.
    pub fn progress(&self) -> Option<Response> {
        Some(self.sent.get())
            .filter(|sent| *sent > 0)
            .map(Response::Count)
    }

    fn can_wait(&self, paused: &Paused) -> bool {
        let is_blocking = rustix::fs::fcntl_getfl(&self.socket)
            .is_ok_and(|flags| !flags.contains(OFlags::NONBLOCK));
        let limit = sockopt::socket_timeout(&self.socket, Timeout::Send)
            .ok()
            .flatten();
        is_blocking
            && self.flags & libc::MSG_DONTWAIT == 0
            && limit.is_none_or(|limit| paused.since.elapsed() < limit)
    }
}

impl Witness {
    pub(super) fn judge_send(
        &self,
        paused: &Paused,
        sending: &Sending,
        jail: &mut JailState,
    ) -> Judgement {
        let takes_address = can_name_address(sending.socket.as_fd());
        let thread = paused.trap.thread;
        let caller = Caller {
            thread,
            abi: paused.trap.abi,
            proc: &self.proc,
        };
        // In this order, since a thread that has gone by now may have swapped the socket.
        let is_left_to_kernel = !takes_address
            && sending.sent.get() == 0
            && !reading::has_arguments_in_memory(&paused.trap)
            && !self.shares_descriptors
            && self.proc.status_field(thread, "Threads").as_deref() == Some("1")
            && caller
                .descriptor(sending.descriptor)
                .is_ok_and(|now| !can_name_address(now.as_fd()));
        if is_left_to_kernel {
            return Judgement::CONTINUE;
        }
        if sending.flags & libc::MSG_FASTOPEN != 0 && self.confinement != Confinement::Namespaces {
            return Judgement::fail(Errno::OPNOTSUPP);
        }

        let mut send = |message: Result<Message, Errno>| {
            self.send_one(
                paused,
                sending,
                &message.map_err(Judgement::fail)?,
                takes_address,
                jail,
            )
        };
        let sent = match sending.form {
            Form::Plain(ref message) => send(Ok(message.clone())),
            Form::Header(header) => send(Message::at(header, &caller)),
            Form::Headers { first, count } => {
                let word = caller.abi.word_bytes();
                let mut done = Ok(0);
                for index in 0..count {
                    let header = first.wrapping_add((index * (HEADER_WORDS + 1) * word) as u64);
                    let message = Message::at(header, &caller);
                    let length = message.as_ref().map_or(0, Message::length);
                    let bytes = match send(message) {
                        Ok(bytes) => bytes,
                        Err(judgement) if index == 0 => return judgement,
                        Err(_) => break,
                    };
                    let count_field = header.wrapping_add((HEADER_WORDS * word) as u64);
                    let _ = sys::write_memory(thread, count_field, &(bytes as u32).to_ne_bytes());
                    done = Ok(index + 1);
                    if bytes < length {
                        break;
                    }
                }
                done
            }
        };
        sent.map_or_else(
            |judgement| judgement,
            |count| Judgement::Respond(Response::Count(count)),
        )
    }

    fn send_one(
        &self,
        paused: &Paused,
        sending: &Sending,
        message: &Message,
        takes_address: bool,
        jail: &mut JailState,
    ) -> Result<usize, Judgement> {
        let caller = Caller {
            thread: paused.trap.thread,
            abi: paused.trap.abi,
            proc: &self.proc,
        };
        let socket = sending.socket.as_fd();
        let (pointer, length) = message.address;
        let address = caller
            .socket_address(pointer, if pointer == 0 { 0 } else { length })
            .map_err(Judgement::fail)?;
        let allowed = if takes_address && !address.is_empty() {
            self.judge_address(paused, socket, &address, jail)?
        } else {
            address[..].into()
        };

        let is_stream = sockopt::socket_type(socket) == Ok(SocketType::STREAM);
        let total = message.length();
        if !is_stream && total > MAX_COPIED_BYTES {
            return Err(Judgement::fail(Errno::MSGSIZE));
        }
        // Only the kernel's count of messages would tell the caller of a part of one.
        let goes_on = is_stream && !matches!(sending.form, Form::Headers { .. });
        loop {
            let before = sending.sent.get();
            let outcome = message.data(before, &caller).and_then(|data| {
                let (control, _passed) = if before == 0 {
                    message.control(&caller)?
                } else {
                    Default::default()
                };
                if !self.is_waiting(paused) {
                    return Err(Errno::SRCH);
                }
                sys::send(socket, &allowed.address, &data, &control, sending.flags)
            });
            match outcome {
                Ok(count) if goes_on && before + count < total => {
                    sending.sent.set(before + count);
                    sending.last_progress.set(Instant::now());
                }
                Ok(count) => return Ok(before + count),
                Err(Errno::AGAIN) if sending.can_wait(paused) => {
                    return Err(Judgement::TryAgainSoon);
                }
                Err(_) if before > 0 => return Ok(before),
                Err(errno) => {
                    if errno == Errno::PIPE && is_stream && sending.flags & libc::MSG_NOSIGNAL == 0
                    {
                        sys::signal_thread(caller.thread, Signal::PIPE);
                    }
                    return Err(Judgement::fail(errno));
                }
            }
        }
    }
}

fn can_name_address(socket: BorrowedFd) -> bool {
    sockopt::socket_type(socket) == Ok(SocketType::DGRAM)
        && (is_internet(socket) || sockopt::socket_domain(socket) == Ok(AddressFamily::UNIX))
}

impl Message {
    fn length(&self) -> usize {
        self.pieces
            .iter()
            .fold(0, |sum, (_, length)| sum.saturating_add(*length as usize))
    }

    fn at(header: u64, caller: &Caller) -> Result<Self, Errno> {
        let words = caller.words(header, HEADER_WORDS)?;
        let count = Some(words[3] as usize)
            .filter(|count| *count <= MAX_PIECES)
            .ok_or(Errno::MSGSIZE)?;
        let pieces = caller.words(words[2], 2 * count)?;
        Ok(Self {
            address: (words[0], words[1]),
            pieces: pieces.chunks(2).map(|piece| (piece[0], piece[1])).collect(),
            control: (words[4], words[5]),
        })
    }

    /// As much as is copied at once, from `skip` bytes on.
    fn data(&self, mut skip: usize, caller: &Caller) -> Result<Vec<u8>, Errno> {
        let mut data = Vec::new();
        for &(pointer, length) in &self.pieces {
            let skipped = skip.min(length as usize);
            skip -= skipped;
            let length = (length as usize - skipped).min(MAX_COPIED_BYTES - data.len());
            data.extend(caller.bytes(pointer.wrapping_add(skipped as u64), length)?);
        }
        Ok(data)
    }

    /// In this process's own form, with the descriptors that it names.
    fn control(&self, caller: &Caller) -> Result<(Vec<u8>, Vec<OwnedFd>), Errno> {
        let (pointer, length) = self.control;
        if length > MAX_CONTROL_BYTES {
            return Err(Errno::NOBUFS);
        }
        let word = caller.abi.word_bytes();
        let bytes = caller.bytes(pointer, length as usize)?;
        let (mut own, mut passed) = (Vec::new(), Vec::new());
        let mut rest = &bytes[..];
        while let Some(header) = rest.get(..word + 8) {
            let length = number(&header[..word]) as usize;
            let [level, kind] =
                [word, word + 4].map(|start| number(&header[start..start + 4]) as i32);
            let mut value = rest.get(word + 8..length).ok_or(Errno::INVAL)?.to_vec();
            rest = rest
                .get(length.next_multiple_of(word)..)
                .unwrap_or_default();

            match (level, kind) {
                (libc::SOL_SOCKET, libc::SCM_RIGHTS) => {
                    for descriptor in value.as_chunks_mut::<4>().0 {
                        let copy = caller.descriptor(number(descriptor))?;
                        *descriptor = copy.as_raw_fd().to_ne_bytes();
                        passed.push(copy);
                    }
                }
                // They name the caller. The kernel adds the witness's, if the receiver wants any.
                (libc::SOL_SOCKET, libc::SCM_CREDENTIALS) => continue,
                option if ROUTING_OPTIONS.contains(&option) => {
                    return Err(Errno::PERM);
                }
                _ => {}
            }
            own.resize(own.len().next_multiple_of(8), 0);
            own.extend((size_of::<libc::cmsghdr>() + value.len()).to_ne_bytes());
            own.extend([level, kind].map(i32::to_ne_bytes).concat());
            own.extend(value);
        }
        Ok((own, passed))
    }
}
