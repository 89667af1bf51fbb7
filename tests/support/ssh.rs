//! A real OpenSSH server on loopback, with its own keys, behind a link that the test can break.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};

use super::world::binary;
use super::{World, can_run, find_program};

/// Run by root, sshd wants `/run/sshd`, which only its service makes. This gives it a `/run` that
/// nothing else sees.
const WITH_OWN_RUN: &str = r#"mount -n -t tmpfs -o mode=755 run /run
    mkdir -m 755 /run/sshd
    exec "$@""#;

#[derive(Clone, Copy, PartialEq, Default)]
pub enum Link {
    #[default]
    Up,
    /// What the server sends is lost, and nothing says so.
    Deaf,
    /// Up, until the client has sent this many more bytes.
    DeafAfter(usize),
    Down,
}

pub struct Ssh(Arc<Mutex<Wire>>);

#[derive(Default)]
struct Wire {
    link: Link,
    connections: Vec<TcpStream>,
}

pub struct Sshd {
    program: PathBuf,
    config: PathBuf,
    has_own_run: bool,
}

impl Ssh {
    /// Makes the environment `box`, whose home is `../far` and whose workspace is `../far/project`.
    pub fn start(world: &World) -> Option<Self> {
        let sshd = Sshd::set_up(world)?;
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        describe_environment(world, listener.local_addr().unwrap().port());

        let wire = Arc::<Mutex<Wire>>::default();
        let ssh = Self(Arc::clone(&wire));
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let mut state = wire.lock().unwrap();
                if state.link != Link::Down {
                    state.connections.push(stream.try_clone().unwrap());
                    drop(state);
                    sshd.serve(stream, Arc::clone(&wire));
                }
            }
        });
        Some(ssh)
    }

    /// Going up or down also cuts every connection that there is.
    pub fn set(&self, link: Link) {
        let mut wire = self.0.lock().unwrap();
        wire.link = link;
        if matches!(link, Link::Up | Link::Down) {
            for stream in wire.connections.drain(..) {
                let _ = stream.shutdown(Shutdown::Both);
            }
        }
    }
}

impl Drop for Ssh {
    fn drop(&mut self) {
        self.set(Link::Down);
    }
}

impl Wire {
    fn count_from_client(&mut self, bytes: usize) {
        if let Link::DeafAfter(left) = self.link {
            self.link = left.checked_sub(bytes).map_or(Link::Deaf, Link::DeafAfter);
        }
    }
}

impl Sshd {
    /// `None` if the test is to be skipped.
    pub fn set_up(world: &World) -> Option<Self> {
        let program = find_program("sshd").unwrap_or("/usr/sbin/sshd".into());
        let is_installed = program.is_file() && find_program("ssh").is_some();
        if !can_run(is_installed, "OpenSSH is not installed") {
            return None;
        }

        world.shell(
            "mkdir -p ../far/project ../keys
            ssh-keygen -q -t ed25519 -N '' -f ../keys/host
            ssh-keygen -q -t ed25519 -N '' -f ../keys/user",
        );
        let root = world.root.display();
        let config = format!(
            "HostKey {root}/keys/host
            AuthorizedKeysFile {root}/keys/user.pub
            StrictModes no
            UsePAM no
            PermitUserRC no
            SetEnv HOME={root}/far OUTSIDE={root}/outside SIDE=far\n"
        );
        world.write("../keys/config", config);

        let mut sshd = Self {
            program,
            config: world.path("../keys/config"),
            has_own_run: false,
        };
        let Err(plainly) = sshd.check() else {
            return Some(sshd);
        };

        sshd.has_own_run = true;
        let Err(with_own_run) = sshd.check() else {
            return Some(sshd);
        };
        can_run(false, &format!("sshd can't start: {plainly}{with_own_run}"));
        None
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        if self.has_own_run {
            command = Command::new("unshare");
            command.args(["--mount", "sh", "-ec", WITH_OWN_RUN, "sh"]);
            command.arg(&self.program);
        }
        command.args(["-e", "-f"]).arg(&self.config);
        command
    }

    /// Gives what sshd complains of, if it would not start.
    fn check(&self) -> Result<(), String> {
        match self.command().arg("-t").output() {
            Ok(output) if output.status.success() => Ok(()),
            Ok(output) => Err(String::from_utf8_lossy(&output.stderr).into_owned()),
            Err(error) => Err(error.to_string()),
        }
    }

    /// Starts a server for this one connection, which ends with it.
    fn serve(&self, stream: TcpStream, wire: Arc<Mutex<Wire>>) {
        let mut server = self
            .command()
            .arg("-i")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        stream.set_nodelay(true).unwrap();

        let incoming = stream.try_clone().unwrap();
        let input = server.stdin.take().unwrap();
        let counted = Arc::clone(&wire);
        std::thread::spawn(move || {
            copy(incoming, input, |bytes| {
                counted.lock().unwrap().count_from_client(bytes);
                true
            })
        });

        let output = server.stdout.take().unwrap();
        std::thread::spawn(move || {
            copy(output, &stream, |_| wire.lock().unwrap().link != Link::Deaf);
            let _ = stream.shutdown(Shutdown::Both);
            server.wait()
        });
    }
}

fn describe_environment(world: &World, port: u16) {
    let host_key = world.read("../keys/host.pub");
    world.write("../keys/known", format!("[127.0.0.1]:{port} {host_key}"));

    let keys = world.name("../keys");
    let command = format!(
        "ssh -F none -o BatchMode=yes -o IdentitiesOnly=yes \
         -o UserKnownHostsFile={keys}/known -i {keys}/user -p {port} 127.0.0.1"
    );
    world.set(&format!(
        r#"[environments.box]
        command = "{command}"
        workspace = "~/project"
        binary = "{}""#,
        binary().display()
    ));
}

/// `passes` gets the size of each piece, which is dropped if it says no.
fn copy(mut from: impl Read, mut to: impl Write, passes: impl Fn(usize) -> bool) {
    let mut chunk = [0; 65536];
    while let Ok(count @ 1..) = from.read(&mut chunk) {
        if passes(count) && to.write_all(&chunk[..count]).is_err() {
            return;
        }
    }
}
