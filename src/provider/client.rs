//! The HTTP client for one server.

use std::time::Duration;

use reqwest::{Client, ClientBuilder};

use super::Failure;
use crate::policy::hosts::Destination;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);

pub fn http_client(url: &url::Url) -> Result<Client, Failure> {
    client_builder(url)
        .connect_timeout(CONNECT_TIMEOUT)
        .build()
        .map_err(|error| Failure::Fatal(format!("can't set up HTTPS: {}", root_cause(&error))))
}

pub fn client_builder(url: &url::Url) -> ClientBuilder {
    #[expect(
        deprecated,
        reason = "it lacks only post-quantum key exchange; see Cargo.toml"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();

    // A redirect could carry the key to another host.
    let mut builder = Client::builder()
        .redirect(reqwest::redirect::Policy::none())
        .user_agent(concat!("perch/", env!("CARGO_PKG_VERSION")));
    if is_loopback(url) {
        builder = builder.no_proxy();
        if url.scheme() == "http" {
            // Reading the system's certificates takes a while.
            builder = builder.tls_certs_only([]);
        }
    }
    builder
}

pub(super) fn is_loopback(url: &url::Url) -> bool {
    let host = url.host_str().unwrap_or_default();
    Destination::new(host, 0).is_some_and(|host| host.is_localhost())
}

/// The outer errors only repeat the URL, which may hold a secret.
pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source())
        .last()
        .map(ToString::to_string)
        .unwrap_or_default()
}
