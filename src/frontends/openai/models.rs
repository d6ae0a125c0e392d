//! `/v1/models`, which lists the routers and the agents under the names that `model` accepts.

use axum::response::Response;
use serde::Serialize;
use utoipa::ToSchema;

use super::{OpenAiError, State};
use crate::server::{FrontEndState, PathName, json_response};
use crate::service::{Principal, Service};

#[derive(Serialize, ToSchema)]
#[schema(as = OpenAiModel)]
struct Model {
    /// `router`, `router/NAME` or `agent/NAME`.
    id: String,
    object: &'static str,
    created: u64,
    owned_by: &'static str,
}

#[derive(Serialize, ToSchema)]
#[schema(as = OpenAiModels)]
struct ModelList {
    object: &'static str,
    data: Vec<Model>,
}

fn all_models(service: &Service, principal: &Principal) -> impl Iterator<Item = Model> {
    let routers = service.router_names().map(|name| format!("router/{name}"));
    let agents = service.enabled_agent_names(principal).into_iter();
    let ids = std::iter::once("router".to_owned())
        .chain(routers)
        .chain(agents.map(|name| format!("agent/{name}")));
    ids.map(|id| Model {
        id,
        object: "model",
        created: 0,
        owned_by: "decision-router",
    })
}

/// List the router and the agents as models
#[utoipa::path(
    get, path = "/v1/models", tag = "OpenAI-compatible", operation_id = "list_models",
    responses((status = 200, description = "The names that `model` accepts", body = ModelList))
)]
pub(super) async fn list(principal: Principal, openai: State) -> Response {
    json_response(&ModelList {
        object: "list",
        data: all_models(openai.service(), &principal).collect(),
    })
}

/// Read one model
#[utoipa::path(
    get, path = "/v1/models/{*id}", tag = "OpenAI-compatible", operation_id = "read_model",
    params(("id" = String, Path, example = "router")),
    responses((status = 200, description = "The model", body = Model))
)]
pub(super) async fn read(
    principal: Principal,
    openai: State,
    PathName(id): PathName,
) -> Result<Response, OpenAiError> {
    let model = all_models(openai.service(), &principal).find(|model| model.id == id);
    let model = model.ok_or_else(OpenAiError::model_not_found)?;
    Ok(json_response(&model))
}
