//! A first look at the workspace, so that the model need not spend a step on it.
//!
//! A repository can make git run a program, so the look is taken in the sandbox, and can write nothing.

use std::time::{Duration, SystemTime};

use anyhow::Result;

use super::Orchestrator;
use crate::config::ApprovalPolicy;
use crate::os;
use crate::protocol::keeper::ToKeeper;
use crate::protocol::machine::Readiness;
use crate::protocol::sandbox::{Access, OnDenial};
use crate::protocol::session::{CARRY_FD, Io, Spec};
use crate::protocol::text::one_line;
use crate::session::Resolver;

const SCRIPT: &str = include_str!("../../assets/briefing.sh");
/// The first request waits for it. What it has printed by then is used.
const SCRIPT_TIME_MS: u64 = 2000;
/// For a machine that can't be reached.
const PATIENCE: Duration = Duration::from_secs(5);
const MAX_ENTRY_CHARS: usize = 60;
/// The script's sections: a title, what goes between entries, and the bytes that it may take.
const SECTIONS: [(&str, &str, usize); 4] = [
    ("Top of the tree: ", " ", 360),
    ("Among the programs on PATH: ", " ", 130),
    ("Last commits: ", "; ", 130),
    ("git status: ", "; ", 240),
];

impl Orchestrator {
    pub async fn briefing(&self) -> String {
        let now = httpdate::fmt_http_date(SystemTime::now());
        let printed = tokio::time::timeout(PATIENCE, self.look_around())
            .await
            .ok()
            .and_then(Result::ok)
            .unwrap_or_default();
        let mut briefing = format!(
            "As of {}, before your work:\n",
            now.get(..16).unwrap_or_default()
        );
        // A section that lacks its end was cut short, and would pass for the whole.
        let whole = printed
            .split_inclusive('\0')
            .filter_map(|section| section.strip_suffix('\0'));
        for (section, (title, separator, room)) in whole
            .zip(SECTIONS)
            .filter(|(section, _)| !section.is_empty())
        {
            briefing += &format!("{title}{}\n", abridged(section, separator, room));
        }
        briefing
    }

    async fn look_around(&self) -> Result<String> {
        let settings = self.settings();
        let machine_info = settings.machine_info().await?;
        let (sandbox, may_run_git) = match self.ready_sandbox(&settings, &[]).await? {
            Readiness::Ready(mut ready) => {
                ready
                    .profile
                    .zones
                    .retain(|zone| !matches!(zone.access, Access::Writable | Access::WritableFile));
                ready.profile.allow_hosts.clear();
                ready.profile.on_denial = OnDenial::Refuse;
                (Some(ready.profile), true)
            }
            Readiness::NotWanted if !settings.wants_sandbox() => (
                None,
                settings.config.approval_policy != ApprovalPolicy::Untrusted,
            ),
            Readiness::NotWanted | Readiness::Unavailable(_) => return Ok(String::new()),
        };
        // The login shell's PATH if it has been read by now, since that can take seconds.
        let login = settings.machine.login.get().and_then(Option::as_ref);
        let env = login.map_or(&machine_info.env, |login| &login.env).clone();
        let script = format!("exec >/dev/fd/{CARRY_FD}\n{SCRIPT}");
        let argv = [
            "/bin/sh",
            "-c",
            &script,
            "sh",
            if may_run_git { "git" } else { "" },
        ]
        .map(String::from)
        .into();
        let plain = Resolver::plain(
            argv,
            &machine_info.workspace,
            env,
            Io::Pipes,
            &settings.config,
        );
        let spec = Spec {
            carry: true,
            timeout_ms: Some(SCRIPT_TIME_MS),
            sandbox,
            ..plain
        };
        let folder = self
            .paths
            .run()
            .join(format!("{}.helper", os::random_hex(8)));
        let handle = settings.backend().execute(spec, &folder)?;
        // By itself, so that it is tidied up after an interrupt too.
        let printed = tokio::task::spawn_local(async move {
            let printed = handle
                .until(|status| status.exit.is_some())
                .await
                .carried
                .clone();
            handle.send(ToKeeper::Kill);
            handle.ended().await;
            let _ = std::fs::remove_dir_all(folder);
            printed
        });
        Ok(printed.await?.unwrap_or_default())
    }
}

/// As many of the lines as fit.
fn abridged(lines: &str, separator: &str, room: usize) -> String {
    let mut shown = String::new();
    let mut entries = lines
        .lines()
        .map(|line| one_line(line, MAX_ENTRY_CHARS))
        .peekable();
    while let Some(entry) = entries.next_if(|entry| shown.len() + entry.len() <= room) {
        shown += if shown.is_empty() { "" } else { separator };
        shown += &entry;
    }
    if entries.peek().is_some() {
        shown += " (and more)";
    }
    shown
}
