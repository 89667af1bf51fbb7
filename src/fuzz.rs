//! Every parser of perch's own, for the fuzzer in `.fuzz/`.

use serde_json::Value;

use crate::protocol::{host, keeper, machine};
use crate::{
    agent, config, edit, os, policy, protocol, provider, record, sandbox, screen, session, tools,
    tui, undo, web,
};
use Takes::{Bytes, Json, Text};

enum Takes {
    Bytes(fn(&[u8])),
    Text(fn(&str)),
    Json(fn(&Value)),
}

/// An input's first byte is an index into this, so new parsers go at the end.
const PARSERS: &[(&str, Takes)] = &[
    ("stream", Bytes(provider::fuzz)),
    ("patch", Bytes(edit::fuzz)),
    ("screen", Bytes(screen::fuzz)),
    ("keys", Bytes(tui::fuzz)),
    ("proxy", Bytes(sandbox::fuzz)),
    ("script", Text(policy::fuzz::script)),
    ("wire", Bytes(wire)),
    ("resolver", Bytes(sandbox::fuzz_resolver)),
    ("access-list", Bytes(sandbox::fuzz_access_list)),
    ("denial", Text(policy::fuzz::denial)),
    ("git-file", Text(policy::fuzz::git_file)),
    ("address", Text(policy::fuzz::address)),
    ("elf", Bytes(session::remote::fuzz::elf)),
    ("tunnel", Bytes(session::remote::fuzz::tunnel)),
    ("front-matter", Text(session::guidance::fuzz)),
    ("long-output", Bytes(session::fuzz_output)),
    ("definitions", Text(session::fuzz_definitions)),
    ("git-index", Bytes(record::fuzz::git_index)),
    ("take", Bytes(record::fuzz::take)),
    ("merge", Bytes(undo::fuzz)),
    ("diff", Text(protocol::fuzz::diff)),
    ("mention", Text(protocol::fuzz::mention)),
    ("text", Text(protocol::fuzz::text)),
    ("template", Text(agent::fuzz)),
    ("arguments", Text(tools::fuzz_arguments)),
    ("hook", Text(tools::fuzz_hook)),
    ("settings", Text(config::fuzz)),
    ("import", Text(config::import::fuzz)),
    ("html", Text(web::fuzz)),
    ("markdown", Text(tui::fuzz_text)),
    ("refusal", Text(provider::fuzz_refusal)),
    ("listing", Json(provider::fuzz_listing)),
    ("schema", Json(provider::schema::fuzz)),
];

/// Gives bytes to the parser that the first of them chooses, unless `only` names another.
pub fn fuzz(bytes: &[u8], only: Option<&str>) {
    let is_known = |only| PARSERS.iter().any(|(name, _)| *name == only);
    assert!(only.is_none_or(is_known), "no parser has that name");
    let Some((choice, bytes)) = bytes.split_first() else {
        return;
    };
    match &PARSERS[usize::from(*choice) % PARSERS.len()] {
        (name, _) if only.is_some_and(|only| only != *name) => {}
        (_, Bytes(parse)) => parse(bytes),
        (_, Text(parse)) => parse(&String::from_utf8_lossy(bytes)),
        (_, Json(parse)) => parse(&serde_json::from_slice(bytes).unwrap_or_default()),
    }
}

fn wire(bytes: &[u8]) {
    fn read_as<Message: serde::de::DeserializeOwned>(bytes: &[u8]) {
        let mut inbox = os::wire::Inbox::default();
        for chunk in bytes.chunks(40) {
            let _ = inbox.push(chunk);
            let _ = inbox.pop::<Message>();
        }
    }
    read_as::<host::Request>(bytes);
    read_as::<host::ToClient>(bytes);
    read_as::<keeper::ToKeeper>(bytes);
    read_as::<machine::FromServer>(bytes);
}

#[test]
fn each_parser_has_a_seed_and_passes_it() {
    let corpus = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/corpus")).unwrap();
    let seeds = Vec::from_iter(corpus.map(|file| std::fs::read(file.unwrap().path()).unwrap()));
    for (index, (name, _)) in PARSERS.iter().enumerate() {
        let is_for_it = |seed: &Vec<u8>| usize::from(seed[0]) == index;
        assert!(seeds.iter().any(is_for_it), "{name} has no seed");
    }
    for seed in seeds {
        fuzz(&seed, None);
    }
}
