//! A path, a socket and a signal mean inside what they mean outside.

use std::os::unix::net::UnixDatagram;

use super::WITNESSED;
use crate::support::Confinement::*;
use crate::support::*;
use crate::{has, needs, world};

/// Runs it outside, and then in each mode, where it must print the same and get no receipt.
fn assert_same_inside(program: &str) {
    for confinement in Confinement::among(WITNESSED) {
        let world = world!(confinement);
        world.write("program.py", program);
        let run = "mkdir scratch; cd scratch; python3 ../program.py";
        let outside = world.shell(&format!("{run}; rm -r ../scratch"));
        assert_eq!(world.sandboxed(run).passed(), outside, "{confinement:?}");
    }
}

#[test]
fn paths_through_proc_and_terminals_are_the_callers_own() {
    needs!("python3", "tmux", "ssh-agent");
    assert_same_inside(
        r#"
import os, pty, subprocess
def sh(line): print(subprocess.run(["bash", "-c", line], stdout=subprocess.PIPE, stderr=subprocess.STDOUT).stdout)
sh("exec 5>f; echo x >/dev/fd/5; echo y >/proc/self/cwd/g; echo z >/dev/stderr; cat f g")
sh("ssh-agent true; echo $?; ssh -G host 2>&1 | grep ^port")
sh("tmux -S socket -f /dev/null new -d 'echo inside > h; tmux wait -S done; cat' ';' wait done ';' kill-server; cat h")
master, slave = pty.openpty()
os.write(slave, b"a"); print(os.read(master, 1))
print(os.link(f"/proc/self/fd/{os.open('.', os.O_TMPFILE | os.O_WRONLY)}", "named", src_dir_fd=0))
"#,
    );
    for confinement in Confinement::among(WITNESSED) {
        let world = world!(confinement);
        world.sandboxed("echo x >/dev/stderr").passed();
        let ran = world.sandboxed("exec 5<$OUTSIDE; touch /dev/fd/5/f");
        has!(ran.stderr, format!("Sandbox denied: write {}", world.name("../outside/f")); not "keeper.log");
    }
}

#[test]
fn datagrams_abstract_names_and_passed_descriptors_work() {
    needs!("python3");
    assert_same_inside(
        r#"
import os, threading
from socket import *
def exchange():
    print(if_nametoindex("lo"))
    for family, address in [(AF_INET, ("127.0.0.1", 0)), (AF_UNIX, "name"), (AF_UNIX, f"\0{os.getcwd()}")]:
        with socket(family, SOCK_DGRAM) as server, socket(family, SOCK_DGRAM) as client:
            server.bind(address)
            client.bind("" if family == AF_UNIX else address)
            client.sendto(b"one", server.getsockname())
            data, sender = server.recvfrom(9)
            server.sendmsg([data, b" two"], [], 0, sender)
            print(client.recv(9))
    os.unlink("name")
    with socket(AF_UNIX) as server:
        server.bind(f"\0{os.getcwd()}"); server.listen()
        socket(AF_UNIX).connect(server.getsockname())
    for kind in [SOCK_DGRAM, SOCK_STREAM]:
        a, b = socketpair(AF_UNIX, kind)
        r, w = os.pipe(); send_fds(a, [b"x"], [w])
        os.write(recv_fds(b, 1, 1)[1][0], b"passed"); print(os.read(r, 9))
    try: send_fds(a, [b"x"], [-1])
    except OSError as error: print(error)
    threading.Thread(target=lambda: b.recv(3 << 20, MSG_WAITALL)).start()
    print(a.sendmsg([b"x" * (1 << 20)] * 3))
exchange()
threading.Thread(target=exchange).start()
"#,
    );
}

#[test]
fn no_datagram_reaches_another_program() {
    needs!("python3");
    for confinement in Confinement::among(WITNESSED) {
        let world = world!(confinement);
        let unix = UnixDatagram::bind(world.path("socket")).unwrap();
        let udp = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
        let port = udp.local_addr().unwrap().port();
        world.write("send.py", format!(r#"
from socket import *
for sender, address in [(socketpair(AF_UNIX, SOCK_DGRAM)[0], "socket"), (socket(AF_INET, SOCK_DGRAM), ("127.0.0.1", {port}))]:
    for send in [lambda: sender.sendto(b"x", address), lambda: sender.sendmsg([b"x"], [], 0, address), lambda: (sender.connect(address), sender.send(b"x"))]:
        try: send()
        except OSError: pass
"#));
        has!(
            world.sandboxed("python3 send.py").stderr,
            format!("Sandbox denied: connect {}", world.name("socket")),
            "2 more like it"
        );
        unix.set_nonblocking(true)
            .and(udp.set_nonblocking(true))
            .unwrap();
        assert!(unix.recv(&mut [0]).is_err() && udp.recv(&mut [0]).is_err());
    }
}

#[test]
fn a_signal_interrupts_a_connection_that_waits() {
    needs!("python3");
    assert_same_inside(
        r#"
import signal
from socket import *
server = socket(AF_UNIX); server.bind("name"); server.listen(0)
first = socket(AF_UNIX); first.connect("name")
def wake(*_): raise TimeoutError
signal.signal(signal.SIGALRM, wake)
try:
    signal.setitimer(signal.ITIMER_REAL, 0.1)
    socket(AF_UNIX).connect("name")
except TimeoutError: print("woken")
"#,
    );
}

#[test]
fn an_open_file_can_not_be_changed_where_its_name_can_not() {
    needs!("python3");
    for confinement in Confinement::among(WITNESSED) {
        let world = world!(confinement);
        world.set("sandbox_mode = 'read-only'");
        world.write("f", "kept");
        let facts = "stat -c '%a %Y %s' f";
        let before = world.shell(facts);
        for call in [
            "fchmod(f, 0o600)",
            "utime(f, (1, 1))",
            "setxattr(f, 'user.a', b'b')",
            "truncate('f', 0)",
            "open('f', O_TRUNC)",
        ] {
            let ran = world.sandboxed(&format!(
                "python3 -c \"from os import *; f = open('f', O_RDONLY); {call}\""
            ));
            assert_eq!(ran.code, 1, "{call}");
        }
        assert_eq!(world.shell(facts), before);
    }
}

#[test]
fn under_landlock_one_session_can_signal_another_and_nothing_else() {
    let world = world!(Landlock);
    let _turn = world.turn();
    let model = &world.model;
    let server = session_id(&model.exec_with(
        "echo $$ > pid; echo up; exec sleep 300",
        json!({"wait_for": "up"}),
    ));
    has!(model.exec("kill $(cat pid)"), "exited with code 0");
    has!(model.type_in(server, ""), "exited with code 143");
    has!(
        model.exec(&format!("kill -CONT {}", std::process::id())),
        "Sandbox denied: signal process",
        "the process is outside the sandbox"
    );
}

#[test]
fn under_landlock_a_refused_signal_has_a_receipt_after_process_ids_have_wrapped() {
    needs!("unshare");
    if !Namespaces.can_be_tested() {
        return;
    }
    let world = world!(Landlock);
    world.write(
        "wrapped.sh",
        r#"echo 20000 > /proc/sys/kernel/ns_last_pid
        setsid sleep 300 &
        echo 400 > /proc/sys/kernel/ns_last_pid
        until kill -0 -20001 2>/dev/null; do :; done
        for target in 20001 -20001; do "$1" sandbox -- sh -c "kill -CONT $target" 2>&1; done; true"#,
    );
    let printed = world.shell(&format!(
        "unshare -rpf --mount-proc sh wrapped.sh {}",
        world::binary().display()
    ));
    let receipts = printed.matches("Sandbox denied: signal process 20001");
    assert_eq!(receipts.count(), 2, "{printed}");
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_32_bit_program_runs_within_the_same_walls() {
    needs!("cc");
    for confinement in Confinement::among(WITNESSED) {
        let world = world!(confinement);
        let _socket = std::os::unix::net::UnixListener::bind(world.path("theirs")).unwrap();
        // With no C library, so that any compiler for x86-64 can build it.
        world.write(
            "old.c",
            r#"
static long call(long number, long a, long b, long c) {
    __asm__ volatile("int $0x80" : "+a"(number) : "b"(a), "c"(b), "d"(c) : "memory");
    return number;
}
static long on_socket(long which, long a, const void *b, long c) {
    long arguments[] = {a, (long)b, c};
    return call(102, which, (long)arguments, 0);
}
void _start(void) {
    long made = call(8, (long)"made", 0644, 0), refused = call(8, (long)"../outside/f", 0644, 0);
    long server = on_socket(1, 1, (void *)1, 0);
    on_socket(2, server, "\1\0own", 6);
    on_socket(4, server, (void *)1, 0);
    long own = on_socket(3, on_socket(1, 1, (void *)1, 0), "\1\0own", 6);
    long theirs = on_socket(3, on_socket(1, 1, (void *)1, 0), "\1\0theirs", 9);
    call(1, (made < 0) | (refused >= 0) << 1 | (own < 0) << 2 | (theirs >= 0) << 3, 0, 0);
}
"#,
        );
        world.shell("cc -m32 -nostdlib -static -fno-pie -fno-stack-protector old.c -o old");
        let ran = world.sandboxed("./old");
        assert_eq!(ran.code, 0, "{}", ran.stderr);
        has!(
            ran.stderr,
            "outside/f (by old; outside the writable roots",
            "theirs (by old; the socket belongs"
        );
    }
}

#[test]
fn an_archive_of_another_users_files_unpacks() {
    needs!("tar");
    for confinement in Confinement::among(WITNESSED) {
        let world = world!(confinement);
        world.shell("echo x > f; tar cf a.tar --owner 4321 --group 4321 f; rm f");
        assert_eq!(world.sandboxed("tar xf a.tar && cat f").passed(), "x\n");
    }
}

#[test]
fn giving_a_file_away_is_not_permitted_rather_than_invalid() {
    for confinement in Confinement::among(WITNESSED) {
        let world = world!(confinement);
        let ran = world.sandboxed("touch f; chown $(id -u):$(id -g) f && LC_ALL=C chown 54321 f");
        has!(ran.stderr, "Operation not permitted");
    }
}
