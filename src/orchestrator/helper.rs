//! A program that perch runs for itself. It has a keeper and a sandbox, and is not listed as a session.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::Settings;
use crate::config::Paths;
use crate::os;
use crate::protocol::keeper::ToKeeper;
use crate::protocol::sandbox::{Access, OnDenial, Profile};
use crate::protocol::session::{CARRY_FD, Io, Spec};
use crate::session::{Backend, Handle, Resolver};

/// If one is dropped before its end, the sweep removes its folder.
pub struct Helper {
    handle: Handle,
    folder: PathBuf,
}

impl Helper {
    /// What the program writes to `CARRY_FD` comes back in its status.
    pub fn start(backend: &dyn Backend, paths: &Paths, mut spec: Spec) -> Result<Self> {
        spec.carry = true;
        let folder = paths.run().join(format!("{}.helper", os::random_hex(8)));
        let handle = backend.execute(spec, &folder)?;
        Ok(Self { handle, folder })
    }

    pub fn handle(&self) -> &Handle {
        &self.handle
    }

    /// Waits for its end, and leaves nothing of it on disk.
    pub async fn finish(&self) {
        self.handle.ended().await;
        let _ = std::fs::remove_dir_all(&self.folder);
    }
}

/// A shell script that only looks.
pub struct Script<'a> {
    pub text: &'a str,
    pub arguments: &'a [&'a str],
    pub cwd: &'a Path,
    /// What it has printed by then is used.
    pub time_ms: u64,
}

impl Script<'_> {
    /// Gives what it printed. In a sandbox it can write nothing and reach nothing.
    pub async fn look(
        &self,
        settings: &Settings,
        paths: &Paths,
        sandbox: Option<Profile>,
    ) -> Result<String> {
        let machine_info = settings.machine_info().await?;
        ensure!(machine_info.os != "windows", "Windows has no sh");
        // The login shell's PATH if it has been read by now, since that can take seconds.
        let login = settings.machine().known_login();
        let env = login.map_or(&machine_info.env, |login| &login.env).clone();

        let script = format!("exec >/dev/fd/{CARRY_FD}\n{}", self.text);
        let argv = ["/bin/sh", "-c", &script, "sh"]
            .into_iter()
            .chain(self.arguments.iter().copied());
        let argv = argv.map(String::from).collect();
        let spec = Spec {
            timeout_ms: Some(self.time_ms),
            sandbox: sandbox.map(read_only),
            ..Resolver::plain(argv, self.cwd, env, Io::Pipes, &settings.config)
        };
        let helper = Helper::start(settings.backend(), paths, spec)?;

        // By itself, so that it is tidied up after an interrupt too.
        let printed = tokio::task::spawn_local(async move {
            let status = helper.handle().until(|status| status.exit.is_some()).await;
            helper.handle().send(ToKeeper::Kill);
            helper.finish().await;
            status.carried.clone()
        });
        Ok(printed.await?.unwrap_or_default())
    }
}

fn read_only(mut profile: Profile) -> Profile {
    profile
        .zones
        .retain(|zone| !matches!(zone.access, Access::Writable | Access::WritableFile));
    profile.committable.clear();
    profile.allow_hosts.clear();
    profile.allow_sockets.clear();
    profile.on_denial = OnDenial::Refuse;
    profile
}
