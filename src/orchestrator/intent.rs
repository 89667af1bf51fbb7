//! What a held call is a part of, so that one card can ask for all that the work will need.

use std::path::Path;

use super::{Settings, helper};
use crate::config::Paths;
use crate::policy::caches::Tool;
use crate::policy::hosts::Destination;
use crate::policy::sockets::Service;
use crate::protocol::receipt::{Denial, Grant, SSH_AGENT};
use crate::protocol::sandbox::Profile;

const SCRIPT: &str = include_str!("../../assets/intent.sh");
const REBASE_STEPS: &str = "rebase-merge/git-rebase-todo";
/// Most tools answer within half a second.
const SCRIPT_TIME_MS: u64 = 30_000;
/// More would not be read at a glance.
const MAX_HOSTS: usize = 3;

pub struct Intent {
    pub purpose: Purpose,
    /// Among them is the held call's own.
    pub grants: Vec<Grant>,
    /// The steps of an interactive rebase, which a yes opens for this command alone.
    pub steps: Option<Grant>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// Nothing is known but the call itself.
    OneCall,
    Committing,
    Building(&'static Tool),
    LoggingIn,
}

/// Where the settings of the tools are asked for.
pub struct Inquiry<'a> {
    pub settings: &'a Settings,
    pub paths: &'a Paths,
    pub profile: &'a Profile,
}

impl Intent {
    pub fn of_one_call(grant: &Grant) -> Self {
        Self {
            purpose: Purpose::OneCall,
            grants: vec![grant.clone()],
            steps: None,
        }
    }
}

impl Inquiry<'_> {
    pub async fn intent(
        &self,
        denial: &Denial,
        grant: &Grant,
        command: &str,
        cwd: &Path,
    ) -> Intent {
        let home = &self.profile.home;
        let program = denial.program.as_deref().unwrap_or_default();
        let tool = match grant {
            Grant::Folder(folder) => Tool::owning(home, folder).map(|(tool, _)| tool),
            // An interpreter may be running it.
            Grant::Host(_) if program != "ssh" => [program]
                .into_iter()
                .chain(command.split_whitespace())
                .find_map(Tool::named),
            _ => None,
        };

        let (purpose, others) = match (grant, tool) {
            (_, Some(tool)) => (Purpose::Building(tool), self.for_building(tool).await),
            (Grant::Git(_), _) => (Purpose::Committing, self.for_signing(command, cwd).await),
            (Grant::Host(_), _) if program == "ssh" => (Purpose::LoggingIn, self.for_logging_in()),
            _ => return Intent::of_one_call(grant),
        };
        // A tool that reaches for another host is doing something else.
        if tool.is_some() && !others.contains(grant) {
            return Intent::of_one_call(grant);
        }
        let mut grants = vec![grant.clone()];
        for other in others {
            if !grants.contains(&other) && !self.is_allowed(&other) {
                grants.push(other);
            }
        }
        let has = |word| command.split_whitespace().any(|other| other == word);
        let steps = match grant {
            Grant::Git(folder) if has("rebase") && (has("-i") || has("--interactive")) => {
                Some(Grant::File(folder.join(REBASE_STEPS)))
            }
            _ => None,
        };
        Intent {
            purpose,
            grants,
            steps,
        }
    }

    async fn for_building(&self, tool: &Tool) -> Vec<Grant> {
        // In the home folder, so that a repository's settings can't name the hosts.
        let home = &self.profile.home;
        let printed = self.ask(&[tool.name], home).await;
        let hosts = printed.lines().filter_map(|line| {
            let url = url::Url::parse(line).ok()?;
            let destination = Destination::new(url.host_str()?, url.port_or_known_default()?)?;
            Some(destination.narrowest_grant())
        });
        let caches = tool.folders(home).map(Grant::Folder);
        caches.chain(hosts.take(MAX_HOSTS)).collect()
    }

    async fn for_signing(&self, command: &str, cwd: &Path) -> Vec<Grant> {
        let asks_to_sign = |word: &str| word.starts_with("-S") || word.starts_with("--gpg-sign");
        let signs = if command.split(' ').any(asks_to_sign) {
            "sign"
        } else {
            ""
        };
        let printed = self.ask(&["git", signs], cwd).await;
        let agent = Path::new(printed.trim());
        let grant = match Service::at(agent) {
            Service::SshAgent => self.ssh_agent(),
            Service::GpgAgent => self.profile.socket_grant(agent),
            _ => None,
        };
        Vec::from_iter(grant)
    }

    fn for_logging_in(&self) -> Vec<Grant> {
        let known_hosts = Grant::File(self.profile.home.join(".ssh/known_hosts"));
        self.ssh_agent().into_iter().chain([known_hosts]).collect()
    }

    fn ssh_agent(&self) -> Option<Grant> {
        self.profile.socket_grant(self.profile.ssh_agent.as_ref()?)
    }

    /// Or can't be granted, which comes to the same.
    fn is_allowed(&self, grant: &Grant) -> bool {
        let profile = self.profile;
        let has_socket = |path: &Path| profile.allow_sockets.iter().any(|socket| socket == path);
        match grant {
            Grant::Folder(path) | Grant::File(path) => {
                profile.check_write(path).is_ok() || profile.check_read(path).is_err()
            }
            Grant::Host(host) => profile.allow_hosts.contains(host),
            Grant::Socket(name) if name == SSH_AGENT => {
                profile.ssh_agent.as_deref().is_some_and(has_socket)
            }
            Grant::Socket(path) => has_socket(path),
            Grant::Git(_) | Grant::Read(_) | Grant::BeyondUndo | Grant::SharedWith(_) => false,
        }
    }

    async fn ask(&self, arguments: &[&str], cwd: &Path) -> String {
        let script = helper::Script {
            text: SCRIPT,
            arguments,
            cwd,
            time_ms: SCRIPT_TIME_MS,
        };
        let printed = script.look(self.settings, self.paths, Some(self.profile.clone()));
        printed.await.unwrap_or_default()
    }
}
