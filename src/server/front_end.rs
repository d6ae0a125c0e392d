//! What the server needs from a front end: its routes, and its format for errors.

use std::sync::Arc;

use axum::response::{IntoResponse, Response};

use super::{HttpError, RemoveFiles};
use crate::service::Service;

/// The state that a front end's handlers share. The extractors use it to reach the service, and to
/// reject a request in that front end's error format.
pub(crate) trait FrontEndState: Clone + Send + Sync + 'static {
    type Error: From<HttpError> + IntoResponse;

    /// Set if clients send the files in earlier answers back with each request.
    const REMOVE_FILES: Option<RemoveFiles> = None;

    /// If not, a request takes no slot until it turns out to need routing.
    const ALWAYS_ROUTES: bool = true;

    fn service(&self) -> &Arc<Service>;
}

/// The front ends, and what the server must know about their paths.
pub(crate) struct Site {
    pub front_ends: Vec<FrontEnd>,
    pub paths: &'static SpecialPaths,
}

impl Site {
    /// Returns the function that renders errors for the front end that owns this path.
    pub(super) fn error_renderer(&self, path: &str) -> fn(HttpError) -> Response {
        let front_ends = self.front_ends.iter();
        let matching = front_ends.filter(|it| path.starts_with(it.path_prefix));
        match matching.max_by_key(|it| it.path_prefix.len()) {
            Some(front_end) => front_end.render_error,
            None => |error| (error.status(), error.message()).into_response(),
        }
    }
}

pub(crate) struct SpecialPaths {
    /// These routes are neither logged nor traced, and answer whatever the `Host` is.
    pub probes: &'static [&'static str],
    /// What follows one of these in a path is a secret, which is left out of the traces.
    pub before_secrets: &'static [&'static str],
    /// These routes refuse a foreign `Origin` even if the server has keys.
    pub same_origin: &'static [&'static str],
    /// The error for an unknown path, which says where the routes are listed.
    pub not_found: &'static str,
}

pub(crate) struct FrontEnd {
    pub(super) routes: axum::Router,
    path_prefix: &'static str,
    /// Renders the errors that arise outside a front end's handlers, such as an unknown route.
    render_error: fn(HttpError) -> Response,
}

impl FrontEnd {
    /// A request that no handler takes gets its error from the front end with the longest
    /// `path_prefix` that matches.
    pub(crate) fn new<S: FrontEndState>(
        path_prefix: &'static str,
        routes: axum::Router<S>,
        state: S,
    ) -> Self {
        Self {
            routes: routes.with_state(state),
            path_prefix,
            render_error: |error| S::Error::from(error).into_response(),
        }
    }
}
