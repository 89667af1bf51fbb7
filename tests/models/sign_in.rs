//! Signing in with a ChatGPT plan. The test plays the browser and the sign-in server, by
//! https://developers.openai.com/siwc/token-sharing-open-source/sign-in.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

use crate::support::model::respond;
use crate::support::*;
use crate::{has, needs};

const CLIENT: &str = "oaiapp_dummy";
const PLAN: &str = "openid chatgpt.tokens.use.direct";

type Fields = HashMap<String, String>;

struct Issuer {
    world: World,
    listener: TcpListener,
}

fn fields(query: &str) -> Fields {
    url::form_urlencoded::parse(query.as_bytes())
        .into_owned()
        .collect()
}

impl Issuer {
    fn start() -> Self {
        let issuer = Self {
            world: World::with_server(Server::ChatGpt),
            listener: TcpListener::bind("127.0.0.1:0").unwrap(),
        };
        issuer.listener.set_nonblocking(true).unwrap();
        issuer.world.set(&format!(
            "providers.chatgpt.auth_url = \"{}\"",
            issuer.url()
        ));
        issuer
            .world
            .shell("rm $PERCH_HOME/state/keys/chatgpt.json; openssl genrsa -out ../key.pem 2048");
        issuer
    }

    fn url(&self) -> String {
        format!("http://{}", self.listener.local_addr().unwrap())
    }

    /// Answers the next request, which must be for `path`, and gives its form.
    #[track_caller]
    fn serve(&self, path: &str, status: u16, answer: Value) -> Fields {
        let (stream, _) = eventually(path, || self.listener.accept().ok());
        stream.set_nonblocking(false).unwrap();
        let mut reader = BufReader::new(&stream);
        let head: Vec<String> = reader
            .by_ref()
            .lines()
            .map_while(Result::ok)
            .take_while(|line| !line.is_empty())
            .collect();
        has!(head[0], path);
        let length = head
            .iter()
            .find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        let form = std::io::read_to_string(reader.take(length.unwrap_or(0))).unwrap();
        respond(&stream, status, "", &answer);
        fields(&form)
    }

    /// Where the browser is sent back to.
    fn callback(&self, asked: &Fields) -> String {
        format!(
            "{}?code=the-code&client_id={CLIENT}&state={}",
            asked["redirect_uri"], asked["state"]
        )
    }

    /// Serves the exchange of the code, with the ID token's claims as `alter` leaves them.
    fn grant(&self, asked: &Fields, scope: &str, alter: impl FnOnce(&mut Value)) {
        let mut claims = json!({"iss": self.url(), "aud": [CLIENT], "sub": "s", "email": "me@example.invalid", "nonce": asked["nonce"], "exp": u32::MAX});
        let encode = |claims: &Value| {
            [&json!({"alg": "RS256", "kid": "k"}), claims]
                .map(|part| URL_SAFE_NO_PAD.encode(part.to_string()))
                .join(".")
        };
        alter(&mut claims);
        self.world.write("../signed", encode(&claims));
        self.world
            .shell("openssl dgst -sha256 -sign ../key.pem -out ../signature ../signed");
        // The one claim that is changed after the signing.
        claims.as_object_mut().unwrap().shift_remove("forged");
        let token = format!(
            "{}.{}",
            encode(&claims),
            URL_SAFE_NO_PAD.encode(std::fs::read(self.world.path("../signature")).unwrap())
        );
        let granted = json!({"access_token": "dummy-access-1", "refresh_token": "dummy-refresh-1", "id_token": token, "expires_in": 3600, "scope": scope});
        let form = self.serve("/api/accounts/oauth/token", 200, granted);
        let challenge = URL_SAFE_NO_PAD.encode(ring::digest::digest(
            &ring::digest::SHA256,
            form["code_verifier"].as_bytes(),
        ));
        assert_eq!(
            [
                &form["client_id"],
                &form["code"],
                &form["redirect_uri"],
                &challenge
            ],
            [
                CLIENT,
                "the-code",
                &asked["redirect_uri"],
                &asked["code_challenge"]
            ]
        );
        let modulus = self
            .world
            .shell("openssl rsa -in ../key.pem -noout -modulus");
        let digits = modulus.trim().trim_start_matches("Modulus=");
        let modulus: Vec<u8> = (0..digits.len())
            .step_by(2)
            .map(|at| u8::from_str_radix(&digits[at..at + 2], 16).unwrap())
            .collect();
        self.serve(
            "/.well-known/jwks.json",
            200,
            json!({"keys": [{"kid": "k", "n": URL_SAFE_NO_PAD.encode(modulus), "e": "AQAB"}]}),
        );
    }

    /// Also gives what `perch login` asked for.
    fn sign_in(&self, scope: &str, alter: impl FnOnce(&mut Value)) -> (world::Ran, Fields) {
        let login = self.world.start(&["login"]);
        let asked = eventually("the address", || asked_in(&login.stdout()));
        has!(
            visit(&format!("{}?code=x&state=another", asked["redirect_uri"])),
            "404"
        );
        has!(visit(&self.callback(&asked)), "200");
        self.grant(&asked, scope, alter);
        (login.finish(), asked)
    }
}

fn asked_in(output: &str) -> Option<Fields> {
    Some(fields(
        output
            .split_once("/api/accounts/authorize?")?
            .1
            .split_once('\n')?
            .0
            .trim(),
    ))
}

fn visit(address: &str) -> String {
    let url = url::Url::parse(address).unwrap();
    let mut stream = TcpStream::connect(("127.0.0.1", url.port().unwrap())).unwrap();
    write!(
        stream,
        "GET {}?{} HTTP/1.1\r\n\r\n",
        url.path(),
        url.query().unwrap()
    )
    .unwrap();
    std::io::read_to_string(stream).unwrap()
}

#[test]
fn a_plan_is_signed_in_to_renewed_and_signed_out_of() {
    needs!("openssl");
    let issuer = Issuer::start();
    let world = &issuer.world;
    has!(world.run(&["exec", "hello"]).stderr, "run `perch login`");
    let (ran, first) = issuer.sign_in(PLAN, |_| {});
    has!(ran.passed(), "Signed in as me@example.invalid"; not "dummy-access");
    assert_eq!(
        [&first["client_id"], &first["agent_name_hint"]],
        ["dynamic_agent_client", "perch"]
    );
    assert!(
        first["ext_agent_host_id"].starts_with("urn:uuid:")
            && first["scope"].contains("chatgpt.tokens.use.direct")
    );
    assert_eq!(
        world.shell("stat -c %a $PERCH_HOME/state/keys/chatgpt.json"),
        "600\n"
    );

    let turn = world.start(&["exec", "hello"]);
    has!(
        world.model.peek(|request| request.head.clone()),
        "Bearer dummy-access-1"
    );
    world
        .model
        .request()
        .refuse(401, "", &json!({"detail": "Expired"}));
    let form = issuer.serve(
        "/oauth/token",
        200,
        json!({"access_token": "dummy-access-2", "refresh_token": "dummy-refresh-2"}),
    );
    assert_eq!(
        [
            &form["grant_type"],
            &form["refresh_token"],
            &form["client_id"]
        ],
        ["refresh_token", "dummy-refresh-1", CLIENT]
    );
    has!(
        world.model.peek(|request| request.head.clone()),
        "Bearer dummy-access-2"
    );
    world.model.request().refuse(
        429,
        "",
        &json!({"error": {"code": "subscription_sharing_usage_limit_exceeded", "message": "Limit"}}),
    );
    has!(turn.finish().stderr, "manage usage at"; not "Trying again");

    let logout = world.start(&["logout"]);
    assert_eq!(
        issuer.serve("/oauth/revoke", 200, Value::Null)["token"],
        "dummy-refresh-2"
    );
    logout.finish().passed();
    has!(world.all_state(); not "dummy-refresh", "dummy-access");
    let (_, second) = issuer.sign_in(PLAN, |_| {});
    assert_eq!(
        (second["client_id"].as_str(), second.get("agent_name_hint")),
        (CLIENT, None)
    );
    assert_eq!(second["ext_agent_host_id"], first["ext_agent_host_id"]);

    let turn = world.start(&["exec", "hello"]);
    world
        .model
        .request()
        .refuse(401, "", &json!({"detail": "Revoked"}));
    issuer.serve("/oauth/token", 400, json!({"error": "invalid_grant"}));
    has!(turn.finish().stderr, "has ended", "run `perch login`");
}

#[test]
fn a_token_that_is_not_right_signs_nobody_in() {
    needs!("openssl");
    let issuer = Issuer::start();
    let table = [
        ("forged", "signature is wrong"),
        ("iss", "another server"),
        ("aud", "another client"),
        ("nonce", "another sign-in"),
        ("exp", "expired"),
    ];
    for (claim, reason) in table {
        let (ran, _) = issuer.sign_in(PLAN, |claims| claims[claim] = json!(1));
        assert!(
            ran.code == 1 && ran.stderr.contains(reason),
            "{}",
            ran.stderr
        );
    }
    has!(
        issuer.sign_in("openid", |_| {}).0.stderr,
        "not allowed to use your plan"
    );
    let (ran, asked) = issuer.sign_in(PLAN, |claims| claims["sub"] = json!("someone else"));
    has!(ran.stderr, "--another-account");
    assert_eq!(asked["prompt"], "consent");
    has!(issuer.world.all_state(); not "dummy-access");
}

#[test]
fn choosing_the_plan_in_the_interface_signs_in_and_takes_a_pasted_address() {
    needs!("openssl");
    let issuer = Issuer::start();
    let world = &issuer.world;
    world.set("provider = \"mock\"\nmodel = \"mock-model\"");
    world.write_program("../bin/xdg-open", "#!/bin/sh\necho \"$1\" > $HOME/opened");
    world.set_env("PATH", format!("{}:/usr/bin:/bin", world.name("../bin")));
    let tty = world.tui(&[]);
    tty.enter("/provider chatgpt");
    let asked = eventually("the browser", || asked_in(&world.read("../home/opened")));
    tty.send(format!("{}\r", issuer.callback(&asked)));
    issuer.grant(&asked, PLAN, |_| {});
    tty.wait_for("Using your ChatGPT plan");
    tty.enter("hello");
    has!(
        world.model.request().head,
        "POST /chatgpt/v1/responses",
        "Bearer dummy-access-1"
    );
}
