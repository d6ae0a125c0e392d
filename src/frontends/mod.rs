//! The HTTP front ends. Each one parses a request into typed values, calls the service, and renders
//! the result and the errors in its own format. None of them contains routing logic.

mod console;
mod openai;
pub(crate) mod openapi;
mod rest;

use std::sync::Arc;

use self::openai::OpenAi;
use self::rest::Rest;
use crate::server::{FrontEnd, Site, SpecialPaths};
use crate::service::Service;

/// The 5xx statuses with which routing a request can end.
const SERVER_ERRORS: [u16; 5] = [500, 502, 503, 504, 508];

const PATHS: SpecialPaths = SpecialPaths {
    probes: &["/healthz", "/readyz"],
    // Other users of the same key could use a conversation's id to read it.
    before_secrets: &["/conversations/"],
    not_found: "there is no such route; /openapi.yaml lists them",
};

/// What the front ends remember between requests, which a reload keeps.
#[derive(Default)]
pub(crate) struct FrontEnds {
    openai: Arc<openai::Caches>,
}

impl FrontEnds {
    /// Returns the routes of every front end, for one service.
    pub(crate) fn serving(&self, service: &Arc<Service>) -> Site {
        for route in ["/route", "/v1/chat/completions", "/v1/responses"] {
            service.start_request_counts(route, &SERVER_ERRORS);
        }
        // The console and the OpenAPI file use the REST API's error format.
        let rest = axum::Router::from(rest::routes())
            .merge(console::routes())
            .merge(openapi::routes());
        let openai = OpenAi::new(service, &self.openai);
        let front_ends = vec![
            FrontEnd::new("/", rest, Rest::new(service)),
            FrontEnd::new("/v1/", openai::routes().into(), openai),
        ];
        Site {
            front_ends,
            paths: &PATHS,
        }
    }
}
