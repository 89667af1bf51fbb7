//! Sending a request, reading its stream, and trying again when that may help.

use std::cell::{OnceCell, RefCell};
use std::collections::HashSet;
use std::time::{Duration, SystemTime};

use reqwest::{Client, Method, RequestBuilder, Response};
use serde_json::Value;

use super::client::{http_client, root_cause};
use super::sse::Events;
use super::{
    Api, Completion, Failure, Item, Progress, Prompt, Target, chat, list, messages, responses, text,
};
use crate::config::presets::Endpoint;
use crate::config::{WireApi, spelling};
use crate::os;
use crate::protocol::CallId;
use crate::protocol::model::Replay;

const DEFAULT_RETRIES: u32 = 4;
/// A local model can take minutes to read a long prompt.
const DEFAULT_STALL_TIMEOUT: Duration = Duration::from_secs(300);
const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const MAX_BACKOFF: Duration = Duration::from_secs(120);
/// Of a reply without its framing. It must fit in a message to a client.
const MAX_BODY_BYTES: usize = 16 << 20;
const MAX_STREAM_BYTES: usize = 256 << 20;

pub struct Provider {
    pub endpoint: Endpoint,
    api: &'static dyn Api,
    /// Made on first use, since reading the system's certificates takes a while.
    client: OnceCell<Client>,
    model: RefCell<Option<String>>,
}

impl Provider {
    pub fn new(endpoint: Endpoint) -> Self {
        let api: &dyn Api = match endpoint.wire_api {
            WireApi::Chat => &chat::Chat,
            WireApi::Responses => &responses::Responses,
            WireApi::Messages => &messages::Messages,
        };
        Self { model: RefCell::new(endpoint.model.clone()), endpoint, api, client: OnceCell::new() }
    }

    /// `None` until the server has been asked which it has.
    pub fn model(&self) -> Option<String> {
        self.model.borrow().clone()
    }

    pub async fn list_models(&self) -> Result<Vec<String>, Failure> {
        let path = if self.endpoint.wire_api == WireApi::Messages { "models?limit=1000" } else { "models" };
        let listed = async { self.whole_body(self.send(self.request(Method::GET, path)?).await?).await };
        let body = listed.await.map_err(|failure| failure.without(self.endpoint.key.as_deref()))?;
        let json: Value = serde_json::from_str(&body).unwrap_or_default();
        Ok(list(&json["data"])
            .iter()
            .map(|model| text(&model["id"]).trim_start_matches("models/").to_owned())
            .filter(|id| !id.is_empty())
            .collect())
    }

    pub async fn complete(
        &self,
        prompt: &Prompt<'_>,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<Completion, Failure> {
        let model = match self.model() {
            Some(model) => model,
            None => self.list_models().await?.into_iter().next().ok_or_else(|| {
                Failure::Fatal("the server lists no model; name one with -m or /model".to_owned())
            })?,
        };
        self.model.replace(Some(model.clone()));
        let origin = format!("{}/{}/{model}", self.endpoint.name, spelling(self.endpoint.wire_api));
        let mut body = self.api.body(
            prompt,
            &Target { model: &model, effort: self.endpoint.reasoning_effort.as_deref(), origin: &origin },
        );
        for (field, value) in &self.endpoint.settings.body {
            body[field] = value.clone();
        }
        let (body, retries) =
            (body.to_string(), self.endpoint.settings.max_retries.unwrap_or(DEFAULT_RETRIES));
        let mut attempt = 0;
        let (mut completion, replay) = loop {
            match self
                .attempt(body.clone(), progress)
                .await
                .map_err(|failure| failure.without(self.endpoint.key.as_deref()))
            {
                Err(Failure::Passing { message, retry_after })
                    if attempt < retries && retry_after.is_none_or(|wait| wait <= MAX_BACKOFF) =>
                {
                    let wait = retry_after
                        .unwrap_or(FIRST_BACKOFF.saturating_mul(1 << attempt.min(16)).min(MAX_BACKOFF));
                    attempt += 1;
                    let wait_text = crate::protocol::text::duration(wait.as_millis() as u64);
                    progress(Progress::Retrying(format!(
                        "{message}. Trying again in {wait_text} ({attempt} of {retries})."
                    )));
                    tokio::time::sleep(wait).await;
                }
                finished => break finished?,
            }
        };
        completion.reply.replay = replay.map(|data| Replay { origin, data });
        make_ids_unique(&mut completion, prompt.items);
        Ok(completion)
    }

    async fn attempt(
        &self,
        body: String,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<(Completion, Option<Value>), Failure> {
        let request = self
            .request(Method::POST, self.api.path())?
            .header("content-type", "application/json")
            .body(body);
        let mut response = self.send(request).await?;
        let mut assembler = self.api.assembler();
        let content_type = response
            .headers()
            .get("content-type")
            .and_then(|value| value.to_str().ok())
            .unwrap_or_default()
            .to_owned();
        if content_type.contains("json") || content_type.contains("html") {
            let body = self.whole_body(response).await?;
            assembler.take(&serde_json::from_str(&body).unwrap_or_default(), progress)?;
            let advice = "the server did not answer with a stream of events; check base_url and wire_api";
            return if assembler.is_finished() {
                Ok(assembler.finish())
            } else {
                Err(Failure::Fatal(advice.to_owned()))
            };
        }
        let (mut events, mut received, mut said_done) = (Events::default(), 0, false);
        loop {
            let chunk = match self.patiently(response.chunk()).await {
                // Only the count of tokens can be missing.
                Err(_) if said_done || assembler.is_finished() => None,
                chunk => chunk?,
            };
            received += chunk.as_ref().map_or(0, |chunk| chunk.len());
            if received > MAX_STREAM_BYTES {
                return Err(Failure::Fatal("the reply is longer than the limit of 256 MiB".to_owned()));
            }
            let is_over = chunk.is_none();
            for data in chunk
                .map_or_else(|| Ok(None), |chunk| events.push(&chunk).map(Some))?
                .unwrap_or_else(|| events.finish())
            {
                match serde_json::from_str(&data) {
                    Ok(event) => assembler.take(&event, progress)?,
                    Err(_) if data == "[DONE]" => said_done = true,
                    Err(_) if data.is_empty() => {}
                    Err(_) => {
                        return Err(Failure::passing(
                            "the server's reply broke off in the middle of an event",
                        ));
                    }
                }
            }
            if said_done || (is_over && assembler.is_finished()) {
                // Reading to the end lets the connection be used again.
                tokio::task::spawn_local(async move {
                    tokio::time::timeout(FIRST_BACKOFF, response.chunk()).await.is_ok()
                });
                let (completion, replay) = assembler.finish();
                check_size(serde_json::to_vec(&(&completion.reply, &replay)).map_or(0, |json| json.len()))?;
                return Ok((completion, replay));
            } else if is_over {
                return Err(Failure::passing("the connection closed before the reply was complete"));
            }
        }
    }

    fn request(&self, method: Method, path: &str) -> Result<RequestBuilder, Failure> {
        let mut url = self.endpoint.base_url.clone();
        let (path, query) = path.split_once('?').map_or((path, None), |(path, query)| (path, Some(query)));
        url.set_path(&format!("{}/{path}", url.path().trim_end_matches('/')));
        let query = self.endpoint.base_url.query().or(query);
        url.set_query(query);
        let request = self.api.authorize(self.client()?.request(method, url), self.endpoint.key.as_deref());
        let mut headers = reqwest::header::HeaderMap::new();
        for (name, value) in &self.endpoint.settings.headers {
            let invalid = || {
                Failure::Fatal(format!(
                    "the header {name:?} in [providers.{}] is not valid",
                    self.endpoint.name
                ))
            };
            headers.insert(
                reqwest::header::HeaderName::try_from(name).map_err(|_| invalid())?,
                value.try_into().map_err(|_| invalid())?,
            );
        }
        Ok(request.headers(headers))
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
        let status = response.status().as_u16();
        if response.status().is_success() {
            return Ok(response);
        }
        let retry_after = retry_after(response.headers());
        let failure = Failure::reported(
            Some(status),
            &self.whole_body(response).await.unwrap_or_default(),
            retry_after,
        );
        let Endpoint { name, env_key, key, .. } = &self.endpoint;
        let source = env_key.as_ref().map_or_else(|| format!("env_key in [providers.{name}]"), String::clone);
        Err(match (status, failure) {
            (401 | 403, failure) if key.is_none() => {
                Failure::Fatal(format!("{name} wants a key: set {source} ({failure})"))
            }
            (401, failure) => Failure::Fatal(format!("{name} refused the key: check {source} ({failure})")),
            (300..=308 | 404, Failure::Fatal(message)) => Failure::Fatal(format!(
                "{message}; check the model's name, and base_url and wire_api of {name}"
            )),
            (_, failure) => failure,
        })
    }

    async fn whole_body(&self, mut response: Response) -> Result<String, Failure> {
        let mut bytes = Vec::new();
        while let Some(chunk) = self.patiently(response.chunk()).await? {
            bytes.extend(chunk);
            check_size(bytes.len())?;
        }
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    async fn patiently<T>(&self, step: impl Future<Output = reqwest::Result<T>>) -> Result<T, Failure> {
        let limit =
            self.endpoint.settings.stall_timeout_ms.map_or(DEFAULT_STALL_TIMEOUT, Duration::from_millis);
        let silent = |_| {
            Failure::passing(format!(
                "the server was silent for {}",
                crate::protocol::text::duration(limit.as_millis() as u64)
            ))
        };
        tokio::time::timeout(limit, step).await.map_err(silent)?.map_err(|error| {
            let (server, cause) = (self.endpoint.base_url.origin().ascii_serialization(), root_cause(&error));
            if error.is_connect() {
                Failure::Fatal(format!(
                    "can't reach {server}: {cause}; check that the server is running, and its base_url"
                ))
            } else if error.is_builder() {
                Failure::Fatal(format!("can't make the request: {cause}; check the key for stray characters"))
            } else {
                Failure::passing(format!("the connection to {server} failed: {cause}"))
            }
        })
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

/// Some servers send no id, or the same one every time.
fn make_ids_unique(completion: &mut Completion, earlier: &[Item]) {
    let mut used: HashSet<CallId> = HashSet::from([CallId(String::new())]);
    used.extend(earlier.iter().filter_map(|item| {
        if let Item::Result(result) = item { Some(result.call_id.clone()) } else { None }
    }));
    for call in &mut completion.reply.calls {
        if !used.insert(call.id.clone()) {
            call.id = CallId(format!("call_{}", os::random_hex(8)));
        }
    }
}

fn retry_after(headers: &reqwest::header::HeaderMap) -> Option<Duration> {
    let text = |name: &str| Some(headers.get(name)?.to_str().ok()?.trim());
    let number = |name: &str| text(name)?.parse::<f64>().ok();
    let date = |name: &str| httpdate::parse_http_date(text(name)?).ok();
    match number("retry-after-ms").map(|ms| ms / 1000.0).or_else(|| number("retry-after")) {
        Some(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        // By the server's clock, which this machine's may differ from.
        None => date("retry-after")?.duration_since(date("date").unwrap_or_else(SystemTime::now)).ok(),
    }
}
