//! The proxy, and ports in and out of the sandbox. Every host is a mock on loopback.

use std::net::TcpListener;

use crate::support::Confinement::*;
use crate::support::world::binary;
use crate::support::*;
use crate::{has, needs, world};

/// Names then never need a lookup: the mock stands for the person's proxy, and answers for all.
fn behind_mock_proxy(world: &World) {
    let proxy = format!("http://127.0.0.1:{}", mock_host());
    for name in ["http_proxy", "https_proxy"] {
        world.set_env(name, &proxy);
    }
}

#[test]
fn a_host_needs_to_be_allowed_and_then_goes_through_the_persons_proxy() {
    needs!("curl");
    for confinement in [Namespaces, Landlock, NamespacesUnwitnessed] {
        let world = world!(confinement);
        behind_mock_proxy(&world);
        let refused = world.sandboxed("curl -sf http://registry.test/package || true");
        has!(
            refused.stderr,
            "Sandbox denied: connect registry.test:80 (",
            "not in allow_hosts; confirmed",
            "Narrowest grant: connecting to registry.test"
        );
        assert_eq!(refused.stdout, "");
        world.set("sandbox.allow_hosts = [\"*.test\"]");
        has!(
            world
                .sandboxed("curl -sf http://registry.test/package")
                .passed(),
            "mock saw GET http://registry.test/package"
        );
    }
}

#[test]
fn an_unknown_host_holds_the_connection_until_a_yes() {
    needs!("curl");
    let world = world!();
    behind_mock_proxy(&world);
    let tty = world.chat();
    world.model.start_exec(
        "echo once >> log; curl -sf http://registry.test/a && curl -sf http://registry.test/b",
    );
    has!(
        tty.answer("y"),
        "Let it connect to registry.test:80?",
        "curl is paused"
    );
    has!(
        world.model.result(),
        "exited with code 0",
        "registry.test/a",
        "registry.test/b"
    );
    assert_eq!(world.read("log"), "once\n");
}

#[test]
fn a_name_for_a_local_address_needs_its_own_grant_over_each_protocol() {
    needs!("curl");
    let world = world!();
    let port = mock_host();
    let fetches = [
        "-x $http_proxy",
        "-p -x $http_proxy",
        "--socks5-hostname ${http_proxy#http://}",
    ]
    .map(|how| format!("curl -sf --noproxy '' {how} http://app.localhost:{port}/"));
    world.set("sandbox.allow_hosts = [\"*\"]");
    for fetch in &fetches {
        has!(
            world.sandboxed(fetch).stderr,
            format!("connect app.localhost at localhost:{port}"),
            "needs its own grant"
        );
    }
    world.set(&format!(
        "sandbox.allow_hosts = [\"*\", \"localhost:{port}\"]"
    ));
    for fetch in &fetches {
        has!(world.sandboxed(fetch).passed(), "mock saw GET / ");
    }
}

#[test]
fn a_port_on_the_persons_loopback_is_held_and_asked_about() {
    needs!("curl");
    for confinement in [Namespaces, Landlock] {
        let world = world!(confinement);
        let port = mock_host();
        let tty = world.chat();
        let fetch = format!("curl -sf http://127.0.0.1:{port}/");
        for (key, outcome) in [("n", "exited with code 7"), ("y", "mock saw GET /")] {
            world.model.start_exec(&fetch);
            has!(
                tty.answer(key),
                format!("Let it connect to localhost:{port}?")
            );
            has!(world.model.result(), outcome);
        }
    }
}

#[test]
fn a_dev_server_is_reachable_from_the_next_session_and_from_outside() {
    needs!("curl", "python3");
    for confinement in [Namespaces, Landlock, NamespacesUnwitnessed] {
        let world = world!(confinement);
        let closed = mock_host();
        world.write("page", "served\n");
        let _turn = world.turn();
        let model = &world.model;
        let port = free_port();
        let server = model.exec_with(
            &format!("python3 -u -m http.server -b 127.0.0.1 {port}"),
            json!({"wait_for": "Serving HTTP"}),
        );
        let fetch = format!("curl -sf http://localhost:{port}/page");
        has!(model.exec(&fetch), "served"; not "Sandbox");
        until("the page, from outside", || {
            world.shell(&format!("{fetch} || true")) == "served\n"
        });
        has!(
            model.exec(&format!("curl -sf http://127.0.0.1:{closed}/")),
            "exited with code 7"
        );
        model.write(session_id(&server), json!({"signal": "TERM"}));
        until("the port to be free", || {
            TcpListener::bind(("127.0.0.1", port)).is_ok()
        });
    }
}

#[test]
fn a_port_that_is_taken_outside_is_reported() {
    needs!("python3");
    let world = world!();
    let port = mock_host();
    let tty = world.chat();
    has!(
        world.model.exec_with(
            &format!("python3 -u -m http.server -b 127.0.0.1 {port}"),
            json!({"wait_for": "Serving HTTP"})
        ),
        format!("Port {port} is already taken")
    );
    tty.wait_for(&format!("Port {port} is already taken"));
}

#[test]
fn a_program_that_ignores_the_proxy_fails_at_once_with_a_receipt() {
    needs!("unshare", "ip", "python3");
    for confinement in [Namespaces, Landlock] {
        let world = world!(confinement);
        // In a network of the test's own, its loopback can carry an address that is not a loopback one.
        world.write(
            "serve.py",
            r#"
import socket, subprocess, sys
server = socket.create_server(("10.1.2.3", 8000))
client = ["python3", "-c", "import socket; socket.create_connection(('10.1.2.3', 8000))"]
subprocess.run(client, check=True)
print(subprocess.run([sys.argv[1], "sandbox", "--", *client], stderr=subprocess.STDOUT).returncode)
"#,
        );
        let script = format!(
            "ip link set lo up && ip address add 10.1.2.3/32 dev lo && python3 serve.py {}",
            binary().display()
        );
        has!(
            world.shell(&format!("unshare -rn sh -c '{script}'")),
            "Sandbox denied: connect 10.1.2.3:8000 (by python3; the only way out is the proxy",
            "unreachable",
            "\n1\n"
        );
    }
}
