//! One request to a model server, and the reading of its answer.

use std::cell::OnceCell;
use std::time::Duration;

use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, RequestBuilder, Response};
use serde_json::Value;
use tokio::time::Instant;

use super::client::{http_client, root_cause};
use super::keys::Keys;
use super::sse::Events;
use super::{Api, Assembler, Completion, Failure, Progress, text};
use crate::config::presets::Endpoint;
use crate::protocol::text::duration;

/// A local model can take minutes to read a long prompt.
const DEFAULT_STALL_TIMEOUT: Duration = Duration::from_secs(300);
/// Keep-alives stretch that this many times. DeepSeek queues a request for up to ten minutes.
const KEEP_ALIVE_FACTOR: u32 = 3;
/// For the end of a stream that has said all, which lets its connection be used again.
const DRAIN_TIME: Duration = Duration::from_millis(500);
/// Of a reply without its framing. It must fit in a message to a client.
const MAX_BODY_BYTES: usize = 16 << 20;
const MAX_STREAM_BYTES: usize = 256 << 20;

pub struct Server {
    pub endpoint: Endpoint,
    pub api: &'static dyn Api,
    pub keys: Keys,
    /// Made on first use, since reading the system's certificates takes a while.
    client: OnceCell<Client>,
}

impl Server {
    pub fn new(endpoint: Endpoint, api: &'static dyn Api) -> Self {
        Self {
            keys: Keys::new(&endpoint),
            endpoint,
            api,
            client: OnceCell::new(),
        }
    }

    /// Makes a request, and makes it once more if its key was refused and a new one can be had.
    pub async fn with_key<T>(
        &self,
        mut request: impl AsyncFnMut(Option<&str>) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let mut key = self.keys.get(None).await?;
        let mut result = request(key.as_deref()).await;
        if matches!(result, Err(Failure::Unauthorized(_))) && self.keys.can_renew() {
            key = self.keys.get(key.as_deref()).await?;
            result = request(key.as_deref()).await;
        }
        result.map_err(|failure| self.keys.explain(failure, key.as_deref()))
    }

    /// A GET, or with a body a POST. `path` may start with `../`, for what is beside the API.
    pub async fn ask(
        &self,
        path: &str,
        body: Option<Value>,
        key: Option<&str>,
    ) -> Result<Value, Failure> {
        let request = self.request(path, body.map(|body| body.to_string()), key)?;
        let response = self.send(request).await?;
        self.whole_json(response).await
    }

    /// Also gives what the server wants back with later requests.
    pub async fn complete(
        &self,
        body: String,
        key: Option<&str>,
        mut assembler: Box<dyn Assembler>,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<(Completion, Option<Value>), Failure> {
        let request = self.request(self.api.path(), Some(body), key)?;
        let response = self.send(request).await?;

        if is_document(&response) {
            assembler.take(&self.whole_json(response).await?, progress)?;
            if !assembler.is_finished() {
                let advice = "the server did not answer with a stream of events; \
                    check base_url and wire_api";
                return Err(Failure::Fatal(advice.to_owned()));
            }
        } else {
            self.read_stream(response, &mut *assembler, progress)
                .await?;
        }

        let (completion, replay) = assembler.finish();
        let stored = serde_json::to_vec(&(&completion.reply, &replay)).unwrap_or_default();
        check_size(stored.len())?;
        Ok((completion, replay))
    }

    async fn read_stream(
        &self,
        mut response: Response,
        assembler: &mut dyn Assembler,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<(), Failure> {
        let mut events = Events::default();
        let mut received = 0;
        let mut last_news = Instant::now();

        let cause = loop {
            let chunk = match self.unless_stalled(response.chunk()).await {
                // Only the count of tokens can be missing.
                Err(_) if assembler.is_finished() => None,
                chunk => chunk?,
            };
            received += chunk.as_ref().map_or(0, |chunk| chunk.len());
            if received > MAX_STREAM_BYTES {
                let why = "the reply is longer than the limit of 256 MiB";
                return Err(Failure::Fatal(why.to_owned()));
            }

            let arrived = match &chunk {
                Some(chunk) => events.push(chunk)?,
                None => events.finish(),
            };
            for data in arrived.iter().filter(|data| !data.is_empty()) {
                if data == "[DONE]" {
                    drain(response);
                    return Ok(());
                }
                let Ok(event) = serde_json::from_str(data) else {
                    let why = "the server's reply broke off in the middle of an event";
                    return Err(Failure::transient(why));
                };
                assembler.take(&event, progress)?;
                if !is_keep_alive(&event) {
                    last_news = Instant::now();
                }
            }

            if chunk.is_none() {
                break "the connection closed before the reply was complete".to_owned();
            }
            if last_news.elapsed() > self.keep_alive_timeout() {
                let time = duration(self.keep_alive_timeout().as_millis() as u64);
                break format!("the server was silent for {time} but for keep-alives");
            }
        };

        if !assembler.is_finished() {
            return Err(Failure::transient(cause));
        }
        Ok(())
    }

    fn request(
        &self,
        path: &str,
        body: Option<String>,
        key: Option<&str>,
    ) -> Result<RequestBuilder, Failure> {
        let mut url = self.endpoint.base_url.clone();
        let (path, query) = match path.split_once('?') {
            Some((path, query)) => (path, Some(query)),
            None => (path, None),
        };
        url.set_path(&format!("{}/{path}", url.path().trim_end_matches('/')));
        url.set_query(self.endpoint.base_url.query().or(query));

        let request = match body {
            Some(body) => self
                .client()?
                .post(url)
                .header("content-type", "application/json")
                .body(body),
            None => self.client()?.get(url),
        };
        Ok(request.headers(self.headers(key)?))
    }

    fn headers(&self, key: Option<&str>) -> Result<HeaderMap, Failure> {
        let settings = &self.endpoint.settings;
        let key_header = settings
            .key_header
            .as_deref()
            .unwrap_or(self.api.key_header())
            .trim();
        let credential = match key {
            Some(key) if key_header.eq_ignore_ascii_case("authorization") => {
                Some(format!("Bearer {key}"))
            }
            key => key.map(String::from),
        };

        // A later one replaces an earlier one of the same name.
        let mut wanted = self.api.headers().to_vec();
        if let Some(credential) = &credential {
            wanted.push((key_header, credential));
        }
        for (name, value) in &settings.headers {
            wanted.push((name, value));
        }

        let mut headers = HeaderMap::new();
        for (name, value) in wanted {
            let invalid = || {
                Failure::NotSent(format!(
                    "the header {name:?} is not valid; \
                     check [providers.{}] and the key for stray characters",
                    self.endpoint.name
                ))
            };
            let header = HeaderName::try_from(name).map_err(|_| invalid())?;
            let mut value = HeaderValue::try_from(value).map_err(|_| invalid())?;
            value.set_sensitive(name == key_header);
            headers.insert(header, value);
        }
        Ok(headers)
    }

    fn client(&self) -> Result<&Client, Failure> {
        if let Some(client) = self.client.get() {
            return Ok(client);
        }
        let client = http_client(&self.endpoint.base_url)?;
        Ok(self.client.get_or_init(|| client))
    }

    async fn send(&self, request: RequestBuilder) -> Result<Response, Failure> {
        let response = self.unless_stalled(request.send()).await?;
        if response.status().is_success() {
            return Ok(response);
        }

        let status = response.status().as_u16();
        let headers = response.headers().clone();
        let body = self.whole_body(response).await.unwrap_or_default();
        let failure = Failure::answered(status, &headers, &body);
        if !matches!(status, 300..=308 | 404) {
            return Err(failure);
        }

        let name = &self.endpoint.name;
        Err(failure.reworded(|message| {
            format!("{message}; check the model's name, and base_url and wire_api of {name}")
        }))
    }

    /// Null if the body is not JSON.
    async fn whole_json(&self, response: Response) -> Result<Value, Failure> {
        let body = self.whole_body(response).await?;
        Ok(serde_json::from_str(&body).unwrap_or_default())
    }

    async fn whole_body(&self, mut response: Response) -> Result<String, Failure> {
        let mut bytes = Vec::new();
        // A server can keep this alive too, with blank lines.
        let read = async {
            while let Some(chunk) = self.unless_stalled(response.chunk()).await? {
                bytes.extend(chunk);
                check_size(bytes.len())?;
            }
            Ok(())
        };
        let limit = self.keep_alive_timeout();
        tokio::time::timeout(limit, read)
            .await
            .map_err(|_| silent(limit))??;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    fn stall_timeout(&self) -> Duration {
        self.endpoint
            .settings
            .stall_timeout_ms
            .map_or(DEFAULT_STALL_TIMEOUT, Duration::from_millis)
    }

    fn keep_alive_timeout(&self) -> Duration {
        self.stall_timeout().saturating_mul(KEEP_ALIVE_FACTOR)
    }

    async fn unless_stalled<T>(
        &self,
        step: impl Future<Output = reqwest::Result<T>>,
    ) -> Result<T, Failure> {
        let limit = self.stall_timeout();
        match tokio::time::timeout(limit, step).await {
            Ok(result) => result.map_err(|error| self.explain(&error)),
            Err(_) => Err(silent(limit)),
        }
    }

    fn explain(&self, error: &reqwest::Error) -> Failure {
        let server = self.endpoint.base_url.origin().ascii_serialization();
        let cause = root_cause(error);
        if error.is_connect() {
            Failure::NotSent(format!(
                "can't reach {server}: {cause}; check that the server is running, and its base_url"
            ))
        } else if error.is_builder() {
            Failure::NotSent(format!("can't make the request: {cause}; check base_url"))
        } else {
            Failure::transient(format!("the connection to {server} failed: {cause}"))
        }
    }
}

/// Whether the answer is one piece, where a stream was asked for.
fn is_document(response: &Response) -> bool {
    let content_type = response.headers().get("content-type");
    let kind = content_type.and_then(|value| value.to_str().ok());
    kind.is_some_and(|kind| kind.contains("json") || kind.contains("html"))
}

fn drain(mut response: Response) {
    tokio::task::spawn_local(async move {
        let _ = tokio::time::timeout(DRAIN_TIME, response.chunk()).await;
    });
}

fn silent(time: Duration) -> Failure {
    Failure::transient(format!(
        "the server was silent for {}",
        duration(time.as_millis() as u64)
    ))
}

/// An event that shows only that the connection is there.
fn is_keep_alive(event: &Value) -> bool {
    let is_blank =
        |(field, value): (&String, &Value)| field == "role" || value.is_null() || value == "";
    match text(&event["type"]) {
        "ping" | "keepalive" | "response.in_progress" => true,
        "" => event["choices"][0]["delta"]
            .as_object()
            .is_none_or(|delta| delta.iter().all(is_blank)),
        _ => false,
    }
}

fn check_size(bytes: usize) -> Result<(), Failure> {
    if bytes > MAX_BODY_BYTES {
        return Err(Failure::Fatal(format!(
            "the server's reply is larger than the limit of {} MiB",
            MAX_BODY_BYTES >> 20
        )));
    }
    Ok(())
}
