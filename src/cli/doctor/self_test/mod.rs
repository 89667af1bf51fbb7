//! `perch doctor --self-test`: a short suite that needs no model, and a report to paste into a bug tracker.

mod checks;
mod rig;

use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, ensure};

use super::{describe, trial};
use crate::cli::{Setting, say, scripted};
use crate::config::Config;
use crate::os::signal::Signals;
use crate::os::{self, process};
use crate::protocol::text::one_line;
use crate::session::Local;
use rig::{Rig, Sandbox};

const MAX_REASON_CHARS: usize = 500;

/// A check that can't be made here, with the reason.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Skipped(&'static str);

#[derive(Default)]
struct Report {
    /// Paths that would tell of the person, each with what is shown in its place.
    private: Vec<(String, &'static str)>,
    passed: u32,
    failed: u32,
    skipped: u32,
}

pub fn run(setting: &Setting) -> Result<ExitCode> {
    let config = setting.config()?;
    // Its sessions are made to outlive it, so it must live to stop them.
    let stopping = Signals::termination()?;
    let scratch = scripted::scratch_folder("self-test")?;
    let root = os::canonical(scratch.path())?;
    let mut report = Report::default();
    report.hide(&root, "SCRATCH");
    report.hide(&setting.paths.home, "~");

    let shell = config
        .machine()
        .shell
        .unwrap_or_else(process::default_shell);
    let (version, processor) = (env!("CARGO_PKG_VERSION"), std::env::consts::ARCH);
    report.say(&format!("perch     {version} for {processor}"))?;
    report.say(&format!("System    {}", system()))?;
    report.say(&format!("Shell     {shell}"))?;
    let sandbox = try_walls(setting, &config, &root, &mut report)?;

    match Rig::start(&root, &config, shell, sandbox) {
        Ok(mut rig) => {
            let reported = checks::ALL.into_iter().try_for_each(|(claim, check)| {
                ensure!(!stopping.take(), "the self-test was interrupted");
                report.add(claim, check(&mut rig))
            });
            let stopped = rig.stop();
            reported?;
            report.add("All that was started has stopped", stopped)?;
        }
        Err(error) => report.add("A conversation starts", Err(error))?,
    }

    let Report {
        passed,
        failed,
        skipped,
        ..
    } = report;
    say(&format!(
        "\n{passed} passed, {failed} failed, {skipped} skipped"
    ))?;
    Ok(if failed == 0 {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

fn system() -> String {
    let asked = process::shell_command(if os::IS_WINDOWS { "ver" } else { "uname -sr" }).output();
    let printed = asked.map(|output| output.stdout).unwrap_or_default();
    one_line(&String::from_utf8_lossy(&printed), MAX_REASON_CHARS)
}

fn try_walls(
    setting: &Setting,
    config: &Config,
    root: &Path,
    report: &mut Report,
) -> Result<Sandbox> {
    let local = Local::new(&setting.paths, &os::random_hex(8), root, &config.machine())?;
    let abilities = match local.abilities() {
        Ok(abilities) => abilities,
        Err(error) => {
            say("Sandbox   none, so the checks below run their own few programs unconfined\n")?;
            report.add("A sandbox can be enforced", Err(error))?;
            return Ok(Sandbox::Missing);
        }
    };
    say(&format!("Sandbox   {}\n", describe(&abilities)))?;

    match trial::run(&setting.paths, config, &local) {
        Ok(findings) => {
            for finding in findings.all() {
                let outcome = match (finding.holds, finding.is_made) {
                    (true, _) => Ok(()),
                    (false, true) => Err(anyhow::anyhow!("a trial showed otherwise")),
                    (false, false) => Err(Skipped("this sandbox does not promise it").into()),
                };
                report.add(finding.promise, outcome)?;
            }
        }
        Err(error) => report.add("A program starts in the sandbox", Err(error))?,
    }
    Ok(Sandbox::Enforced)
}

impl Report {
    fn hide(&mut self, folder: &Path, name: &'static str) {
        if folder.parent().is_some() {
            self.private.push((folder.display().to_string(), name));
        }
    }

    fn say(&self, line: &str) -> Result<()> {
        let hide = |line: String, (path, name): &(String, &str)| line.replace(path, name);
        say(&self.private.iter().fold(line.to_owned(), hide))
    }

    fn add(&mut self, claim: &str, outcome: Result<()>) -> Result<()> {
        let (count, verdict) = match &outcome {
            Ok(()) => (&mut self.passed, "ok  "),
            Err(error) if error.is::<Skipped>() => (&mut self.skipped, "skip"),
            Err(_) => (&mut self.failed, "FAIL"),
        };
        *count += 1;
        let words = outcome
            .err()
            .map(|error| format!(": {error:#}"))
            .unwrap_or_default();
        let reason = Vec::from_iter(words.split_whitespace()).join(" ");
        self.say(&format!(
            "  {verdict}  {claim}{}",
            one_line(&reason, MAX_REASON_CHARS)
        ))
    }
}
