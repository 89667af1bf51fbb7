//! `fetch_url`, and the search of the model's server.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use crate::support::*;
use crate::{has, world};

/// Answers each path with a status and headers, and a body. Gives its port.
pub fn site(pages: Vec<(&'static str, String, Vec<u8>)>) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head: String = lines.take_while(|line| !line.is_empty()).collect();
            let page = pages
                .iter()
                .find(|(path, ..)| head.starts_with(&format!("GET {path} ")));
            let (status, body) = page.map_or(("404 Not Found", &[][..]), |page| (&page.1, &page.2));
            let _ = write!(stream, "HTTP/1.1 {status}\r\nconnection: close\r\n\r\n");
            let _ = stream.write_all(body);
        }
    });
    port
}

pub fn ok(kind: &str) -> String {
    format!("200 OK\r\ncontent-type: {kind}")
}

#[test]
fn a_page_comes_as_text_in_pages_and_what_is_no_page_is_named() {
    let html = b"<nav>MENU</nav><script>CODE</script><h1>Caf\xe9</h1><p>See <a href=next>this</a>.";
    let long: String = (0..4000).map(|line| format!("line {line}\n")).collect();
    let port = site(vec![
        ("/a/page", ok("text/html; charset=ISO-8859-1"), html.into()),
        ("/long", ok("text/plain"), long.into()),
        (
            "/deep",
            ok("text/html"),
            ("<blockquote>".repeat(500) + "x").into(),
        ),
        ("/deeper", ok("text/html"), "<span>".repeat(10_000).into()),
        ("/picture", ok("image/png"), vec![0]),
        ("/huge", ok("text/plain"), vec![b'x'; 6 << 20]),
        ("/loop", "302 Found\r\nlocation: /loop".into(), vec![]),
        (
            "/file",
            "302 Found\r\nlocation: file:///etc/passwd".into(),
            vec![],
        ),
    ]);
    let world = World::unconfined();
    let (_turn, model) = (world.turn(), &world.model);
    let url = |path: &str| format!("http://127.0.0.1:{port}{path}");
    let fetch =
        |path: &str, page: u32| model.call("fetch_url", json!({"url": url(path), "page": page}));

    assert_eq!(
        fetch("/a/page", 0),
        format!(
            "{}:\n# Café\n\nSee [this]({}).",
            url("/a/page"),
            url("/a/next")
        )
    );
    has!(fetch("/long", 1), "page 1 of ", ":\nline 0\n"; not "line 3999");
    has!(fetch("/long", 2), "page 2 of ", ":\nline "; not "line 0\n");
    has!(fetch("/long", 99), "it has only");
    has!(fetch("/deep", 1), "> > x");
    for (path, error) in [
        ("/deeper", "nested more than 512 deep"),
        ("/picture", "it is image/png, not text"),
        ("/huge", "limit of 5 MiB"),
        ("/loop", "redirects more than"),
        ("/file", "neither http nor https"),
        ("/gone", "404 Not Found"),
    ] {
        has!(fetch(path, 1), error);
    }
}

#[test]
fn each_host_on_the_way_needs_what_a_command_would() {
    let far = site(vec![("/", ok("text/plain"), "THE-PAGE".into())]);
    let near = site(vec![(
        "/",
        format!("302 Found\r\nlocation: http://127.0.0.1:{far}/"),
        vec![],
    )]);
    for confinement in Confinement::among([Confinement::Namespaces, Confinement::Landlock]) {
        let world = world!(confinement);
        world.set(&format!("sandbox.allow_hosts = ['localhost:{near}']"));
        let (tty, model) = (world.chat(), &world.model);
        for (key, result) in [("n", "Sandbox denied: connect"), ("y", "THE-PAGE")] {
            model.start_calls(&[(
                "fetch_url",
                json!({"url": format!("http://127.0.0.1:{near}/")}),
            )]);
            has!(
                tty.answer(key),
                format!("Let the agent connect to localhost:{far}?")
            );
            has!(model.result(), result);
        }
    }
}

#[test]
fn the_servers_own_search_is_shown_sent_back_and_dropped_if_refused() {
    let world = World::with_server(Server::Anthropic);
    let (turn, model) = (world.start(&["exec", "what is new?"]), &world.model);
    let mut request = model.request();
    has!(request.tools(), " web_search ");
    let start = |index: u32, block: Value| json!({"type": "content_block_start", "index": index, "content_block": block});
    let search =
        |id: &str| json!({"type": "server_tool_use", "id": id, "name": "web_search", "input": {}});
    let query = json!({"type": "input_json_delta", "partial_json": "{\"query\": \"perch news\"}"});
    request.begin(&[
        start(0, search("srvtoolu_1")),
        json!({"type": "content_block_delta", "index": 0, "delta": query}),
        start(
            1,
            json!({"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": []}),
        ),
        start(2, json!({"type": "text", "text": "So far."})),
        start(3, search("srvtoolu_2")),
        json!({"type": "message_delta", "delta": {"stop_reason": "pause_turn"}}),
        json!({"type": "message_stop"}),
    ]);
    drop(request);

    let request = model.request();
    has!(request.text(), r#""input":{"query":"perch news"}"#, "web_search_tool_result"; not "srvtoolu_2");
    let error = json!({"type": "invalid_request_error", "message": "Web search is not enabled for this organization"});
    request.refuse(400, "", &json!({"type": "error", "error": error}));
    has!(model.peek(|request| request.tools()); not "web_search");
    model.say("Nothing.");
    has!(
        turn.finish().stderr,
        "Searched the web: perch news",
        "Requests go without `web_search`"
    );

    for (server, settings, has_search) in [
        (Server::OpenAi, "", true),
        (Server::OpenAi, "web_search = false", false),
        (Server::DeepSeek, "", false),
    ] {
        let world = World::with_server(server);
        world.set(settings);
        let _turn = world.turn();
        assert_eq!(
            world.model.request().tools().contains(" web_search "),
            has_search
        );
    }
}
