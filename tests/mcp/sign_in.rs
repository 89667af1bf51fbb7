//! OAuth, against a server that is its own authorization server.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use url::{Url, form_urlencoded};

use crate::has;
use crate::support::model::respond;
use crate::support::*;

struct Issuer {
    base: String,
    challenge: Mutex<String>,
    /// Only the token with this number is valid.
    generation: AtomicU32,
}

impl Issuer {
    fn start() -> Arc<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let issuer = Arc::new(Self {
            base: format!("http://{}", listener.local_addr().unwrap()),
            challenge: Mutex::default(),
            generation: AtomicU32::new(1),
        });
        let serving = Arc::clone(&issuer);
        std::thread::spawn(move || {
            listener
                .incoming()
                .flatten()
                .for_each(|stream| serving.serve(&stream))
        });
        issuer
    }

    fn serve(&self, stream: &TcpStream) {
        let mut reader = BufReader::new(stream);
        let lines = reader.by_ref().lines().map_while(Result::ok);
        let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
        let header = |name: &str| head.iter().find_map(|line| line.strip_prefix(name));
        let mut body =
            vec![0; header("content-length: ").map_or(0, |length| length.parse().unwrap())];
        reader.read_exact(&mut body).unwrap();
        let sent: Value = serde_json::from_slice(&body).unwrap_or_default();

        let base = &self.base;
        let token = format!("dummy-access-{}", self.generation.load(Ordering::SeqCst));
        let answer = match head
            .first()
            .and_then(|line| line.split(' ').nth(1))
            .unwrap_or_default()
        {
            "/mcp" if header("authorization: Bearer ") != Some(&token) => {
                let challenge =
                    format!("www-authenticate: Bearer resource_metadata=\"{base}/about\"\r\n");
                return respond(stream, 401, &challenge, &json!({}));
            }
            "/mcp" => json!({"jsonrpc": "2.0", "id": sent["id"], "result": {
                "resultType": "complete", "ttlMs": 0, "cacheScope": "private",
                "supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}},
            }}),
            "/about" => json!({"resource": format!("{base}/mcp"), "authorization_servers": [base]}),
            "/.well-known/oauth-authorization-server" => json!({
                "issuer": base,
                "authorization_endpoint": format!("{base}/authorize"),
                "token_endpoint": format!("{base}/token"),
                "registration_endpoint": format!("{base}/register"),
                "response_types_supported": ["code"],
                "code_challenge_methods_supported": ["S256"],
            }),
            "/register" => {
                json!({"client_id": "registered", "redirect_uris": sent["redirect_uris"]})
            }
            "/token" if self.grants(&form_urlencoded::parse(&body).into_owned().collect()) => {
                json!({"access_token": token, "token_type": "Bearer", "refresh_token": "dummy-refresh"})
            }
            _ => return respond(stream, 404, "", &json!({"error": "invalid_grant"})),
        };
        let listing = json!({"jsonrpc": "2.0", "id": sent["id"], "result": {
            "resultType": "complete", "ttlMs": 0, "cacheScope": "private",
            "tools": [{"name": "private", "inputSchema": {"type": "object"}}],
        }});
        respond(
            stream,
            200,
            "",
            if sent["method"] == "tools/list" {
                &listing
            } else {
                &answer
            },
        );
    }

    fn grants(&self, form: &HashMap<String, String>) -> bool {
        let Some(verifier) = form.get("code_verifier") else {
            return form["refresh_token"] == "dummy-refresh";
        };
        let digest = ring::digest::digest(&ring::digest::SHA256, verifier.as_bytes());
        form["code"] == "the-code"
            && URL_SAFE_NO_PAD.encode(digest) == *self.challenge.lock().unwrap()
    }

    /// Plays the browser, once the address has been printed. Gives the page that it ends on.
    fn visit(&self, printed: &str, state: Option<&str>) -> String {
        let address = printed
            .split_whitespace()
            .find(|word| word.contains("/authorize?"))
            .unwrap();
        let query: HashMap<_, _> = Url::parse(address)
            .unwrap()
            .query_pairs()
            .into_owned()
            .collect();
        assert_eq!(query["resource"], format!("{}/mcp", self.base));
        self.challenge
            .lock()
            .unwrap()
            .clone_from(&query["code_challenge"]);

        let back = Url::parse(&query["redirect_uri"]).unwrap();
        let mut stream = TcpStream::connect(("127.0.0.1", back.port().unwrap())).unwrap();
        let state = state.unwrap_or(&query["state"]);
        write!(
            stream,
            "GET {}?code=the-code&state={state} HTTP/1.1\r\n\r\n",
            back.path()
        )
        .unwrap();
        std::io::read_to_string(stream).unwrap()
    }
}

#[test]
fn a_sign_in_is_asked_for_kept_renewed_and_forgotten() {
    let (world, issuer) = (World::unconfined(), Issuer::start());
    world
        .run(&[
            "mcp",
            "add",
            "--transport",
            "http",
            "web",
            &format!("{}/mcp", issuer.base),
        ])
        .passed();
    let list = || world.run(&["mcp", "list"]).passed();
    has!(list(), "web: needs a sign-in");

    for login in [&["mcp", "login", "web"][..], &["exec", "/mcp login web"]] {
        let login = world.start(login);
        until("the address", || login.stdout().contains("another machine"));
        has!(issuer.visit(&login.stdout(), Some("forged")), "404");
        has!(
            issuer.visit(&login.stdout(), None),
            "You can close this page"
        );
        has!(login.finish().passed(); not "dummy-");
        has!(list(), "web: connected", "1 tool: private");

        issuer.generation.fetch_add(1, Ordering::SeqCst);
        has!(list(), "web: connected");
        world.run(&["mcp", "logout", "web"]).passed();
        has!(list(), "web: needs a sign-in");
    }
    has!(world.all_state(); not "dummy-access", "dummy-refresh");
    world.run(&["mcp", "remove", "web"]).passed();
    has!(list(), "There is no MCP server");
}
