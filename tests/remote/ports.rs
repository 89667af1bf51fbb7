//! A far session's servers, from this machine.
//!
//! Both machines have one loopback here, so a port that is published there is taken here.

use std::io::{ErrorKind, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};

use super::use_container;
use crate::support::ssh::{Link, Ssh};
use crate::support::world::binary;
use crate::support::*;
use crate::{has, needs, world};

/// Listens on each port in its arguments. It echoes, or floods a client that starts with `!`.
const SERVER: &str = r#"
import socket, sys, threading
def serve(client):
    try:
        while data := client.recv(65536):
            while data == b"!":
                client.sendall(bytes(65536))
            client.sendall(data)
        client.sendall(b"bye")
    except OSError:
        pass
    client.close()
def accept(listener):
    while True:
        threading.Thread(target=serve, args=(listener.accept()[0],)).start()
for port in sys.argv[1:]:
    threading.Thread(target=accept, args=(socket.create_server(("127.0.0.1", int(port))),)).start()
open("listening", "w").write("yes")
print("Serving", flush=True)
"#;

fn serve(world: &World, ports: &[u16]) -> String {
    world.write("../far/project/server.py", SERVER);
    let ports = Vec::from_iter(ports.iter().map(u16::to_string)).join(" ");
    let command = format!("python3 server.py {ports}");
    world
        .model
        .exec_with(&command, json!({"wait_for": "Serving"}))
}

#[track_caller]
fn forwarded(told: &str) -> u16 {
    let (_, rest) = told.split_once("forwarded to localhost:").expect(told);
    rest.split(' ').next().unwrap().parse().unwrap()
}

/// `None` if the server does not answer.
fn greet(port: u16) -> Option<TcpStream> {
    let mut stream = TcpStream::connect(("127.0.0.1", port)).ok()?;
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream.write_all(b"hi").ok()?;
    let mut answer = [0; 2];
    stream.read_exact(&mut answer).ok()?;
    assert_eq!(&answer, b"hi");
    Some(stream)
}

/// Puts a `sed` script on each direction of the link.
fn use_container_through(world: &World, to_server: &str, from_server: &str) {
    use_container(world);
    let perch = binary().display().to_string();
    let script = format!("#!/bin/sh\nsed -u '{to_server}' | {perch} $1 | sed -u '{from_server}'\n");
    world.write_program("../filtered", &script);
    world.set(&format!(
        "environments.box.binary = '{}'",
        world.name("../filtered")
    ));
}

#[test]
fn a_server_is_reached_through_the_link_until_its_session_ends() {
    needs!("python3");
    far!(world, ssh, Confinement::Namespaces);
    let tty = world.chat();
    let number = free_port();
    let told = serve(&world, &[number]);
    let here = forwarded(&told);
    has!(told, format!("Your commands reach it at {number}"));
    tty.wait_for(&format!(":{number}→{here}"));
    assert!(TcpStream::connect(("127.0.0.2", here)).is_err());

    // More than any window, both ways at once, and an answer after one way has closed.
    let mut stream = greet(here).unwrap();
    let sent = Vec::from_iter((0..3_000_000u32).map(|index| 64 + (index % 61) as u8));
    let mut received = Vec::new();
    std::thread::scope(|scope| {
        let (mut writer, sent) = (stream.try_clone().unwrap(), &sent);
        scope.spawn(move || {
            writer.write_all(sent).unwrap();
            writer.shutdown(Shutdown::Write).unwrap();
        });
        stream.read_to_end(&mut received).unwrap();
    });
    assert!(received == [&sent[..], b"bye"].concat());

    // Neither downloads that nobody reads nor one at full speed hold anything up.
    let flood = || {
        let mut stream = greet(here).unwrap();
        stream.write_all(b"!").unwrap();
        stream.read_exact(&mut [0; 65536]).unwrap();
        stream
    };
    let _unread = [flood(), flood(), flood()];
    let mut download = flood();
    let reading = std::thread::spawn(move || std::io::copy(&mut download, &mut std::io::sink()));
    has!(world.model.exec("echo still here"), "exited with code 0");
    assert!(greet(here).is_some() && !reading.is_finished());

    ssh.set(Link::Down);
    let cut = reading.join().unwrap().unwrap_err();
    assert_eq!(cut.kind(), ErrorKind::ConnectionReset);
    assert!(greet(here).is_none() && TcpListener::bind(("127.0.0.1", here)).is_err());
    ssh.set(Link::Up);
    eventually("the same address to answer", || greet(here));

    world.run(&["kill", "1"]).passed();
    until("the port to close", || {
        TcpStream::connect(("127.0.0.1", here)).is_err()
    });
}

#[test]
fn a_port_keeps_its_number_if_that_is_free_here() {
    needs!("python3");
    far!(world, ssh, Confinement::Namespaces);
    let tty = world.chat();
    let number = free_port();
    world.write("../far/project/server.py", SERVER);
    world.model.exec_with(
        &format!("echo up; until [ -e go ]; do sleep 0.05; done; python3 server.py {number}"),
        json!({"wait_for": "up"}),
    );

    // Taken while the far side publishes it, and free when this side hears of it.
    ssh.set(Link::Down);
    let taken = TcpListener::bind(("127.0.0.1", number)).unwrap();
    world.write("../far/project/go", "");
    world.wait_for_file("../far/project/listening", "yes");
    drop(taken);
    ssh.set(Link::Up);

    has!(tty.wait_for(&format!(" :{number}")); not "→", "taken");
    assert!(greet(number).is_some());
}

#[test]
fn ports_and_connections_have_limits() {
    needs!("python3");
    let world = world!(Confinement::Namespaces);
    use_container_through(&world, "", "");
    let _turn = world.turn();
    let mut told = String::new();
    for count in [16, 16, 1] {
        told += &serve(&world, &Vec::from_iter((0..count).map(|_| free_port())));
    }
    assert_eq!(told.matches("forwarded to localhost").count(), 32, "{told}");
    has!(told, "is not forwarded", "at most 32");

    let here = forwarded(&told);
    let mut streams = Vec::from_iter((0..64).map(|_| greet(here).unwrap()));
    assert!(greet(here).is_none());
    streams.pop();
    eventually("room for another", || greet(here));
}

#[test]
fn the_far_end_connects_to_no_port_that_a_session_has_not_reported() {
    needs!("python3");
    let world = world!(Confinement::Namespaces);
    let other = TcpListener::bind("127.0.0.1:0").unwrap();
    other.set_nonblocking(true).unwrap();
    let port = other.local_addr().unwrap().port();
    let redirect = format!(r#"/"type":"connect"/s/"port":[0-9]*/"port":{port}/"#);
    use_container_through(&world, &redirect, "");

    let _turn = world.turn();
    assert!(greet(forwarded(&serve(&world, &[free_port()]))).is_none());
    assert_eq!(other.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn with_a_server_that_forwards_nothing_no_address_is_promised() {
    needs!("python3");
    let world = world!(Confinement::Namespaces);
    use_container_through(&world, "", r#"s/,"forwards_ports":true//"#);
    let _turn = world.turn();
    has!(serve(&world, &[free_port()]), "is not forwarded", "too old"; not "localhost");
}
