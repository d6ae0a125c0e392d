//! Sends requests to a model's server, with a timeout, retries, and limits on concurrency and reply
//! size. Error messages are redacted so that they contain no secrets.

use std::time::Duration;

use bytes::Bytes;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::{Method, Request, StatusCode};
use secrecy::ExposeSecret;
use tokio::sync::Semaphore;
use tokio::time::timeout;
use url::Url;

use super::{RemoteSettings, bad_answer, error_body};
use crate::agent::Headers;
use crate::decision::{Fault, ModelError, Query};
use crate::outbound::{
    CappedBody, HttpClient, Lease, ReadError, Redactor, Response, Retry, start_of, with_retries,
    without_query,
};

/// An answer about ten thousand agents takes less than half of this.
const MAX_REPLY_BYTES: usize = 4 * 1024 * 1024;
/// A longer reply is a malformed answer rather than an error body, so it is not worth parsing into
/// a JSON tree.
const MAX_ERROR_BODY_BYTES: usize = 16 * 1024;
/// The headers that a provider's support team uses to look up a call.
const REQUEST_ID_HEADERS: [&str; 3] = ["x-typesafe-request-id", "x-request-id", "cf-ray"];

pub(super) struct ModelEndpoint {
    http: HttpClient,
    url: Option<Url>,
    headers: HeaderMap,
    timeout: Duration,
    retries: u32,
    permits: Semaphore,
    model: String,
    /// The secrets that are sent to this server, which it could therefore echo back.
    sent_secrets: Redactor,
    secrets: Redactor,
}

impl ModelEndpoint {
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
            permits: Semaphore::new(settings.max_concurrency),
            model: settings.model.clone(),
            sent_secrets: Redactor::default().with(sent()),
            secrets: secrets.with(sent()),
        })
    }

    /// Returns the body of a successful reply. Its size is charged to the query's lease.
    pub(super) async fn post(&self, body: Bytes, query: &Query) -> Result<Vec<u8>, ModelError> {
        let attempt = || self.attempt(body.clone(), &query.lease);
        with_retries(self.retries, query.deadline, |e| e.retry, attempt).await
    }

    async fn attempt(&self, body: Bytes, lease: &Lease) -> Result<Vec<u8>, ModelError> {
        let millis = self.timeout.as_millis();
        // The wait for a permit has its own timeout, because it is not the server's fault.
        let _permit = match self.permits.try_acquire() {
            Ok(permit) => permit,
            Err(_) => match Box::pin(timeout(self.timeout, self.permits.acquire())).await {
                Ok(Ok(permit)) => permit,
                _ => {
                    let message = format!("it stayed at max_concurrency for {millis} ms");
                    return Err(ModelError::of(Fault::Overloaded, message));
                }
            },
        };
        let reply = timeout(self.timeout, self.send(body, lease)).await;
        reply.unwrap_or_else(|_| {
            let message = format!("it did not answer within {millis} ms (timeout_ms)");
            Err(model_error(Fault::Timeout, Retry::Soon, message))
        })
    }

    async fn send(&self, body: Bytes, lease: &Lease) -> Result<Vec<u8>, ModelError> {
        let url = self.url.as_ref();
        let url = url.ok_or_else(|| ModelError::new("it has no url"))?;
        let mut request = Request::new(Method::POST, url.clone());
        *request.headers_mut() = self.headers.clone();
        *request.body_mut() = Some(body.into());
        let response = self.http.send(request).await.map_err(|cause| {
            let message = format!("it cannot be reached at {}: {cause}", without_query(url));
            let message = self.secrets.excerpt(&message);
            model_error(Fault::Unavailable, Retry::Soon, message)
        })?;
        if !response.status().is_success() {
            return Err(Box::pin(self.status_error(response)).await);
        }
        let body = CappedBody::new(response, MAX_REPLY_BYTES, lease);
        body.bytes().await.map_err(|error| {
            let (fault, retry) = match error {
                ReadError::TooLarge(_) => (Fault::BadAnswer, Retry::Never),
                ReadError::Overloaded => (Fault::Overloaded, Retry::Never),
                ReadError::Broken(_) => (Fault::Unavailable, Retry::Soon),
            };
            model_error(fault, retry, self.secrets.excerpt(&error.to_string()))
        })
    }

    async fn status_error(&self, response: Response) -> ModelError {
        let status = response.status();
        let headers = response.headers();
        let retry = Retry::for_reply(status, headers);
        let id = REQUEST_ID_HEADERS
            .iter()
            .find_map(|&h| headers.get(h)?.to_str().ok());
        let id = id.map(|id| format!(" (request id {})", self.secrets.excerpt(id)));
        let body = start_of(response).await;
        let detail = error_body::message(&body);
        let detail = self.secrets.excerpt(detail.as_deref().unwrap_or(&body));
        let message = format!(
            "it answered {}{}{detail}{}{}",
            status.as_u16(),
            if detail.is_empty() { "" } else { ": " },
            id.unwrap_or_default(),
            hint(status, &detail).map_or(String::new(), |hint| format!("; {hint}")),
        );
        let fault = Fault::Status(status.as_u16());
        if detail.contains("refused to answer question") {
            // OpenRouter turns the refusal of one question into a 502 for the whole call.
            ModelError::refused(message)
        } else if body.contains("insufficient_quota") {
            // OpenAI returns 429 when credit has run out, and a retry does not help with that.
            ModelError::of(fault, message)
        } else {
            model_error(fault, retry, message)
        }
    }

    /// Returns a redacted error for a reply that has a success status but could not be read. Some
    /// gateways report their errors with a success status, so their message is preferred.
    pub(super) fn invalid_reply_error(&self, error: &ModelError, reply: &[u8]) -> ModelError {
        let short = Some(reply).filter(|reply| reply.len() <= MAX_ERROR_BODY_BYTES);
        match short.and_then(|reply| error_body::message(str::from_utf8(reply).ok()?)) {
            Some(detail) => bad_answer(format!("it reported: {}", self.secrets.excerpt(&detail))),
            None => ModelError::of(error.fault, self.secrets.excerpt(&error.to_string())),
        }
    }

    /// Redacts the model name that a reply reports, so that it is safe to show.
    pub(super) fn model_name(&self, name: String) -> String {
        if name == self.model {
            name
        } else {
            self.sent_secrets.clean(&name)
        }
    }
}

fn model_error(fault: Fault, retry: Retry, message: String) -> ModelError {
    let mut error = ModelError::of(fault, message);
    error.retry = retry;
    error
}

/// Suggests the setting that is most likely to fix a rejected call.
fn hint(status: StatusCode, detail: &str) -> Option<&'static str> {
    const LOWER_LIMITS: &str = "lower max_input_chars, max_options or max_questions";
    let detail = detail.to_lowercase();
    let mentions = |words: &[&str]| words.iter().any(|word| detail.contains(word));
    Some(match status.as_u16() {
        300..=399 => "redirects are not followed, so set url to the final one",
        401 | 403 => "check api_key",
        404 | 405 => "check model, and that url is the full endpoint with its path",
        413 => LOWER_LIMITS,
        400 | 422 if mentions(&["top_logprobs"]) => "lower top_logprobs",
        400 | 422 if mentions(&["logprobs"]) => super::format::USE_STATED_HINT,
        400 | 422 if mentions(&["max_tokens_exceeded", "context length"]) => LOWER_LIMITS,
        400 | 422 if mentions(&["options", "choices", "criteria"]) => {
            "check that max_options is within the server's limit"
        }
        400 | 422 if mentions(&["questions"]) => {
            "check that max_questions is within the server's limit"
        }
        _ => return None,
    })
}
