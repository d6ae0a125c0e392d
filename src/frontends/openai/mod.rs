//! The OpenAI-compatible API, through which a chat UI or an SDK can talk to all the agents.

mod authors;
mod chat;
mod compose;
mod error;
mod models;
mod request;

use std::sync::Arc;

use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use self::authors::Authors;
pub(super) use self::error::ErrorBody;
use self::error::OpenAiError;
use crate::server::FrontEndState;
use crate::service::Service;

#[derive(Clone)]
pub(super) struct OpenAi {
    service: Arc<Service>,
    authors: Arc<Authors>,
}

type State = axum::extract::State<OpenAi>;

impl OpenAi {
    pub(super) fn new(service: &Arc<Service>) -> Self {
        Self {
            service: Arc::clone(service),
            authors: Arc::default(),
        }
    }
}

impl FrontEndState for OpenAi {
    type Error = OpenAiError;

    fn service(&self) -> &Arc<Service> {
        &self.service
    }
}

pub(super) fn routes() -> OpenApiRouter<OpenAi> {
    OpenApiRouter::default()
        .routes(routes!(models::list))
        .routes(routes!(models::read))
        .routes(routes!(chat::complete))
}
