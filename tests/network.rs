//! The proxy, and ports in and out of the sandbox. Every host is a mock on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use crate::support::Confinement::*;
use crate::support::world::binary;
use crate::support::*;
use crate::{has, needs, world};

/// Names then never need a lookup: the mock stands for the person's proxy, and answers for all.
pub fn behind_mock_proxy(world: &World) {
    let proxy = format!("http://127.0.0.1:{}", mock_host());
    for name in ["http_proxy", "https_proxy"] {
        world.set_env(name, &proxy);
    }
}

#[test]
fn a_host_needs_to_be_allowed_and_then_goes_through_the_persons_proxy() {
    needs!("curl");
    for confinement in Confinement::among([Namespaces, Landlock, NamespacesUnwitnessed]) {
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
    has!(tty.answer("y"), "Let curl connect to registry.test?");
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
    for confinement in Confinement::among([Namespaces, Landlock]) {
        let world = world!(confinement);
        let port = mock_host();
        let tty = world.chat();
        let fetch = format!("curl -sf http://127.0.0.1:{port}/");
        for (key, outcome) in [("n", "exited with code 7"), ("y", "mock saw GET /")] {
            world.model.start_exec(&fetch);
            has!(
                tty.answer(key),
                format!("Let curl connect to localhost:{port}?")
            );
            has!(world.model.result(), outcome);
        }
    }
}

#[test]
fn a_dev_server_is_reachable_from_the_next_session_and_from_outside() {
    needs!("curl", "python3");
    for confinement in Confinement::among([Namespaces, Landlock, NamespacesUnwitnessed]) {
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
fn a_port_that_is_taken_outside_is_published_on_another() {
    needs!("python3", "curl");
    // Under Landlock the server's own `bind` fails, as it would outside.
    let world = world!(Namespaces);
    world.write("page", "served\n");
    let port = mock_host();
    let tty = world.chat();
    let told = world.model.exec_with(
        &format!("python3 -u -m http.server -b 127.0.0.1 {port}"),
        json!({"wait_for": "Serving HTTP"}),
    );
    has!(told, format!("Port {port} is already taken"));
    let (_, rest) = told.split_once("published at localhost:").unwrap();
    let (outside, _) = rest.split_once('.').unwrap();

    tty.wait_for(&format!("published at http://localhost:{outside}"));
    tty.wait_for(&format!(":{port}→{outside}"));
    let fetch = |port: &str| format!("curl -sf http://127.0.0.1:{port}/page");
    assert_eq!(world.shell(&fetch(outside)), "served\n");
    has!(world.shell(&fetch(&port.to_string())), "mock saw");
    has!(world.model.exec(&fetch(&port.to_string())), "served"; not "Sandbox");
}

/// Stands for the person's proxy. Each tunnel gets one line, which names the host that it was for.
fn behind_tunnelling_proxy(world: &World) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    world.set_env(
        "https_proxy",
        format!("http://{}", listener.local_addr().unwrap()),
    );
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
            let _ = write!(stream, "HTTP/1.1 200 OK\r\n\r\ntunnel for {}\n", head[0]);
        }
    });
}

#[test]
fn a_program_that_ignores_the_proxy_is_held_by_name_and_then_connected() {
    needs!("node");
    let clients = [
        "cat < /dev/tcp/db.test/5432",
        "node -e 'net.connect(5432, \"db.test\").pipe(process.stdout)'",
    ];
    for confinement in Confinement::among([Namespaces, Landlock]) {
        let world = world!(confinement);
        behind_tunnelling_proxy(&world);
        let tty = world.chat();
        for client in clients {
            has!(
                world.sandboxed(client).stderr,
                "Sandbox denied: connect db.test:5432 (by",
                "Narrowest grant: connecting to db.test:5432"
            );
            world.model.start_exec(client);
            has!(tty.answer("y"), "connect to db.test:5432?");
            has!(world.model.result(), "tunnel for CONNECT db.test:5432 ");
        }
    }
}

/// In a network of the test's own, whose loopback also has the address 10.1.2.3.
fn in_own_network(world: &World, program: &str) -> String {
    world.write("outside.py", program);
    let script = format!(
        "ip link set lo up && ip address add 10.1.2.3/32 dev lo && python3 outside.py {}",
        binary().display()
    );
    world.shell(&format!("unshare -rnm sh -c '{script}'"))
}

#[test]
fn a_host_in_the_hosts_file_is_allowed_under_any_of_its_names() {
    needs!("unshare", "ip", "mount", "python3");
    if !Namespaces.can_be_tested() {
        return;
    }
    for confinement in Confinement::among([Namespaces, Landlock]) {
        let world = world!(confinement);
        world.set("sandbox.allow_hosts = ['alias.test:8000']");
        world.write("hosts", "203.0.113.7 first.test alias.test # a remark\n");
        let printed = in_own_network(
            &world,
            r#"
import socket, subprocess, sys
subprocess.run("ip address add 203.0.113.7/32 dev lo && mount -n --bind hosts /etc/hosts", shell=True, check=True)
servers = [socket.create_server(("203.0.113.7", port)) for port in (8000, 8001)]
inside = "import socket; print([socket.socket().connect_ex(('alias.test', port)) for port in (8000, 8001)])"
subprocess.run([sys.argv[1], "sandbox", "--", "python3", "-c", inside], stderr=subprocess.STDOUT)
"#,
        );
        has!(printed, "[0, 13]", "Sandbox denied: connect first.test:8001"; not ":8000");
    }
}

#[test]
fn a_direct_connection_ends_as_it_would_outside_and_no_name_or_datagram_leaks() {
    needs!("unshare", "ip", "python3");
    if !Namespaces.can_be_tested() {
        return;
    }
    for confinement in Confinement::among([Namespaces, Landlock]) {
        let world = world!(confinement);
        world.set("sandbox.allow_hosts = ['10.1.2.3:8000', '10.1.2.3:8001', '10.1.2.3:8002']");
        world.write(
            "inside.py",
            r#"
import errno, select, socket
def outcome(act):
    try: return act()
    except OSError as error: return errno.errorcode.get(error.errno, error)
print("open", outcome(lambda: socket.create_connection(("10.1.2.3", 8000)).send(b"x")))
print("closed", outcome(lambda: socket.create_connection(("10.1.2.3", 8001))))
slow = socket.socket(); slow.setblocking(False)
print("slow", outcome(lambda: slow.connect(("10.1.2.3", 8002))), select.select([], [slow], [], 0)[1])
print("other", outcome(lambda: socket.create_connection(("10.1.2.3", 8003))))
udp = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
print("udp", outcome(lambda: udp.sendto(b"x", ("10.1.2.3", 9000))))
udp.sendto(b"\0\1\1\0\0\1\0\0\0\0\0\0\6secret\4test\0\0\1\0\1", ("10.1.2.3", 53))
print("name", socket.inet_ntoa(udp.recv(512)[-4:]))
"#,
        );
        let printed = in_own_network(
            &world,
            r#"
import select, socket, subprocess, sys
servers = [socket.create_server(("10.1.2.3", port), backlog=0) for port in (8000, 8002, 8003)]
fills_backlog = socket.create_connection(("10.1.2.3", 8002))
ears = [socket.socket(socket.AF_INET, socket.SOCK_DGRAM) for _ in range(2)]
for ear, port in zip(ears, (53, 9000)): ear.bind(("10.1.2.3", port))
subprocess.run([sys.argv[1], "sandbox", "--", "python3", "inside.py"], stderr=subprocess.STDOUT)
print("reached", [s.getsockname()[1] for s in select.select([servers[0], servers[2], *ears], [], [], 0)[0]])
"#,
        );
        has!(
            printed,
            "open 1\nclosed ECONNREFUSED\nslow EINPROGRESS []\nother EACCES\nudp ENETUNREACH\nname 198.18.0.1\n",
            "Sandbox denied: connect 10.1.2.3:8003 (by python3; a loopback or private address",
            "Sandbox denied: connect 10.1.2.3:9000 (by python3; UDP does not leave",
            "reached [8000]"
        );
    }
}
