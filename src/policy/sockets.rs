//! Other programs' Unix sockets: which can be granted, and what each gives away.

use std::path::Path;

use crate::protocol::receipt::{Grant, Rule, SSH_AGENT};
use crate::protocol::sandbox::Profile;

/// Sockets that the C library tries first, and does without.
const HARMLESS: [&str; 6] = [
    "/run/nscd",
    "/var/run/nscd",
    "/run/systemd",
    "/dev/log",
    "/var/lib/sss",
    "/run/avahi-daemon",
];

/// What listens at a socket, as far as its name tells.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Service {
    SshAgent,
    GpgAgent,
    Containers,
    /// A bus, a display or sound. Many programs try these, and carry on without.
    Desktop,
    Unknown,
}

impl Service {
    pub fn at(socket: &Path) -> Self {
        let name = socket.file_name().and_then(|name| name.to_str());
        let is_in = |folder: &str| socket.parent().is_some_and(|path| path.ends_with(folder));
        match name.unwrap_or_default() {
            _ if socket == SSH_AGENT => Self::SshAgent,
            "S.gpg-agent" => Self::GpgAgent,
            "docker.sock" | "podman.sock" | "containerd.sock" => Self::Containers,
            "bus" | "system_bus_socket" | "pipewire-0" => Self::Desktop,
            name if name.starts_with("wayland-") || is_in(".X11-unix") || is_in("pulse") => {
                Self::Desktop
            }
            _ => Self::Unknown,
        }
    }

    pub fn name(self) -> Option<&'static str> {
        match self {
            Self::SshAgent => Some(SSH_AGENT),
            Self::GpgAgent => Some("gpg-agent"),
            Self::Containers | Self::Desktop | Self::Unknown => None,
        }
    }

    pub fn stakes(self) -> &'static str {
        match self {
            Self::SshAgent => "It can log in and sign as you, but can't read your keys.",
            Self::GpgAgent => {
                "It can sign and decrypt as you, and export a key that has no passphrase."
            }
            Self::Containers => {
                "A container can read and change all of this machine, as root could."
            }
            Self::Desktop | Self::Unknown => "What listens there acts for it, outside the sandbox.",
        }
    }
}

pub fn is_harmless(socket: &Path) -> bool {
    HARMLESS.iter().any(|start| socket.starts_with(start))
}

impl Profile {
    /// With `deny_read`, only the two key agents can be granted: any other program could read what it hides.
    pub fn socket_grant(&self, socket: &Path) -> Option<Grant> {
        let name = match &self.ssh_agent {
            Some(agent) if agent == socket => SSH_AGENT,
            _ => socket.to_str()?,
        };
        let is_agent = Service::at(name.as_ref()).name().is_some();
        let is_perchs = self.check_read(socket) == Err(Rule::PerchState);
        (!is_perchs && (is_agent || !self.has_deny_read())).then(|| Grant::Socket(name.into()))
    }
}
