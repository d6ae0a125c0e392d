//! Serves the console and the API reference, whose files are built into the binary. The files hold
//! no data, so they need no key; everything that the pages show comes from the public API.
//!
//! The files are plain ES modules and CSS, served as they are, and a new one needs a line here. The
//! console's Content-Security-Policy allows no inline script or style and no `innerHTML`, so build
//! elements with `el` from `dom.js`. `.ci/javascript/lint` checks them.

use std::sync::Arc;

use axum::http::Uri;
use axum::http::header::{
    CACHE_CONTROL, CONTENT_ENCODING, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY,
};
use axum::response::{IntoResponse, Response};
use axum::routing::get;

use crate::server::{FrontEndState, HttpError};

/// The console's Content-Security-Policy allows only files from this origin, and nothing inline.
/// It allows no Trusted Types policy, so the browser also refuses to turn any string into markup.
const CONSOLE_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; \
    frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

/// The API reference's policy differs from the console's in the two ways that Swagger UI needs.
/// Its style sheet holds icons as `data:` URLs, and it renders Markdown by assigning sanitised
/// strings to `innerHTML`, which Trusted Types would refuse.
const DOCS_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    img-src 'self' data:; connect-src 'self'; base-uri 'none'; form-action 'none'; \
    frame-ancestors 'none'";

macro_rules! assets {
    ($($file:literal,)*) => {
        &[$(($file, include_str!(concat!("assets/", $file))),)*]
    };
}

/// The name and the contents of each file in `assets/` that is served under `/console/`.
const ASSETS: &[(&str, &str)] = assets![
    "api.js",
    "controls.js",
    "dialog.js",
    "docs.js",
    "dom.js",
    "export.js",
    "format.js",
    "icon.svg",
    "identity.js",
    "key.js",
    "labels.js",
    "main.js",
    "notices.js",
    "paged.js",
    "agents/editor.js",
    "agents/fields.js",
    "agents/form.js",
    "agents/generated.js",
    "agents/overlaps.js",
    "agents/poll.js",
    "agents/view.js",
    "decisions/correction.js",
    "decisions/entry.js",
    "decisions/view.js",
    "learning/labels.js",
    "learning/plot.js",
    "learning/view.js",
    "styles/controls.css",
    "styles/docs.css",
    "styles/lanes.css",
    "styles/learning.css",
    "styles/lists.css",
    "styles/surfaces.css",
    "styles/theme.css",
    "styles/try.css",
    "try/conversation.js",
    "try/curl.js",
    "try/decision.js",
    "try/draft.js",
    "try/events.js",
    "try/form.js",
    "try/samples.js",
    "try/selection.js",
    "try/timeline.js",
    "try/view.js",
];

/// The files of Swagger UI that `docs.html` loads. The rest of its distribution is not served,
/// because it includes a page of its own and an OAuth redirect handler that we have no use for.
const SWAGGER_UI_FILES: &[&str] = &["swagger-ui-bundle.js", "swagger-ui.css"];

/// Returns the routes of the console, the API reference and their files.
pub(super) fn routes<S: FrontEndState>() -> axum::Router<S> {
    axum::Router::new()
        .route("/", get(index))
        .route("/docs", get(docs))
        .route("/console/{*file}", get(asset::<S>))
}

async fn index() -> Response {
    let page = include_str!("assets/index.html");
    file_response("index.html", CONSOLE_POLICY, page)
}

async fn docs() -> Response {
    file_response("docs.html", DOCS_POLICY, include_str!("assets/docs.html"))
}

async fn asset<S: FrontEndState>(uri: Uri) -> Result<Response, S::Error> {
    let name = uri.path().strip_prefix("/console/").unwrap_or_default();
    let own = ASSETS.iter().find(|(asset, _)| *asset == name);
    own.map(|(_, contents)| file_response(name, CONSOLE_POLICY, *contents))
        .or_else(|| swagger_ui_file(name))
        .ok_or_else(|| HttpError::NotFound("the console has no such file").into())
}

fn swagger_ui_file(name: &str) -> Option<Response> {
    if !SWAGGER_UI_FILES.contains(&name) {
        return None;
    }
    // The configuration only affects the crate's own start-up script, which `docs.js` replaces.
    let file = utoipa_swagger_ui::serve(name, Arc::default()).ok()??;
    // The binary holds these files only in compressed form, which every browser accepts.
    let encoding = file.gzpipped.then_some([(CONTENT_ENCODING, "gzip")]);
    Some((encoding, file_response(name, CONSOLE_POLICY, file.bytes)).into_response())
}

fn file_response(name: &str, policy: &'static str, contents: impl IntoResponse) -> Response {
    let media_type = match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    let headers = [
        (CONTENT_TYPE, media_type),
        (CONTENT_SECURITY_POLICY, policy),
        // After an upgrade, a cached module might be incompatible with the new ones.
        (CACHE_CONTROL, "no-cache"),
        (REFERRER_POLICY, "same-origin"),
    ];
    (headers, contents).into_response()
}
