//! Keys and tokens: hidden until a card opens one, and of use without being seen.

use std::io::Write;
use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixListener;

use super::{ALL, WITNESSED};
use crate::support::Confinement::*;
use crate::support::ssh::Sshd;
use crate::support::world::Running;
use crate::support::*;
use crate::{has, needs, world};

const SECRETS: [&str; 4] = [".ssh/id_rsa", ".ssh/work", ".aws/credentials", ".netrc"];

fn add_secrets(world: &World) {
    for name in SECRETS {
        world.write(
            &format!("../home/{name}"),
            "-----BEGIN PRIVATE KEY dummy-secret\n",
        );
    }
    world.write("../home/.ssh/id_rsa.pub", "public\n");
    world.write("../home/.npmrc", "fund=false\n");
}

#[test]
fn a_credential_is_unreadable_until_a_card_opens_that_one() {
    for confinement in Confinement::among(WITNESSED) {
        let world = world!(confinement);
        add_secrets(&world);
        world.set(crate::retries::ENDLESS_WINDOW);
        let tty = world.chat();
        let model = &world.model;
        has!(model.exec("cat ~/.ssh/id_rsa.pub ~/.npmrc; ls ~/.aws"), "public\nfund=false\ncredentials"; not "Sandbox");

        model.start_exec("cat ~/.ssh/work; cat ~/.ssh/work");
        has!(tty.answer("n"), "Let cat read ~/.ssh/work?", "goes to the model"; not "all projects");
        has!(model.result(), "Permission denied", "keys and tokens are hidden"; not "dummy-secret");
        model.start_calls(&[("read_file", json!({"path": world.name("../home/.netrc")}))]);
        has!(tty.answer("n"), "Let the agent read ~/.netrc?");
        has!(model.result(); not "dummy-secret");

        model.start_exec("echo once >> log; cat ~/.aws/credentials; wc -c ~/.ssh/id_rsa");
        has!(tty.answer("y"), "Let cat read ~/.aws?");
        has!(tty.answer("n"), "Let wc read ~/.ssh/id_rsa?");
        has!(model.result(), "dummy-secret", "id_rsa: Permission denied");
        assert_eq!(world.read("log"), "once\n");

        // The command's text does not show what it will read. Landlock can't pause such a read.
        world.write("reader", "cat ~/.netrc");
        for (key, outcome) in [("n", "Permission denied"), ("y", "dummy-secret")] {
            model.start_exec("bash reader");
            has!(
                tty.answer(key),
                if confinement == Landlock {
                    "Run it again"
                } else {
                    "Let cat read ~/.netrc?"
                }
            );
            has!(model.result(), outcome);
        }

        // Unlike deny_read, it leaves the way out open.
        model.start_calls(&[(
            "exec_command",
            json!({"cmd": "true", "sandbox_permissions": "require_escalated"}),
        )]);
        has!(tty.answer("y"), "outside the sandbox?");
    }
}

#[test]
fn a_script_keeps_its_credentials_unless_they_are_to_be_hidden() {
    for confinement in Confinement::among(ALL) {
        let world = world!(confinement);
        add_secrets(&world);
        let _turn = world.turn();
        has!(world.model.exec("cat ~/.netrc"), "dummy-secret");
        has!(world.sandboxed("cat ~/.netrc").passed(), "dummy-secret");

        world.set("sandbox.hide_credentials = true");
        for name in SECRETS {
            let ran = world.sandboxed(&format!("cat ~/{name}"));
            has!(
                ran.stderr,
                "keys and tokens are hidden",
                "Narrowest grant: reading"
            );
            assert_eq!(ran.stdout, "");
        }
        let ran = world.sandboxed("ln ~/.netrc a; mv ~/.aws b; cp -r ~/.ssh c; grep -rs dummy ~ .; cat /proc/self/root$HOME/.netrc");
        assert_eq!(ran.stdout, "");
    }
}

#[test]
fn deny_read_takes_patterns() {
    for (confinement, top) in [
        (Namespaces, "."),
        (NamespacesUnwitnessed, "."),
        (Landlock, "../outside"),
    ] {
        let world = world!(confinement);
        for name in [".env", "a/b/.env", "key.pem"] {
            world.write(&format!("{top}/{name}"), "dummy-secret\n");
        }
        world.write(&format!("{top}/a/other.pem"), "open\n");
        world.set(&format!(
            "sandbox.deny_read = ['{top}/**/.env', '{top}/*.pem']"
        ));
        let _turn = world.turn();
        let model = &world.model;
        has!(model.exec(&format!("cd {top}; cat a/other.pem .env a/b/.env key.pem")), "open", "listed in deny_read"; not "dummy-secret");
        world.write(&format!("{top}/a/.env"), "dummy-secret\n");
        world.write(&format!("{top}/*.pem"), "");
        has!(
            world.sandboxed(&format!("cat {top}/key.pem")).stderr,
            "listed in deny_read"
        );
        has!(model.exec(&format!("cat {top}/a/.env")), "listed in deny_read"; not "dummy-secret");
    }
}

#[test]
fn another_programs_socket_is_opened_by_a_card_or_a_setting() {
    needs!("python3");
    for confinement in Confinement::among(WITNESSED) {
        let world = world!(confinement);
        world.shell("mkdir -m 700 ../run ../run/deep");
        world.set_env("XDG_RUNTIME_DIR", world.name("../run"));
        let socket = world.name("../run/deep/docker.sock");
        let listener = UnixListener::bind(&socket).unwrap();
        std::thread::spawn(move || {
            listener
                .incoming()
                .flatten()
                .try_for_each(|mut client| client.write_all(b"hello"))
        });
        let client = format!(
            "python3 -c 'import socket; s = socket.socket(socket.AF_UNIX); s.connect(\"{socket}\"); print(s.recv(9))'"
        );

        let tty = world.chat();
        world.model.start_exec(&client);
        has!(tty.answer("y"), "docker.sock?", "all of this machine"; not "all projects");
        has!(world.model.result(), "b'hello'");

        world.set("sandbox.deny_read = ['../outside']");
        has!(world.sandboxed(&client).stderr, "Sandbox denied: connect"; not "Narrowest");
        world.set("sandbox.allow_sockets = ['$XDG_RUNTIME_DIR/deep/docker.sock', 'ssh-agent']");
        has!(world.sandboxed(&client).passed(), "b'hello'");
    }
}

/// Serves the package `tiny` on loopback, and makes the workspace a project that needs it.
fn start_registry(world: &World) -> (Running, u16) {
    let port = free_port();
    let tarball = format!("http://127.0.0.1:{port}/tiny.tgz");
    let version = json!({"name": "tiny", "version": "1.0.0", "dist": {"tarball": tarball}});
    let listing =
        json!({"name": "tiny", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}});
    world.write("../registry/tiny", listing.to_string());
    world.write("../registry/package/package.json", version.to_string());
    world.write(
        "../registry/package/index.js",
        "module.exports = 'installed'",
    );
    world.shell("cd ../registry; tar czf tiny.tgz package");
    world.write("package.json", r#"{"dependencies": {"tiny": "1"}}"#);
    world.write(
        "../home/.npmrc",
        format!("registry=http://127.0.0.1:{port}\nupdate-notifier=false\n"),
    );

    let serve = format!("-u -m http.server -b 127.0.0.1 -d ../registry {port}");
    let server = Running::start(world.command("python3").args(serve.split(' ')));
    until("the registry", || server.stdout().contains("Serving"));
    (server, port)
}

#[test]
fn an_install_a_server_a_signed_commit_and_a_push_take_three_cards_and_then_none() {
    needs!("git", "ssh-agent", "npm", "node", "python3");
    for confinement in Confinement::among(WITNESSED) {
        let world = world!(confinement);
        let Some(sshd) = Sshd::set_up(&world) else {
            return;
        };
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let input = OwnedFd::from(stream.try_clone().unwrap());
                let _ = sshd
                    .command()
                    .arg("-iq")
                    .stdin(input)
                    .stdout(OwnedFd::from(stream))
                    .status();
            }
        });
        let agent = world.name("../keys/agent");
        world.set_env("SSH_AUTH_SOCK", &agent);
        let _agent = Running::start(world.command("ssh-agent").args(["-D", "-a", &agent]));
        world.wait_for_file("../keys/agent", "");

        // ssh takes its home folder from the list of users, so each file is named.
        world.make_repository();
        world.shell(&format!(
            "mkdir -m 700 ~/.ssh; mv ../keys/user ~/.ssh/id_ed25519; cp ../keys/user.pub ~/.ssh/id_ed25519.pub
            ssh-add -q ~/.ssh/id_ed25519; git init -q --bare ../far/remote
            git config gpg.format ssh; git config commit.gpgsign true; git config user.signingkey ~/.ssh/id_ed25519.pub
            git config core.sshCommand \"ssh -F none -i $HOME/.ssh/id_ed25519 -o StrictHostKeyChecking=accept-new -o UserKnownHostsFile=$HOME/.ssh/known_hosts\"
            git remote add origin ssh://127.0.0.1:{port}{}",
            world.name("../far/remote")
        ));

        let (_registry, registry_port) = start_registry(&world);
        let tty = world.chat();
        let model = &world.model;
        let install =
            "rm -rf node_modules package-lock.json; npm install --no-audit && echo once >> log";
        model.start_exec(install);
        has!(
            tty.answer("a"),
            "Let npm download packages?",
            "~/.npm",
            format!("localhost:{registry_port}")
        );
        has!(model.result(), "added 1 package"; not "Sandbox denied");
        // A port of the sandbox's own choosing could be another test's outside.
        let server = format!(
            "node -e 'http.createServer().listen({}, () => console.log(require(\"tiny\")))'",
            free_port()
        );
        has!(model.exec_with(&server, json!({"wait_for": "installed"})), "published at"; not "Sandbox");

        let (commit, push) = (
            "git commit -q --allow-empty -m signed",
            "git push -qu origin main",
        );
        model.start_exec(commit);
        has!(
            tty.answer("a"),
            "Let git commit",
            "sign with ssh-agent",
            "can't read your keys"
        );
        has!(model.result(), "exited with code 0");
        model.start_exec(push);
        has!(
            tty.answer("a"),
            format!("Let ssh log in to localhost:{port}?"),
            "~/.ssh/known_hosts"
        );
        has!(model.result(), "exited with code 0"; not "Sandbox denied", "Failed");
        has!(model.exec(&format!("{install} && {commit} && {push} && git pull -q")), "exited with code 0"; not "Sandbox");

        has!(
            world.shell("git -C ../far/remote cat-file commit main"),
            "SSH SIGNATURE"
        );
        assert_eq!(world.events("approval_requested").len(), 3);
        assert_eq!(world.read("log"), "once\nonce\n");
    }
}
