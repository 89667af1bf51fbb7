//! A model that plays itself, since after a fault nobody can tell which request comes next.

use std::sync::mpsc::{Receiver, Sender, TryRecvError, channel};
use std::thread::JoinHandle;
use std::time::Duration;

use crate::support::model::{Item, Request};
use crate::support::*;

const ORDER: &str = "Make this call: ";

/// Which request of a turn.
#[derive(Clone, Copy, PartialEq)]
pub enum Step {
    BeforeTheCall,
    AfterTheCall,
}

type Interceptor = (Step, Sender<Request>);

pub struct Player {
    interceptors: Option<Sender<Interceptor>>,
    thread: Option<JoinHandle<()>>,
}

/// A message that the model answers with this call.
pub fn order(tool: &str, arguments: Value) -> String {
    format!("{ORDER}{}", json!([tool, arguments]))
}

/// The same for a command, which is waited for to its end.
pub fn order_command(command: &str) -> String {
    let arguments = json!({"cmd": command, "yield_time_ms": 200_000, "max_output_tokens": 100});
    order("exec_command", arguments)
}

impl Player {
    pub fn start(model: Model) -> Self {
        let (interceptors, waiting) = channel();
        Self {
            interceptors: Some(interceptors),
            thread: Some(std::thread::spawn(move || play(&model, &waiting))),
        }
    }

    /// The next such request is left to the test.
    pub fn intercept(&self, step: Step) -> Receiver<Request> {
        let (sender, receiver) = channel();
        let interceptors = self.interceptors.as_ref().unwrap();
        interceptors.send((step, sender)).unwrap();
        receiver
    }
}

impl Drop for Player {
    fn drop(&mut self) {
        self.interceptors = None;
        let has_played_on = self.thread.take().unwrap().join().is_ok();
        assert!(
            has_played_on || std::thread::panicking(),
            "the model got a request that a real server would reject"
        );
    }
}

fn play(model: &Model, waiting: &Receiver<Interceptor>) {
    let mut interceptor = None;
    for number in 1.. {
        let request = model.request_within(Duration::from_millis(20));
        match waiting.try_recv() {
            Ok(new) => interceptor = Some(new),
            Err(TryRecvError::Empty) => {}
            Err(TryRecvError::Disconnected) => return,
        }
        let Some(request) = request else { continue };

        let call = ordered_call(&request).or_else(|| super::chat::call_for(&request, number));
        let step = match (&call, request.items.last()) {
            (Some(_), _) => Some(Step::BeforeTheCall),
            (None, Some(Item::Result(..))) => Some(Step::AfterTheCall),
            (None, _) => None,
        };
        if let Some((_, test)) = interceptor.take_if(|(wanted, _)| Some(*wanted) == step) {
            let _ = test.send(request);
        } else if let Some((tool, arguments)) = call {
            request.reply("", &[(format!("c{number}"), &tool, arguments.to_string())]);
        } else {
            request.reply("ok", &[]);
        }
    }
}

/// The latest order that has had no reply. perch's own notes may stand around it.
pub fn ordered_call(request: &Request) -> Option<(String, Value)> {
    let unanswered = request.items.iter().rev().map_while(|item| match item {
        Item::User(text) => Some(text),
        _ => None,
    });
    let mut lines = unanswered.flat_map(|text| text.lines().rev());
    let call = lines.find_map(|line| line.strip_prefix(ORDER))?;
    Some(serde_json::from_str(call).unwrap())
}
