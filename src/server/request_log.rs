//! The log line, request metrics and span of one HTTP request. They are written on drop, so a
//! request whose client disconnects is not missed.

use std::sync::{Arc, OnceLock};

use axum::extract::{MatchedPath, Request};
use axum::http::{HeaderValue, Method, StatusCode, Version};
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry_http::HeaderExtractor;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use tokio::time::Instant;
use tracing::Span;
use tracing::field::Empty;
use tracing_opentelemetry::OpenTelemetrySpanExt;

use super::{HttpError, SpecialPaths};
use crate::budget::Lease;
use crate::dispatch::millis;
use crate::outbound::REQUEST_ID;
use crate::routing::new_request_id;
use crate::service::{ErrorCode, SelectedAgents, Service};
use crate::{json, truncate};

const MAX_REQUEST_ID_BYTES: usize = 128;
/// The caller chooses these, and may make them as long as the headers. Real ones are far shorter.
const MAX_METHOD_BYTES: usize = 32;
const MAX_PATH_BYTES: usize = 1024;
/// The methods that OpenTelemetry's conventions know. Any other is reported as `_OTHER`.
const KNOWN_METHODS: [&str; 10] = [
    "GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS", "CONNECT", "TRACE", "QUERY",
];
/// The status that nginx logs for a client that disconnected before its response.
const CLIENT_CLOSED_REQUEST: u16 = 499;

pub(crate) struct RequestLog {
    /// A unique id that the server generated.
    pub(super) id: String,
    /// The caller's `x-request-id` if it sent a usable one, and otherwise `id`.
    pub(super) request_id: HeaderValue,
    pub(super) started: Instant,
    pub(super) span: Span,
    pub(super) is_probe: bool,
    pub(super) selected: Arc<SelectedAgents>,
    /// The request's share of its key's memory, once the key is known. A stream keeps this
    /// value, and so its lease, until the client has read it.
    pub(super) lease: OnceLock<Lease>,
    /// The name of the caller's key.
    key: OnceLock<Arc<str>>,
    pub(super) service: Arc<Service>,
    method: Method,
    pub(super) route: Arc<str>,
    outcome: OnceLock<(u16, Option<ErrorCode>)>,
}

impl RequestLog {
    pub(super) fn begin(service: &Arc<Service>, request: &Request, paths: &SpecialPaths) -> Self {
        let started = Instant::now();
        let id = new_request_id();
        let sent = request.headers().get(REQUEST_ID).filter(|id| {
            (1..=MAX_REQUEST_ID_BYTES).contains(&id.len())
                && id.as_bytes().iter().all(u8::is_ascii_graphic)
        });
        let request_id = sent.cloned().or_else(|| id.parse().ok());
        let route = route_label(request);
        let mut log = Self {
            id,
            request_id: request_id.unwrap_or(HeaderValue::from_static("-")),
            started,
            span: Span::none(),
            selected: Arc::default(),
            lease: OnceLock::new(),
            key: OnceLock::new(),
            service: Arc::clone(service),
            method: request.method().clone(),
            is_probe: paths.probes.contains(&&*route),
            route,
            outcome: OnceLock::new(),
        };
        if !log.is_probe {
            log.span = request_span(request, &log.route, log.request_id_text(), paths);
        }
        log
    }

    pub(super) fn set_key(&self, name: &Arc<str>) {
        if !name.is_empty() {
            self.key.get_or_init(|| Arc::clone(name));
        }
    }

    /// Sets how the request ended. If this is never called, its client disconnected.
    pub(crate) fn finish(&self, status: StatusCode, code: Option<ErrorCode>) {
        self.outcome.get_or_init(|| (status.as_u16(), code));
    }

    pub(crate) fn is_finished(&self) -> bool {
        self.outcome.get().is_some()
    }

    /// Records a failure that is reported in the body of a successful response.
    pub(crate) fn fail(&self, error: &HttpError) {
        self.finish(error.status(), Some(error.code()));
    }

    pub(crate) fn request_id_text(&self) -> &str {
        self.request_id.to_str().unwrap_or_default()
    }
}

impl Drop for RequestLog {
    fn drop(&mut self) {
        let (status, code) = self.outcome.take().unwrap_or((CLIENT_CLOSED_REQUEST, None));
        let elapsed = self.started.elapsed();
        let (span, route) = (&self.span, Arc::clone(&self.route));
        self.service.count_request(route, status, elapsed);
        let code = code.map(|code| json::name(&code));
        span.record("http.response.status_code", i64::from(status));
        if status >= 500 && !span.is_disabled() {
            let error_type = code.map_or_else(|| status.to_string(), String::from);
            span.record("otel.status_code", "ERROR");
            span.record("error.type", error_type);
        }
        if !self.is_probe {
            tracing::info!(
                request_id = self.request_id_text(),
                method = %truncate::head(self.method.as_str(), MAX_METHOD_BYTES),
                route = &*self.route,
                status,
                code,
                key = self.key.get().map(|name| &**name),
                agents = self.selected.take(),
                duration_ms = millis(elapsed),
                "{}",
                if status == CLIENT_CLOSED_REQUEST { "the client hung up" } else { "answered" }
            );
        }
    }
}

/// The matched route's template, which contains nothing that a caller chose. A wildcard is written
/// like any other parameter, as it is in the OpenAPI file.
fn route_label(request: &Request) -> Arc<str> {
    match request.extensions().get().map(MatchedPath::as_str) {
        Some(path) if path.contains('*') => path.replace('*', "").into(),
        Some(path) => path.into(),
        None => "other".into(),
    }
}

/// Returns a span that follows OpenTelemetry's conventions for HTTP servers.
fn request_span(request: &Request, route: &str, request_id: &str, paths: &SpecialPaths) -> Span {
    let method = request.method().as_str();
    // These are closures so that they cost nothing unless the span is exported.
    let known_method = || KNOWN_METHODS.into_iter().find(|it| *it == method);
    let route = || request.extensions().get::<MatchedPath>().map(|_| route);
    let is_http_10 = request.version() == Version::HTTP_10;
    let span = tracing::info_span!(
        "request",
        request_id,
        otel.name = span_name(known_method().unwrap_or("HTTP"), route()),
        otel.kind = "server",
        otel.status_code = Empty,
        http.request.method = known_method().unwrap_or("_OTHER"),
        http.request.method_original = known_method()
            .is_none()
            .then(|| truncate::head(method, MAX_METHOD_BYTES)),
        http.route = route(),
        url.scheme = "http",
        url.path = redacted_path(request.uri().path(), paths),
        network.protocol.version = if is_http_10 { "1.0" } else { "1.1" },
        http.response.status_code = Empty,
        "error.type" = Empty,
    );
    if !span.is_disabled() {
        let parent = TraceContextPropagator::new().extract(&HeaderExtractor(request.headers()));
        // This fails only if no spans are exported.
        span.set_parent(parent).ok();
    }
    span
}

fn span_name(method: &str, route: Option<&str>) -> String {
    route.map_or_else(|| method.into(), |route| format!("{method} {route}"))
}

fn redacted_path(path: &str, paths: &SpecialPaths) -> String {
    let path = truncate::head(path, MAX_PATH_BYTES);
    let secrets = paths.before_secrets.iter();
    let starts = secrets.filter_map(|it| Some(path.find(it)? + it.len()));
    match starts.min() {
        Some(secret) => format!("{}REDACTED", &path[..secret]),
        None => path.into(),
    }
}
