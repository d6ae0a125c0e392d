//! What happens around every request: its id, the site check, CORS, and the shape of errors.
//! One function does it, as a stack of layers would cost more than routing does.

use std::convert::Infallible;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use axum::body::Body;
use axum::http::header::{CONNECTION, ETAG, LOCATION, RETRY_AFTER, X_CONTENT_TYPE_OPTIONS};
use axum::http::{HeaderValue, Request};
use axum::response::{IntoResponse, Response};
use futures_util::FutureExt;
use tower::Service;
use tower_http::cors::{AllowHeaders, AllowMethods, AllowOrigin, CorsLayer};
use tracing::Instrument;

use super::request_log::RequestLog;
use super::{App, Code, Problem, events, openai, routes};
use crate::outbound::REQUEST_ID;

pub(super) struct Middleware {
    pub app: Arc<App>,
    routes: axum::Router,
}

impl Middleware {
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
        let visit = Arc::new(RequestLog::begin(&self.app, &request));
        request.extensions_mut().insert(Arc::clone(&visit));
        let for_openai = request.uri().path().starts_with("/v1/");

        let site = if visit.is_probe() {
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
                    .instrument(visit.span.clone())
                    .await
                    .unwrap_or_else(panicked)?
            }
            Err(problem) => problem.into_response(),
        };
        let problem = response.extensions_mut().remove::<Arc<Problem>>();
        if let (true, Some(problem)) = (for_openai, &problem) {
            openai::reshape(&mut response, problem);
        }

        if !events::is_stream(&response) {
            visit.answered(response.status(), problem.map(|problem| problem.code));
        }
        let headers = response.headers_mut();
        headers.insert(REQUEST_ID, visit.request_id.clone());
        headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
        if self.app.draining.load(Relaxed) {
            headers.insert(CONNECTION, HeaderValue::from_static("close"));
        }
        Ok(response)
    }
}
