//! Commands, input and output on another machine, over a real SSH link that keeps dropping.

use std::fs::File;
use std::io::Write;

use rustix::process::Pid;

use super::Scenario;
use super::conversation::{Conversation, results_in};
use super::leaks::running_sessions;
use super::model::{order, order_command};
use super::stage::{Gate, Stage};
use super::tally::{Fault, Work};
use crate::support::ssh::{Link, Ssh};
use crate::support::*;
use crate::{has, needs};

pub const SCENARIO: Scenario = Scenario {
    name: "remote",
    play,
    usual_faults: 3,
    percent: 5,
    faults_per_world: 40,
};

const LINES_OF_A_FLOOD: usize = 30_000;

struct Far<'a> {
    stage: &'a Stage,
    ssh: Ssh,
    conversation: Conversation<'a>,
    /// The session that prints what the test adds to the file `feed`.
    speaker: u32,
    /// The session that writes its input to the file `heard`.
    listener: u32,
}

fn play(stage: &Stage) {
    needs!("flock");
    let world = &stage.world;
    let Some(ssh) = Ssh::start(world) else {
        return;
    };
    // The far workspace is then where the jobs' notes and the gate are looked for.
    world.set(&format!(
        "environments.box.workspace = {:?}",
        world.name("")
    ));
    world.write("feed", "");
    let conversation = Conversation::open(stage, &["--env", "box"]);
    let far = Far {
        stage,
        ssh,
        speaker: conversation.start_session("exec tail -n +1 -f feed", json!({})),
        listener: conversation.start_session("exec cat > heard", json!({"stdin": true})),
        conversation,
    };

    while stage.wants_faults() {
        match stage.random.below(3) {
            0 => far.flood_through_a_fault(),
            1 => far.start_at_a_fault(),
            _ => far.type_at_a_fault(),
        }
    }
    far.wait_for_commands();
    stage.check_nothing_is_left();
    far.conversation.check_nothing_was_lost();
}

impl Far<'_> {
    fn log(&self, session: u32) -> String {
        let world = &self.stage.world;
        world.run(&["logs", &session.to_string()]).passed()
    }

    fn feed(&self) {
        let path = self.stage.world.path("feed");
        let mut feed = File::options().append(true).open(path).unwrap();
        let line = format!("{}\n", self.stage.new_number());
        feed.write_all(line.as_bytes()).unwrap();
    }

    /// Returns once the link is back, and has brought all that was printed without it.
    fn drop_the_link(&self, meanwhile: impl FnOnce()) {
        let (stage, world) = (self.stage, &self.stage.world);
        let (fault, link) = stage.random.pick(&[
            (Fault::LinkCut, Link::Up),
            (Fault::LinkDown, Link::Down),
            (Fault::LinkDeaf, Link::Deaf),
            (Fault::FarServerKilled, Link::Up),
        ]);
        self.feed();
        if fault == Fault::FarServerKilled {
            stage.kill(far_servers(world), fault);
        } else {
            self.ssh.set(link);
            stage.count_fault(fault);
        }

        self.feed();
        meanwhile();
        if link != Link::Up {
            stage.random.pause();
            self.ssh.set(Link::Up);
        }

        self.feed();
        let printed = format!("up\n{}", world.read("feed"));
        until("the far output", || {
            let log = self.log(self.speaker);
            assert!(printed.starts_with(&log), "{log}\nis not\n{printed}");
            log == printed
        });
    }

    fn flood_through_a_fault(&self) {
        let stage = self.stage;
        let gate = Gate::close(&stage.world);
        let job = stage.job(&format!("{}; seq {LINES_OF_A_FLOOD}", Gate::WAIT));
        let turn = self.conversation.send(&order_command(&job.command));
        until("its start", || {
            stage.runs_of(&job) > 0 && turn.stdout().contains("session_started")
        });
        self.drop_the_link(|| drop(gate));

        let ran = self.conversation.finish(turn);
        let session = &ran.events("session_started")[0]["session"]["id"];
        self.wait_for_commands();
        let log = self.log(session.as_u64().unwrap() as u32);
        let expected = (1..=LINES_OF_A_FLOOD).map(|number| number.to_string());
        assert!(log.lines().eq(expected), "{session} is not whole:\n{log}");
        stage.check_runs(&job, 1..=1);
        stage.count(Work::FarLinesCompared, LINES_OF_A_FLOOD);
    }

    /// The command may be refused, and then the model must not hear that it ran.
    fn start_at_a_fault(&self) {
        let job = self.stage.job("true");
        let result = self.call_at_a_fault(&order_command(&job.command));
        self.wait_for_commands();
        let least = usize::from(result.contains("exited with code 0"));
        let most = usize::from(!result.contains("nothing was run"));
        self.stage.check_runs(&job, least..=most);
    }

    fn type_at_a_fault(&self) {
        let (stage, world) = (self.stage, &self.stage.world);
        let heard = world.read("heard");
        let input = |chars: &str| {
            let arguments =
                json!({"session_id": self.listener, "chars": chars, "yield_time_ms": 0});
            order("write_stdin", arguments)
        };
        let [first, second] = [(); 2].map(|()| format!("{}\n", stage.new_number()));

        self.call_at_a_fault(&input(&first));
        // Input comes in order, so a repeat of the first would be there by the time of the second.
        let result = self
            .conversation
            .complete(self.conversation.send(&input(&second)));
        has!(result, "Process running");
        until("the input", || world.read("heard").ends_with(&second));
        assert_eq!(world.read("heard"), heard + &first + &second);
        stage.count(Work::FarLinesCompared, 2);
    }

    fn call_at_a_fault(&self, message: &str) -> String {
        let turn = self.conversation.send(message);
        until("the call", || {
            turn.stdout().contains(r#""type":"assistant""#)
        });
        self.stage.random.pause();
        self.drop_the_link(|| {});
        results_in(&self.conversation.finish(turn))
    }

    fn wait_for_commands(&self) {
        until("only the speaker and the listener to run", || {
            let world = &self.stage.world;
            running_sessions(world).len() == 2 && world.processes("perch-keeper").len() == 2
        });
    }
}

fn far_servers(world: &World) -> Vec<Pid> {
    let mut processes = world.processes("perch");
    processes.retain(|process| {
        let arguments = std::fs::read(format!("/proc/{process}/cmdline"));
        arguments.is_ok_and(|arguments| arguments.ends_with(b"\0exec-server\0"))
    });
    processes
}
