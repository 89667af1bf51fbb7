//! What is kept of output that is over its budget, and how the model gets the rest.

use crate::has;
use crate::support::*;

#[test]
fn repeats_fold_and_an_error_in_the_middle_stays_with_its_number() {
    let world = World::unconfined();
    let _turn = world.turn();
    let model = &world.model;
    for (half, tty) in [(1500, false), (1500, true), (150_000, false)] {
        let steps = format!("seq -f '[%g] Compiling src/error/part.c' {half}");
        let result = model.exec_with(
            &format!(
                r"{steps}; printf '\e[31merror\e[m: no such type\n --> a.c:7\n'; {steps}; echo Done"
            ),
            json!({"tty": tty}),
        );
        has!(
            result,
            "Output:\n[1] Compiling",
            format!(
                "\n{}: error: no such type\n{}:  --> a.c:7\n",
                half + 1,
                half + 2
            ),
            "left out, from line 3 …]",
            format!("\n[{half}] Compiling src/error/part.c\nDone\n")
        );
        assert!(result.len() < 1500, "{result}");
    }
    assert_eq!(
        output_of(&model.exec("yes same | head -n 500")),
        ["same"; 500].join("\n")
    );
}

#[test]
fn a_flood_of_one_error_hides_no_other() {
    let world = World::unconfined();
    let _turn = world.turn();
    let flood = "seq -f 'test %g FAILED' 30000";
    let result = world.model.exec(&format!(
        "{flood}; echo 'KeyError: name'; {flood}; seq 9000"
    ));
    has!(
        result,
        "test 1 FAILED",
        "\n30001: KeyError: name\n",
        "\n9000\n"
    );
    assert!(result.len() < 25_000, "{}", result.len());
}

#[test]
fn the_notice_names_calls_that_work_after_the_exit() {
    let world = World::unconfined();
    let _turn = world.turn();
    let model = &world.model;
    model.exec("true");
    has!(
        model.exec("seq -f 'step %g' 40000"),
        "session_id=2 and search=REGEX or from_line=3\n"
    );
    has!(
        model.write(2, json!({"from_line": 3})),
        "Output:\nstep 3\nstep 4\n"
    );
    let search = |arguments| model.write(2, arguments);
    assert_eq!(
        output_of(&search(json!({"search": "^step (7|39999)$"}))),
        "7: step 7\n39999: step 39999"
    );
    has!(search(json!({"search": "(absent"})), "There are none.");
    has!(
        search(json!({"search": "000$", "from_line": 1001, "max_output_tokens": 50})),
        "Output:\n2000: step 2000\n",
        "More with from_line=14000"
    );
}

#[test]
fn a_long_line_keeps_its_ends_and_can_be_searched() {
    let world = World::unconfined();
    let _turn = world.turn();
    let model = &world.model;
    let result = model.exec("echo start $(seq 20000) end");
    has!(
        result,
        "Output:\nstart 1 2",
        "19999 20000 end\n",
        "part of a long line left out",
        "from_line=1\n"
    );
    assert!((20_000..25_000).contains(&result.len()), "{}", result.len());
    has!(model.write(1, json!({"from_line": 1})), "Line 1 is cut");
    has!(model.write(1, json!({"search": " 12345 "})), "1: …", "12344 12345 12346"; not "start");
}

#[test]
fn a_pattern_is_waited_for_longer_than_an_exit() {
    let world = World::unconfined();
    let _turn = world.turn();
    let server = json!({"cmd": "sleep 11; echo ready; sleep 300", "wait_for": "ready"});
    has!(
        world.model.call("exec_command", server),
        "Matched wait_for."
    );
}
