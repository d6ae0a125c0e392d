//! The HTTP front ends. Each one parses a request into typed values, calls the service, and renders
//! the result and the errors in its own format. None of them contains routing logic.

mod a2a;
mod console;
mod mcp;
mod openai;
pub(crate) mod openapi;
mod rest;
mod rpc;

use std::sync::Arc;

use self::openai::OpenAi;
pub(crate) use self::rest::starting;
use self::rpc::Rpc;
use crate::server::{FrontEnd, Site, SpecialPaths};
use crate::service::Service;

/// The statuses with which routing a request can fail through no fault of its client.
const SERVER_ERRORS: [u16; 6] = [424, 500, 502, 503, 504, 508];

const PATHS: SpecialPaths = SpecialPaths {
    probes: &["/healthz", "/readyz"],
    // Other users of the same key could use a conversation's id to read it.
    before_secrets: &["/conversations/"],
    // The protocol demands it.
    same_origin: &["/mcp"],
    not_found: "there is no such route; /openapi.yaml lists them",
};

/// Returns the routes of every front end, for one service.
pub(crate) fn serving(service: &Arc<Service>) -> Site {
    for route in [
        "/route",
        "/v1/chat/completions",
        "/v1/responses",
        "/mcp",
        "/a2a",
    ] {
        service.start_request_counts(route, &SERVER_ERRORS);
    }
    // The console and the OpenAPI file use the REST API's error format.
    let rest = axum::Router::from(rest::routes())
        .merge(console::routes())
        .merge(openapi::routes());
    let front_ends = vec![
        FrontEnd::new("/", rest, Arc::clone(service)),
        FrontEnd::new("/v1/", openai::routes().into(), OpenAi(Arc::clone(service))),
        FrontEnd::new("/mcp", mcp::routes().into(), Rpc(Arc::clone(service))),
        FrontEnd::new("/a2a", a2a::routes().into(), Rpc(Arc::clone(service))),
    ];
    Site {
        front_ends,
        paths: &PATHS,
    }
}
