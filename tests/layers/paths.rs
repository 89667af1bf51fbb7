//! Every path that a source file names: in imports of any form, in code, in macros and in attributes.

use std::iter::Peekable;

use proc_macro2::{Delimiter, Spacing, TokenStream, TokenTree, token_stream};

pub type Segments = Vec<String>;
type Tokens = Peekable<token_stream::IntoIter>;

/// `module` is the file's own path, such as `crate::os::file`. A path that starts with `self` or
/// `super` is given from `crate` on.
pub fn named_in(source: &str, module: &[String]) -> Vec<Segments> {
    let mut found = Vec::new();
    collect(source.parse().unwrap(), module, &mut found);
    found
}

fn collect(stream: TokenStream, module: &[String], found: &mut Vec<Segments>) {
    let mut tokens = stream.into_iter().peekable();
    let mut is_import = false;
    while let Some(token) = tokens.peek().cloned() {
        match token {
            TokenTree::Ident(word) if word == "use" || word == "extern" => {
                is_import = true;
                tokens.next();
                tokens.next_if(|next| word == "extern" && next.to_string() == "crate");
            }
            TokenTree::Ident(word) if word == "mod" => {
                let name = tokens.nth(1).unwrap().to_string();
                if let Some(TokenTree::Group(body)) = tokens.next() {
                    collect(body.stream(), &[module, &[name]].concat(), found);
                }
            }
            TokenTree::Group(group) if !is_import => {
                tokens.next();
                collect(group.stream(), module, found);
            }
            TokenTree::Ident(_) | TokenTree::Group(_) => {
                for path in read_tree(&mut tokens, Vec::new()) {
                    if is_import || path.len() > 1 {
                        found.push(resolve(path, module));
                    }
                }
                is_import = false;
            }
            TokenTree::Literal(literal) => {
                tokens.next();
                // As in `#[serde(with = "crate::a::b")]`.
                let text = literal.to_string();
                if text.starts_with("\"crate::") || text.starts_with("\"super::") {
                    collect(text.trim_matches('"').parse().unwrap(), module, found);
                }
            }
            TokenTree::Punct(_) => _ = tokens.next(),
        }
    }
}

/// Reads `a::b` or `a::{b, c::*}`, and gives each whole path.
fn read_tree(tokens: &mut Tokens, mut path: Segments) -> Vec<Segments> {
    loop {
        match tokens.next() {
            Some(TokenTree::Ident(name)) => path.push(name.to_string().replace("r#", "")),
            Some(TokenTree::Group(list)) if list.delimiter() == Delimiter::Brace => {
                return read_list(list.stream(), &path);
            }
            _ => return vec![path],
        }
        if !skip_separator(tokens) {
            return vec![path];
        }
    }
}

fn read_list(list: TokenStream, prefix: &Segments) -> Vec<Segments> {
    let mut tokens = list.into_iter().peekable();
    let mut paths = Vec::new();
    while tokens.peek().is_some() {
        skip_separator(&mut tokens);
        paths.extend(read_tree(&mut tokens, prefix.clone()));
        tokens.find(|token| token.to_string() == ",");
    }
    paths
}

/// Tells whether `::` came next.
fn skip_separator(tokens: &mut Tokens) -> bool {
    let starts_one = |token: &TokenTree| match token {
        TokenTree::Punct(mark) => mark.as_char() == ':' && mark.spacing() == Spacing::Joint,
        _ => false,
    };
    let is_colon = |token: &TokenTree| token.to_string() == ":";
    tokens.next_if(starts_one).is_some() && tokens.next_if(is_colon).is_some()
}

fn resolve(path: Segments, module: &[String]) -> Segments {
    let is_relative = path
        .first()
        .is_some_and(|first| first == "self" || first == "super");
    let mut resolved = if is_relative { module.to_vec() } else { vec![] };
    for segment in path {
        match segment.as_str() {
            "self" => {}
            "super" => _ = resolved.pop(),
            _ => resolved.push(segment),
        }
    }
    resolved
}

#[test]
fn a_path_is_seen_in_every_form() {
    let cases = [
        ("use crate::a::B;", "crate::a::B"),
        (
            "pub use crate::{a, b::{self, C}};",
            "crate::a crate::b crate::b::C",
        ),
        (
            "use {::libc, crate::a as b, std::os::*};",
            "libc crate::a std::os",
        ),
        ("use super::super::a;", "crate::a"),
        ("use self::super::{super::a, b};", "crate::a crate::own::b"),
        ("mod inner { use super::super::a; }", "crate::own::a"),
        ("use crate::*; use crate as root;", "crate crate"),
        ("extern crate libc as c;", "libc"),
        (
            "fn f(x: ::libc::c_int) { crate::a::f::<b::C>() }",
            "libc::c_int crate::a::f b::C",
        ),
        ("select! { x = $crate::r#a::f() => {} }", "crate::a::f"),
        (r#"#[serde(with = "crate::a")] struct S;"#, "crate::a"),
        (
            "/// crate::a\npub(crate) fn f() { \"libc::x\"; } // libc::y",
            "",
        ),
    ];
    let module = ["crate", "own", "file"].map(String::from);
    for (source, expected) in cases {
        let paths = named_in(source, &module);
        let seen: Vec<String> = paths.iter().map(|path| path.join("::")).collect();
        assert_eq!(seen.join(" "), expected, "{source}");
    }
}
