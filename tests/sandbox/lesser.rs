//! Machines that lack a part of the sandbox.

use std::os::unix::process::CommandExt;

use crate::support::Confinement::*;
use crate::support::world::{Running, binary};
use crate::support::*;
use crate::{has, needs, world};

/// Makes the system calls fail for the command and all that it starts, as a lesser machine would.
#[allow(unsafe_code)]
fn refusing(mut command: std::process::Command, calls: &[i64]) -> std::process::Command {
    let step = |code: u32, jump_if_not: u8, k: u32| libc::sock_filter {
        code: code as u16,
        jt: 0,
        jf: jump_if_not,
        k,
    };
    let checks = calls.iter().flat_map(|call| {
        [
            step(libc::BPF_JMP | libc::BPF_JEQ, 1, *call as u32),
            step(
                libc::BPF_RET,
                0,
                libc::SECCOMP_RET_ERRNO | libc::EPERM as u32,
            ),
        ]
    });
    let mut filter: Vec<_> = [step(libc::BPF_LD | libc::BPF_ABS, 0, 0)]
        .into_iter()
        .chain(checks)
        .chain([step(libc::BPF_RET, 0, libc::SECCOMP_RET_ALLOW)])
        .collect();
    let install = move || {
        let program = libc::sock_fprog {
            len: filter.len() as u16,
            filter: filter.as_mut_ptr(),
        };
        rustix::thread::set_no_new_privs(true)?;
        // SAFETY: `program` and the filter that it points to outlive the call.
        if unsafe { libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &program) } == 0 {
            Ok(())
        } else {
            Err(std::io::Error::last_os_error())
        }
    };
    // SAFETY: `install` makes only system calls, and allocates nothing.
    unsafe { command.pre_exec(install) };
    command
}

#[test]
fn what_remains_is_used_and_what_is_missing_is_said_once() {
    let table = [
        (libc::SYS_unshare, "Namespaces don't work here"),
        (libc::SYS_mount, "Namespaces don't work here"),
        (libc::SYS_pidfd_getfd, "The witness can't run here"),
        (libc::SYS_landlock_create_ruleset, ""),
    ];
    for (call, lack) in table {
        let what_remains = if lack.is_empty() {
            Namespaces
        } else {
            Landlock
        };
        let world = world!(what_remains);
        world.set("sandbox.confinement = \"auto\"");
        let turn = Running::start(&mut refusing(
            world.perch(&["exec", "do the task"]),
            &[call],
        ));
        assert_eq!(
            output_of(&world.model.exec("pwd")),
            world.root.join("work").to_str().unwrap()
        );
        has!(
            world.model.exec("touch $OUTSIDE/f"),
            "exited with code 1",
            "Sandbox denied"
        );
        world.model.say("done");
        let said = turn.finish().stderr;
        assert!(
            if lack.is_empty() {
                !said.contains(" here")
            } else {
                said.matches(lack).count() == 1
            },
            "{said}"
        );
        has!(
            Running::start(&mut refusing(world.perch(&["doctor"]), &[call]))
                .finish()
                .stdout,
            lack,
            "yes  Files outside the writable roots can't be written"
        );
    }
}

#[test]
fn with_no_confinement_nothing_runs_until_the_person_chooses() {
    let world = World::unconfined();
    world.set("sandbox_mode = \"workspace-write\"");
    let bare = |arguments| {
        refusing(
            world.perch(arguments),
            &[libc::SYS_unshare, libc::SYS_landlock_create_ruleset],
        )
    };
    let doctor = Running::start(&mut bare(&["doctor"])).finish();
    assert!(
        doctor.code == 1 && doctor.stdout.contains("To get namespaces"),
        "{}",
        doctor.stdout
    );
    assert_eq!(
        Running::start(&mut bare(&["sandbox", "--", "touch", "ran"]))
            .finish()
            .code,
        125
    );
    let turn = Running::start(&mut bare(&["exec", "do the task"]));
    has!(
        world.model.exec("touch ran"),
        "no sandbox can be enforced",
        "Nothing was run"
    );
    world.model.say("done");
    turn.finish();
    assert!(!world.path("ran").exists());

    let tty = Tty::spawn(bare(&["do the task"]), 40, 110);
    world.model.start_exec("touch ran");
    has!(tty.answer("a"), "No sandbox works on this machine");
    has!(world.model.result(), "exited with code 0");
    has!(world.model.exec("pwd"), "exited with code 0");
    tty.wait_for("no sandbox ·");
}

#[test]
fn where_apparmor_withholds_namespaces_doctor_gives_the_command_that_installs_a_profile() {
    needs!("unshare");
    let _ = world!(Namespaces);
    let world = world!(Landlock);
    let printed = world.shell(&format!(
        "unshare -rm sh -ec 'mount -t tmpfs kernel /proc/sys/kernel
        echo 1 > /proc/sys/kernel/apparmor_restrict_unprivileged_userns; {} doctor'",
        binary().display()
    ));
    let command = &printed[printed.find("sudo ").unwrap()..];
    world.write("install", command.replace("/etc/apparmor.d/", ""));
    world.write_program("bin/sudo", "#!/bin/sh\nexec \"$@\"\n");
    world.write_program("bin/apparmor_parser", "#!/bin/sh\ncat \"$2\"\n");
    has!(
        world.shell("PATH=$PWD/bin:$PATH sh install"),
        format!(
            "profile perch \"{}\" flags=(unconfined) {{\n  userns,\n}}",
            binary().canonicalize().unwrap().display()
        )
    );
}

#[test]
fn doctor_shows_by_trial_what_each_confinement_loses() {
    for (confinement, lost) in [
        (Namespaces, 0),
        (Landlock, 0),
        (NamespacesUnwitnessed, 1),
        (LandlockUnwitnessed, 3),
    ] {
        let report = world!(confinement).run(&["doctor"]).passed();
        let lost = lost + usize::from(report.contains(super::LACKS_SIGNAL_SCOPE));
        assert_eq!(
            (
                report.matches("  NO ").count(),
                report.matches("  yes").count()
            ),
            (lost, 11 - lost),
            "{report}"
        );
    }
}
