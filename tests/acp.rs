//! `perch acp`, driven by the official SDK's client.

use std::sync::mpsc::{Receiver, channel};

use agent_client_protocol::v1::ConnectionTo;
use agent_client_protocol::v1::schema::*;
use agent_client_protocol::{
    AcpAgent, AcpAgentConfig, Agent, Client, JsonRpcRequest, on_receive_notification,
    on_receive_request,
};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::oneshot;

use crate::support::replies::Ending;
use crate::support::world::{KEY, Running, binary};
use crate::support::{PATIENCE, Value, World, block_on, json, session_id, until};
use crate::{has, world};

struct Editor {
    agent: ConnectionTo<Agent>,
    heard: Receiver<Heard>,
    runtime: tokio::runtime::Handle,
    _open: oneshot::Sender<()>,
}

/// An update, or a request with the way to answer it.
struct Heard {
    kind: String,
    json: Value,
    answer: Box<dyn FnOnce(Value) + Send>,
}

fn typed<T: DeserializeOwned>(json: Value) -> T {
    serde_json::from_value(json).unwrap()
}

impl Editor {
    fn start(world: &World) -> Self {
        let variables = world
            .env
            .borrow()
            .iter()
            .map(|(name, value)| format!("{name}={value}"))
            .collect::<Vec<_>>();
        let agent = AcpAgent::new(
            AcpAgentConfig::new("env")
                .arg("-i")
                .args(variables)
                .args([binary().to_str().unwrap(), "acp"]),
        );
        let ((sender, heard), (connected, connection), (_open, closed)) =
            (channel(), channel(), oneshot::channel::<()>());
        let updates = sender.clone();
        let client = Client.v1().on_receive_notification(
            async move |notification: SessionNotification, _| {
                let json = json!(notification.update);
                let _ = updates.send(Heard {
                    kind: json["sessionUpdate"].as_str().unwrap().to_owned(),
                    json,
                    answer: Box::new(drop),
                });
                Ok(())
            },
            on_receive_notification!(),
        );
        macro_rules! passing_on {
            ($client:ident: $($request:ty),*) => {$(
                let sender_copy = sender.clone();
                let $client = $client.on_receive_request(
                    async move |request: $request, responder, _| {
                        let _ = sender_copy.send(Heard { kind: stringify!($request).to_owned(), json: json!(request), answer: Box::new(move |json| _ = responder.respond(typed(json))) });
                        Ok(())
                    },
                    on_receive_request!(),
                );
            )*};
        }
        passing_on!(client: RequestPermissionRequest, CreateTerminalRequest, TerminalOutputRequest, WaitForTerminalExitRequest, KillTerminalRequest, ReleaseTerminalRequest);
        std::thread::spawn(move || {
            block_on(
                client.connect_with(agent, async |agent: ConnectionTo<Agent>| {
                    connected
                        .send((agent, tokio::runtime::Handle::current()))
                        .unwrap();
                    let _ = closed.await;
                    Ok(())
                }),
            )
        });
        let (agent, runtime) = connection.recv_timeout(PATIENCE).unwrap();
        let editor = Self {
            agent,
            heard,
            runtime,
            _open,
        };
        let greeting = editor
            .ask::<InitializeRequest>(
                json!({"protocolVersion": 1, "clientCapabilities": {"terminal": true}}),
            )
            .recv_timeout(PATIENCE)
            .unwrap();
        assert_eq!(greeting["agentCapabilities"]["loadSession"], true);
        editor
    }

    fn ask<T: JsonRpcRequest<Response: Serialize> + DeserializeOwned>(
        &self,
        json: Value,
    ) -> Receiver<Value> {
        let ((sender, answer), sent) = (channel(), self.agent.send_request(typed::<T>(json)));
        self.runtime.spawn(async move {
            sender.send(sent.block_task().await.map_or_else(
                |error| json!({"error": error.message}),
                |response| json!(response),
            ))
        });
        answer
    }

    fn new_session(&self, world: &World) -> Value {
        self.ask::<NewSessionRequest>(json!({"cwd": world.path(""), "mcpServers": [{"name": "own", "command": "/bin/true", "args": [], "env": [{"name": "TOKEN", "value": "dummy-token"}]}]}))
            .recv_timeout(PATIENCE)
            .unwrap()["sessionId"]
            .take()
    }

    fn prompt(&self, session: &Value, text: &str) -> Receiver<Value> {
        self.ask::<PromptRequest>(
            json!({"sessionId": session, "prompt": [{"type": "text", "text": text}]}),
        )
    }

    /// Passes over what comes before it.
    #[track_caller]
    fn hear(&self, kind: &str, part: &str) -> Heard {
        std::iter::from_fn(|| self.heard.recv_timeout(PATIENCE).ok())
            .find(|heard| heard.kind == kind && heard.json.to_string().contains(part))
            .unwrap_or_else(|| panic!("no {kind} with {part}"))
    }

    fn choose(&self, part: &str, option: &str) -> Value {
        let asked = self.hear("RequestPermissionRequest", part);
        (asked.answer)(json!({"outcome": {"outcome": "selected", "optionId": option}}));
        asked.json
    }
}

#[test]
fn an_editor_streams_approves_cancels_and_loads_a_conversation() {
    let world = world!();
    world.write("f", "old\n");
    let (editor, model) = (Editor::start(&world), &world.model);
    let session = editor.new_session(&world);
    let turn = editor.prompt(&session, "do the task");
    model.call(
        "edit_file",
        json!({"path": "f", "old_string": "old", "new_string": "new"}),
    );
    assert_eq!(editor.hear("tool_call", "edit_file").json["kind"], "edit");
    assert_eq!(
        editor.hear("tool_call_update", "completed").json["content"],
        json!([{"type": "diff", "path": world.path("f"), "oldText": "old\n", "newText": "new\n"}])
    );
    model.start_exec("echo once >> log; touch $OUTSIDE/f");
    has!(
        editor.choose("Let touch write", "y").to_string(),
        "echo once >> log",
        "allow_always",
        "reject_once"
    );
    has!(model.result(), "the same process carried on");
    model.say("Streamed answer");
    assert_eq!(
        [(); 2].map(|()| editor.hear("agent_message_chunk", "").json["content"]["text"].take())[1],
        "Streame"
    );
    assert_eq!(
        turn.recv_timeout(PATIENCE).unwrap()["stopReason"],
        "end_turn"
    );

    let turn = editor.prompt(&session, "wait");
    model.start_exec("echo up; sleep 300");
    editor.hear("tool_call_update", "up\\n");
    editor
        .agent
        .send_notification(typed::<CancelNotification>(json!({"sessionId": session})))
        .unwrap();
    assert_eq!(
        turn.recv_timeout(PATIENCE).unwrap()["stopReason"],
        "cancelled"
    );
    drop(editor);

    let editor = Editor::start(&world);
    let loaded = editor
        .ask::<LoadSessionRequest>(
            json!({"sessionId": session, "cwd": world.path(""), "mcpServers": []}),
        )
        .recv_timeout(PATIENCE)
        .unwrap();
    assert!(
        loaded["error"].is_null() && world.states() == ["exited", "running"],
        "{loaded}"
    );
    has!(world.all_state(); not "dummy-token");
    editor.hear("user_message_chunk", "do the task");
    editor.hear("agent_message_chunk", "Streamed answer");
    let turn = editor.prompt(&session, "fail");
    model
        .request()
        .refuse(400, "", &json!({"error": "No such model"}));
    has!(
        turn.recv_timeout(PATIENCE).unwrap().to_string(),
        "No such model"
    );
}

#[test]
fn the_editor_back_end_asks_and_runs_commands_in_the_editors_terminal() {
    let world = World::unconfined();
    world.set("backend = \"editor\"\nsandbox_mode = \"workspace-write\"");
    let (editor, model) = (Editor::start(&world), &world.model);
    let _turn = editor.prompt(&editor.new_session(&world), "do the task");
    has!(model.peek(|request| request.body["tools"].to_string()); not "sandbox_permissions");
    // Runs what perch asks for, and answers as an editor would until the terminal is released.
    let serve_terminal = |when_running: &dyn Fn()| {
        editor.choose("with no sandbox", "y");
        let create = editor.hear("CreateTerminalRequest", "");
        let request: CreateTerminalRequest = typed(create.json);
        let mut running = Running::start(
            world.command(&request.command).args(&request.args).envs(
                request
                    .env
                    .iter()
                    .map(|variable| (&variable.name, &variable.value)),
            ),
        );
        (create.answer)(json!({"terminalId": "t1"}));
        let (mut waiter, mut kinds) = (None, Vec::new());
        while kinds
            .last()
            .is_none_or(|kind| kind != "ReleaseTerminalRequest")
        {
            let heard = editor.heard.recv_timeout(PATIENCE).unwrap();
            kinds.push(
                if heard.json.to_string().contains("\"type\":\"terminal\"") {
                    "shown".to_owned()
                } else {
                    heard.kind.clone()
                },
            );
            match heard.kind.as_str() {
                "WaitForTerminalExitRequest" => waiter = Some(heard.answer),
                "TerminalOutputRequest" => {
                    (heard.answer)(json!({"output": running.stdout(), "truncated": false}));
                    match running.child.try_wait().unwrap() {
                        Some(status) => {
                            if let Some(answer) = waiter.take() {
                                answer(json!({"exitCode": status.code()}));
                            }
                        }
                        None => when_running(),
                    }
                }
                _ => (heard.answer)(json!({})),
            }
        }
        kinds
    };
    model.start_exec("echo \"[$MOCK_KEY]\" > seen; echo one; sleep 0.3; echo two; exit 3");
    assert!(serve_terminal(&|| ()).contains(&"shown".to_owned()));
    has!(model.result(), "exited with code 3\nOutput:\none\ntwo\n");
    has!(world.read("seen"), "[]"; not KEY);

    model.start_calls(&[(
        "exec_command",
        json!({"cmd": "touch up; exec sleep 300", "yield_time_ms": 0}),
    )]);
    assert!(
        serve_terminal(&|| _ = world.run(&["kill", &session_id(&model.result()).to_string()]))
            .contains(&"KillTerminalRequest".to_owned())
    );
    until("its end", || world.states() == ["exited", "killed"]);
    has!(model.open_tty("cat"), "takes no input");
}

#[test]
fn a_refusal_reaches_the_editor_as_one() {
    let world = World::unconfined();
    let editor = Editor::start(&world);
    let turn = editor.prompt(&editor.new_session(&world), "do the task");
    world
        .model
        .request()
        .reply_and_end("", &[], Ending::Refused);
    assert_eq!(
        turn.recv_timeout(PATIENCE).unwrap()["stopReason"],
        "refusal"
    );
    editor.hear("agent_message_chunk", "The model refused");
}

#[test]
fn an_editor_gets_options_commands_usage_and_questions() {
    let world = world!();
    world.write(".claude/commands/ship.md", "Ship to $1.");
    let (editor, model) = (Editor::start(&world), &world.model);
    let session = editor.new_session(&world);
    has!(
        editor
            .hear("available_commands_update", "ship")
            .json
            .to_string(),
        "\"review\"",
        "\"compact\""
    );

    let choose = |option: &str, value: &str| {
        let request = json!({"sessionId": session, "configId": option, "value": value});
        let answer = editor.ask::<SetSessionConfigOptionRequest>(request);
        answer.recv_timeout(PATIENCE).unwrap().to_string()
    };
    has!(
        choose("model", "listed-second"),
        r#""currentValue":"listed-second""#
    );
    has!(choose("effort", "high"), r#""currentValue":"high""#);
    has!(choose("mode", "reckless"), "the modes are");
    has!(choose("mode", "plan"), r#""currentValue":"plan""#);

    let turn = editor.prompt(&session, "/ship mars");
    model.peek(|request| {
        let sent = json!([
            request.last_message(),
            request.body["model"],
            request.body["reasoning_effort"]
        ]);
        assert_eq!(sent, json!(["Ship to mars.", "listed-second", "high"]));
    });
    model.start_calls(&[(
        "ask_user",
        json!({"question": "When?", "choices": ["Now", "Later"]}),
    )]);
    editor.hear("usage_update", "\"size\"");
    editor.choose("When?", "2");
    has!(model.result(), "Later");
    model.start_calls(&[("propose_plan", json!({"plan": "Build a rocket."}))]);
    editor.choose("Build a rocket.", "y");
    editor.hear("current_mode_update", "default");
    model.say("done");
    assert_eq!(
        turn.recv_timeout(PATIENCE).unwrap()["stopReason"],
        "end_turn"
    );

    let status = editor
        .prompt(&session, "/status")
        .recv_timeout(PATIENCE)
        .unwrap();
    assert_eq!(status["stopReason"], "end_turn");
    editor.hear("agent_message_chunk", "effort high");
}

#[test]
fn an_editor_signs_in_lists_closes_and_resumes() {
    let world = World::unconfined();
    let settings = world.read("../perch/config.toml");
    world.write("../perch/config.toml", "");
    let (editor, model) = (Editor::start(&world), &world.model);
    let answer = |asked: Receiver<Value>| asked.recv_timeout(PATIENCE).unwrap();
    let sign_in = || answer(editor.ask::<AuthenticateRequest>(json!({"methodId": "settings"})));
    has!(sign_in().to_string(), "no model is set up");
    assert!(editor.new_session(&world).is_null());
    world.write("../perch/config.toml", settings);
    assert!(sign_in()["error"].is_null());

    let session = editor.new_session(&world);
    let turn = editor.prompt(&session, "the first words");
    let _unanswered = model.request();
    answer(editor.ask::<CloseSessionRequest>(json!({"sessionId": session})));
    assert_eq!(answer(turn)["stopReason"], "cancelled");
    has!(
        answer(editor.prompt(&session, "more")).to_string(),
        "is not open"
    );
    until("the host's exit", || {
        world.processes("perch-host").is_empty()
    });

    let list = |folder: &str| {
        answer(editor.ask::<ListSessionsRequest>(json!({"cwd": world.path(folder)})))
    };
    assert_eq!(list("")["sessions"][0]["title"], "the first words");
    assert_eq!(list("../outside")["sessions"], json!([]));

    let resumed = answer(
        editor.ask::<ResumeSessionRequest>(json!({"sessionId": session, "cwd": world.path("")})),
    );
    assert_eq!(resumed["modes"]["currentModeId"], "default");
    assert!(
        editor
            .heard
            .try_iter()
            .all(|heard| heard.kind != "user_message_chunk")
    );
    let _turn = editor.prompt(&session, "more");
    has!(model.request().text(), "the first words");
}
