//! Why a request failed, and so what can be done about it.

use std::time::{Duration, SystemTime};

use regex::Regex;
use reqwest::header::HeaderMap;
use serde_json::Value;

use super::{captured, text};
use crate::protocol::text::{head, one_line};

const MAX_MESSAGE_CHARS: usize = 400;
/// No more of an error is searched for signs.
const MAX_BODY_BYTES: usize = 64 << 10;
/// How servers say that a request does not fit the context.
const OVERFLOW: &str = "context[ _]length|context (size|window|limit)|exceed_context\
    |(prompt|input) is too long|too many tokens|maximum number of tokens|request_too_large\
    |no user query found";
/// Such a refusal quotes a tool, whose parameters can be named anything.
const ABOUT_SCHEMA: &str = "input_schema|invalid schema|function_declarations";
/// What a server quotes of the request or of the reply, which says nothing of the fault.
const ECHO: &str = r#""(failed_generation|input|flagged_input)":\s*"(\\.|[^"\\])*""#;
/// These come with the status of a rate limit, and waiting does not help. Servers speak of billing in both cases.
const USED_UP: &str = concat!(
    "insufficient_quota|credit_balance|spend_limit|usage_limit_exceeded|usage_not_included",
    r"|quotaId\W+\w*PerDay|limit: 0\b",
);
const POLICY: &str = concat!(
    r#""(code|type|error_type)":\s*"#,
    r#""(\w+_policy(_violation)?|invalid_prompt|content_filter|refusal)""#,
    "|requires moderation|guardrail",
);
const BAD_KEY: &str = "api.key.(not valid|not found|invalid|expired)";
/// llama.cpp and others answer 500 to what is wrong with the request itself.
const BAD_REQUEST: &str = "image input is not supported|roles must alternate|jinja exception\
    |schema conversion failed|failed to (load|decode) image";
/// The model wrote a call badly, and may not the next time.
const MALFORMED_CALL: &str = "tool_use_failed";
/// The status that goes with each kind of error, for one that comes inside a stream.
const KINDS: [(u16, &str); 7] = [
    (429, "rate.limit|resource_exhausted|slow_down"),
    (529, "overloaded"),
    (401, "authentication|invalid_api_key"),
    (402, "billing_"),
    (403, "permission"),
    (404, "not_found"),
    (
        400,
        concat!(
            "invalid_(request|argument)",
            r#"|"(code|type)":\s*"(invalid_|unsupported_|image_|empty_image|BadRequest)"#
        ),
    ),
];

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// The same request may work after a wait.
    #[error("{message}")]
    Transient { message: String, wait: Wait },
    /// The request does not fit the model's window.
    #[error("{0}")]
    Overflow(String),
    /// The server won't take this request, and may take it with a part left out.
    #[error("{}", .0.message)]
    Rejected(Rejection),
    /// For what it asks, and not for its form.
    #[error("{0}")]
    Declined(String),
    #[error("{0}")]
    Unauthorized(String),
    /// There is no key to be had, or no server to send it to.
    #[error("{0}")]
    NotSent(String),
    #[error("{0}")]
    Fatal(String),
}

#[derive(Debug, Clone, Copy)]
pub enum Wait {
    AsAsked(Duration),
    /// A limit that is counted by the minute, or a server that is overloaded.
    Long,
    Short,
}

#[derive(Debug)]
pub struct Rejection {
    pub message: String,
    /// All that the server said, which is never shown.
    pub body: String,
}

impl Rejection {
    pub fn says(&self, pattern: &str) -> bool {
        captured(pattern, &self.body).is_some()
    }
}

impl Failure {
    pub(super) fn transient(message: impl Into<String>) -> Self {
        Self::Transient {
            message: message.into(),
            wait: Wait::Short,
        }
    }

    pub(super) fn answered(status: u16, headers: &HeaderMap, body: &str) -> Self {
        let message = format!("the server answered {status}: {}", detail(body));
        let forbids_retry = headers
            .get("x-should-retry")
            .is_some_and(|should| should == "false");
        match Self::judge(Some(status), message, body, retry_after(headers)) {
            Self::Transient { message, .. } if forbids_retry => Self::Fatal(message),
            failure => failure,
        }
    }

    pub(super) fn in_stream(error: &Value) -> Self {
        let body = error.to_string();
        let message = format!("the server reported: {}", detail(&body));
        Self::judge(status_in(&body), message, &body, None)
    }

    fn judge(status: Option<u16>, message: String, body: &str, asked: Option<Duration>) -> Self {
        let body = head(body, MAX_BODY_BYTES);
        let body = &*Regex::new(ECHO).map_or(body.into(), |echo| echo.replace_all(body, ""));
        let says = |pattern| captured(pattern, body).is_some();
        let asked = asked.or_else(|| wait_in_words(body)).map(Wait::AsAsked);

        let transient = |message, usual| Self::Transient {
            message,
            wait: asked.unwrap_or(usual),
        };
        let rejected = |message| {
            let body = body.to_owned();
            Self::Rejected(Rejection { message, body })
        };
        match status {
            _ if says(MALFORMED_CALL) => Self::transient(message),
            _ if says(USED_UP) => Self::Fatal(message),
            _ if says(POLICY) => Self::Declined(message),
            Some(429 | 529) => transient(message, Wait::Long),
            Some(413) => Self::Overflow(message),
            _ if says(OVERFLOW) && !says(ABOUT_SCHEMA) => Self::Overflow(message),
            Some(401 | 403) => Self::Unauthorized(message),
            _ if says(BAD_KEY) => Self::Unauthorized(message),
            Some(400 | 404 | 415 | 422) => rejected(message),
            _ if says(BAD_REQUEST) => rejected(message),
            // OpenRouter's, while other requests hold the credit.
            Some(402) if asked.is_some() => transient(message, Wait::Long),
            None | Some(408 | 409 | 500..) => transient(message, Wait::Short),
            _ => Self::Fatal(message),
        }
    }

    pub(super) fn reworded(mut self, reword: impl FnOnce(&str) -> String) -> Self {
        let (Self::Transient { message, .. }
        | Self::Overflow(message)
        | Self::Rejected(Rejection { message, .. })
        | Self::Declined(message)
        | Self::Unauthorized(message)
        | Self::NotSent(message)
        | Self::Fatal(message)) = &mut self;
        *message = reword(message);
        self
    }
}

/// The status that an error inside a stream states, or else the one that goes with its kind.
fn status_in(body: &str) -> Option<u16> {
    let stated = r#""(?:code|status_code|status)":"?([45][0-9][0-9])\b"#;
    if let Some(found) = captured(stated, body) {
        return found[1].parse().ok();
    }
    KINDS
        .into_iter()
        .find_map(|(status, kind)| captured(kind, body).map(|_| status))
}

fn detail(body: &str) -> String {
    let found = serde_json::from_str(body)
        .ok()
        .and_then(|json| message(&json));
    one_line(found.as_deref().unwrap_or(body), MAX_MESSAGE_CHARS)
}

fn message(json: &Value) -> Option<String> {
    // OpenRouter's own message says only that the provider behind it failed.
    if let Some(raw) = json["metadata"]["raw"].as_str() {
        return Some(detail(raw));
    }
    match json {
        Value::String(message) => Some(message.clone()),
        Value::Array(errors) => errors.iter().find_map(message),
        _ if json["msg"].is_string() => Some(format!("{} at {}", text(&json["msg"]), json["loc"])),
        _ => ["error", "message", "detail"]
            .iter()
            .find_map(|field| message(json.get(field)?))
            .or_else(|| Some(text(&json["type"]).to_owned()).filter(|kind| !kind.is_empty())),
    }
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = |name: &str| Some(headers.get(name)?.to_str().ok()?.trim());
    let number = |name: &str| text(name)?.parse::<f64>().ok();
    let date = |name: &str| httpdate::parse_http_date(text(name)?).ok();

    let precise = number("retry-after-ms").map(|ms| ms / 1000.0);
    if let Some(seconds) = precise.or_else(|| number("retry-after")) {
        return Duration::try_from_secs_f64(seconds).ok();
    }

    // By the server's clock, which this machine's may differ from.
    let now = date("date").unwrap_or_else(SystemTime::now);
    date("retry-after")?.duration_since(now).ok()
}

/// Gemini's `retryDelay`, or "try again in 1m2.5s".
fn wait_in_words(body: &str) -> Option<Duration> {
    let pattern = concat!(
        r"(?:retryDelay\W+|(?:try again|retry) (?:in|after) )",
        r"(?:([0-9]+)h)?(?:([0-9]+)m)?([0-9.]+) ?(ms|s|minute)"
    );
    let found = captured(pattern, body)?;
    let number = |index| {
        found
            .get(index)
            .and_then(|digits| digits.as_str().parse::<f64>().ok())
            .unwrap_or(0.0)
    };
    let unit = match &found[4] {
        "ms" => 0.001,
        "minute" => 60.0,
        _ => 1.0,
    };
    Duration::try_from_secs_f64(number(1) * 3600.0 + number(2) * 60.0 + number(3) * unit).ok()
}

/// The first line is also what the headers say of a retry.
#[cfg(any(test, fuzzing))]
pub fn fuzz(body: &str) {
    let mut headers = HeaderMap::new();
    if let Ok(value) = body.lines().next().unwrap_or_default().parse() {
        headers.insert(["retry-after", "retry-after-ms"][body.len() % 2], value);
    }
    if let Failure::Rejected(rejection) = Failure::answered(400, &headers, body) {
        let request = serde_json::json!({"max_tokens": 32_000, "thinking": {}});
        super::habits::shown_by(&rejection, &request, &[]);
    }
    let _ = serde_json::from_str(body).map(|error| Failure::in_stream(&error));
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_error_in_a_stream_is_judged_by_its_kind() {
        let table = [
            (json!({"error": {"message": "Broke"}}), "Short"),
            (json!({"error": {"code": 502, "message": "Down"}}), "Short"),
            (
                json!({"type": "error", "error": {"type": "overloaded_error"}}),
                "Long",
            ),
            (
                json!({"code": "rate_limit_exceeded", "message": "Please try again in 1m2.5s."}),
                "AsAsked(62.5s)",
            ),
            (
                json!({"code": "rate_limit_exceeded", "message": "Try again in 20ms."}),
                "AsAsked(20ms)",
            ),
            (
                json!([{"error": {"code": 429, "details": [{"retryDelay": "30s"}]}}]),
                "AsAsked(30s)",
            ),
            (
                json!([{
                    "error": {
                        "code": 429,
                        "details": [{"quotaId": "GenerateRequestsPerDayPerProject"}],
                    },
                }]),
                "Fatal",
            ),
            (
                json!({"error": {"code": 402, "message": "No credit"}}),
                "Fatal",
            ),
            (
                json!({"error": {"code": 400, "message": "Bad"}}),
                "Rejected",
            ),
            (json!({"error": {"type": "not_found_error"}}), "Rejected"),
            (
                json!({"code": "image_too_small", "message": "x"}),
                "Rejected",
            ),
            (json!({"code": "cyber_policy", "message": "x"}), "Declined"),
            (json!({"code": "context_length_exceeded"}), "Overflow"),
            (
                json!({
                    "error": {
                        "code": "tool_use_failed",
                        "status_code": 400,
                        "failed_generation": "limit: 0",
                    },
                }),
                "Short",
            ),
            (
                json!({
                    "error": {"code": 400, "message": "Input is too long for requested model."},
                }),
                "Overflow",
            ),
            (
                json!({
                    "error": {
                        "code": 400,
                        "message": "Invalid schema: ('properties', 'context_length')",
                    },
                }),
                "Rejected",
            ),
            (
                json!({
                    "error": {
                        "code": 422,
                        "detail": [{"msg": "Bad", "input": "\"context window\""}],
                    },
                }),
                "Rejected",
            ),
            (
                json!({
                    "error": {
                        "code": 403,
                        "message": "This model requires moderation. Your input was flagged",
                    },
                }),
                "Declined",
            ),
        ];
        for (error, expected) in table {
            let judged = format!("{:?}", Failure::in_stream(&error));
            assert!(judged.contains(expected), "{error}: {judged}");
        }
    }
}
