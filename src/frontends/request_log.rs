//! One request as the log, the metrics and the traces know it. It is written down when it ends,
//! however that comes about.

use std::sync::{Arc, OnceLock};

use axum::body::Body;
use axum::http::{HeaderMap, HeaderValue, Method, Request, StatusCode};
use opentelemetry::propagation::{Extractor, TextMapPropagator};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use tokio::time::Instant;
use tracing::Span;
use tracing::field::Empty;
use tracing_opentelemetry::OpenTelemetrySpanExt;

use super::{App, Code};
use crate::dispatch::millis;
use crate::json;
use crate::outbound::REQUEST_ID;
use crate::routing::RequestContext;

const MAX_REQUEST_ID_BYTES: usize = 128;
/// What nginx logs for a client that left before its answer.
const HUNG_UP: u16 = 499;

pub(super) struct RequestLog {
    /// Ours, and unique.
    pub id: String,
    /// The caller's `x-request-id` if it sent a usable one, else `id`.
    pub request_id: HeaderValue,
    pub began: Instant,
    pub span: Span,
    app: Arc<App>,
    method: Method,
    route: &'static str,
    ending: OnceLock<(u16, Option<Code>)>,
}

impl RequestLog {
    pub(super) fn begin(app: &Arc<App>, request: &Request<Body>) -> Self {
        let (began, id) = (Instant::now(), RequestContext::new_id());
        let sent = request.headers().get(REQUEST_ID).filter(|id| {
            (1..=MAX_REQUEST_ID_BYTES).contains(&id.len())
                && id.as_bytes().iter().all(u8::is_ascii_graphic)
        });
        let request_id = sent.cloned().or_else(|| id.parse().ok());
        let mut visit = Self {
            id,
            request_id: request_id.unwrap_or(HeaderValue::from_static("-")),
            began,
            span: Span::none(),
            app: Arc::clone(app),
            method: request.method().clone(),
            route: route_label(request.uri().path()),
            ending: OnceLock::new(),
        };
        if !visit.is_probe() {
            visit.span = request_span(request, visit.route, visit.shown_id());
        }
        visit
    }

    pub(super) fn is_probe(&self) -> bool {
        matches!(self.route, "/healthz" | "/readyz")
    }

    /// Notes the answer. A visit that never gets one was given up by its client.
    pub(super) fn answered(&self, status: StatusCode, code: Option<Code>) {
        self.ending.get_or_init(|| (status.as_u16(), code));
    }

    fn shown_id(&self) -> &str {
        self.request_id.to_str().unwrap_or_default()
    }
}

impl Drop for RequestLog {
    fn drop(&mut self) {
        let (status, code) = self.ending.take().unwrap_or((HUNG_UP, None));
        let elapsed = self.began.elapsed();
        self.app.metrics.request(self.route, status, elapsed);
        self.span
            .record("http.response.status_code", i64::from(status))
            .record("otel.status_code", (status >= 500).then_some("ERROR"));
        if !self.is_probe() {
            tracing::info!(
                request_id = self.shown_id(),
                method = %self.method,
                route = self.route,
                status,
                code = code.map(|code| json::name(&code)),
                duration_ms = millis(elapsed),
                "{}",
                if status == HUNG_UP { "the client hung up" } else { "answered" }
            );
        }
    }
}

/// A path as logs and metrics name it: one of a fixed few, with nothing that a user chose.
fn route_label(path: &str) -> &'static str {
    const FIXED: [&str; 13] = [
        "/route",
        "/v1/chat/completions",
        "/v1/models",
        "/agents",
        "/overlaps",
        "/decisions",
        "/healthz",
        "/readyz",
        "/metrics",
        "/openapi.yaml",
        "/openapi.json",
        "/docs",
        "/",
    ];
    FIXED
        .into_iter()
        .find(|fixed| *fixed == path)
        .unwrap_or_else(|| match path.strip_prefix("/agents/") {
            Some(rest) if rest.ends_with("/examples") => "/agents/{name}/examples",
            Some(_) => "/agents/{name}",
            None if path.starts_with("/conversations/") => "/conversations/{id}",
            None if path.starts_with("/console/") => "/console/{file}",
            None => "other",
        })
}

fn request_span(request: &Request<Body>, route: &str, request_id: &str) -> Span {
    let method = request.method().as_str();
    let span = tracing::info_span!(
        "request",
        request_id,
        otel.name = %format_args!("{method} {route}"),
        otel.kind = "server",
        otel.status_code = Empty,
        http.request.method = method,
        http.route = route,
        http.response.status_code = Empty,
    );
    if !span.is_disabled() {
        // This fails only where no spans are exported.
        span.set_parent(TraceContextPropagator::new().extract(&Carrier(request.headers())))
            .ok();
    }
    span
}

struct Carrier<'a>(&'a HeaderMap);

impl Extractor for Carrier<'_> {
    fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name)?.to_str().ok()
    }

    fn keys(&self) -> Vec<&str> {
        self.0.keys().map(|name| name.as_str()).collect()
    }
}
