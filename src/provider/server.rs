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
        Ok(
            serde_json::from_str(&self.whole_body(self.send(request).await?).await?)
                .unwrap_or_default(),
        )
    }

    /// Also gives what the server wants back with later requests.
    pub async fn complete(
        &self,
        body: String,
        key: Option<&str>,
        mut assembler: Box<dyn Assembler>,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<(Completion, Option<Value>), Failure> {
        let response = self
            .send(self.request(self.api.path(), Some(body), key)?)
            .await?;
        let content_type = response
            .headers()
            .get("content-type")
            .and_then(|value| value.to_str().ok());
        if content_type.is_some_and(|kind| kind.contains("json") || kind.contains("html")) {
            assembler.take(
                &serde_json::from_str(&self.whole_body(response).await?).unwrap_or_default(),
                progress,
            )?;
            if !assembler.is_finished() {
                let advice = "the server did not answer with a stream of events; check base_url and wire_api";
                return Err(Failure::Fatal(advice.to_owned()));
            }
        } else {
            self.follow(response, &mut *assembler, progress).await?;
        }
        let (completion, replay) = assembler.finish();
        check_size(serde_json::to_vec(&(&completion.reply, &replay)).map_or(0, |json| json.len()))?;
        Ok((completion, replay))
    }

    async fn follow(
        &self,
        mut response: Response,
        assembler: &mut dyn Assembler,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<(), Failure> {
        let (mut events, mut received, mut last_news) = (Events::default(), 0, Instant::now());
        loop {
            let chunk = match self.patiently(response.chunk()).await {
                // Only the count of tokens can be missing.
                Err(_) if assembler.is_finished() => None,
                chunk => chunk?,
            };
            received += chunk.as_ref().map_or(0, |chunk| chunk.len());
            if received > MAX_STREAM_BYTES {
                return Err(Failure::Fatal(
                    "the reply is longer than the limit of 256 MiB".to_owned(),
                ));
            }
            let arrived = match &chunk {
                Some(chunk) => events.push(chunk)?,
                None => events.finish(),
            };
            for data in arrived {
                match serde_json::from_str(&data) {
                    Ok(event) => {
                        assembler.take(&event, progress)?;
                        if !is_keep_alive(&event) {
                            last_news = Instant::now();
                        }
                    }
                    Err(_) if data == "[DONE]" => {
                        tokio::task::spawn_local(async move {
                            tokio::time::timeout(DRAIN_TIME, response.chunk())
                                .await
                                .is_ok()
                        });
                        return Ok(());
                    }
                    Err(_) if data.is_empty() => {}
                    Err(_) => {
                        return Err(Failure::passing(
                            "the server's reply broke off in the middle of an event",
                        ));
                    }
                }
            }
            let patience = self.stall_timeout().saturating_mul(KEEP_ALIVE_FACTOR);
            let cause = match chunk {
                None => "the connection closed before the reply was complete".to_owned(),
                Some(_) if last_news.elapsed() > patience => {
                    format!(
                        "the server was silent for {} but for keep-alives",
                        duration(patience.as_millis() as u64)
                    )
                }
                Some(_) => continue,
            };
            return if assembler.is_finished() {
                Ok(())
            } else {
                Err(Failure::passing(cause))
            };
        }
    }

    fn request(
        &self,
        path: &str,
        body: Option<String>,
        key: Option<&str>,
    ) -> Result<RequestBuilder, Failure> {
        let mut url = self.endpoint.base_url.clone();
        let (path, query) = path
            .split_once('?')
            .map_or((path, None), |(path, query)| (path, Some(query)));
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
        let scheme = if key_header.eq_ignore_ascii_case("authorization") {
            "Bearer "
        } else {
            ""
        };
        let credential = key.map(|key| format!("{scheme}{key}"));
        let own = settings
            .headers
            .iter()
            .map(|(name, value)| (name.as_str(), value.as_str()));
        let mut headers = HeaderMap::new();
        for (name, value) in self
            .api
            .headers()
            .iter()
            .copied()
            .chain(credential.as_deref().map(|key| (key_header, key)))
            .chain(own)
        {
            let (Ok(header), Ok(mut value)) =
                (HeaderName::try_from(name), HeaderValue::try_from(value))
            else {
                let provider = &self.endpoint.name;
                return Err(Failure::NotSent(format!(
                    "the header {name:?} is not valid; check [providers.{provider}] and the key for stray characters"
                )));
            };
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
        let response = self.patiently(request.send()).await?;
        if response.status().is_success() {
            return Ok(response);
        }
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        let failure = Failure::answered(
            status,
            &headers,
            &self.whole_body(response).await.unwrap_or_default(),
        );
        Err(match status {
            300..=308 | 404 => failure.reworded(|message| {
                format!(
                    "{message}; check the model's name, and base_url and wire_api of {}",
                    self.endpoint.name
                )
            }),
            _ => failure,
        })
    }

    async fn whole_body(&self, mut response: Response) -> Result<String, Failure> {
        let mut bytes = Vec::new();
        // A server can keep this alive too, with blank lines.
        let read = async {
            while let Some(chunk) = self.patiently(response.chunk()).await? {
                bytes.extend(chunk);
                check_size(bytes.len())?;
            }
            Ok(())
        };
        let patience = self.stall_timeout().saturating_mul(KEEP_ALIVE_FACTOR);
        tokio::time::timeout(patience, read)
            .await
            .map_err(|_| silent(patience))??;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    fn stall_timeout(&self) -> Duration {
        self.endpoint
            .settings
            .stall_timeout_ms
            .map_or(DEFAULT_STALL_TIMEOUT, Duration::from_millis)
    }

    async fn patiently<T>(
        &self,
        step: impl Future<Output = reqwest::Result<T>>,
    ) -> Result<T, Failure> {
        let limit = self.stall_timeout();
        tokio::time::timeout(limit, step).await.map_err(|_| silent(limit))?.map_err(|error| {
            let (server, cause) = (self.endpoint.base_url.origin().ascii_serialization(), root_cause(&error));
            if error.is_connect() {
                Failure::NotSent(format!(
                    "can't reach {server}: {cause}; check that the server is running, and its base_url"
                ))
            } else if error.is_builder() {
                Failure::NotSent(format!("can't make the request: {cause}; check base_url"))
            } else {
                Failure::passing(format!("the connection to {server} failed: {cause}"))
            }
        })
    }
}

fn silent(time: Duration) -> Failure {
    Failure::passing(format!(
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
