//! What happens around every request: its id, the site check, CORS, the log line and the metrics.
//! One function does it, as a stack of layers would cost more than routing does.

use std::convert::Infallible;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use axum::body::Body;
use axum::http::header::{CONNECTION, ETAG, LOCATION, RETRY_AFTER, X_CONTENT_TYPE_OPTIONS};
use axum::http::{HeaderMap, HeaderValue, Request};
use axum::response::{IntoResponse, Response};
use futures_util::FutureExt;
use opentelemetry::propagation::{Extractor, TextMapPropagator};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use tokio::time::Instant;
use tower::Service;
use tower_http::cors::{AllowHeaders, AllowMethods, AllowOrigin, CorsLayer};
use tracing::field::Empty;
use tracing::{Instrument, Span};
use tracing_opentelemetry::OpenTelemetrySpanExt;

use super::{App, Code, Problem, openai, routes};
use crate::dispatch::millis;
use crate::json;
use crate::outbound::REQUEST_ID;
use crate::routing::Origin;

const MAX_REQUEST_ID_BYTES: usize = 128;

/// What the gate tells handlers about a request.
#[derive(Clone)]
pub(super) struct Arrival {
    /// Ours, and unique.
    pub id: String,
    /// The caller's `x-request-id` if it sent a usable one, else `id`.
    pub request_id: HeaderValue,
    pub began: Instant,
}

pub(super) struct Gate {
    pub app: Arc<App>,
    routes: axum::Router,
}

impl Gate {
    pub(super) fn new(app: Arc<App>) -> Self {
        let mut routes = routes(Arc::clone(&app));
        let origins = app.server.cors_origins.clone();
        if !origins.is_empty() {
            let allowed = move |origin: &HeaderValue, _: &_| {
                origins
                    .iter()
                    .any(|allowed| allowed == "*" || origin == allowed)
            };
            let cors = CorsLayer::new()
                .allow_origin(AllowOrigin::predicate(allowed))
                .allow_methods(AllowMethods::mirror_request())
                .allow_headers(AllowHeaders::mirror_request())
                .expose_headers([ETAG, LOCATION, RETRY_AFTER, REQUEST_ID]);
            routes = routes.layer(cors);
        }
        Self { app, routes }
    }

    pub(super) async fn handle(&self, mut request: Request<Body>) -> Result<Response, Infallible> {
        let (began, id) = (Instant::now(), Origin::new_id());
        let sent = request.headers().get(REQUEST_ID).filter(|id| {
            (1..=MAX_REQUEST_ID_BYTES).contains(&id.len())
                && id.as_bytes().iter().all(u8::is_ascii_graphic)
        });
        let request_id = sent
            .cloned()
            .or_else(|| id.parse().ok())
            .unwrap_or(HeaderValue::from_static("-"));
        let (method, route) = (request.method().clone(), route_label(request.uri().path()));
        let is_probe = matches!(route, "/healthz" | "/readyz");
        let for_openai = request.uri().path().starts_with("/v1/");
        let shown_id = request_id.to_str().unwrap_or_default();
        let span = match is_probe {
            true => Span::none(),
            false => request_span(&request, route, shown_id),
        };
        request.extensions_mut().insert(Arrival {
            id,
            request_id: request_id.clone(),
            began,
        });

        let site = if is_probe {
            Ok(())
        } else {
            self.app
                .access
                .check_site(request.headers(), &self.app.server)
        };
        let mut response = match site {
            Ok(()) => {
                let handling = AssertUnwindSafe(self.routes.clone().call(request)).catch_unwind();
                let panicked = |_| {
                    Ok(Problem::new(
                        Code::InternalError,
                        "the router has a bug; its log has more",
                    )
                    .into_response())
                };
                handling
                    .instrument(span.clone())
                    .await
                    .unwrap_or_else(panicked)?
            }
            Err(problem) => problem.into_response(),
        };
        let problem = response.extensions_mut().remove::<Arc<Problem>>();
        if let (true, Some(problem)) = (for_openai, &problem) {
            openai::reshape(&mut response, problem);
        }

        let (status, elapsed) = (response.status().as_u16(), began.elapsed());
        self.app.metrics.request(route, status, elapsed);
        span.record("http.response.status_code", i64::from(status));
        span.record("otel.status_code", (status >= 500).then_some("ERROR"));
        if !is_probe {
            let code = problem.map(|problem| json::name(&problem.code));
            tracing::info!(request_id = shown_id, %method, route, status, code, duration_ms = millis(elapsed), "answered");
        }
        let headers = response.headers_mut();
        headers.insert(REQUEST_ID, request_id);
        headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
        if self.app.draining.load(Relaxed) {
            headers.insert(CONNECTION, HeaderValue::from_static("close"));
        }
        Ok(response)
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
