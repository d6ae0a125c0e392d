//! What all protocols share: an agent's URL and headers, and one guarded way to send to it.

use std::sync::Arc;

use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Body, Method, Request};
use serde::Deserialize;
use serde_json::Value;
use url::Url;

use crate::agent::template::{TextTemplate, UrlTemplate, check_line};
use crate::agent::{AgentSpec, Content, Headers};
use crate::dispatch::{Call, CallError, CallErrorCode};
use crate::json;
use crate::outbound::{AgentClient, CappedBody, Lease, Redactor, Response, Retry, start_of};
use crate::truncate;

/// Far more than an excerpt shows, so that no secret in it is cut before it is recognised.
const QUOTED_BYTES: usize = 16 * 1024;

pub(super) struct Endpoint {
    pub client: Arc<AgentClient>,
    pub redactor: Redactor,
    url: UrlTemplate,
    plain_headers: HeaderMap,
    templated_headers: Vec<(HeaderName, TextTemplate)>,
}

impl Endpoint {
    pub(super) fn new(spec: &AgentSpec, client: &Arc<AgentClient>) -> Result<Self, String> {
        let (mut plain_headers, mut templated_headers) = (spec.headers.to_map(), Vec::new());
        for (name, value) in spec.headers.exposed() {
            let template = TextTemplate::parse(value)?;
            if let (false, Ok(name)) = (template.is_plain(), name.parse::<HeaderName>()) {
                plain_headers.remove(&name);
                templated_headers.push((name, template));
            }
        }
        Ok(Self {
            client: Arc::clone(client),
            redactor: spec.redactor(),
            url: UrlTemplate::parse(&spec.url)?,
            plain_headers,
            templated_headers,
        })
    }

    /// The registered URL, filled in for this call.
    pub(super) fn url(&self, call: &Call) -> Result<Url, CallError> {
        self.url
            .render(&|name| call.member(name))
            .map_err(template_failed)
    }

    /// The registered URL outside a call, with a stand-in for each variable.
    pub(super) fn sample_url(&self) -> &Url {
        self.url.sample()
    }

    /// Whether a refusal outside a call may be for want of the headers that only a call fills in.
    pub(super) fn needs_a_call(&self, error: &CallError) -> bool {
        matches!(error.status, Some(401 | 403)) && !self.templated_headers.is_empty()
    }

    /// The headers for a request to `url`: the agent's own go to its registered origin only.
    /// Outside a call, those with variables are left out.
    pub(super) fn headers(&self, url: &Url, call: Option<&Call>) -> Result<HeaderMap, CallError> {
        let mut headers = HeaderMap::with_capacity(8);
        if let Some(call) = call {
            call.trace.inject(&mut headers);
        }
        let has_own = !(self.plain_headers.is_empty() && self.templated_headers.is_empty());
        if !has_own || url.origin() != self.url.sample().origin() {
            return Ok(headers);
        }
        headers.extend(self.plain_headers.clone());
        let Some(call) = call else { return Ok(headers) };
        for (name, template) in &self.templated_headers {
            let text = template
                .render(&|name| call.member(name))
                .map_err(template_failed)?;
            check_line(name.as_str(), &text).map_err(template_failed)?;
            let value = Headers::value(&text).ok_or_else(|| {
                template_failed(format!(
                    "the value for the header {name} holds a control character"
                ))
            })?;
            headers.insert(name, value);
        }
        Ok(headers)
    }

    /// A request with the right headers and, if given, a JSON body.
    pub(super) fn request(
        &self,
        method: Method,
        url: Url,
        body: Option<Vec<u8>>,
        call: Option<&Call>,
    ) -> Result<Request, CallError> {
        let mut headers = self.headers(&url, call)?;
        if body.is_some() {
            headers
                .entry(CONTENT_TYPE)
                .or_insert(HeaderValue::from_static("application/json"));
        }
        let mut request = Request::new(method, url);
        *request.headers_mut() = headers;
        if let Some(body) = body {
            let lease = call.map(|call| call.lease.clone()).unwrap_or_default();
            *request.body_mut() = Some(leased(body, &lease)?);
        }
        Ok(request)
    }

    /// Sends a request, if the address rules allow it. Any status but 2xx is an error.
    pub(super) async fn send(&self, request: Request) -> Result<Response, CallError> {
        let response = self.exchange(request).await?;
        match response.status().is_success() {
            true => Ok(response),
            false => Err(Box::pin(self.refusal(response)).await),
        }
    }

    /// As [`Self::send`], but with a reply of any status.
    pub(super) async fn exchange(&self, request: Request) -> Result<Response, CallError> {
        self.client.guard.check(request.url()).map_err(|rule| {
            CallError::of(CallErrorCode::AgentUnreachable, format!("its URL {rule}"))
        })?;
        self.client.http.send(request).await.map_err(|cause| {
            let cause = self.redactor.excerpt(&cause);
            CallError::outage(
                CallErrorCode::AgentUnreachable,
                format!("cannot be reached: {cause}"),
            )
        })
    }

    pub(super) async fn refusal(&self, response: Response) -> CallError {
        let status = response.status();
        let retry = Retry::for_reply(status, response.headers());
        let message = match self.redactor.excerpt(&start_of(response).await) {
            _ if status.is_redirection() => {
                format!("answered {status}; redirects are not followed, so register the final URL")
            }
            text if text.is_empty() => format!("answered {status}"),
            text => format!("answered {status}: {text}"),
        };
        CallError {
            status: Some(status.as_u16()),
            retry,
            // A loop is the caller's doing: anyone can claim to have made many hops.
            outage: status.is_server_error() && status != reqwest::StatusCode::LOOP_DETECTED,
            ..CallError::new(message)
        }
    }

    /// A reply's body, within the size limits.
    pub(super) fn body(&self, response: Response, lease: &Lease) -> CappedBody {
        CappedBody::new(response, self.client.max_reply_bytes, lease)
    }

    /// Reads a document of the protocol. `shape` says what it should have been.
    pub(super) fn parse<'a, T: Deserialize<'a>>(
        &self,
        data: &'a str,
        shape: &str,
    ) -> Result<T, CallError> {
        serde_json::from_str(data).map_err(|_| self.unexpected(data, shape))
    }

    pub(super) fn unexpected(&self, data: &str, shape: &str) -> CallError {
        let message = format!("its reply is not {shape}: {}", self.excerpt(data));
        CallError::of(CallErrorCode::BadReply, message)
    }

    /// A failure that came inside a successful reply: the agent is up, and this request failed.
    pub(super) fn reported(&self, what: &str, reason: &str) -> CallError {
        match self.excerpt(reason) {
            reason if reason.is_empty() => CallError::new(what),
            reason => CallError::new(format!("{what}: {reason}")),
        }
    }

    /// As [`Self::reported`], for an `error` member: text, or an object with a `message`.
    pub(super) fn reported_json(&self, error: &Value) -> CallError {
        let message = error["message"].as_str().or(error.as_str());
        let reason = message.map_or_else(|| error.to_string(), String::from);
        match error["code"].as_i64() {
            Some(code) => self.reported(&format!("reported error {code}"), &reason),
            None => self.reported("reported an error", &reason),
        }
    }

    /// The start of an agent's own words, without secrets. They may be megabytes long.
    pub(super) fn excerpt(&self, text: &str) -> String {
        self.redactor.excerpt(truncate::head(text, QUOTED_BYTES))
    }
}

/// A body that counts against the lease, since each agent of a fan-out gets a copy of the input.
pub(super) fn leased(body: Vec<u8>, lease: &Lease) -> Result<Body, CallError> {
    lease.outgoing(body).map(Body::from).ok_or_else(|| {
        let message = "the router has no memory left for the call (limits.max_buffered_bytes)";
        CallError::of(CallErrorCode::Overloaded, message)
    })
}

/// A URL with more segments at the end of its path. Its query stays.
pub(super) fn below<'a>(url: &Url, segments: impl IntoIterator<Item = &'a str>) -> Url {
    let mut url = url.clone();
    if let Ok(mut path) = url.path_segments_mut() {
        path.pop_if_empty().extend(segments);
    }
    url
}

pub(super) fn template_failed(message: String) -> CallError {
    CallError::of(CallErrorCode::TemplateFailed, message)
}

/// The part of an output that the agent's `output_pointer` names.
pub(super) fn pointed_at(output: Content, pointer: Option<&str>) -> Result<Content, CallError> {
    let Some(pointer) = pointer.filter(|pointer| !pointer.is_empty()) else {
        return Ok(output);
    };
    let found = output
        .as_json()
        .and_then(|json| json::pointer(json, pointer));
    found.map(Content::from_json).ok_or_else(|| {
        let message = format!("its reply has nothing at the output_pointer {pointer}");
        CallError::of(CallErrorCode::BadReply, message)
    })
}
