//! The binary is replaced under a live session, a running turn and an open window. Then the old
//! processes are killed one by one, so that the new ones have to take over.

use std::path::{Path, PathBuf};

use super::Scenario;
use super::conversation::{Conversation, check_cat_answers};
use super::leaks::{id_of, keepers, running_sessions};
use super::model::{order, order_command};
use super::stage::{Gate, Stage};
use super::tally::{Fault, Work};
use crate::support::*;
use crate::{has, needs};

pub const SCENARIO: Scenario = Scenario {
    name: "upgrade",
    play,
    usual_faults: 3,
    percent: 4,
    // Nothing promises a way back, so each upgrade takes a new world.
    faults_per_world: 4,
};

fn play(stage: &Stage) {
    needs!("flock");
    let world = &stage.world;
    let released = std::env::var_os("PERCH_SOAK_RELEASED").map(PathBuf::from);
    let (old, upgrade) = match released {
        Some(path) => (path.canonicalize().unwrap(), Fault::UpgradeFromRelease),
        None => (binary(), Fault::UpgradeFromACopyOfItself),
    };
    install(world, &old);

    let conversation = Conversation::open(stage, &[]);
    let start_cat = || conversation.start_session("exec cat", json!({"tty": true}));
    let mut cats = vec![start_cat(), start_cat()];
    let mut window = world.tui(&["resume", &conversation.id]);
    let gate = Gate::close(world);
    let job = stage.job(&format!("{}; echo through", Gate::WAIT));
    let turn = conversation.send(&order_command(&job.command));
    until("the command's start", || stage.runs_of(&job) > 0);

    install(world, &binary());
    stage.count_fault(upgrade);
    drop(gate);
    has!(conversation.complete(turn), "exited with code 0", "through");
    check_all_works(stage, &conversation, &cats, &window);

    while stage.wants_faults() {
        match stage.random.below(4) {
            0 if cats.len() > 1 => {
                let keeper = keepers(world).remove(&cats.remove(0).into());
                stage.kill(keeper, Fault::KeeperKilled);
            }
            1 => {
                window.kill();
                stage.count_fault(Fault::ClientKilled);
                window = world.tui(&["resume", &conversation.id]);
            }
            _ => conversation.kill_host(),
        }
        check_all_works(stage, &conversation, &cats, &window);
    }

    drop(window);
    stage.check_the_ledger();
    stage.check_nothing_is_left();
    conversation.check_nothing_was_lost();
}

/// By a rename, as the installer does it.
fn install(world: &World, binary: &Path) {
    let binary = binary.display();
    world.shell(&format!(
        "mkdir -p ../bin; cd ../bin; cp '{binary}' new; mv new perch"
    ));
    world.program.replace(world.path("../bin/perch"));
}

fn check_all_works(stage: &Stage, conversation: &Conversation, cats: &[u32], window: &Tty) {
    until("the old sessions alone in the ledger", || {
        let running = running_sessions(&stage.world);
        let expected = cats.iter().copied().map(u64::from);
        running.iter().map(id_of).eq(expected)
    });
    let cat = stage.random.pick(cats);
    check_cat_answers(stage, cat);
    stage.count(Work::OldSessionsAttached, 1);

    let line = format!("typed {}.", stage.new_number());
    let arguments = json!({"session_id": cat, "chars": format!("{line}\n"), "wait_for": line});
    let typing = conversation.send(&order("write_stdin", arguments));
    has!(conversation.complete(typing), line);

    let job = stage.job("true");
    let running = conversation.send(&order_command(&job.command));
    has!(conversation.complete(running), "exited with code 0");
    stage.check_runs(&job, 1..=1);
    window.wait_for(&format!("$ {}", job.command));
}
