//! A keeper's side of the sandbox: entering it, restraining the command, and judging its calls.

use std::net::{Ipv4Addr, TcpListener};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::claims;
use super::denials::Denials;
use super::system::{self, Meter, Paused, Restraints, Witness};
use crate::os::channel::Channel;
use crate::policy::hosts::{Destination, split_port};
use crate::policy::reads::Reads;
use crate::protocol::HoldId;
use crate::protocol::receipt::{Denial, Grant, Operation, Outcome};
use crate::protocol::sandbox::{Access, Confinement, Profile};
use crate::protocol::session::{Env, Port, Spec, Status};
use crate::sandbox::profile;
use crate::sandbox::recording::Recording;
use crate::sandbox::warden::link::{self, FromWarden, ToWarden, Welcome};

/// How soon a hold whose process was killed is withdrawn.
const HOLD_CHECK: Duration = Duration::from_millis(250);
const MAX_REPORTED_PORTS: usize = 16;

pub struct Jail {
    profile: Profile,
    welcome: Welcome,
    warden: Channel,
    denials: Denials<Waiter>,
    witness: Option<Witness>,
    recording: Option<Recording>,
    reads: Reads,
    meter: Meter,
    proxy_port: u16,
    ports: Vec<Port>,
    problems: Vec<String>,
}

pub(in crate::sandbox) enum Waiter {
    Call(Box<Paused>),
    Proxy { request: u64 },
}

/// The parts of the jail that the witness needs to judge a call.
pub(in crate::sandbox) struct JailState<'a> {
    pub profile: &'a Profile,
    pub welcome: &'a Welcome,
    pub warden: &'a mut Channel,
    pub denials: &'a mut Denials<Waiter>,
    pub problems: &'a mut Vec<String>,
    pub recording: Option<&'a mut Recording>,
}

/// All that a command's restraints are made from. Each system has a use for some of it.
#[allow(dead_code)]
pub(in crate::sandbox) struct Setting<'a> {
    pub profile: &'a Profile,
    pub welcome: &'a Welcome,
    pub reads: Reads,
    pub meter: &'a Meter,
    pub proxy_port: u16,
    pub terminal: Option<&'a Path>,
    pub streams: &'a [OwnedFd],
}

impl Jail {
    /// Moves this process, which must have one thread, to where its children are confined.
    pub fn enter(
        warden_folder: &Path,
        record: &Path,
        mut profile: Profile,
        spec: &Spec,
    ) -> Result<Self> {
        let (mut warden, welcome) = link::join(warden_folder)?;
        let confinement = welcome.abilities.confinement;
        system::fit(&mut profile, confinement)?;
        profile.add_zone(&welcome.temp, Access::Writable);
        let reads = Reads::of(spec, &profile, confinement, Path::exists);
        let meter = Meter::new(&profile)?;
        let asked = spec.recording.as_ref();
        let recording = asked
            .filter(|_| welcome.abilities.witness)
            .map(|asked| Recording::prepare(asked, record, &profile, &welcome))
            .transpose()?;
        let mut witness = system::enter(&mut warden, warden_folder, &welcome, &profile, reads)?;

        let proxy =
            TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).context("opening the proxy's port")?;
        let proxy_port = proxy.local_addr()?.port();
        warden.send_with(&ToWarden::Proxy, &[proxy.as_fd()])?;
        match &mut witness {
            Some(witness) => witness.entered(proxy_port),
            None if confinement == Confinement::Namespaces => {
                forward_allowed_ports(&profile, &mut warden)
            }
            None => {}
        }

        let denials = Denials::new(profile.on_denial);
        Ok(Self {
            profile,
            welcome,
            warden,
            denials,
            witness,
            recording,
            reads,
            meter,
            proxy_port,
            ports: Vec::new(),
            problems: Vec::new(),
        })
    }

    pub fn adjust_env(&self, env: &mut Env) {
        let proxy = format!("http://127.0.0.1:{}", self.proxy_port);
        let proxy_variables = [
            ("http_proxy", &*proxy),
            ("https_proxy", &proxy),
            ("all_proxy", &proxy),
            ("no_proxy", "localhost,127.0.0.1,::1,0.0.0.0"),
        ];
        for (name, value) in proxy_variables {
            env.insert(name.to_owned(), value.to_owned());
            env.insert(name.to_uppercase(), value.to_owned());
        }

        let temp = self.welcome.temp.to_string_lossy();
        for name in ["TMPDIR", "XDG_RUNTIME_DIR", "TMUX_TMPDIR"] {
            env.insert(name.to_owned(), temp.to_string());
        }

        let mut add_option = |name: &str, option: &str| {
            let options = env.entry(name.to_owned()).or_default();
            if !options.contains(option) {
                *options = format!("{options} {option}").trim_start().to_owned();
            }
        };
        // Every name has an address, so one with a search domain added would hide the real one.
        if self.welcome.resolver.is_some() {
            add_option("RES_OPTIONS", "ndots:0");
        }
        // Root can't give files away here, so tar is to unpack as it does for anyone else.
        if rustix::process::geteuid().is_root() {
            add_option("TAR_OPTIONS", "--no-same-owner");
        }
    }

    /// `terminal` and `streams` are the command's own, which it may open by name.
    pub fn restraints(&self, terminal: Option<&Path>, streams: &[OwnedFd]) -> Result<Restraints> {
        Restraints::new(&Setting {
            profile: &self.profile,
            welcome: &self.welcome,
            reads: self.reads,
            meter: &self.meter,
            proxy_port: self.proxy_port,
            terminal,
            streams,
        })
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

    /// Readable when a command has tried to open a credential.
    pub fn alarm(&self) -> Option<BorrowedFd<'_>> {
        self.witness.as_ref()?.alarm()
    }

    /// [`tick`](Self::tick) does the rest.
    pub fn on_alarm(&mut self) {
        self.with_witness(|witness, _| witness.on_alarm());
    }

    pub fn is_holding(&self) -> bool {
        self.denials.holds().next().is_some()
    }

    /// Judges the next call. Tells whether there is anything new to report.
    pub fn on_call(&mut self) -> bool {
        self.with_witness(Witness::judge_next).unwrap_or(false)
    }

    /// Lets the call that was judged last go on. Nothing but the wait may follow.
    pub fn before_wait(&self) {
        self.witness.iter().for_each(Witness::send_last_response);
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
                    if self.ports.len() < MAX_REPORTED_PORTS {
                        self.ports.push(port);
                    }
                }
                FromWarden::Carried { id, errno } => {
                    self.with_witness(|witness, _| witness.on_carried(id, errno));
                }
                FromWarden::Welcome(_) | FromWarden::Failed { .. } => {}
            }
        }
    }

    /// When [`tick`](Self::tick) and [`is_over_limit`](Self::is_over_limit) are next due.
    pub fn next_tick(&self, now: Instant) -> Option<Instant> {
        let waits = [
            self.witness.as_ref().and_then(Witness::time_to_tick),
            self.is_holding().then_some(HOLD_CHECK),
        ];
        waits
            .into_iter()
            .flatten()
            .map(|wait| now + wait)
            .chain(self.meter.next_look())
            .chain(self.recording.as_ref().and_then(Recording::next_look))
            .min()
    }

    /// True once, when the session has reached a limit and must be ended.
    pub fn is_over_limit(&mut self, now: Instant) -> bool {
        self.meter.next_look().is_some_and(|due| due <= now) && self.look_at_meter()
    }

    fn look_at_meter(&mut self) -> bool {
        let reached = self.meter.look();
        reached
            .map(|denial| self.denials.note(denial, Outcome::Refused))
            .is_some()
    }

    /// Tells whether there is anything new to report.
    pub fn tick(&mut self) -> bool {
        let has_news = self.with_witness(Witness::tick).unwrap_or(false);
        let next_look = self.recording.as_ref().and_then(Recording::next_look);
        if next_look.is_some_and(|due| due <= Instant::now()) {
            self.look_at_changes();
        }
        let witness = self.witness.as_ref();
        self.denials.prune(|waiter| match waiter {
            Waiter::Call(paused) => witness.is_some_and(|witness| witness.is_waiting(paused)),
            Waiter::Proxy { .. } => true,
        });
        has_news
    }

    /// Call when the command has come to rest, so that its report is up to date.
    pub fn look_at_changes(&mut self) {
        if let Some((recording, witness)) = self.recording.as_mut().zip(self.witness.as_mut()) {
            recording.look(|| witness.have_calls_run());
        }
    }

    pub fn recording(&mut self) -> Option<&mut Recording> {
        self.recording.as_mut()
    }

    pub fn answer(&mut self, hold: HoldId, allow: bool) {
        let Some((denial, waiters)) = self.denials.answer(hold, allow) else {
            return;
        };
        if allow && let Some(grant) = denial.grant {
            self.profile.add_grant(&grant);
            if let Grant::Folder(folder) = &grant {
                profile::protect_git(&mut self.profile, folder);
            }
            self.with_witness(|witness, jail| witness.on_grant(jail));
        }
        for waiter in waiters {
            match waiter {
                Waiter::Proxy { request } => self.send_verdict(request, allow),
                Waiter::Call(paused) if allow => {
                    _ = self.with_witness(|witness, jail| witness.resume(*paused, jail))
                }
                Waiter::Call(paused) => _ = self.with_witness(|witness, _| witness.fail(*paused)),
            }
        }
    }

    /// A held call can't take a handled signal, so an interrupt answers no first.
    pub fn decline_all(&mut self) {
        let holds: Vec<HoldId> = self.denials.holds().map(|hold| hold.id).collect();
        for hold in holds {
            self.answer(hold, false);
        }
    }

    /// Completes the receipts. Tells whether the kernel has held the session to a limit.
    pub fn on_command_ended(&mut self, has_failed: bool) -> bool {
        self.with_witness(Witness::give_up_search);
        self.look_at_changes();
        if has_failed && let Some(denial) = self.denials.suspected.take() {
            self.denials.note(denial, Outcome::Refused);
        }
        has_failed && self.look_at_meter()
    }

    pub fn on_tree_ended(&mut self) {
        self.denials.prune(|_| false);
        self.recording.iter_mut().for_each(Recording::end);
    }

    pub fn report(&mut self, status: &mut Status) {
        status.holds = self.denials.holds().cloned().collect();
        status.receipts.clone_from(&self.denials.receipts);
        status.ports.clone_from(&self.ports);
        status.problems.append(&mut self.problems);
        status.changes = self
            .witness
            .as_ref()
            .map(Witness::changes)
            .unwrap_or_default();
        if let Some(recording) = &self.recording {
            recording.report(&mut status.changes);
        }
    }

    /// `name` is what the command asked for, when `destination` is what that resolved to.
    fn on_proxy_request(&mut self, request: u64, destination: Destination, name: Option<String>) {
        if destination.is_allowed_by(&self.profile.allow_hosts) {
            return self.send_verdict(request, true);
        }

        let target = match name {
            Some(name) => format!("{name} at {destination}"),
            None => destination.to_string(),
        };
        let mut denial = Denial::new(Operation::Connect, target, destination.rule())
            .with_grant(destination.narrowest_grant());
        denial.program = self.witness.as_ref().and_then(Witness::last_proxy_user);
        let refused = self.denials.deny(denial, Waiter::Proxy { request });
        if refused.is_some() {
            self.send_verdict(request, false);
        }
    }

    fn send_verdict(&mut self, request: u64, allow: bool) {
        self.warden.post(&ToWarden::Verdict { request, allow });
    }

    fn with_witness<T>(
        &mut self,
        act: impl FnOnce(&mut Witness, &mut JailState) -> T,
    ) -> Option<T> {
        let mut state = JailState {
            profile: &self.profile,
            welcome: &self.welcome,
            warden: &mut self.warden,
            denials: &mut self.denials,
            problems: &mut self.problems,
            recording: self.recording.as_mut(),
        };
        Some(act(self.witness.as_mut()?, &mut state))
    }
}

/// With no witness nothing sees a connection coming, so the allowed ports are led out beforehand.
fn forward_allowed_ports(profile: &Profile, warden: &mut Channel) {
    for host in &profile.allow_hosts {
        let (_, Some(port)) = split_port(host) else {
            continue;
        };
        let destination = Destination::at(Ipv4Addr::LOCALHOST.into(), port);
        if destination.is_allowed_by(&profile.allow_hosts) {
            let _ = claims::forward(warden, (Ipv4Addr::LOCALHOST, port).into());
        }
    }
}
