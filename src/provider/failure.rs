//! Why a request failed, and so what can be done about it.

use std::time::Duration;

use serde_json::Value;

use super::text;
use crate::protocol::text::one_line;

const MAX_MESSAGE_CHARS: usize = 400;
/// How servers say that a request does not fit the context.
const OVERFLOW_SIGNS: [&str; 9] = [
    "context_length",
    "context length",
    "context size",
    "context window",
    "exceed_context",
    "prompt is too long",
    "too many tokens",
    "maximum number of tokens",
    "request_too_large",
];
/// Comes with the status of a rate limit, and waiting does not help. Servers speak of billing in both cases.
const OUT_OF_CREDIT: &str = "insufficient_quota";
const PERMANENT_SIGNS: [&str; 6] =
    ["invalid_request", "invalid_prompt", "authentication", "permission", "billing_", OUT_OF_CREDIT];

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("{message}")]
    Passing { message: String, retry_after: Option<Duration> },
    #[error("{0}")]
    Overflow(String),
    #[error("{0}")]
    Fatal(String),
}

impl Failure {
    pub(super) fn passing(message: impl Into<String>) -> Self {
        Self::Passing { message: message.into(), retry_after: None }
    }

    /// `status` is `None` for an error that came in the middle of a stream.
    pub(super) fn reported(status: Option<u16>, body: &str, retry_after: Option<Duration>) -> Self {
        let lower = body.to_lowercase();
        let says = |signs: &[&str]| signs.iter().any(|sign| lower.contains(sign));
        let detail = one_line(
            &serde_json::from_str(body)
                .ok()
                .and_then(|json| message(&json))
                .unwrap_or_else(|| body.to_owned()),
            MAX_MESSAGE_CHARS,
        );
        let message = status.map_or_else(
            || format!("the server reported: {detail}"),
            |status| format!("the server answered {status}: {detail}"),
        );
        match status {
            Some(429) if says(&[OUT_OF_CREDIT]) => Self::Fatal(message),
            Some(429) => Self::Passing { message, retry_after },
            Some(413) => Self::Overflow(message),
            _ if says(&OVERFLOW_SIGNS) => Self::Overflow(message),
            Some(408 | 409 | 500..) => Self::Passing { message, retry_after },
            None if !says(&PERMANENT_SIGNS) => Self::passing(message),
            _ => Self::Fatal(message),
        }
    }

    pub(super) fn in_stream(error: &Value) -> Self {
        Self::reported(None, &error.to_string(), None)
    }

    /// A server may quote the key that it refused.
    pub(super) fn without(mut self, key: Option<&str>) -> Self {
        let (Self::Passing { message, .. } | Self::Overflow(message) | Self::Fatal(message)) = &mut self;
        if let Some(key) = key.filter(|key| key.len() >= 4) {
            *message = message.replace(key, "[the key]");
        }
        self
    }
}

fn message(json: &Value) -> Option<String> {
    match json {
        Value::String(message) => Some(message.clone()),
        Value::Array(errors) => errors.iter().find_map(message),
        _ => ["error", "message", "detail"]
            .iter()
            .find_map(|field| message(json.get(field)?))
            .or_else(|| Some(text(&json["type"]).to_owned()).filter(|kind| !kind.is_empty())),
    }
}
