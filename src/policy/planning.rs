//! Plan mode: a sandbox from which nothing can change the workspace, and which no answer widens.

use super::hosts::{Destination, split_port};
use crate::config::{Config, SandboxMode};
use crate::protocol::receipt::Grant;

/// The settings as they are enforced.
pub fn enforced(mut config: Config) -> Config {
    if config.plan {
        config.mode_after_plan = Some(config.sandbox_mode);
        config.sandbox_mode = SandboxMode::ReadOnly;
        config.sandbox.allow_sockets.clear();
        config.sandbox.devices.clear();
        config.sandbox.allow_hosts.retain(|host| is_elsewhere(host));
    }
    config
}

/// A program behind a socket or a port of this machine could write on a command's behalf.
pub fn allows(grant: &Grant) -> bool {
    match grant {
        Grant::Read(_) | Grant::BeyondUndo | Grant::SharedWith(_) => true,
        Grant::Host(host) => is_elsewhere(host),
        Grant::Folder(_) | Grant::File(_) | Grant::Git(_) | Grant::Socket(_) => false,
    }
}

/// No wildcard matches this machine.
fn is_elsewhere(pattern: &str) -> bool {
    let (host, _) = split_port(pattern.trim());
    !Destination::new(host, 0).is_some_and(|host| host.is_named_loopback())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn this_machine_is_out_of_reach_in_any_spelling() {
        let settings = "plan = true\nsandbox.allow_hosts = \
            ['*', 'example.org', 'localhost', '127.0.0.1:80', '[::1]:80', 'a.localhost', '0x7f.1']";
        let config = enforced(toml::from_str(settings).unwrap());
        assert_eq!(config.sandbox.allow_hosts, ["*", "example.org"]);
    }
}
