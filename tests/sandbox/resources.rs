//! Limits on memory and processes, and the devices that are lent.

use super::{ALL, WITNESSED};
use crate::support::*;
use crate::{has, needs, world};

#[test]
fn a_session_that_passes_a_limit_is_ended_with_a_receipt() {
    needs!("python3");
    for confinement in Confinement::among(ALL) {
        let world = world!(confinement);
        world.set("[sandbox]\nmemory_limit = ' 100m'\nprocess_limit = 30");
        let table = [
            (
                "python3 -c 'import time; x = b\"x\" * (200 << 20); time.sleep(300)'",
                "100.0 MiB of memory (memory_limit",
            ),
            (
                "for i in {1..60}; do sleep 300 & done; wait",
                "30 processes (process_limit",
            ),
        ];
        for (command, reached) in table {
            let ran = world.sandboxed(command);
            has!(
                ran.stderr,
                format!("Sandbox denied: use more than {reached}")
            );
            assert_eq!(ran.code, 137);
        }
        assert!(world.processes("sleep").is_empty());
    }
}

#[test]
fn memory_that_forked_processes_share_counts_once() {
    needs!("python3");
    let world = world!();
    world.set("sandbox.memory_limit = '150M'");
    let forks = "import os, time; x = b'x' * (60 << 20); os.fork(); os.fork(); time.sleep(0.5)";
    world.sandboxed(&format!("python3 -c \"{forks}\"")).passed();
}

#[test]
fn a_limit_or_a_device_that_makes_no_sense_is_refused_with_the_cause() {
    let world = world!();
    for (setting, cause) in [
        ("sandbox.memory_limit='lots'", "such as \"8G\""),
        ("sandbox.memory_limit='8'", "such as \"8G\""),
        ("sandbox.process_limit=0", "nonzero"),
        ("sandbox.devices=['/dev/../etc']", "not a device"),
    ] {
        has!(
            world.run(&["sandbox", "-c", setting, "--", "true"]).stderr,
            cause
        );
    }
}

#[test]
fn a_device_is_closed_until_it_is_lent() {
    let usable = |path: &&str| {
        std::fs::File::options()
            .read(true)
            .write(true)
            .open(path)
            .is_ok()
    };
    let Some(device) = ["/dev/fuse", "/dev/net/tun", "/dev/kvm"]
        .into_iter()
        .find(usable)
    else {
        // No package can provide one, so this is no failure in CI either.
        return eprintln!("skipped: this user can open no device that the sandbox closes");
    };
    for confinement in Confinement::among(WITNESSED) {
        let world = world!(confinement);
        let open = format!("exec 3<>{device}");
        has!(
            world.sandboxed(&open).stderr,
            format!("Sandbox denied: use {device} (by bash; not in devices")
        );
        world.set(&format!("sandbox.devices = ['{device}*', '/dev/missing']"));
        world.sandboxed(&open).passed();
    }
}
