//! The login shell, and the persistent one.

use super::*;

#[test]
fn the_login_shell_is_read_once_and_its_noise_is_survived() {
    needs!("zsh");
    for (shell, file) in [("bash", ".bash_profile"), ("zsh", ".zshrc")] {
        let world = world!();
        world.set_env("SHELL", find_program(shell).unwrap().display());
        world.write_program("../home/tools/mine", "#!/bin/sh\necho my tool\n");
        let start_up = "echo noise; echo x >> ~/count; export PATH=~/tools:$PATH ODD='a\n\"b'; greet() { echo \"hello $1\"; }; alias hi='greet you' printf=false\n";
        world.write(&format!("../home/{file}"), start_up);
        let _turn = world.turn();
        let model = &world.model;
        assert_eq!(
            output_of(&model.exec("mine; greet me; hi; echo \"$ODD\" $#")),
            "my tool\nhello me\nhello you\na\n\"b 0",
            "{shell}"
        );
        has!(
            model.exec_with("greet me", json!({"login": false})),
            "not found"
        );
        assert_eq!(world.read("../home/count"), "x\n");
    }
}

#[test]
fn a_start_up_file_that_hangs_is_survived() {
    let world = world!();
    world.write("../home/.bash_profile", "sleep 300\n");
    let turn = world.turn();
    has!(world.model.exec("echo works"), "works");
    until("the warning", || {
        turn.stdout().contains("start-up files ran for more than")
    });
    until("the end of the start-up file", || {
        world.processes("sleep").is_empty()
    });
}

#[test]
fn the_persistent_back_end_carries_shell_state() {
    needs!("zsh", "python3");
    for shell in ["bash", "zsh"] {
        let world = world!();
        world.set(&format!(
            "backend = \"local-persistent\"\nshell = \"{}\"",
            find_program(shell).unwrap().display()
        ));
        world.shell("mkdir sub; python3 -m venv --without-pip env");
        let _turn = world.turn();
        let model = &world.model;
        has!(
            model.exec("source env/bin/activate; cd sub; export CARRIED=yes; twice() { echo $1$1; }; exit 4"),
            "exited with code 4"
        );
        let expected = format!(
            "{}\nyes\nabab\n{}",
            world.name("sub"),
            world.name("env/bin/python")
        );
        assert_eq!(
            output_of(&model.exec("pwd; echo $CARRIED; twice ab; command -v python")),
            expected
        );
        let earlier = session_id(&model.exec_with("read", json!({"stdin": true})));
        model.exec("deactivate; unset CARRIED");
        has!(model.type_in(earlier, "\n"), "exited with code 0");
        has!(model.exec("echo \"[$CARRIED$VIRTUAL_ENV] $PATH\""), "[] /"; not "work/env/bin");
    }
}
