//! The HTTP client for one server.

use std::time::Duration;

use reqwest::Client;

use super::Failure;
use crate::policy::hosts::Destination;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);

pub fn http_client(url: &url::Url) -> Result<Client, Failure> {
    #[expect(
        deprecated,
        reason = "it lacks only post-quantum key exchange; see Cargo.toml"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
    // A redirect could carry the key to another host.
    let mut builder = Client::builder()
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(CONNECT_TIMEOUT);
    if Destination::new(url.host_str().unwrap_or_default(), 0)
        .is_some_and(|host| host.is_localhost())
    {
        builder = if url.scheme() == "http" {
            builder.no_proxy().tls_certs_only([])
        } else {
            builder.no_proxy()
        };
    }
    let client = builder
        .user_agent(concat!("perch/", env!("CARGO_PKG_VERSION")))
        .build();
    let client = client
        .map_err(|error| Failure::Fatal(format!("can't set up HTTPS: {}", root_cause(&error))))?;
    Ok(client)
}

/// The outer errors only repeat the URL, which may hold a secret.
pub(super) fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source())
        .last()
        .map(ToString::to_string)
        .unwrap_or_default()
}
