//! The way to a model's server: one POST with its timeout, retries and caps, and failures put
//! in words that hold no secret.

use std::time::Duration;

use bytes::Bytes;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::{Method, Request, StatusCode};
use secrecy::ExposeSecret;
use tokio::sync::Semaphore;
use tokio::time::timeout;
use url::Url;

use super::{RemoteSettings, bad_answer, complaint};
use crate::agent::Headers;
use crate::decision::{Fault, ModelError, Query};
use crate::outbound::{
    CappedBody, HttpClient, Lease, ReadError, Redactor, Response, Retry, start_of, with_retries,
    without_query,
};

/// Answers about ten thousand agents take less than half of this.
const MAX_REPLY_BYTES: usize = 4 * 1024 * 1024;
/// A longer reply is an answer gone wrong, not a complaint, and not worth a tree.
const MAX_COMPLAINT_BYTES: usize = 16 * 1024;
/// The headers by which providers' support finds a call.
const CALL_IDS: [&str; 3] = ["x-typesafe-request-id", "x-request-id", "cf-ray"];

pub(super) struct Endpoint {
    http: HttpClient,
    url: Option<Url>,
    headers: HeaderMap,
    timeout: Duration,
    retries: u32,
    slots: Semaphore,
    model: String,
    /// The secrets that this server is sent, and so could echo.
    sent: Redactor,
    secrets: Redactor,
}

impl Endpoint {
    pub(super) fn new(settings: &RemoteSettings, secrets: &Redactor) -> reqwest::Result<Self> {
        let key = settings.api_key.as_ref().map(ExposeSecret::expose_secret);
        let mut headers = HeaderMap::new();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        if let Some(bearer) = key.and_then(|key| Headers::value(&format!("Bearer {key}"))) {
            headers.insert(AUTHORIZATION, bearer);
        }
        headers.extend(settings.headers.to_map());
        let query: Vec<_> = settings.url.iter().flat_map(Url::query_pairs).collect();
        let sent = || {
            let headers = settings.headers.exposed().map(|(_, value)| value);
            let query = query.iter().map(|(_, value)| value.as_ref());
            headers.chain(query).chain(key)
        };
        Ok(Self {
            http: HttpClient::for_model(settings.url.as_ref())?,
            url: settings.url.clone(),
            headers,
            timeout: settings.timeout,
            retries: settings.retries,
            slots: Semaphore::new(settings.max_concurrency),
            model: settings.model.clone(),
            sent: Redactor::default().with(sent()),
            secrets: secrets.with(sent()),
        })
    }

    /// The body of a successful reply, whose bytes are taken from the query's lease.
    pub(super) async fn post(&self, body: Bytes, query: &Query) -> Result<Vec<u8>, ModelError> {
        let attempt = || self.attempt(body.clone(), &query.lease);
        with_retries(self.retries, query.deadline, |e| e.retry, attempt).await
    }

    async fn attempt(&self, body: Bytes, lease: &Lease) -> Result<Vec<u8>, ModelError> {
        let millis = self.timeout.as_millis();
        // The wait for a slot is timed apart, since it is no fault of the server.
        let _slot = match self.slots.try_acquire() {
            Ok(slot) => slot,
            Err(_) => match Box::pin(timeout(self.timeout, self.slots.acquire())).await {
                Ok(Ok(slot)) => slot,
                _ => {
                    let message = format!("it stayed at max_concurrency for {millis} ms");
                    return Err(ModelError::of(Fault::Overloaded, message));
                }
            },
        };
        let reply = timeout(self.timeout, self.exchange(body, lease)).await;
        reply.unwrap_or_else(|_| {
            let message = format!("it did not answer within {millis} ms (timeout_ms)");
            Err(failure(Fault::Timeout, Retry::Soon, message))
        })
    }

    async fn exchange(&self, body: Bytes, lease: &Lease) -> Result<Vec<u8>, ModelError> {
        let url = self.url.as_ref();
        let url = url.ok_or_else(|| ModelError::new("it has no url"))?;
        let mut request = Request::new(Method::POST, url.clone());
        *request.headers_mut() = self.headers.clone();
        *request.body_mut() = Some(body.into());
        let response = self.http.send(request).await.map_err(|cause| {
            let message = format!("it cannot be reached at {}: {cause}", without_query(url));
            let message = self.secrets.excerpt(&message);
            failure(Fault::Unavailable, Retry::Soon, message)
        })?;
        if !response.status().is_success() {
            return Err(Box::pin(self.rejection(response)).await);
        }
        let body = CappedBody::new(response, MAX_REPLY_BYTES, lease);
        body.bytes().await.map_err(|error| {
            let (fault, retry) = match error {
                ReadError::TooLarge(_) => (Fault::BadAnswer, Retry::Never),
                ReadError::Overloaded => (Fault::Overloaded, Retry::Never),
                ReadError::Broken(_) => (Fault::Unavailable, Retry::Soon),
            };
            failure(fault, retry, self.secrets.excerpt(&error.to_string()))
        })
    }

    async fn rejection(&self, response: Response) -> ModelError {
        let (status, headers) = (response.status(), response.headers());
        let retry = Retry::for_reply(status, headers);
        let id = CALL_IDS.iter().find_map(|&h| headers.get(h)?.to_str().ok());
        let id = id.map(|id| format!(" (request id {})", self.secrets.excerpt(id)));
        let body = start_of(response).await;
        let said = complaint::find(&body);
        let said = self.secrets.excerpt(said.as_deref().unwrap_or(&body));
        let message = format!(
            "it answered {}{}{said}{}{}",
            status.as_u16(),
            if said.is_empty() { "" } else { ": " },
            id.unwrap_or_default(),
            advice(status, &said).map_or(String::new(), |advice| format!("; {advice}")),
        );
        let fault = Fault::Status(status.as_u16());
        if said.contains("refused to answer question") {
            // OpenRouter turns the refusal of one question into a 502 for all.
            ModelError::refused(message)
        } else if body.contains("insufficient_quota") {
            // OpenAI's 429 for spent credit does not pass with time.
            ModelError::of(fault, message)
        } else {
            failure(fault, retry, message)
        }
    }

    /// A failure to read a successful reply, fit to be shown. Gateways report errors that way too.
    pub(super) fn misread(&self, error: &ModelError, reply: &[u8]) -> ModelError {
        let short = Some(reply).filter(|reply| reply.len() <= MAX_COMPLAINT_BYTES);
        match short.and_then(|reply| complaint::find(str::from_utf8(reply).ok()?)) {
            Some(said) => bad_answer(format!("it reported: {}", self.secrets.excerpt(&said))),
            None => ModelError::of(error.fault, self.secrets.excerpt(&error.to_string())),
        }
    }

    /// The name that a reply gives its model, fit to be shown.
    pub(super) fn model_name(&self, name: String) -> String {
        match name == self.model {
            true => name,
            false => self.sent.clean(&name),
        }
    }
}

fn failure(fault: Fault, retry: Retry, message: String) -> ModelError {
    let mut error = ModelError::of(fault, message);
    error.retry = retry;
    error
}

/// The setting that most likely mends a rejection.
fn advice(status: StatusCode, said: &str) -> Option<&'static str> {
    const SMALLER: &str = "lower max_input_chars, max_options or max_questions";
    let said = said.to_lowercase();
    let mentions = |words: &[&str]| words.iter().any(|word| said.contains(word));
    Some(match status.as_u16() {
        300..=399 => "redirects are not followed, so set url to the final one",
        401 | 403 => "check api_key",
        404 | 405 => "check model, and that url is the full endpoint with its path",
        413 => SMALLER,
        400 | 422 if mentions(&["top_logprobs"]) => "lower top_logprobs",
        400 | 422 if mentions(&["logprobs"]) => super::format::USE_STATED,
        400 | 422 if mentions(&["max_tokens_exceeded", "context length"]) => SMALLER,
        400 | 422 if mentions(&["options", "choices", "criteria"]) => {
            "check that max_options is within the server's limit"
        }
        400 | 422 if mentions(&["questions"]) => {
            "check that max_questions is within the server's limit"
        }
        _ => return None,
    })
}
