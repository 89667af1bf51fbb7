//! Starting and joining a warden, and what is said to it.

use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

use crate::config::{ConfinementChoice, WitnessChoice};
use crate::os::channel::Channel;
use crate::os::process;
use crate::os::socket::Stream;
use crate::policy::hosts::Destination;
use crate::protocol::sandbox::Abilities;
use crate::protocol::session::Port;
use crate::protocol::{VERSION, role};

/// In the order in which their descriptors come with a [`Welcome`], and must be joined.
pub const NAMESPACES: [&str; 5] = ["user", "mnt", "pid", "net", "ipc"];
pub(super) const SOCKET: &str = "socket";
const PROXY_VARIABLES: [&str; 4] = ["http_proxy", "https_proxy", "all_proxy", "no_proxy"];
/// Long enough for a new warden to try the sandbox, and to clear what a dead one left.
const WELCOME_LIMIT: Duration = Duration::from_secs(30);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Setup {
    /// Holds the warden's socket and lock, and one empty file for each socket and keeper that the
    /// conversation has outside its namespaces.
    pub folder: PathBuf,
    pub confinement: ConfinementChoice,
    pub witness: WitnessChoice,
    #[serde(default)]
    pub devices: Vec<PathBuf>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Welcome {
    pub version: u32,
    pub abilities: Abilities,
    pub pid: i32,
    pub temp: PathBuf,
    pub mount_points: Vec<PathBuf>,
    /// Where commands look names up. A warden without one can't [`Carry`](ToWarden::Carry) either.
    #[serde(default)]
    pub resolver: Option<SocketAddr>,
    /// On Windows, the folder that records the permissions which the conversation was lent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub loan: Option<PathBuf>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum ToWarden {
    /// Serve the proxy on the listener that comes with this.
    Proxy,
    /// Lead the listener that comes with this to the same port on the person's loopback.
    Forward,
    /// Connect to `address`, or to the name that it stands for. Once that has worked, join it to the
    /// second client of the listener that comes with this. The first only keeps its queue full.
    Carry {
        id: u64,
        address: SocketAddr,
        /// For choosing among the names of an address. The keeper is still asked.
        allow_hosts: Vec<String>,
    },
    Listened {
        port: u16,
    },
    Verdict {
        request: u64,
        allow: bool,
    },
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum FromWarden {
    Welcome(Welcome),
    Failed {
        reason: String,
    },
    /// `name` is what resolved to `destination`, when that is a private address.
    Ask {
        request: u64,
        destination: Destination,
        name: Option<String>,
    },
    Port(Port),
    Carried {
        id: u64,
        errno: Option<i32>,
    },
}

/// Keeps a warden alive for as long as it is held.
pub struct Membership {
    channel: Channel,
    pub welcome: Welcome,
}

/// This machine offers no confinement. Holds the reasons.
#[derive(Debug, thiserror::Error)]
#[error("no sandbox can be enforced on this machine: {0}")]
pub struct Unavailable(pub String);

/// A warden is alive and of no use. It must not be replaced, since sessions may be running under it.
#[derive(Debug, thiserror::Error)]
enum Unusable {
    #[error("the sandbox was started by a later release of perch; use that one")]
    TooNew,
    #[error(
        "the sandbox's warden does not answer; {}",
        role::how_to_find(role::WARDEN)
    )]
    Silent,
}

impl Membership {
    /// Joins the warden in `setup.folder`, starting one if there is none.
    pub fn obtain(setup: &Setup) -> Result<Self> {
        match join(&setup.folder) {
            Ok((channel, welcome)) => Ok(Self { channel, welcome }),
            Err(error) if error.is::<Unusable>() => Err(error),
            Err(_) => Self::start_warden(setup),
        }
    }

    fn start_warden(setup: &Setup) -> Result<Self> {
        let (near, far) = Stream::pair()?;
        let proxies = std::env::vars_os().filter(|(name, _)| {
            PROXY_VARIABLES
                .iter()
                .any(|proxy| name.eq_ignore_ascii_case(proxy))
        });
        let mut command = process::role_command(role::WARDEN);
        process::as_service(&mut command)
            .envs(proxies)
            .stdin(far)
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        let mut warden =
            process::spawn_whole(&mut command).context("starting the sandbox's warden")?;
        // It holds the warden's end of the socket, which must close when the warden exits.
        drop(command);
        std::thread::spawn(move || warden.wait());

        let mut channel = Channel::new(near);
        channel.send(setup)?;
        let welcome = await_welcome(&mut channel)?;
        Ok(Self { channel, welcome })
    }

    pub fn is_alive(&mut self) -> bool {
        self.channel.fill();
        self.channel.is_open()
    }
}

pub fn join(folder: &Path) -> Result<(Channel, Welcome)> {
    let stream = Stream::connect(&folder.join(SOCKET)).context("reaching the sandbox's warden")?;
    let mut channel = Channel::new(stream);
    let welcome = await_welcome(&mut channel)?;
    Ok((channel, welcome))
}

fn await_welcome(channel: &mut Channel) -> Result<Welcome> {
    let message = match channel.recv_within(WELCOME_LIMIT) {
        Err(error) if error.kind() == io::ErrorKind::TimedOut => bail!(Unusable::Silent),
        received => received?,
    };
    match message {
        Some(FromWarden::Welcome(welcome)) if welcome.version <= VERSION => Ok(welcome),
        Some(FromWarden::Welcome(_)) => bail!(Unusable::TooNew),
        Some(FromWarden::Failed { reason }) => Err(Unavailable(reason).into()),
        _ => bail!("the sandbox's warden ended unexpectedly"),
    }
}
