//! The HTTP front ends. Each one parses a request into typed values, calls the service, and renders
//! the result and the errors in its own format. None of them contains routing logic.

mod console;
mod openai;
pub(crate) mod openapi;
mod rest;

use std::sync::Arc;

use self::openai::OpenAi;
use self::rest::Rest;
use crate::server::FrontEnd;
use crate::service::Service;

pub(crate) fn all(service: &Arc<Service>) -> Vec<FrontEnd> {
    // The console and the OpenAPI file use the REST API's error format.
    let rest = axum::Router::from(rest::routes())
        .merge(console::routes())
        .merge(openapi::routes());
    vec![
        FrontEnd::new("/", rest, Rest::new(service)),
        FrontEnd::new("/v1/", openai::routes().into(), OpenAi::new(service)),
    ]
}
