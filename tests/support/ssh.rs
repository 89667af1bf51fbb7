//! A real OpenSSH server on loopback, with its own keys, behind a link that the test can break.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};

use super::World;
use super::world::binary;

#[derive(Clone, Copy, PartialEq, Default)]
pub enum Link {
    #[default]
    Up,
    /// What the server sends is lost, and nothing says so.
    Deaf,
    Down,
}

#[derive(Default)]
pub struct Ssh(Arc<Mutex<(Link, Vec<TcpStream>)>>);

fn server_program() -> Option<PathBuf> {
    super::find_program("sshd")
        .or(Some("/usr/sbin/sshd".into()))
        .filter(|path| path.is_file())
}

impl Ssh {
    /// Makes the environment `box`, whose home is `../far` and whose workspace is `../far/project`.
    pub fn start(world: &World) -> Option<Self> {
        let is_possible = server_program().is_some() && super::find_program("ssh").is_some();
        let program =
            super::can_run(is_possible, "OpenSSH is not installed").then(server_program)??;
        world.shell("mkdir -p ../far/project ../keys; cd ../keys; for key in host user; do ssh-keygen -q -t ed25519 -N '' -f $key; done");
        let (keys, far, outside) = (
            world.name("../keys"),
            world.name("../far"),
            world.name("../outside"),
        );
        let settings = format!(
            "HostKey {keys}/host\nAuthorizedKeysFile {keys}/user.pub\nStrictModes no\nUsePAM no\nPermitUserRC no\nSetEnv HOME={far} OUTSIDE={outside} SIDE=far\n"
        );
        world.write("../keys/config", settings);
        let (listener, ssh) = (TcpListener::bind("127.0.0.1:0").unwrap(), Self::default());
        let port = listener.local_addr().unwrap().port();
        world.write(
            "../keys/known",
            format!("[127.0.0.1]:{port} {}", world.read("../keys/host.pub")),
        );
        let command = format!(
            "ssh -F none -o BatchMode=yes -o IdentitiesOnly=yes -o UserKnownHostsFile={keys}/known -i {keys}/user -p {port} 127.0.0.1"
        );
        world.set(&format!(
            "[environments.box]\ncommand = \"{command}\"\nworkspace = \"~/project\"\nbinary = \"{}\"",
            binary().display()
        ));
        let state = Arc::clone(&ssh.0);
        std::thread::spawn(move || {
            for stream in listener
                .incoming()
                .flatten()
                .filter(|_| state.lock().unwrap().0 != Link::Down)
            {
                let mut server = Command::new(&program);
                let mut server = server
                    .args(["-i", "-e", "-f", &format!("{keys}/config")])
                    .stdin(Stdio::piped())
                    .stdout(Stdio::piped())
                    .stderr(Stdio::null())
                    .spawn()
                    .unwrap();
                let (mut input, mut output, mut incoming) = (
                    server.stdin.take().unwrap(),
                    server.stdout.take().unwrap(),
                    stream.try_clone().unwrap(),
                );
                stream.set_nodelay(true).unwrap();
                state.lock().unwrap().1.push(stream.try_clone().unwrap());
                std::thread::spawn(move || copy(&mut incoming, &mut input, || true));
                let state = Arc::clone(&state);
                std::thread::spawn(move || {
                    copy(&mut output, &mut &stream, || {
                        state.lock().unwrap().0 != Link::Deaf
                    });
                    drop(output);
                    let _ = stream.shutdown(Shutdown::Both);
                    server.wait()
                });
            }
        });
        Some(ssh)
    }

    /// Going up or down also cuts every connection that there is.
    pub fn set(&self, link: Link) {
        let mut state = self.0.lock().unwrap();
        state.0 = link;
        if link != Link::Deaf {
            state
                .1
                .drain(..)
                .for_each(|stream| _ = stream.shutdown(Shutdown::Both));
        }
    }
}

fn copy(from: &mut dyn Read, to: &mut dyn Write, passes: impl Fn() -> bool) {
    let mut chunk = [0; 65536];
    while from
        .read(&mut chunk)
        .is_ok_and(|count| count > 0 && (!passes() || to.write_all(&chunk[..count]).is_ok()))
    {}
}

impl Drop for Ssh {
    fn drop(&mut self) {
        self.set(Link::Down);
    }
}
