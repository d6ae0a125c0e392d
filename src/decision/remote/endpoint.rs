//! Sends requests to a model's server, with a timeout, retries, and limits on concurrency and reply
//! size. Error messages are redacted so that they contain no secrets.

use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use hyper::Method;
use hyper::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use secrecy::ExposeSecret;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, timeout, timeout_at};

use super::hint::hint;
use super::{Format, RemoteSettings, error_body};
use crate::budget::Lease;
use crate::decision::call_context::CallContext;
use crate::decision::{Fault, ModelError};
use crate::outbound::{
    AddressGuard, CappedBody, HttpClient, Proxies, ReadError, Redactor, ReplyLimit, Request,
    Response, Retry, SendError, SendFailure, Tls, TokenSource, Trace, Upstream, read_error_body,
    secret_header, with_retries, without_query,
};

/// An answer about ten thousand agents takes less than half of this.
const MAX_REPLY_BYTES: usize = 4 * 1024 * 1024;
/// A longer reply is a malformed answer rather than an error body, so it is not worth parsing into
/// a JSON tree.
const MAX_ERROR_BODY_BYTES: usize = 16 * 1024;
/// The headers that a provider's support team uses to look up a call.
const REQUEST_ID_HEADERS: [&str; 3] = ["x-typesafe-request-id", "x-request-id", "cf-ray"];
/// How long retries may go on when there is nothing to hand over to. The vendors' own clients give
/// up after the same time.
const RETRY_WINDOW: Duration = Duration::from_secs(30);
/// A `Retry-After` up to this long delays a request no more than the first backoff would, so it is
/// no reason to hand over.
const MAX_BRIEF_WAIT: Duration = Duration::from_millis(200);

/// One HTTP call.
pub(super) struct Outgoing<'a> {
    /// Builds the body for each attempt, so that it takes no memory while the call waits.
    pub body: &'a (dyn Fn() -> String + Sync),
    pub context: &'a CallContext,
    pub deadline: Instant,
    pub lease: &'a Lease,
    pub trace: &'a Trace,
    /// When the decision's first failed call began. The retries of all its calls are timed from then.
    pub failing_since: &'a OnceLock<Instant>,
}

pub(super) struct ModelEndpoint {
    pub settings: RemoteSettings,
    upstream: Upstream,
    headers: HeaderMap,
    permits: Semaphore,
    /// Whether the last attempt to finish timed out.
    stalled: AtomicBool,
    /// The secrets that are sent to this server, which it could therefore echo back.
    sent_secrets: Redactor,
}

impl ModelEndpoint {
    pub(super) fn new(settings: RemoteSettings, secrets: &Redactor, tls: &Tls) -> Self {
        let key = settings.api_key.as_ref().map(ExposeSecret::expose_secret);
        let mut headers = HeaderMap::new();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        let (key_header, scheme) = match settings.format {
            Format::GeminiDecisions => (HeaderName::from_static("x-goog-api-key"), ""),
            _ => (AUTHORIZATION, "Bearer "),
        };
        if let Some(value) = key.and_then(|key| secret_header(&format!("{scheme}{key}"))) {
            headers.insert(key_header, value);
        }
        headers.extend(settings.headers.to_map());
        let mut sent_secrets = Redactor::default()
            .with_credentials(key)
            .with_fields(settings.headers.exposed())
            .with_query(settings.url.query());
        let mut tokens = None;
        if let Some(oauth2) = &settings.oauth2 {
            let http = HttpClient::guarded(AddressGuard::default(), Proxies::system(), tls);
            let source = tokens.insert(TokenSource::new(oauth2, http));
            sent_secrets = sent_secrets.and(source.redactor());
        }
        Self {
            upstream: Upstream {
                http: HttpClient::trusted(Proxies::system(), tls),
                origin: settings.url.origin(),
                tokens,
                timeout: settings.timeout,
                redactor: secrets.and(&sent_secrets),
            },
            headers,
            permits: Semaphore::new(settings.max_concurrency),
            stalled: AtomicBool::new(false),
            sent_secrets,
            settings,
        }
    }

    /// Returns the body of a successful reply.
    pub(super) async fn post(&self, call: &Outgoing<'_>) -> Result<Vec<u8>, ModelError> {
        let can_hand_over = call.context.can_hand_over;
        let window = if can_hand_over {
            self.settings.timeout.min(RETRY_WINDOW)
        } else {
            RETRY_WINDOW
        };
        let started = Instant::now();
        let since = call.failing_since.get().copied().unwrap_or(started);
        let last_start = call.deadline.min(since + window);
        // A model whose timeout is longer than the window may need all of it.
        let end = since + window.max(self.settings.timeout);
        let when = |error: &ModelError| {
            call.failing_since.get_or_init(|| started);
            match error.retry {
                Retry::After(wait) if can_hand_over && wait > MAX_BRIEF_WAIT => Retry::Never,
                retry => retry,
            }
        };
        let attempt = |previous: Option<ModelError>| async move {
            let Some(previous) = previous else {
                return self.attempt(call).await;
            };
            // An attempt that is cut off before its own timeout reports the previous error, without
            // its `Retry-After`, because that wait has passed.
            let retried = Box::pin(timeout_at(end, self.attempt(call))).await;
            retried.unwrap_or_else(|_| Err(ModelError::of(previous.fault, previous.to_string())))
        };
        with_retries(self.settings.retries, Some(last_start), when, attempt).await
    }

    async fn attempt(&self, call: &Outgoing<'_>) -> Result<Vec<u8>, ModelError> {
        let _permit = match self.permits.try_acquire() {
            Ok(permit) => permit,
            Err(_) => Box::pin(self.queue(call)).await?,
        };
        let reply = timeout(self.settings.timeout, self.send(call)).await;
        // Reading first keeps healthy calls from contending for the flag.
        if self.stalled.load(Relaxed) != reply.is_err() {
            self.stalled.store(reply.is_err(), Relaxed);
        }
        let reply = reply.unwrap_or_else(|_| {
            let millis = self.settings.timeout.as_millis();
            let message = format!("it did not answer within {millis} ms (timeout_ms)");
            Err(model_error(Fault::Timeout, Retry::Soon, message))
        });
        let is_outage = reply.as_ref().is_err_and(|error| error.fault.is_outage());
        call.context.is_failing.store(is_outage, Relaxed);
        reply
    }

    /// Waits for a permit. The wait has its own timeout, because it is not the server's fault.
    async fn queue(&self, call: &Outgoing<'_>) -> Result<SemaphorePermit<'_>, ModelError> {
        let millis = self.settings.timeout.as_millis();
        let message = match timeout(self.settings.timeout, self.permits.acquire()).await {
            // Calling a stalled server now would make the request wait for a second timeout.
            Ok(Ok(_)) if call.context.can_hand_over && self.stalled.load(Relaxed) => {
                "it was at max_concurrency, and the call ahead of this one timed out".into()
            }
            Ok(Ok(permit)) => return Ok(permit),
            _ => format!("it stayed at max_concurrency for {millis} ms"),
        };
        Err(ModelError::of(Fault::Overloaded, message))
    }

    async fn send(&self, call: &Outgoing<'_>) -> Result<Vec<u8>, ModelError> {
        let mut request = Request::new(Method::POST, self.settings.url.clone());
        for (name, value) in &self.headers {
            request.headers.append(name, value.clone());
        }
        call.trace.inject_context(&mut request.headers);
        request.body = (call.body)().into();
        let sent = self.upstream.send(request).await;
        let response = sent.map_err(|error| self.send_error(&error))?;
        if !response.status().is_success() {
            return Err(Box::pin(self.status_error(response)).await);
        }
        let limit = ReplyLimit::new(MAX_REPLY_BYTES, call.lease.separate());
        let mut body = CappedBody::new(response, limit);
        body.read_to_end().await.map_err(|error| {
            let (fault, retry) = match error {
                ReadError::Overloaded => (Fault::Overloaded, Retry::Never),
                ReadError::Broken(_) => (Fault::CutOff, Retry::Soon),
                ReadError::TooLarge(_) | ReadError::Undecodable(_) => {
                    (Fault::BadAnswer, Retry::Never)
                }
            };
            model_error(fault, retry, self.excerpt(&error.to_string()))
        })
    }

    fn send_error(&self, error: &SendError) -> ModelError {
        let (fault, retry) = match error.kind {
            SendFailure::Local => (Fault::Overloaded, Retry::Never),
            SendFailure::NoToken if !error.is_outage() => (Fault::NoToken, Retry::Never),
            _ => (Fault::Unavailable, error.retry),
        };
        let SendError { what, cause, .. } = error;
        let url = self.excerpt(&without_query(&self.settings.url));
        let message = match error.kind {
            SendFailure::Unreachable => format!("it {what} at {url}: {cause}"),
            _ => format!("it {error}"),
        };
        model_error(fault, retry, message)
    }

    fn excerpt(&self, text: &str) -> String {
        self.upstream.redactor.excerpt(text)
    }

    async fn status_error(&self, response: Response) -> ModelError {
        let retry = Retry::for_reply(response.status(), response.headers());
        let status = response.status().as_u16();
        let header = |name| response.headers().get(name)?.to_str().ok();
        let id = REQUEST_ID_HEADERS.into_iter().find_map(header);
        let id = id.map(|id| format!(" (request id {})", self.excerpt(id)));
        let id = id.unwrap_or_default();
        let body = read_error_body(response).await;
        let detail = error_body::message(&body);
        let detail = detail.as_deref().unwrap_or(&body);
        let (advice, detail) = (self.advice(status, detail), self.excerpt(detail));
        let colon = if detail.is_empty() { "" } else { ": " };
        let message = format!("it answered {status}{colon}{detail}{id}{advice}");
        if error_body::refuses_input(&body) {
            ModelError::refused(message)
        } else if body.contains("insufficient_quota") {
            // OpenAI returns 429 when credit has run out, and a retry does not help with that.
            ModelError::of(Fault::Status(status), message)
        } else {
            model_error(Fault::Status(status), retry, message)
        }
    }

    /// Returns a redacted error for a reply that has a success status but could not be read. Some
    /// gateways report their errors with a success status, so their message is preferred.
    pub(super) fn invalid_reply_error(&self, error: &ModelError, reply: &[u8]) -> ModelError {
        let body = str::from_utf8(reply).ok();
        let body = body.filter(|body| body.len() <= MAX_ERROR_BODY_BYTES);
        let Some((body, detail)) = body.zip(body.and_then(error_body::message)) else {
            return ModelError::of(error.fault, self.excerpt(&error.to_string()));
        };
        let status = error_body::status(body);
        let fault = if error_body::refuses_input(body) {
            Fault::Refused
        } else {
            status.map_or(Fault::Unsupported, Fault::Status)
        };
        let advice = self.advice(status.unwrap_or(200), &detail);
        let detail = self.excerpt(&detail);
        ModelError::of(fault, format!("it reported: {detail}{advice}"))
    }

    /// Returns the end of an error message, which names the setting to change if one is known.
    fn advice(&self, status: u16, detail: &str) -> String {
        hint(status, detail, &self.settings).map_or(String::new(), |hint| format!("; {hint}"))
    }

    /// Redacts the model name that a reply reports, so that it is safe to show.
    pub(super) fn model_name(&self, name: String) -> String {
        if name == self.settings.model {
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
