//! The OpenAI-compatible API, through which a chat UI or an SDK can talk to all the agents. Its two
//! formats, chat completions and responses, differ only in how they are read and written.

mod answer;
mod call_id;
mod chat;
mod error;
mod message;
mod models;
mod options;
mod request;
mod responses;
mod retries;

use std::sync::Arc;

use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

pub(super) use self::error::ErrorBody;
use self::error::OpenAiError;
use crate::server::{FrontEndState, RemoveFiles};
use crate::service::Service;

#[derive(Clone)]
pub(super) struct OpenAi(pub Arc<Service>);

type State = axum::extract::State<OpenAi>;

impl FrontEndState for OpenAi {
    type Error = OpenAiError;

    const REMOVE_FILES: Option<RemoveFiles> = Some(message::without_files);

    fn service(&self) -> &Arc<Service> {
        &self.0
    }
}

pub(super) fn routes() -> OpenApiRouter<OpenAi> {
    OpenApiRouter::default()
        .routes(routes!(models::list))
        .routes(routes!(models::read))
        .routes(routes!(chat::complete))
        .routes(routes!(responses::create))
}
