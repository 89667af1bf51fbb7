//! What the model gets of a command's output, and its limits.

use super::*;

#[test]
fn line_output_is_clean_text_since_the_last_read() {
    let world = world!();
    let _turn = world.turn();
    let model = &world.model;
    let script = r"printf '\033[31mred\033[0m\n'; printf '1%%\r50%%\r100%%\n'; printf 'a\377\000b\n'; read x; echo got $x; read x";
    for kind in ["tty", "stdin"] {
        let first = model.exec_with(script, json!({kind: true}));
        assert!(
            output_of(&first).starts_with("red\n100%\na") && !first.contains(['\x1b', '\r', '\0']),
            "{first:?}"
        );
        has!(model.type_in(session_id(&first), "more\n"), "got more"; not "red");
        assert_eq!(output_of(&model.type_in(session_id(&first), "")), "");
    }
    has!(model.exec("head -c 300000 /dev/urandom; echo; echo end"), "exited with code 0", "end"; not "\x1b");
    has!(model.open_tty("head -c 300000 /dev/urandom"), "exited with code 0"; not "\x1b");
}

#[test]
fn long_output_comes_as_head_and_tail_and_can_be_read_again() {
    let world = world!();
    let _turn = world.turn();
    let model = &world.model;
    for (id, tty) in [(1, false), (2, true)] {
        let result = model.exec_with("seq 5000", json!({"tty": tty, "max_output_tokens": 100}));
        let shown = output_of(&result)
            .lines()
            .filter(|line| line.parse::<u32>().is_ok())
            .count();
        let next: u32 = result
            .split("from_line=")
            .nth(1)
            .unwrap()
            .lines()
            .next()
            .unwrap()
            .parse()
            .unwrap();
        has!(
            result,
            "Output:\n1\n2\n",
            "\n4999\n5000\n",
            format!("\n{}\n[… {} lines", next - 1, 5000 - shown)
        );
        has!(
            model.write(id, json!({"from_line": 2500, "max_output_tokens": 50})),
            "Output:\n2500\n2501\n",
            "More with from_line=2540"
        );
        assert_eq!(
            world.run(&["logs", &id.to_string()]).stdout,
            world.shell("seq 5000")
        );
    }
}

#[test]
fn a_flood_is_capped_in_memory_and_on_disk() {
    let world = world!();
    let _turn = world.turn();
    let model = &world.model;
    let floods = [
        "yes 'a line of a build log, as long as they usually are' | head -c 60000000",
        "head -c 50000000 /dev/zero | tr '\\0' x",
    ];
    for (flood, tty) in floods
        .iter()
        .flat_map(|flood| [(flood, false), (flood, true)])
    {
        let result = model.exec_with(
            &format!("echo first; {flood}; echo; echo last; read"),
            json!({"tty": tty, "stdin": true, "wait_for": "^last"}),
        );
        assert!(result.len() < 30_000);
        has!(result, "Output:\nfirst\n", "left out", "\nlast");
        let kept: u64 = world
            .path(&format!("../perch/state/sessions/{}", session_id(&result)))
            .read_dir()
            .unwrap()
            .map(|file| file.unwrap().metadata().unwrap().len())
            .sum();
        assert!(kept < 35 << 20, "{kept}");
        for pid in [
            world.processes("perch-keeper"),
            world.processes("perch-host"),
        ]
        .concat()
        {
            let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
            let kibibytes: u64 = status
                .split("RssAnon:")
                .nth(1)
                .unwrap()
                .split_whitespace()
                .next()
                .unwrap()
                .parse()
                .unwrap();
            assert!(kibibytes < 40_000, "{status}");
        }
    }
    has!(
        world.run(&["logs", "1"]).stdout[..2 << 20],
        "first\n",
        "bytes are no longer kept"
    );
}

#[test]
fn a_pipe_is_not_widened_for_many_small_writes() {
    needs!("python3");
    let world = world!();
    let script = "import fcntl, os, termios
size = lambda: fcntl.fcntl(1, fcntl.F_GETPIPE_SZ)
before = size()
for _ in range(10000):
    os.write(1, b'.')
    while any(fcntl.ioctl(1, termios.FIONREAD, bytes(4))):
        os.sched_yield()
    for _ in range(20):
        os.sched_yield()
raise SystemExit(size() != before)";
    world.write("drip.py", script);
    let _turn = world.turn();
    has!(world.model.exec("python3 drip.py"), "exited with code 0");
}

#[test]
fn a_flood_that_is_written_as_packets_arrives_whole() {
    needs!("python3");
    let world = world!();
    let script = "import fcntl, os
fcntl.fcntl(1, fcntl.F_SETFL, os.O_DIRECT)
for number in range(2000):
    os.write(1, b'%999d\\n' % number)";
    world.write("packets.py", script);
    let _turn = world.turn();
    has!(world.model.exec("python3 packets.py"), "exited with code 0");
    let id = world.sessions()[0]["id"].to_string();
    let expected = String::from_iter((0..2000).map(|number| format!("{number:999}\n")));
    assert!(world.run(&["logs", &id]).passed() == expected);
}
