//! The console and the API reference: files that are built into the binary. They hold no data, so
//! they need no key; what they show comes from the public API.

use axum::http::Uri;
use axum::http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY};
use axum::response::{IntoResponse, Response};

use crate::server::{FrontEndState, HttpError};

/// Only our own files, and nothing inline. With no trusted type, the browser also refuses to turn
/// any string into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

macro_rules! assets {
    ($($file:literal,)*) => {
        &[$((concat!("/console/", $file), include_str!(concat!("assets/", $file))),)*]
    };
}

/// Each file's path and text.
const ASSETS: &[(&str, &str)] = assets![
    "api.js",
    "controls.js",
    "dialog.js",
    "dom.js",
    "format.js",
    "icon.svg",
    "key.js",
    "main.js",
    "notices.js",
    "paged.js",
    "agents/editor.js",
    "agents/fields.js",
    "agents/form.js",
    "agents/overlaps.js",
    "agents/view.js",
    "decisions/cases.js",
    "decisions/correction.js",
    "decisions/view.js",
    "docs/page.js",
    "docs/schema.js",
    "styles/controls.css",
    "styles/docs.css",
    "styles/lanes.css",
    "styles/lists.css",
    "styles/surfaces.css",
    "styles/theme.css",
    "styles/try.css",
    "try/curl.js",
    "try/decision.js",
    "try/events.js",
    "try/form.js",
    "try/selection.js",
    "try/timeline.js",
    "try/view.js",
];

const HTML: &str = "text/html; charset=utf-8";

pub(super) fn routes<S: FrontEndState>() -> axum::Router<S> {
    use axum::routing::get;
    axum::Router::new()
        .route("/", get(index))
        .route("/docs", get(docs))
        .route("/console/{*file}", get(asset::<S>))
}

pub(super) async fn index() -> Response {
    file(HTML, include_str!("assets/index.html"))
}

pub(super) async fn docs() -> Response {
    file(HTML, include_str!("assets/docs.html"))
}

pub(super) async fn asset<S: FrontEndState>(uri: Uri) -> Result<Response, S::Error> {
    let found = ASSETS.iter().find(|(path, _)| *path == uri.path());
    let (path, text) = found.ok_or(HttpError::NotFound("the console has no such file"))?;
    let media_type = match path.rsplit('.').next() {
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    Ok(file(media_type, text))
}

fn file(media_type: &'static str, text: &'static str) -> Response {
    let headers = [
        (CONTENT_TYPE, media_type),
        (CONTENT_SECURITY_POLICY, POLICY),
        // After an upgrade, a cached module would not fit the new ones.
        (CACHE_CONTROL, "no-cache"),
        (REFERRER_POLICY, "same-origin"),
    ];
    (headers, text).into_response()
}
