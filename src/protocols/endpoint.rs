//! The HTTP layer that all protocols share. It holds an agent's URL and credentials, and checks
//! every request against the address rules before sending it.

use std::sync::Arc;

use hyper::Method;
use hyper::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use serde::Deserialize;
use serde_json::value::RawValue;
use url::Url;

use crate::agent::template::{JsonTemplate, TextTemplate, UrlTemplate, check_rendered_length};
use crate::agent::{AgentSpec, Content};
use crate::dispatch::{Call, CallError, CallErrorCode};
use crate::json;
use crate::outbound::{
    AgentClient, ReplyLimit, Request, Response, Retry, Upstream, is_outage_status, read_error_body,
    secret_header,
};
use crate::truncate;

/// How much of a text is searched for secrets before an excerpt is taken. This is far more than an
/// excerpt shows, so that a secret is not truncated before it is recognised.
const EXCERPT_SCAN_BYTES: usize = 16 * 1024;

pub(super) struct AgentEndpoint {
    /// The agent's settings, without the texts that only routing reads.
    pub spec: AgentSpec,
    pub client: Arc<AgentClient>,
    pub upstream: Upstream,
    url: UrlTemplate,
    /// The agent's `body` or `extra_body`. No protocol has both.
    body: Option<JsonTemplate>,
    plain_headers: HeaderMap,
    templated_headers: Vec<(HeaderName, TextTemplate)>,
}

impl AgentEndpoint {
    pub(super) fn new(spec: &AgentSpec, client: &Arc<AgentClient>) -> Result<Arc<Self>, String> {
        let mut plain_headers = spec.headers.to_map();
        let mut templated_headers = Vec::new();
        for (name, value) in spec.headers.exposed() {
            let template = TextTemplate::parse(value)?;
            if !template.is_plain()
                && let Ok(name) = name.parse::<HeaderName>()
            {
                plain_headers.remove(&name);
                templated_headers.push((name, template));
            }
        }
        let tokens = spec.oauth2.as_ref().map(|it| client.token_source(it));
        let redactor = match &tokens {
            Some(tokens) => spec.redactor().and(tokens.redactor()),
            None => spec.redactor(),
        };
        let url = UrlTemplate::parse(&spec.url)?;
        let body = spec.body.as_deref().or(spec.extra_body.as_deref());
        Ok(Arc::new(Self {
            spec: AgentSpec {
                description: String::new(),
                examples: Vec::new(),
                ..spec.clone()
            },
            client: Arc::clone(client),
            upstream: Upstream {
                http: client.http.clone(),
                origin: url.sample().origin(),
                tokens,
                timeout: spec.timeout(),
                redactor,
            },
            url,
            body: body.map(JsonTemplate::parse).transpose()?,
            plain_headers,
            templated_headers,
        }))
    }

    /// Returns the registered URL with this call's variables filled in.
    pub(super) fn url(&self, call: &Call) -> Result<Url, CallError> {
        let url = self.url.render(&|name| call.variable(name));
        url.map_err(template_failed)
    }

    /// Fills in the agent's `body` or `extra_body`, if it has one.
    pub(super) fn body(&self, call: &Call) -> Result<Option<Vec<u8>>, CallError> {
        let render = |body: &JsonTemplate| body.render(&|name| call.variable(name));
        let body = self.body.as_ref().map(render);
        body.transpose().map_err(template_failed)
    }

    /// Returns the registered URL with a placeholder for each variable, for use outside a call.
    pub(super) fn sample_url(&self) -> &Url {
        self.url.sample()
    }

    /// Whether a request made outside a call may have been rejected because it lacked the templated
    /// headers, which only a call can fill in.
    pub(super) fn may_need_call_headers(&self, error: &CallError) -> bool {
        matches!(error.status, Some(401 | 403)) && !self.templated_headers.is_empty()
    }

    /// Builds a request with an optional JSON body. The agent's headers are sent only to its
    /// registered origin, and outside a call, those that contain variables are omitted.
    pub(super) fn request(
        &self,
        method: Method,
        url: Url,
        body: Option<Vec<u8>>,
        call: Option<&Call>,
    ) -> Result<Request, CallError> {
        let mut request = Request::new(method, url);
        let headers = &mut request.headers;
        if let Some(call) = call {
            call.trace.inject(headers);
        }
        let has_headers = !(self.plain_headers.is_empty() && self.templated_headers.is_empty());
        if has_headers && request.url.origin() == self.upstream.origin {
            headers.extend(self.plain_headers.clone());
            for (name, template) in &self.templated_headers {
                let Some(call) = call else { break };
                let text = template.render(&|name| call.variable(name));
                let value = text.and_then(|text| header_value(name, &text));
                headers.insert(name, value.map_err(template_failed)?);
            }
        }
        if let Some(body) = body {
            let json = HeaderValue::from_static("application/json");
            headers.entry(CONTENT_TYPE).or_insert(json);
            request.body = body.into();
        }
        Ok(request)
    }

    /// Sends a request, if the address rules allow it. Any status but 2xx is an error.
    pub(super) async fn send(&self, request: Request) -> Result<Response, CallError> {
        self.successful(self.upstream.send(request).await?).await
    }

    /// Like [`Self::send`], for a request whose reply is the agent's answer to the call.
    pub(super) async fn send_input(
        &self,
        request: Request,
        call: &Call,
    ) -> Result<Response, CallError> {
        let mut response = self.upstream.send(request).await?;
        call.delivery.mark_answer(&mut response)?;
        self.successful(response).await
    }

    pub(super) async fn successful(&self, response: Response) -> Result<Response, CallError> {
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let retry = Retry::for_reply(status, response.headers());
        let body = Box::pin(read_error_body(response)).await;
        let message = match self.upstream.redactor.excerpt(&body) {
            _ if status.is_redirection() => {
                format!("answered {status}; redirects are not followed, so register the final URL")
            }
            text if text.is_empty() => format!("answered {status}"),
            text => format!("answered {status}: {text}"),
        };
        Err(CallError {
            status: Some(status.as_u16()),
            retry,
            outage: is_outage_status(status.as_u16()),
            ..CallError::new(message)
        })
    }

    /// Returns the limit on the replies to a call.
    pub(super) fn limit(&self, call: Option<&Call>) -> ReplyLimit {
        let lease = call.map(|call| call.lease.clone()).unwrap_or_default();
        ReplyLimit::new(self.client.max_reply_bytes, lease)
    }

    /// Parses a protocol message. `expected` describes the message for use in the error.
    pub(super) fn parse<'a, T: Deserialize<'a>>(
        &self,
        data: &'a str,
        expected: &str,
    ) -> Result<T, CallError> {
        serde_json::from_str(data).map_err(|_| self.unexpected_reply(data, expected))
    }

    pub(super) fn unexpected_reply(&self, data: &str, expected: &str) -> CallError {
        let message = format!("its reply is not {expected}: {}", self.excerpt(data));
        CallError::of(CallErrorCode::BadReply, message)
    }

    /// Builds the error for a failure that was reported inside a successful HTTP response. The
    /// agent is up, and only this request failed.
    pub(super) fn agent_error(&self, what: &str, reason: &str) -> CallError {
        match self.excerpt(reason) {
            reason if reason.is_empty() => CallError::new(what),
            reason => CallError::new(format!("{what}: {reason}")),
        }
    }

    /// Like [`Self::agent_error`], for a generic error that may have a numeric code.
    pub(super) fn reported_error(&self, code: Option<i64>, reason: &str) -> CallError {
        match code {
            Some(code) => self.agent_error(&format!("reported error {code}"), reason),
            None => self.agent_error("reported an error", reason),
        }
    }

    /// Like [`Self::agent_error`], for a JSON `error` field that is either a string or an object
    /// with a `message`.
    pub(super) fn agent_error_from_json(&self, error: &Content) -> CallError {
        let reason = error_field(error, "message").map(Content::from_json);
        let reason = reason.as_ref().and_then(Content::as_text);
        self.reported_error(error_code(error), reason.unwrap_or(error.as_str()))
    }

    /// Returns the start of text that came from an agent, with secrets redacted. The text may be
    /// megabytes long.
    pub(super) fn excerpt(&self, text: &str) -> String {
        let start = truncate::head(text, EXCERPT_SCAN_BYTES);
        self.upstream.redactor.excerpt(start)
    }
}

fn header_value(name: &HeaderName, text: &str) -> Result<HeaderValue, String> {
    check_rendered_length(name.as_str(), text)?;
    let invalid = || format!("the value for the header {name} holds a control character");
    secret_header(text).ok_or_else(invalid)
}

fn error_field<'a>(error: &'a Content, name: &str) -> Option<&'a RawValue> {
    json::lookup(error.as_json()?, [name])
}

/// Returns the numeric `code` of a JSON `error` field.
pub(super) fn error_code(error: &Content) -> Option<i64> {
    error_field(error, "code")?.get().parse().ok()
}

/// Appends segments to a URL's path, and keeps its query.
pub(super) fn with_path_segments<'a>(
    url: &Url,
    segments: impl IntoIterator<Item = &'a str>,
) -> Url {
    let mut url = url.clone();
    if let Ok(mut path) = url.path_segments_mut() {
        path.pop_if_empty().extend(segments);
    }
    url
}

pub(super) fn template_failed(message: String) -> CallError {
    CallError::of(CallErrorCode::TemplateFailed, message)
}

/// Returns the part of an output that the agent's `output_pointer` selects.
pub(super) fn apply_output_pointer(
    output: Content,
    pointer: Option<&str>,
) -> Result<Content, CallError> {
    let Some(pointer) = pointer.filter(|pointer| !pointer.is_empty()) else {
        return Ok(output);
    };
    let found = output.as_json().and_then(|it| json::pointer(it, pointer));
    found.map(Content::from_json).ok_or_else(|| {
        let message = format!("its reply has nothing at the output_pointer {pointer}");
        CallError::of(CallErrorCode::BadReply, message)
    })
}
