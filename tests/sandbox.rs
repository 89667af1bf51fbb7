//! What the sandbox refuses, what it lets be, and what it says; in each kind of confinement.

mod credentials;
mod lesser;
mod parity;
mod resources;

use std::os::unix::net::UnixListener;

use crate::support::Confinement::*;
use crate::support::world::binary;
use crate::support::*;
use crate::{has, needs, world};

const ALL: [Confinement; 4] = [
    Namespaces,
    Landlock,
    NamespacesUnwitnessed,
    LandlockUnwitnessed,
];
const LACKS_SIGNAL_SCOPE: &str = "Before Linux 6.12, Landlock lets a command signal";
const WITNESSED: [Confinement; 2] = [Namespaces, Landlock];

#[test]
fn the_person_the_model_and_the_store_get_one_receipt() {
    for confinement in Confinement::among(ALL) {
        let world = world!(confinement);
        let turn = world.turn();
        let target = world.name("../outside/f");
        world.model.exec("true");
        let result = world.model.exec("echo x | tee $OUTSIDE/f");
        world.model.say("done");
        let (by, certainty) = if confinement.is_witnessed() {
            ("by tee; ", "confirmed")
        } else {
            ("", "inferred")
        };
        let line =
            format!("Sandbox denied: write {target} ({by}outside the writable roots; {certainty})");
        has!(
            result,
            "exited with code 1",
            line,
            "Not retried:",
            format!("Narrowest grant: writing in {}\n", world.name("../outside"))
        );
        let printed = turn.finish().events("receipt");
        assert_eq!(printed, world.events("receipt"));
        let fields = [
            "operation",
            "target",
            "rule",
            "certainty",
            "outcome",
            "grant",
        ]
        .map(|field| printed[0]["receipt"][field].clone());
        assert_eq!(
            json!(fields),
            json!(["write", target, "outside_writable_roots", certainty, "refused", {"folder": world.name("../outside")}])
        );
        let tty = world.tui(&["resume", "--last"]);
        tty.wait_for(&line);
        tty.enter("/receipts");
        tty.wait_for(&format!("Session 2: {line}"));
        let direct = world.sandboxed("echo x | tee $OUTSIDE/f; exit 7");
        assert!(
            direct.code == 7
                && direct.stderr.contains(&line)
                && !world.path("../outside/f").exists(),
            "{}",
            direct.stderr
        );
    }
}

#[test]
fn the_three_modes_differ_in_what_can_be_written() {
    for (mode, written) in [
        ("read-only", ""),
        ("workspace-write", "in"),
        ("danger-full-access", "inout"),
    ] {
        let world = world!();
        world.set(&format!("sandbox_mode = \"{mode}\""));
        world.sandboxed("printf in > f; printf out > $OUTSIDE/f");
        assert_eq!(world.read("f") + &world.read("../outside/f"), written);
    }
}

#[test]
fn hidden_late_and_distant_denials_get_receipts() {
    needs!("python3");
    for confinement in Confinement::among(WITNESSED) {
        let world = world!(confinement);
        world.shell("ln -s $OUTSIDE link; touch $OUTSIDE/old; mkdir $OUTSIDE/folder");
        let table = [
            (
                "echo x 2>/dev/null > $OUTSIDE/f || true",
                "write",
                "f (by bash",
            ),
            (
                "sleep 0.3; (sh -c 'touch link/g' &) | cat",
                "write",
                "g (by touch",
            ),
            (
                "python3 -c \"import threading; threading.Thread(target=lambda: open('../outside/t', 'w')).start()\"",
                "write",
                "t (by python3",
            ),
            ("cd $OUTSIDE; mkdir new", "create", "new (by mkdir"),
            ("rm -f $OUTSIDE/old", "remove", "old (by rm"),
            ("rmdir $OUTSIDE/folder", "remove", "folder (by rmdir"),
            ("mv $OUTSIDE/old $OUTSIDE/other", "rename", "old (by mv"),
            ("chmod 600 $OUTSIDE/old", "change", "old (by chmod"),
        ];
        for (script, operation, rest) in table {
            has!(
                world.sandboxed(script).stderr,
                format!(
                    "Sandbox denied: {operation} {}/{rest}",
                    world.name("../outside")
                ),
                "confirmed"
            );
        }
        assert_eq!(world.shell("ls $OUTSIDE"), "folder\nold\n");
    }
}

#[test]
fn ten_thousand_denials_fold_into_a_few_lines() {
    let world = world!();
    world.shell("mkdir $OUTSIDE/{0..99}");
    let _turn = world.turn();
    let result = world
        .model
        .exec("for i in {0..9999}; do echo x > $OUTSIDE/$((i % 100))/$i; done 2>/dev/null");
    let counts = result
        .lines()
        .filter(|line| line.starts_with("Sandbox denied"))
        .map(|line| {
            line.split(", and ")
                .nth(1)
                .map_or(0, |more| more.split(' ').next().unwrap().parse().unwrap())
                + 1
        });
    assert!(
        counts.sum::<u32>() == 10_000 && result.lines().count() < 20,
        "{result}"
    );
}

#[test]
fn a_failure_that_the_sandbox_did_not_cause_gets_no_receipt() {
    for confinement in Confinement::among(ALL) {
        let world = world!(confinement);
        world.shell("echo x > locked; chmod 000 locked; mkdir -m 555 $OUTSIDE/closed");
        let _turn = world.turn();
        let model = &world.model;
        let mut scripts = vec![
            "false",
            "echo permission denied; exit 1",
            "echo /opt/sandbox/tool: not found; exit 1",
            "cat locked",
            "mkdir $OUTSIDE",
            "rm $OUTSIDE/missing",
        ];
        scripts.extend(
            confinement
                .is_witnessed()
                .then_some(["touch $OUTSIDE/closed/f", "touch $OUTSIDE/no/folder"])
                .into_iter()
                .flatten(),
        );
        for script in scripts {
            has!(model.exec(&format!("echo kept; {script}; exit 1")), "kept"; not "Sandbox", "retried");
        }
    }
}

#[test]
fn ordinary_python_passes() {
    needs!("python3");
    for confinement in Confinement::among(WITNESSED) {
        let world = world!(confinement);
        world.write("../outside/library.py", "");
        world.write(
            "work.py",
            r#"
import asyncio, multiprocessing, os, subprocess, sys, tempfile, time
def square(n): return n * n
if __name__ == "__main__":
    sys.path.append(os.environ["OUTSIDE"])
    import library
    for method in ["fork", "forkserver", "spawn"]:
        with multiprocessing.get_context(method).Pool(2) as pool:
            assert pool.map(square, [2, 3]) == [4, 9]
    asyncio.run(asyncio.to_thread(time.sleep, 1))
    assert subprocess.run(["echo", "a"], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL).stdout == b"a\n"
    with tempfile.TemporaryDirectory() as folder:
        assert os.stat(folder).st_mode & 0o777 == 0o700
        open(folder + "/f", "w").write("x")
    print("passed")
"#,
        );
        has!(world.sandboxed("python3 work.py").passed(), "passed");
    }
    let world = world!(Namespaces);
    let name = format!("/dev/shm/{}", world.root.file_name().unwrap().display());
    world
        .sandboxed(&format!(
            "touch {name} && python3 -c 'import pty; pty.spawn([\"true\"])'"
        ))
        .passed();
    assert!(!std::path::Path::new(&name).exists());
}

#[test]
fn ordinary_node_passes() {
    needs!("node");
    for confinement in Confinement::among(ALL) {
        let world = world!(confinement);
        world.write("work.js", r#"
const cp = require("child_process"), fs = require("fs"), assert = require("assert");
if (process.send) { process.send("forked", () => process.exit()); } else {
  for (const out of [cp.spawnSync("echo", ["a"]).stdout, cp.execSync("echo a"), cp.execFileSync("echo", ["a"])]) assert.equal(out, "a\n");
  fs.writeFileSync(fs.mkdtempSync(require("os").tmpdir() + "/t") + "/f", "x");
  cp.spawn("cat").on("close", () => cp.fork(__filename).on("message", console.log)).stdin.end();
}
"#);
        has!(world.sandboxed("node work.js").passed(), "forked");
    }
}

#[test]
fn ordinary_builds_git_and_vim_pass() {
    needs!("make", "cc", "git", "vim");
    for confinement in Confinement::among(ALL) {
        let world = world!(confinement);
        world.write("main.c", "int main(void) { return 0; }\n");
        world.write(".gitignore", "main\n");
        world.make_repository();
        has!(world.sandboxed("make main && ./main && git status --porcelain && git diff && echo clean").passed(), "clean"; not "??");
        let _turn = world.turn();
        let model = &world.model;
        let vim = session_id(&model.open_tty("vim -u NONE --cmd 'set nocp' tracked"));
        has!(model.type_in(vim, "otwo\x1b:wq\n"), "exited with code 0"; not "Sandbox");
        assert_eq!(world.read("tracked"), "one\ntwo\n");
    }
}

#[test]
fn an_offline_cargo_build_passes() {
    needs!("cargo");
    let world = world!();
    let real_home = std::env::var("HOME").unwrap_or_default();
    world.set_env(
        "RUSTUP_HOME",
        std::env::var("RUSTUP_HOME").unwrap_or(format!("{real_home}/.rustup")),
    );
    world.set_env("PATH", std::env::var("PATH").unwrap());
    if let Ok(toolchain) = std::env::var("RUSTUP_TOOLCHAIN") {
        world.set_env("RUSTUP_TOOLCHAIN", toolchain);
    }
    world.write("../home/.cargo/config.toml", "");
    world.write(
        "Cargo.toml",
        "[package]\nname = \"small\"\nedition = \"2021\"\n",
    );
    world.write("src/main.rs", "fn main() { println!(\"built\") }");
    has!(world.sandboxed("cargo run -q --offline").passed(), "built");
}

#[test]
fn sessions_share_one_machine_whose_temp_folder_goes_with_it() {
    let world = world!();
    let turn = world.turn();
    let model = &world.model;
    let server = session_id(&model.exec_with(
        "echo $$ > $TMPDIR/pid; echo up; exec sleep 300",
        json!({"wait_for": "up"}),
    ));
    let temp = std::path::PathBuf::from(output_of(
        &model.exec("kill $(cat $TMPDIR/pid) && echo $TMPDIR"),
    ));
    has!(model.type_in(server, ""), "exited with code 143");
    assert!(temp.join("pid").exists());
    model.say("done");
    turn.finish().passed();
    until("the removal of $TMPDIR", || !temp.exists());
}

#[test]
fn the_sandbox_leaves_nothing_in_a_repository() {
    needs!("git");
    let world = world!(Namespaces);
    world.make_repository();
    world.set("sandbox.deny_read = [\".env\", \"missing/secret\"]");
    let _turn = world.turn();
    assert_eq!(
        output_of(&world.model.exec_with(
            "git status --porcelain; echo up; sleep 300",
            json!({"wait_for": "up"})
        )),
        "up"
    );
    assert_eq!(world.shell("git status --porcelain; git add ."), "");
    world.kill("perch-keeper");
    assert_eq!(
        world.shell("git status --porcelain --ignored; git add ."),
        ""
    );
}

#[test]
fn perch_and_other_programs_are_out_of_reach() {
    needs!("python3");
    for confinement in Confinement::among(ALL) {
        let world = world!(confinement);
        world.write("../perch/state/keys/other", "dummy-stored-key");
        let sockets = ["../outside/socket", "socket"]
            .map(|name| UnixListener::bind(world.path(name)).unwrap());
        let terminal = Tty::spawn(world.command("cat"), 5, 20);
        let pid = terminal.child.id();
        let device = std::fs::read_link(format!("/proc/{}/fd/0", terminal.child.id())).unwrap();
        let _turn = world.turn();
        let model = &world.model;
        let connect = |path: &str| {
            format!(
                "python3 -c 'import socket, sys; socket.socket(socket.AF_UNIX).connect(sys.argv[1])' {path}"
            )
        };
        let attempts = [
            "cat $PERCH_HOME/state/keys/other".to_owned(),
            "head -c1 $PERCH_HOME/state/perch.db".to_owned(),
            "cat /proc/$PPID/root$PERCH_HOME/state/keys/other".to_owned(),
            "echo x >> $PERCH_HOME/config.toml".to_owned(),
            "mv $PERCH_HOME $TMPDIR/moved".to_owned(),
            connect("$PERCH_HOME/state/run/$PERCH_CONVERSATION.host"),
            connect("$PERCH_HOME/state/sessions/$PERCH_SESSION_ID/socket"),
            connect("$OUTSIDE/socket"),
            connect("socket"),
            format!("kill -0 {pid}"),
            format!("head -c1 /proc/{pid}/environ"),
            format!("echo x > {}", device.display()),
            format!("{} clean", binary().display()),
        ];
        let lets_signals_out = world.run(&["doctor"]).stdout.contains(LACKS_SIGNAL_SCOPE);
        for attempt in attempts {
            if lets_signals_out && attempt.starts_with("kill") {
                continue;
            }
            let result = model.exec(&format!("{attempt} && echo GOT_$((1+1))"));
            has!(format!("{attempt}\n{result}"), "exited with code"; not "GOT_2", "dummy-stored-key", "Narrowest grant: writing in /dev");
        }
        for socket in &sockets {
            assert!(socket.set_nonblocking(true).is_ok() && socket.accept().is_err());
        }
        if confinement.is_witnessed() {
            has!(model.exec("echo x >> $PERCH_HOME/config.toml"), "perch's own files are out of reach"; not "Narrowest");
            has!(
                model.exec(&connect("$OUTSIDE/socket")),
                format!(
                    "Sandbox denied: connect {}",
                    world.name("../outside/socket")
                )
            );
        }
    }
}

#[test]
fn a_denied_file_reaches_no_model_and_each_refusal_has_a_receipt() {
    for (confinement, secret) in [
        (Namespaces, ".env"),
        (NamespacesUnwitnessed, ".env"),
        (Landlock, "../outside/.env"),
        (LandlockUnwitnessed, "../outside/.env"),
    ] {
        let world = world!(confinement);
        world.write(secret, "VALUE=dummy-secret\n");
        world.shell(&format!("ln -s {secret} AGENTS.md"));
        world.set(&format!("sandbox.deny_read = [\"{secret}\"]"));
        let _turn = world.turn();
        let model = &world.model;
        let receipt = format!("Sandbox denied: read {} (", world.name(secret));
        has!(
            model.call("read_file", json!({"path": secret})),
            receipt,
            "listed in deny_read"
        );
        has!(model.exec(&format!("cat {secret}")), receipt);
        has!(
            model.exec(&format!("grep -r VALUE $(dirname {secret})")),
            receipt
        );
        model.exec(&format!(
            "ln {secret} hard; mv {secret} moved; cat hard moved AGENTS.md"
        ));
        has!(
            model.exec_with(
                &format!("cat {secret}"),
                json!({"sandbox_permissions": "require_escalated"})
            ),
            "deny_read is set"
        );
        has!(model.request().text(); not "dummy-secret", "\"justification\"");
    }
}

#[test]
fn a_rule_that_can_not_be_enforced_is_reported_at_start() {
    let world = world!(Landlock);
    world.set("sandbox.deny_read = [\".env\"]");
    let tty = world.tui(&[]);
    tty.wait_for("Landlock can't protect");
    assert_eq!(world.sandboxed("touch ran").code, 125);
    world.set("sandbox.deny_read = [\"[*.pem\"]");
    has!(
        world.run(&["exec", "hello"]).stderr,
        "reading deny_read",
        "unclosed"
    );
    assert!(!world.path("ran").exists());
}
