//! The install script, on a release that the test makes.

use crate::support::{Ran, Running, World};
use crate::{has, needs};

fn install(world: &World, downloads: &str) -> Ran {
    let mut script = world.command("sh");
    script.args(["-c", include_str!("../tools/install.sh")]);
    Running::start(script.env("PERCH_DOWNLOADS", downloads)).finish()
}

#[test]
fn an_archive_is_installed_only_if_its_checksum_is_right() {
    needs!("curl", "sha256sum", "tar");
    let world = World::unconfined();
    let name = format!("perch-9.8.7-{}-unknown-linux-gnu", std::env::consts::ARCH);
    world.write(&format!("{name}/share/man/man1/perch.1.gz"), "the manual");
    world.write_program(&format!("{name}/perch"), "#!/bin/sh\necho perch 9.8.7");
    world.shell(&format!(
        "tar czf {name}.tar.gz {name} && sha256sum *.gz > SHA256SUMS"
    ));
    let address = format!("file://{}", world.name(""));

    has!(install(&world, "").stderr, "set PERCH_DOWNLOADS");
    has!(
        install(&world, &world.name("../outside")).stderr,
        "can't get"
    );
    world.shell(&format!("cp {name}.tar.gz good && echo >> {name}.tar.gz"));
    let refused = install(&world, &address);
    has!(refused.stderr, "does not match its checksum");
    assert!(refused.code == 1 && !world.path("../home/.local").exists());

    world.shell(&format!("mv good {name}.tar.gz"));
    has!(
        install(&world, &address).passed(),
        "Installed perch 9.8.7",
        "Add that folder to your PATH"
    );
    assert_eq!(
        world.read("../home/.local/share/man/man1/perch.1.gz"),
        "the manual"
    );
}
