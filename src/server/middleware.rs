//! Joins the front ends into one router, and wraps every request in its log entry, the site check,
//! CORS and panic recovery. One function does most of that, because a stack of layers would cost
//! more than routing does.

use std::convert::Infallible;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use axum::extract::Request;
use axum::http::header::{CONNECTION, ETAG, LOCATION, RETRY_AFTER, X_CONTENT_TYPE_OPTIONS};
use axum::http::{HeaderValue, Uri};
use axum::response::Response;
use axum::routing::Route;
use futures_util::FutureExt;
use tower::layer::layer_fn;
use tower::{Service as _, service_fn};
use tower_http::cors::{AllowHeaders, AllowMethods, AllowOrigin, CorsLayer};
use tracing::Instrument;

use super::error::SHOULD_RETRY;
use super::response::REPLAYED;
use super::{HttpError, RequestLog, Site, SpecialPaths, response, site_check, sse};
use crate::outbound::REQUEST_ID;
use crate::service::{ErrorCode, Service, ServiceError};

pub(super) fn router(service: Arc<Service>, site: Site) -> axum::Router {
    let mut routes = axum::Router::new();
    for front_end in &site.front_ends {
        routes = routes.merge(front_end.routes.clone());
    }
    let site = Arc::new(site);
    let reject = |error: fn(&SpecialPaths) -> HttpError| {
        let site = Arc::clone(&site);
        move |uri: Uri| std::future::ready(site.error_renderer(uri.path())(error(site.paths)))
    };
    routes = routes
        .fallback(reject(|paths| HttpError::NotFound(paths.not_found)))
        .method_not_allowed_fallback(reject(|_| HttpError::MethodNotAllowed));
    if !service.settings().cors_origins.is_empty() {
        routes = routes.layer(cors(Arc::clone(&service)));
    }
    // A layer of the router runs after the route is matched, so it can read `MatchedPath`.
    // `with_state` builds the fallback handlers now, instead of on each request.
    let wrap = move |route: Route| {
        // axum clones this service for every request, so it holds only a pointer.
        let wrapped = Arc::new((Arc::clone(&service), Arc::clone(&site), route));
        service_fn(move |request| handle(Arc::clone(&wrapped), request))
    };
    routes.layer(layer_fn(wrap)).with_state(())
}

fn cors(service: Arc<Service>) -> CorsLayer {
    let is_allowed = move |origin: &HeaderValue, _: &_| service.settings().allows_origin(origin);
    CorsLayer::new()
        .allow_origin(AllowOrigin::predicate(is_allowed))
        .allow_methods(AllowMethods::mirror_request())
        .allow_headers(AllowHeaders::mirror_request())
        .expose_headers([
            ETAG,
            LOCATION,
            RETRY_AFTER,
            REQUEST_ID,
            SHOULD_RETRY,
            REPLAYED,
        ])
}

async fn handle(
    wrapped: Arc<(Arc<Service>, Arc<Site>, Route)>,
    mut request: Request,
) -> Result<Response, Infallible> {
    let (service, site, route) = &*wrapped;
    let log = Arc::new(RequestLog::begin(service, &request, site.paths));
    request.extensions_mut().insert(Arc::clone(&log));
    let is_read = request.method().is_safe();
    let render_error = site.error_renderer(request.uri().path());
    let is_same_origin = site.paths.same_origin.contains(&&*log.route);
    let mut response = if !log.is_probe
        && let Err(error) = site_check::check(request.headers(), service, is_same_origin)
    {
        render_error(error)
    } else {
        let handling = AssertUnwindSafe(route.clone().call(request)).catch_unwind();
        let handled = handling.instrument(log.span.clone()).await;
        handled.unwrap_or_else(|_| Ok(render_error(ServiceError::Internal.into())))?
    };
    if let Some(lease) = log.lease.get() {
        let leased = response::with_lease(response, lease, is_read).await;
        response = leased.unwrap_or_else(|error| render_error(ServiceError::from(error).into()));
    }

    // A stream reports its own status when it ends.
    if !sse::is_stream(&response) {
        let code = response.extensions().get::<ErrorCode>();
        log.finish(response.status(), code.copied());
    }
    let headers = response.headers_mut();
    headers.insert(REQUEST_ID, log.request_id.clone());
    headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    if service.is_draining() {
        headers.insert(CONNECTION, HeaderValue::from_static("close"));
    }
    Ok(response)
}
