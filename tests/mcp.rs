//! MCP in both directions, against the official SDK.

mod lifecycle;
mod sign_in;

use std::sync::Arc;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
};
use rmcp::service::RequestContext;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::{StreamableHttpService, TokioChildProcess};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};

use crate::support::*;
use crate::{has, world};

struct Fixture;

impl ServerHandler for Fixture {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let schema = json!({"type": "object"}).as_object().cloned().unwrap();
        Ok(ListToolsResult::with_all_items(
            ["echo.back", "hang"]
                .map(|name| Tool::new(name, "A fixture.", schema.clone()))
                .into(),
        ))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        if request.name == "hang" {
            std::future::pending::<()>().await;
        }
        Ok(CallToolResult::success(vec![ContentBlock::text(format!(
            "echoed {}",
            json!(request.arguments)
        ))])
        .into())
    }
}

/// Serves the fixture to a command that passes its streams on through two named pipes.
fn serve_on_stdio(world: &World) {
    world.shell("mkfifo ../requests ../answers");
    world.set("[mcp_servers.local]\ncommand = \"sh\"\nargs = [\"-c\", \"env > ../env; cat ../answers & exec cat > ../requests\"]\nenv = { GIVEN = \"yes\" }");
    let (requests, answers) = (world.path("../requests"), world.path("../answers"));
    std::thread::spawn(move || {
        let streams = (
            std::fs::File::open(requests).unwrap(),
            std::fs::File::create(answers).unwrap(),
        );
        block_on(async {
            Fixture
                .serve((
                    tokio::fs::File::from_std(streams.0),
                    tokio::fs::File::from_std(streams.1),
                ))
                .await
                .unwrap()
                .waiting()
                .await
        })
    });
}

#[test]
fn calls_to_a_stdio_server_are_approved() {
    let world = world!();
    serve_on_stdio(&world);
    let (tty, model) = (world.chat(), &world.model);
    for (key, result) in [
        ("n", "the person refused"),
        ("a", "echoed {\"word\":\"hi\"}"),
    ] {
        model.start_calls(&[("mcp__local__echo_back", json!({"word": "hi"}))]);
        has!(
            tty.answer(key),
            "Call the tool echo.back of the MCP server local?",
            "\"word\": \"hi\"",
            "outside the sandbox"
        );
        has!(model.result(), result);
    }
    has!(model.call("mcp__local__echo_back", json!({})), "echoed");
    has!(world.read("../env"), "GIVEN=yes"; not "MOCK_KEY");
}

#[test]
fn an_http_server_works_beside_a_dead_one_and_a_slow_one() {
    let (world, listener) = (
        World::unconfined(),
        std::net::TcpListener::bind("127.0.0.1:0").unwrap(),
    );
    world.set(&format!(
        "[mcp_servers.web]\nurl = \"http://{}/mcp\"\nallow = [\"*\"]\ntool_timeout_sec = 1",
        listener.local_addr().unwrap()
    ));
    world.set("[mcp_servers.dead]\ncommand = \"/no/such/server\"\n[mcp_servers.slow]\ncommand = \"sh\"\nargs = [\"-c\", \"exec cat 3>&1 >/dev/null\"]");
    listener.set_nonblocking(true).unwrap();
    std::thread::spawn(move || {
        block_on(async {
            let (listener, service) = (
                tokio::net::TcpListener::from_std(listener).unwrap(),
                StreamableHttpService::new(
                    || Ok(Fixture),
                    Arc::<LocalSessionManager>::default(),
                    Default::default(),
                ),
            );
            while let Ok((stream, _)) = listener.accept().await {
                let service = hyper_util::service::TowerToHyperService::new(service.clone());
                tokio::spawn(
                    hyper::server::conn::http1::Builder::new()
                        .serve_connection(hyper_util::rt::TokioIo::new(stream), service),
                );
            }
        })
    });
    let (turn, model) = (world.start(&["exec", "do the task"]), &world.model);
    has!(model.peek(|request| request.body["tools"].to_string()), "mcp__web__hang"; not "mcp__dead", "mcp__slow");
    has!(
        model.call("mcp__web__hang", json!({})),
        "did not answer in 1 seconds"
    );
    // A busy machine can make any call miss that second.
    let answer = eventually("an answer in time", || {
        Some(model.call("mcp__web__echo_back", json!({"n": 1})))
            .filter(|answer| !answer.contains("did not answer"))
    });
    has!(answer, "echoed {\"n\":1}");
    model.say("done");
    let ran = turn.finish();
    has!(
        ran.stderr,
        "dead did not start: can't run /no/such/server",
        "slow is slow to start"
    );
    until("the end of the slow server", || {
        ran.code == 0 && world.processes("cat").is_empty()
    });
}

#[test]
fn another_agent_borrows_terminals_that_the_person_can_attach_to() {
    let world = world!();
    block_on(async {
        let client = ()
            .serve(
                TokioChildProcess::new(tokio::process::Command::from(world.perch(&["mcp"])))
                    .unwrap(),
            )
            .await
            .unwrap();
        assert_eq!(
            client
                .list_all_tools()
                .await
                .unwrap()
                .iter()
                .map(|tool| &*tool.name)
                .collect::<Vec<_>>(),
            ["exec_command", "write_stdin"]
        );
        let call = async |name: &'static str, arguments: Value| {
            let result = client
                .call_tool(
                    CallToolRequestParams::new(name)
                        .with_arguments(arguments.as_object().cloned().unwrap()),
                )
                .await
                .unwrap();
            (
                result.content[0].as_text().unwrap().text.clone(),
                result.is_error == Some(true),
            )
        };
        has!(
            call("exec_command", json!({"cmd": "touch $OUTSIDE/f"}))
                .await
                .0,
            "Sandbox denied: write"
        );
        assert!(
            call(
                "exec_command",
                json!({"cmd": "true", "sandbox_permissions": "require_escalated"})
            )
            .await
            .1
        );
        let cat = session_id(
            &call("exec_command", json!({"cmd": "cat", "tty": true}))
                .await
                .0,
        );
        call(
            "write_stdin",
            json!({"session_id": cat, "chars": "from the agent\n"}),
        )
        .await;
        assert!(
            client
                .call_tool(CallToolRequestParams::new("read_file"))
                .await
                .is_err()
        );
        world.kill("perch-host");
        let mut answer = call("write_stdin", json!({"session_id": cat})).await;
        if answer.1 {
            answer = call("write_stdin", json!({"session_id": cat})).await;
        }
        has!(answer.0, "Waiting for input.");
        client.cancel().await.unwrap();
    });
    assert_eq!(world.states(), ["exited", "running"]);
    world.terminal(&["attach", "2"]).wait_for("from the agent");
}

#[test]
fn another_agents_patches_go_one_at_a_time() {
    let world = World::unconfined();
    world.write("f", "a\nb\nc\nd\n");
    block_on(async {
        let server = tokio::process::Command::from(world.perch(&["mcp"]));
        let client = ().serve(TokioChildProcess::new(server).unwrap()).await.unwrap();
        let calls = ["a", "b", "c", "d"].map(|line| {
            let patch = format!("*** Begin Patch\n*** Update File: f\n@@\n-{line}\n+{line}2");
            let cmd = format!("apply_patch <<'EOF'\n{patch}\n*** End Patch\nEOF");
            let arguments = json!({"cmd": cmd}).as_object().cloned().unwrap();
            client.call_tool(CallToolRequestParams::new("exec_command").with_arguments(arguments))
        });
        futures_util::future::join_all(calls).await;
    });
    assert_eq!(world.read("f"), "a2\nb2\nc2\nd2\n");
}
