//! A profile in Seatbelt's language, in which the last rule that matches decides.

use std::path::Path;

use anyhow::{Context, Result};

use crate::policy::hosts::{Destination, split_port};
use crate::protocol::sandbox::{Access, Profile, Zone};

const BASE: &str = include_str!("../../../assets/seatbelt.sb");

/// Paths go as parameters, so no name can become part of a rule.
#[derive(Default)]
struct Writer {
    rules: String,
    parameters: Vec<String>,
}

impl Writer {
    fn rule(&mut self, effect: &str, filter: &str, path: &Path) -> Result<()> {
        let name = format!("P{}", self.parameters.len());
        self.parameters.push(format!(
            "-D{name}={}",
            path.to_str()
                .with_context(|| format!("the name {} is not UTF-8", path.display()))?
        ));
        self.rules += &format!("({effect} ({filter} (param \"{name}\")))\n");
        Ok(())
    }
}

/// The words that run a command under `profile`. `temp` is the conversation's own folder.
pub fn launcher(
    profile: &Profile,
    temp: &Path,
    proxy_port: u16,
    terminal: Option<&Path>,
) -> Result<Vec<String>> {
    let mut writer = Writer::default();
    let mut zones: Vec<&Zone> = profile.zones.iter().collect();
    zones.sort_by_key(|zone| {
        (
            zone.access.is_hidden(),
            zone.path.as_os_str().len(),
            zone.access,
        )
    });
    for Zone { path, access } in &zones {
        match access {
            Access::Writable => writer.rule("allow file-write*", "subpath", path),
            Access::WritableFile => writer.rule("allow file-write*", "literal", path),
            Access::Git | Access::Settings => writer.rule("deny file-write*", "subpath", path),
            Access::State | Access::Runtime | Access::DenyRead => {
                writer.rule("deny file-read* file-write*", "subpath", path)
            }
        }?;
    }
    for credential in &profile.credentials {
        writer.rule("deny file-read-data file-write*", "subpath", credential)?;
    }
    for socket in &profile.allow_sockets {
        writer.rule("allow network-outbound", "literal", socket)?;
    }
    // Rules go by name, so a protected path could be moved aside with a folder above it.
    let protected = zones
        .iter()
        .filter(|zone| profile.check_write(&zone.path).is_err());
    for folder in protected
        .flat_map(|zone| zone.path.ancestors().skip(1))
        .filter(|folder| profile.check_write(folder).is_ok())
    {
        writer.rule("deny file-write-unlink", "literal", folder)?;
    }
    terminal
        .map(|terminal| {
            writer.rule(
                "allow file-read* file-write* file-ioctl",
                "literal",
                terminal,
            )
        })
        .transpose()?;
    writer.rule(
        "allow network-bind network-inbound network-outbound",
        "subpath",
        temp,
    )?;
    let is_allowed = |port: &u16| {
        Destination::at([127, 0, 0, 1].into(), *port).is_allowed_by(&profile.allow_hosts)
    };
    for port in profile
        .allow_hosts
        .iter()
        .filter_map(|host| split_port(host).1)
        .filter(is_allowed)
        .chain([proxy_port])
    {
        writer.rules += &format!("(allow network-outbound (remote ip \"localhost:{port}\"))\n");
    }
    let start = [
        "/usr/bin/sandbox-exec".to_owned(),
        "-p".to_owned(),
        format!("{BASE}{}", writer.rules),
    ];
    Ok(start
        .into_iter()
        .chain(writer.parameters)
        .chain(["--".to_owned()])
        .collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn deeper_and_hidden_zones_come_last_and_names_stay_out_of_the_rules() {
        let allow_hosts = vec!["localhost:5432".into(), "example.org:8443".into()];
        let mut profile = Profile {
            allow_hosts,
            ..Profile::default()
        };
        let zones = [
            ("/w/a/secret", Access::DenyRead),
            ("/w/.git", Access::Git),
            ("/w", Access::Writable),
            ("/x\")(allow default", Access::WritableFile),
        ];
        for (path, access) in zones {
            profile.add_zone(path, access);
        }
        let words = launcher(
            &profile,
            Path::new("/t"),
            9000,
            Some(Path::new("/dev/ttys004")),
        )
        .unwrap();
        let mut rules = words[2].strip_prefix(BASE).unwrap().to_owned();
        assert!(
            BASE.contains("(deny default)")
                && !words[2].contains("allow default")
                && words.last().unwrap() == "--"
        );
        for (name, path) in words[3..]
            .iter()
            .filter_map(|word| word.strip_prefix("-D")?.split_once('='))
        {
            rules = rules.replace(&format!("(param \"{name}\")"), &format!("<{path}>"));
        }
        let expected = [
            "(allow file-write* (subpath </w>))",
            "(deny file-write* (subpath </w/.git>))",
            "(allow file-write* (literal </x\")(allow default>))",
            "(deny file-read* file-write* (subpath </w/a/secret>))",
            "(deny file-write-unlink (literal </w>))",
            "(deny file-write-unlink (literal </w/a>))",
            "(deny file-write-unlink (literal </w>))",
            "(allow file-read* file-write* file-ioctl (literal </dev/ttys004>))",
            "(allow network-bind network-inbound network-outbound (subpath </t>))",
            "(allow network-outbound (remote ip \"localhost:5432\"))",
            "(allow network-outbound (remote ip \"localhost:9000\"))",
        ];
        assert_eq!(rules.lines().collect::<Vec<_>>(), expected);
    }
}
