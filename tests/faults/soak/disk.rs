//! perch's state on a small disk of the test's own, which fills up at any moment of a turn.

use std::fs::{self, File};
use std::io::Write;
use std::process::{Command, Stdio};

use super::Scenario;
use super::conversation::{Conversation, check_cat_answers, results_in};
use super::model::order_command;
use super::stage::Stage;
use super::tally::{Fault, Work};
use crate::support::*;
use crate::{has, needs};

pub const SCENARIO: Scenario = Scenario {
    name: "disk",
    play,
    usual_faults: 3,
    percent: 10,
    // The database's journal stops growing at 4 MB, and from then on it would not notice.
    faults_per_world: 10,
};

const PAGE: usize = 4096;

/// A tmpfs over the state folder, in a mount namespace that only this world's perch enters.
struct Disk<'a> {
    world: &'a World,
    /// The way to it from outside that namespace.
    path: String,
    _holder: Running,
}

fn play(stage: &Stage) {
    needs!("unshare", "nsenter");
    if !Confinement::Namespaces.can_be_tested() {
        return;
    }
    let disk = Disk::mount(&stage.world);
    let conversation = Conversation::open(stage, &[]);
    let cat = conversation.start_session("exec cat", json!({"tty": true}));

    while stage.wants_faults() {
        fill_during_a_turn(stage, &disk, &conversation);
        check_cat_answers(stage, cat);
        // Until then the events are only in the host's memory. The next one may start with no room.
        conversation.wait_until_saved();
        if stage.random.one_in(5) {
            conversation.kill_host();
        }
    }
    let with_room = conversation.send(&order_command("true"));
    has!(conversation.complete(with_room), "exited with code 0");

    stage.check_the_ledger();
    stage.stop_everything();
    disk.move_out();
    stage.check_nothing_is_left();
    conversation.check_nothing_was_lost();
}

/// The turn may fail, or its command be refused. The model must hear the truth of it.
fn fill_during_a_turn(stage: &Stage, disk: &Disk, conversation: &Conversation) {
    let job = stage.job("seq 20000");
    let send = || conversation.send(&order_command(&job.command));
    let mut under_way = (!stage.random.one_in(4)).then(send);
    if let Some(turn) = &mut under_way {
        conversation.let_it_get_anywhere(turn);
    }
    disk.fill(stage.random.pick(&[0, 0, 1, 4, 16, 48]));
    stage.count_fault(Fault::DiskFilled);

    let ran = conversation.finish(under_way.unwrap_or_else(send));
    disk.make_room();
    let result = results_in(&ran);
    let least = usize::from(result.contains("exited with code 0"));
    let most = usize::from(!result.contains("nothing was run"));
    stage.check_runs(&job, least..=most);

    let said = ran.stdout + &ran.stderr;
    let has_met_it = said.contains("No space left") || said.contains("disk is full");
    assert!(has_met_it || ran.code == 0 && least == 1, "{said}");
    stage.count(Work::TurnsThatMetAFullDisk, has_met_it.into());
}

impl<'a> Disk<'a> {
    fn mount(world: &'a World) -> Self {
        let state = world.name("../perch/state");
        fs::create_dir(&state).unwrap();
        let script = r#"mount -n -t tmpfs -o size=16m,mode=700 small "$0"; echo mounted; exec cat"#;
        let mut unshare = Command::new("unshare");
        unshare.args(["-rm", "sh", "-ec", script, &state]);
        let holder = Running::start(unshare.stdin(Stdio::piped()));
        until("the mount", || holder.stdout().contains("mounted"));

        let pid = holder.child.id();
        let enter = format!(
            "#!/bin/sh\nexec nsenter -t {pid} -U -m --preserve-credentials env -C \"$PWD\" '{}' \"$@\"",
            binary().display()
        );
        world.write_program("../enter", &enter);
        world.program.replace(world.path("../enter"));
        Self {
            world,
            path: format!("/proc/{pid}/root{state}"),
            _holder: holder,
        }
    }

    fn ballast(&self) -> String {
        format!("{}/ballast", self.path)
    }

    fn fill(&self, pages_left: usize) {
        let room = rustix::fs::statvfs(&self.path).unwrap();
        assert!(room.f_blocks * room.f_frsize <= 16 << 20, "another disk");

        let mut ballast = File::create(self.ballast()).unwrap();
        let megabyte = vec![0; 1 << 20];
        while ballast.write_all(&megabyte).is_ok() {}
        let size = ballast.metadata().unwrap().len();
        ballast.set_len(size - (pages_left * PAGE) as u64).unwrap();
    }

    fn make_room(&self) {
        fs::remove_file(self.ballast()).unwrap();
    }

    /// Puts what it holds where the last checks look for it.
    fn move_out(self) {
        let copy = format!("cp -R {}/. $PERCH_HOME/state", self.path);
        self.world.shell(&copy);
    }
}

impl Drop for Disk<'_> {
    fn drop(&mut self) {
        self.world.program.replace(binary());
    }
}
