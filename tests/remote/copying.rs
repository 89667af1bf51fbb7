//! A far machine that has no perch.

use super::use_container;
use crate::support::ssh::{Link, Ssh};
use crate::support::tty::ESC;
use crate::support::world::binary;
use crate::support::*;
use crate::{has, world};

const RELEASE: &str = env!("CARGO_PKG_VERSION");
const BIN: &str = "../far/.perch/bin";

/// The test build is dynamic, so what gets copied is a static program that becomes `program`.
fn make_static(world: &World, name: &str, program: &str) -> bool {
    let source = format!(
        "#include <unistd.h>\nint main(int n, char **words) {{ return execv({program:?}, words); }}"
    );
    world.write("../stub.c", source);
    let mut cc = world.command("cc");
    let built = cc.args(["-static", "../stub.c", "-o", name]).output();
    let is_built = built.is_ok_and(|built| built.status.success());
    can_run(is_built, "cc can't link a static program")
}

fn offer_static_perch(world: &World, environment: &str) -> bool {
    world.set(&format!(
        "environments.{environment}.static_binary = '~/static-perch'"
    ));
    make_static(world, "../home/static-perch", binary().to_str().unwrap())
}

fn far_files(world: &World) -> String {
    world.shell(&format!(
        "[ ! -d {BIN} ] || find {BIN} -type f -printf '%P\\n'"
    ))
}

#[test]
fn over_ssh_a_person_is_offered_a_copy_which_later_links_find() {
    far!(world, ssh);
    let settings: toml::Table = world.read("../perch/config.toml").parse().unwrap();
    let command = &settings["environments"]["box"]["command"];
    world.set(&format!(
        "environment = 'bare'\n[environments.bare]\ncommand = {command}\nworkspace = '~/project'"
    ));
    if !offer_static_perch(&world, "bare") {
        return;
    }

    let unattended = world.run(&["exec", "hello"]);
    assert_eq!(unattended.code, 1);
    has!(unattended.stderr, "has no perch", "`perch copy-to bare`");

    let tty = world.chat();
    has!(
        tty.answer("n"),
        "bare has no perch",
        "static-perch",
        format!("~/.perch/bin/{RELEASE}/perch")
    );
    tty.wait_for("Refused");
    until("the turn's end", || !world.events("turn_ended").is_empty());
    tty.enter("ask again");
    tty.wait_for("ready for your answer");
    tty.send(ESC);
    until("the next one's", || world.events("turn_ended").len() == 2);
    assert!(far_files(&world).is_empty() && !world.model.has_request());

    tty.enter("and again");
    tty.answer("y");
    has!(
        world.model.exec("echo on the $SIDE side"),
        "on the far side"
    );
    assert_eq!(far_files(&world), format!("{RELEASE}/perch\n"));

    world
        .model
        .start_exec("echo waiting-$SIDE; until [ -e go ]; do sleep 0.05; done");
    tty.wait_for("waiting-far");
    ssh.set(Link::Down);
    tty.wait_for("unreachable");
    ssh.set(Link::Up);
    tty.wait_for_absence("unreachable");
    world.write("../far/project/go", "");
    world.model.result();
    world.model.say("done");

    has!(world.first_request("hello").0, world.name("../far/project"));

    // A machine that is away is not one that lacks perch.
    ssh.set(Link::Down);
    let away = world.run(&["copy-to", "bare", "--yes"]);
    has!(away.stderr, "can't reach the environment bare"; not "has no perch");
}

#[test]
fn a_command_that_joins_no_arguments_takes_a_copy_too() {
    let world = World::unconfined();
    use_container(&world);
    if !offer_static_perch(&world, "box") {
        return;
    }
    has!(world.run(&["copy-to", "box"]).stderr, "pass --yes");
    let named = [
        "-c",
        "environments.box.binary=/no/perch",
        "copy-to",
        "box",
        "--yes",
    ];
    has!(world.run(&named).stderr, "must be installed there");
    assert_eq!(far_files(&world), "");

    has!(world.run(&["copy-to", "box", "--yes"]).passed(), "Copied.");
    world.shell(&format!("cmp ../home/static-perch {BIN}/{RELEASE}/perch"));
    has!(
        world.run(&["copy-to", "box"]).passed(),
        "has a perch already"
    );
    has!(world.first_request("hello").0, world.name("../far/project"));

    world.write(&format!("{BIN}/{RELEASE}/perch"), "damaged");
    has!(world.run(&["copy-to", "box", "--yes"]).passed(), "Copied.");
}

#[test]
fn what_does_not_fit_is_not_copied_and_the_error_says_what_would() {
    let world = World::unconfined();
    use_container(&world);
    world.write_program("../other", "#!/bin/sh\necho perch 0.0.1\n");
    if !offer_static_perch(&world, "box") || !make_static(&world, "../old", &world.name("../other"))
    {
        return;
    }
    let refusal = |setting: &str| {
        let setting = format!("environments.box.{setting}");
        let ran = world.run(&["-c", &setting, "copy-to", "box", "--yes"]);
        assert_eq!((ran.code, far_files(&world).as_str()), (1, ""));
        ran.stderr
    };

    let archive = format!(
        "perch-{RELEASE}-{}-unknown-linux-gnu.tar.gz",
        std::env::consts::ARCH
    );
    let files = [
        ("/bin/sh", "is not static"),
        (&world.name("../other"), "is not a 64-bit Linux program"),
        (&world.name("../far"), "is not a file"),
        ("/no/such/file", "can't be read"),
    ];
    for (file, cause) in files {
        let said = refusal(&format!("static_binary={file}"));
        has!(said, cause, archive, "environments.box.static_binary");
    }
    let old = refusal(&format!("static_binary={}", world.name("../old")));
    has!(old, "perch 0.0.1", format!("perch {RELEASE} is needed"));

    // Far programs that stand for another machine, and for a link that spoils what it carries.
    let other_processor = match std::env::consts::ARCH {
        "aarch64" => "echo Linux x86_64",
        _ => "echo Linux aarch64",
    };
    let machines = [
        ("uname", other_processor, "is for another processor"),
        ("uname", "echo Darwin arm64", "it is \"Darwin arm64\""),
        ("head", "/usr/bin/head -c 1000", "only a part of it arrived"),
        (
            "head",
            "/usr/bin/head \"$@\" | tr a b",
            "changed on the way",
        ),
    ];
    for (index, (program, script, cause)) in machines.into_iter().enumerate() {
        let folder = format!("../path{index}");
        world.write_program(
            &format!("{folder}/{program}"),
            &format!("#!/bin/sh\n{script}\n"),
        );
        let (home, path) = (world.name("../far"), world.name(&folder));
        let command = format!("command=env -i HOME={home} PATH={path}:/usr/bin:/bin");
        has!(refusal(&command), cause);
    }
}
