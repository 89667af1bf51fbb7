//! Process 1 of the sandbox. When the warden goes, so does it, and the kernel ends all the rest.

use std::fs::File;
use std::io;
use std::net::{SocketAddr, TcpStream, UdpSocket};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::PathBuf;
use std::sync::Mutex;

use anyhow::{Context, Result, bail};
use rustix::net::{AddressFamily, SocketFlags, SocketType};
use rustix::process::{Pid, Signal, WaitOptions};
use rustix::thread::UnshareFlags;
use serde::{Deserialize, Serialize};

use crate::os::channel::Channel;
use crate::os::locked;
use crate::os::process;
use crate::os::unix::procfs::{Proc, TcpListening};
use crate::sandbox::linux::{sys, template};
use crate::sandbox::warden::link::NAMESPACES;

pub struct Init {
    pid: Pid,
    pub namespaces: Vec<OwnedFd>,
    /// Where commands look names up.
    pub resolver: Option<UdpSocket>,
    channel: Mutex<Channel>,
}

#[derive(Serialize, Deserialize)]
enum Message {
    /// Comes with the namespaces, and then the resolver's socket.
    Ready {
        outer_pid: i32,
    },
    Failed(String),
    WantSocket {
        v6: bool,
    },
    /// Comes with the socket, if one could be made.
    Socket,
}

impl Init {
    pub fn start(devices: &[PathBuf]) -> Result<Self> {
        let (mut channel, mut far) = Channel::pair()?;
        // A process can't enter the pid namespace that it makes, so there is one in between.
        let between = process::fork(move || {
            process::close_fds_except(&[far.as_fd().as_raw_fd()]);
            let report = |far: &mut Channel, result: Result<()>| {
                result.map_or_else(
                    |error| {
                        far.send(&Message::Failed(format!("{error:#}")))
                            .map_or(2, |()| 1)
                    },
                    |()| 0,
                )
            };
            let started = make_namespaces().and_then(|()| {
                process::fork(|| {
                    let served = serve(&mut far, devices);
                    report(&mut far, served)
                })?;
                Ok(())
            });
            report(&mut far, started)
        })?;
        rustix::process::waitpid(Some(between), WaitOptions::empty())?;
        let pid = match channel.recv() {
            Some(Message::Ready { outer_pid }) => {
                Pid::from_raw(outer_pid).context("no process id")?
            }
            Some(Message::Failed(reason)) => bail!(reason),
            _ => bail!("setting them up was cut short"),
        };
        let namespaces = NAMESPACES
            .iter()
            .map(|_| channel.take_fd())
            .collect::<io::Result<_>>()?;
        Ok(Self {
            pid,
            namespaces,
            resolver: Some(channel.take_fd()?.into()),
            channel: Mutex::new(channel),
        })
    }

    pub fn tcp_listeners(&self) -> Vec<TcpListening> {
        Proc::open()
            .map(|proc| proc.tcp_listeners(self.pid))
            .unwrap_or_default()
    }

    /// Connects to an address inside the sandbox.
    pub fn connect(&self, address: SocketAddr) -> io::Result<TcpStream> {
        let socket = {
            let mut channel = locked(&self.channel);
            channel.send(&Message::WantSocket {
                v6: address.is_ipv6(),
            })?;
            channel.recv::<Message>();
            channel.take_fd()?
        };
        rustix::net::connect(&socket, &address)?;
        Ok(socket.into())
    }
}

fn make_namespaces() -> Result<()> {
    let user = rustix::process::geteuid().as_raw();
    let group = rustix::process::getegid().as_raw();
    let all = UnshareFlags::NEWUSER
        | UnshareFlags::NEWNS
        | UnshareFlags::NEWPID
        | UnshareFlags::NEWNET
        | UnshareFlags::NEWIPC;
    process::unshare(all).context("making a user namespace")?;
    for (file, text) in [
        ("setgroups", "deny".to_owned()),
        ("uid_map", format!("{user} {user} 1")),
        ("gid_map", format!("{group} {group} 1")),
    ] {
        std::fs::write(format!("/proc/self/{file}"), text)
            .with_context(|| format!("writing {file}"))?;
    }
    Ok(())
}

fn serve(warden: &mut Channel, devices: &[PathBuf]) -> Result<()> {
    process::set_name(c"perch-init");
    // The kernel then reaps the orphans that end up here.
    process::ignore_signals(&[Signal::CHILD]);
    let outer_pid = std::fs::read_link("/proc/self")?
        .to_string_lossy()
        .parse()?;
    template::build(devices)?;
    sys::bring_loopback_up().context("bringing loopback up")?;
    let mut handed: Vec<OwnedFd> = NAMESPACES
        .iter()
        .map(|name| File::open(format!("/proc/self/ns/{name}")).map(OwnedFd::from))
        .collect::<io::Result<_>>()?;
    handed.push(
        UdpSocket::bind(template::RESOLVER)
            .context("opening the resolver's port")?
            .into(),
    );
    warden.send_with(
        &Message::Ready { outer_pid },
        &handed.iter().map(AsFd::as_fd).collect::<Vec<_>>(),
    )?;
    drop(handed);
    while let Some(Message::WantSocket { v6 }) = warden.recv() {
        let family = if v6 {
            AddressFamily::INET6
        } else {
            AddressFamily::INET
        };
        let socket =
            rustix::net::socket_with(family, SocketType::STREAM, SocketFlags::CLOEXEC, None);
        warden.send_with(
            &Message::Socket,
            &socket.iter().map(AsFd::as_fd).collect::<Vec<_>>(),
        )?;
    }
    Ok(())
}
