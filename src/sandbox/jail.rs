//! A keeper's side of the sandbox: entering it, restraining the command, and judging its calls.

use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};

use super::docket::Docket;
use super::native::{self, Paused, Restraints, Witness};
use super::profile;
use super::warden::link::{self, FromWarden, ToWarden, Welcome};
use crate::os::channel::Channel;
use crate::policy::hosts::{Destination, split_port};
use crate::protocol::HoldId;
use crate::protocol::receipt::{Denial, Grant, Operation, Outcome};
use crate::protocol::sandbox::{Access, Confinement, Profile};
use crate::protocol::session::{Env, Port, Status};

/// How soon a hold whose process was killed is withdrawn.
const HOLD_CHECK: Duration = Duration::from_millis(250);
const MAX_REPORTED_PORTS: usize = 16;

pub struct Jail {
    profile: Profile,
    welcome: Welcome,
    warden: Channel,
    docket: Docket<Waiter>,
    witness: Option<Witness>,
    proxy_port: u16,
    ports: Vec<Port>,
    problems: Vec<String>,
}

pub(super) enum Waiter {
    Call(Paused),
    Proxy { request: u64 },
}

/// The rest of the jail, lent for one judgement.
pub(super) struct Scene<'a> {
    pub profile: &'a Profile,
    pub welcome: &'a Welcome,
    pub warden: &'a mut Channel,
    pub docket: &'a mut Docket<Waiter>,
    pub problems: &'a mut Vec<String>,
}

impl Jail {
    /// Moves this process, which must have one thread, to where its children are confined.
    pub fn enter(warden_folder: &Path, mut profile: Profile) -> Result<Self> {
        let (mut warden, welcome) = link::join(warden_folder)?;
        let confinement = welcome.abilities.confinement;
        native::fit(&mut profile, confinement)?;
        profile.add_zone(&welcome.temp, Access::Writable);
        let mut witness = native::enter(&mut warden, warden_folder, &welcome, &profile)?;
        let proxy =
            TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).context("opening the proxy's port")?;
        let proxy_port = proxy.local_addr()?.port();
        warden.send_with(&ToWarden::Proxy, &[proxy.as_fd()])?;
        match &mut witness {
            Some(witness) => witness.entered(proxy_port),
            // Nothing will see a connection coming, so the allowed ports are led out beforehand.
            None if confinement == Confinement::Namespaces => {
                let ports = profile
                    .allow_hosts
                    .iter()
                    .filter_map(|host| split_port(host).1);
                for port in ports.filter(|port| {
                    Destination::at(Ipv4Addr::LOCALHOST.into(), *port)
                        .is_allowed_by(&profile.allow_hosts)
                }) {
                    let _ = link::forward(&mut warden, (Ipv4Addr::LOCALHOST, port).into());
                }
            }
            None => {}
        }
        let docket = Docket::new(profile.on_denial);
        Ok(Self {
            profile,
            welcome,
            warden,
            docket,
            witness,
            proxy_port,
            ports: Vec::new(),
            problems: Vec::new(),
        })
    }

    pub fn adjust_env(&self, env: &mut Env) {
        let proxy = format!("http://127.0.0.1:{}", self.proxy_port);
        for (name, value) in [
            ("http_proxy", &*proxy),
            ("https_proxy", &proxy),
            ("all_proxy", &proxy),
            ("no_proxy", "localhost,127.0.0.1,::1,0.0.0.0"),
        ] {
            env.extend([
                (name.to_owned(), value.to_owned()),
                (name.to_uppercase(), value.to_owned()),
            ]);
        }
        for name in ["TMPDIR", "XDG_RUNTIME_DIR"] {
            env.insert(
                name.to_owned(),
                self.welcome.temp.to_string_lossy().into_owned(),
            );
        }
    }

    /// `terminal` is the command's own, which it may open by name.
    pub fn restraints(&self, terminal: Option<&Path>) -> Result<Restraints> {
        Restraints::new(&self.profile, &self.welcome, self.proxy_port, terminal)
    }

    /// Takes the descriptor that [`Restraints::apply`] gave the command's process.
    pub fn watch(&mut self, listener: OwnedFd) -> Result<()> {
        self.witness
            .as_mut()
            .map_or(Ok(()), |witness| witness.listen(listener))
    }

    pub fn warden(&self) -> &Channel {
        &self.warden
    }

    pub fn listener(&self) -> Option<BorrowedFd<'_>> {
        self.witness.as_ref()?.listener()
    }

    pub fn is_holding(&self) -> bool {
        self.docket.holds().next().is_some()
    }

    /// Judges the next call. Tells whether there is anything new to report.
    pub fn on_call(&mut self) -> bool {
        self.with_witness(Witness::judge_next).unwrap_or(false)
    }

    /// The last process under the filter has gone.
    pub fn on_listener_closed(&mut self) {
        self.with_witness(|witness, _| witness.stop());
    }

    pub fn on_warden(&mut self) {
        self.warden.fill();
        self.warden.flush();
        while let Some(message) = self.warden.pop() {
            match message {
                FromWarden::Ask {
                    request,
                    destination,
                    name,
                } => self.on_proxy_request(request, destination, name),
                FromWarden::Port(port) => {
                    self.with_witness(|witness, _| witness.on_published(port.number));
                    self.ports.retain(|known| known.number != port.number);
                    self.ports
                        .extend((self.ports.len() < MAX_REPORTED_PORTS).then_some(port));
                }
                FromWarden::Welcome(_) | FromWarden::Failed { .. } => {}
            }
        }
    }

    /// How long [`tick`](Self::tick) can wait.
    pub fn patience(&self) -> Option<Duration> {
        self.witness
            .as_ref()
            .and_then(Witness::patience)
            .or(self.is_holding().then_some(HOLD_CHECK))
    }

    pub fn tick(&mut self) {
        self.with_witness(Witness::retry_connections);
        let witness = self.witness.as_ref();
        self.docket.prune(|waiter| match waiter {
            Waiter::Call(paused) => witness.is_some_and(|witness| witness.is_waiting(paused)),
            Waiter::Proxy { .. } => true,
        });
    }

    pub fn settle(&mut self, hold: HoldId, allow: bool) {
        let Some((denial, waiters)) = self.docket.settle(hold, allow) else {
            return;
        };
        if let Some(grant) = denial.grant.filter(|_| allow) {
            self.profile.add_grant(&grant);
            if let Grant::Folder(folder) = &grant {
                profile::protect_git(&mut self.profile, folder);
            }
        }
        for waiter in waiters {
            match waiter {
                Waiter::Proxy { request } => {
                    self.warden.post(&ToWarden::Verdict { request, allow })
                }
                Waiter::Call(paused) if allow => {
                    _ = self.with_witness(|witness, scene| witness.resume(paused, scene))
                }
                Waiter::Call(paused) => _ = self.with_witness(|witness, _| witness.fail(paused)),
            }
        }
    }

    /// A held call can't take a handled signal, so an interrupt answers no first.
    pub fn decline_all(&mut self) {
        let holds: Vec<HoldId> = self.docket.holds().map(|hold| hold.id).collect();
        holds.into_iter().for_each(|hold| self.settle(hold, false));
    }

    pub fn on_command_failed(&mut self) {
        if let Some(denial) = self.docket.suspected.take() {
            self.docket.note(denial, Outcome::Refused);
        }
    }

    pub fn on_tree_ended(&mut self) {
        self.docket.prune(|_| false);
    }

    pub fn report(&mut self, status: &mut Status) {
        status.holds = self.docket.holds().cloned().collect();
        status.receipts.clone_from(&self.docket.receipts);
        status.ports.clone_from(&self.ports);
        status.problems.append(&mut self.problems);
        status.changes = self
            .witness
            .as_ref()
            .map(Witness::changes)
            .unwrap_or_default();
    }

    /// `name` is what the command asked for, when `destination` is what that resolved to.
    fn on_proxy_request(&mut self, request: u64, destination: Destination, name: Option<String>) {
        if destination.is_allowed_by(&self.profile.allow_hosts) {
            return self.warden.post(&ToWarden::Verdict {
                request,
                allow: true,
            });
        }
        let denial = Denial {
            operation: Operation::Connect,
            target: name.map_or_else(
                || destination.to_string(),
                |name| format!("{name} at {destination}"),
            ),
            program: self.witness.as_ref().and_then(Witness::last_proxy_user),
            rule: destination.rule(),
            grant: Some(destination.narrowest_grant()),
        };
        if self
            .docket
            .deny(denial, Waiter::Proxy { request })
            .is_some()
        {
            self.warden.post(&ToWarden::Verdict {
                request,
                allow: false,
            });
        }
    }

    fn with_witness<T>(&mut self, act: impl FnOnce(&mut Witness, &mut Scene) -> T) -> Option<T> {
        let Self {
            profile,
            welcome,
            warden,
            docket,
            witness,
            problems,
            ..
        } = self;
        Some(act(
            witness.as_mut()?,
            &mut Scene {
                profile,
                welcome,
                warden,
                docket,
                problems,
            },
        ))
    }
}
