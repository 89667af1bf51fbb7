//! The back end that runs commands on this machine, each under a keeper.

use std::cell::RefCell;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::rc::{Rc, Weak};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use tokio::task::spawn_blocking;

use super::spare::{Spare, keeper_command};
use super::{Backend, Handle, LocalFuture, guidance, shell};
use crate::config::{MachineSettings, Paths, spelling};
use crate::os::socket::Stream;
use crate::os::{self, file_list, lock, locked, process};
use crate::protocol::changes::{Done, Job};
use crate::protocol::guidance::{Guidance, Wanted};
use crate::protocol::keeper::{Launch, files};
use crate::protocol::machine::{Found, MachineInfo, Readiness, Ready, ShellState};
use crate::protocol::receipt::Grant;
use crate::protocol::sandbox::Abilities;
use crate::protocol::session::Spec;
use crate::sandbox::profile::{self, Profiles};
use crate::sandbox::warden::link::{Membership, Setup, Unavailable};
use crate::undo::Site;
use crate::undo::checkpoint::Checkpoints;

/// For a file system that hangs. Longer than the wait for a warden, whose own error says more.
const QUERY_LIMIT: Duration = Duration::from_secs(45);

pub struct Local {
    machine: Arc<Machine>,
    /// Answers come in the order of the questions, so calls made together start in their order.
    queue: tokio::sync::Mutex<()>,
    checkpoints: Checkpoints,
    spare: RefCell<Weak<Spare>>,
}

/// The part that other threads use. Its methods block.
struct Machine {
    paths: Paths,
    workspace: PathBuf,
    shell: String,
    settings: MachineSettings,
    /// `None` when the settings ask for no sandbox.
    profiles: Option<Profiles>,
    setup: Setup,
    warden: Mutex<Warden>,
}

enum Warden {
    NotJoined,
    Joined(Box<Membership>),
    /// Holds the reasons. The trial is not made again.
    Unavailable(String),
}

/// A keeper that is yet to be started.
pub struct NewKeeper {
    pub command: Command,
    pub stream: Stream,
    /// The first thing to tell it.
    pub launch: Launch,
}

impl Local {
    /// `owner` names the conversation, or whatever else the sandbox is for.
    pub fn new(
        paths: &Paths,
        owner: &str,
        workspace: &Path,
        settings: &MachineSettings,
    ) -> Result<Self> {
        let confinement = settings.sandbox.confinement;
        let witness = settings.sandbox.witness;
        let profiles = Profiles::new(settings, paths, workspace)?;
        let devices = profiles
            .iter()
            .flat_map(|profiles| profiles.base.devices.clone());
        let devices: Vec<PathBuf> = devices.collect();

        // All that a warden fixes at its start is in its name.
        let mut kind = format!("{}-{}", spelling(confinement), spelling(witness));
        if !devices.is_empty() {
            let digest = BuildHasherDefault::<DefaultHasher>::new().hash_one(&devices);
            kind += &format!("-{:x}", digest as u32);
        }
        let setup = Setup {
            folder: paths.run().join(format!("{owner}.{kind}.warden")),
            confinement,
            witness,
            devices,
        };

        let machine = Machine {
            profiles,
            shell: settings
                .shell
                .clone()
                .unwrap_or_else(process::default_shell),
            settings: settings.clone(),
            paths: paths.clone(),
            workspace: workspace.to_owned(),
            setup,
            warden: Mutex::new(Warden::NotJoined),
        };
        Ok(Self {
            machine: Arc::new(machine),
            queue: tokio::sync::Mutex::default(),
            spare: RefCell::default(),
            checkpoints: Checkpoints::new(
                &Site::new(paths, workspace),
                &settings.sandbox.deny_read,
            ),
        })
    }

    pub fn new_keeper(&self, spec: Spec, folder: &Path) -> Result<NewKeeper> {
        os::create_private_dir(folder)
            .with_context(|| format!("can't make {}", folder.display()))?;

        let (command, stream) = keeper_command(lock::create_held(&folder.join(files::LOCK))?)?;
        Ok(NewKeeper {
            command,
            stream,
            launch: self.launch(spec, folder),
        })
    }

    fn launch(&self, spec: Spec, folder: &Path) -> Launch {
        let warden_folder = &self.machine.setup.folder;
        Launch {
            warden: spec.sandbox.is_some().then(|| warden_folder.clone()),
            folder: folder.to_owned(),
            record: self.machine.paths.record(),
            spec,
        }
    }

    /// Must be called inside a runtime, which reaps the keeper.
    pub(super) fn start_keeper(&self, spec: Spec, folder: &Path) -> Result<(Stream, Launch)> {
        let spare = self.spare.borrow().upgrade();
        if let Some(stream) = spare.and_then(|spare| spare.take(folder)) {
            return Ok((stream, self.launch(spec, folder)));
        }
        let keeper = self.new_keeper(spec, folder)?;
        tokio::process::Command::from(keeper.command)
            .spawn()
            .context("starting a keeper")?;
        Ok((keeper.stream, keeper.launch))
    }

    /// Starts the warden if there is none. Fails with [`Unavailable`] on a machine with no
    /// confinement. It blocks, so a host calls [`Backend::sandbox`] instead.
    pub fn abilities(&self) -> Result<Abilities> {
        self.machine.abilities()
    }

    /// `None` when the settings ask for no sandbox. It blocks, as [`abilities`](Self::abilities) does.
    pub fn ready(&self, grants: &[Grant]) -> Result<Option<Ready>> {
        self.machine.ready(grants)
    }

    async fn on_another_thread<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Machine) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let _place_in_queue = self.queue.lock().await;
        let machine = Arc::clone(&self.machine);
        let running = spawn_blocking(move || job(&machine));
        let Ok(finished) = tokio::time::timeout(QUERY_LIMIT, running).await else {
            bail!(
                "the file system did not answer in {} seconds; check the mounts under {}",
                QUERY_LIMIT.as_secs(),
                self.machine.workspace.display()
            );
        };
        finished?
    }
}

impl Machine {
    fn abilities(&self) -> Result<Abilities> {
        let mut warden = locked(&self.warden);
        match &mut *warden {
            Warden::Unavailable(reason) => return Err(Unavailable(reason.clone()).into()),
            Warden::Joined(membership) => {
                if membership.is_alive() {
                    return Ok(membership.welcome.abilities.clone());
                }
            }
            Warden::NotJoined => {}
        }

        // The back end of the earlier settings may be starting the same warden.
        static STARTING: Mutex<()> = Mutex::new(());
        let _alone = locked(&STARTING);
        match Membership::obtain(&self.setup) {
            Ok(membership) => {
                let abilities = membership.welcome.abilities.clone();
                *warden = Warden::Joined(Box::new(membership));
                Ok(abilities)
            }
            Err(error) => {
                if let Some(Unavailable(reason)) = error.downcast_ref() {
                    *warden = Warden::Unavailable(reason.clone());
                }
                Err(error)
            }
        }
    }

    fn ready(&self, grants: &[Grant]) -> Result<Option<Ready>> {
        let Some(profiles) = &self.profiles else {
            return Ok(None);
        };
        let abilities = self.abilities()?;
        let profile = profiles.for_command(grants)?;
        profile::check(&profile, abilities.confinement)?;
        Ok(Some(Ready { abilities, profile }))
    }

    fn readiness(&self, grants: &[Grant]) -> Result<Readiness> {
        Ok(match self.ready(grants) {
            Ok(Some(ready)) => Readiness::Ready(Box::new(ready)),
            Ok(None) => Readiness::NotWanted,
            Err(error) => Readiness::Unavailable(error.downcast::<Unavailable>()?.0),
        })
    }

    /// A repository's instructions could be a link to a secret.
    fn read_guidance<T>(&self, read: impl FnOnce(guidance::Site) -> T) -> Result<T> {
        let of_commands = self
            .profiles
            .as_ref()
            .map(|profiles| profiles.for_command(&[]));
        let guard = match of_commands {
            Some(Ok(profile)) => profile,
            _ => profile::for_reading(&self.settings, &self.paths, &self.workspace)?,
        };
        Ok(read(guidance::Site {
            paths: &self.paths,
            workspace: &self.workspace,
            guard: &guard,
        }))
    }
}

impl Backend for Local {
    fn info(&self) -> LocalFuture<'_, Result<MachineInfo>> {
        let survey = |machine: &Machine| machine.read_guidance(|site| site.survey(&machine.shell));
        Box::pin(self.on_another_thread(survey))
    }

    fn guidance(&self, wanted: Wanted) -> LocalFuture<'_, Result<Guidance>> {
        let gather = |machine: &Machine| machine.read_guidance(|site| site.gather(wanted));
        Box::pin(self.on_another_thread(gather))
    }

    fn sandbox(&self, grants: Vec<Grant>) -> LocalFuture<'_, Result<Readiness>> {
        Box::pin(self.on_another_thread(move |machine| machine.readiness(&grants)))
    }

    fn login_shell(&self) -> LocalFuture<'_, Result<Option<ShellState>>> {
        let Machine { shell, paths, .. } = &*self.machine;
        Box::pin(shell::login_state(shell, &paths.home))
    }

    fn look(&self, paths: Vec<PathBuf>) -> LocalFuture<'_, Result<Vec<Found>>> {
        let look_at = |path: &PathBuf| Found {
            path: os::resolve(path),
            is_folder: path.is_dir(),
            is_file: path.is_file(),
        };
        Box::pin(self.on_another_thread(move |_| Ok(paths.iter().map(look_at).collect())))
    }

    fn files(&self) -> LocalFuture<'_, Result<Vec<String>>> {
        let workspace = self.machine.workspace.clone();
        Box::pin(async { Ok(spawn_blocking(move || file_list::list(&workspace)).await?) })
    }

    /// An undo may take long, and no command is to wait behind it.
    fn changes(&self, job: Job) -> LocalFuture<'_, Result<Done>> {
        Box::pin(async {
            if let Job::Checkpoint(stage) = job {
                self.checkpoints.reach(stage).await;
                return Ok(Done::Checkpointed(()));
            }
            self.checkpoints.wait_until_idle().await;
            let site = Site::new(&self.machine.paths, &self.machine.workspace);
            spawn_blocking(move || site.perform(job)).await?
        })
    }

    fn execute(&self, spec: Spec, folder: &Path) -> Result<Handle> {
        let (stream, launch) = self.start_keeper(spec, folder)?;
        Ok(Handle::new(folder, Some(stream), Some(launch)))
    }

    fn expect_commands(&self) -> Option<Rc<Spare>> {
        // There a lock can't be moved while it is held.
        let spare = (!os::IS_WINDOWS).then(|| Spare::start(self.machine.paths.run()))?;
        self.spare.replace(Rc::downgrade(&spare));
        Some(spare)
    }

    fn adopt(&self, folder: &Path) -> Handle {
        let stream = Stream::connect(&folder.join(files::SOCKET));
        Handle::new(folder, stream.ok(), None)
    }
}
