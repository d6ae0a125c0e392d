//! The routes for labels and for the state of learning.

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{Problem, State};
use crate::agent::name_key;
use crate::json::{self, Fields, Invalid};
use crate::learning::LabelSource;
use crate::server::{JsonBody, Params, PathName, json_response, page_size, page_start};
use crate::service::{
    Admin, Export, LabelFilter, LabelView, LearningReport, NewFeedback, Operator, SavedFeedback,
};

/// Say which agents should get an input
///
/// From then on, the same input with no history goes to those agents with any model, and similar
/// inputs move towards them. The label replaces any earlier one for the same input, router and key tags.
#[utoipa::path(
    post, path = "/feedback", tag = "Learning", operation_id = "add_feedback", request_body = NewFeedback,
    responses(
        (status = 201, description = "The label", body = SavedFeedback),
        (status = 404, description = "`not_found`: no decision has this id"),
        (status = 409, description = "`conflict`: `limits.max_feedback` is reached"),
    )
)]
pub(super) async fn add(admin: Admin, service: State, body: JsonBody) -> Result<Response, Problem> {
    let feedback = Fields::read(&body.json, NewFeedback::read)?;
    let saved = service.add_feedback(&admin, feedback).await?;
    Ok((StatusCode::CREATED, json_response(&saved)).into_response())
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct LabelParams {
    /// The maximum number of labels on a page.
    #[param(minimum = 1, maximum = 1000, default = 100)]
    limit: Option<usize>,
    /// The `next_cursor` of the previous page.
    cursor: Option<String>,
    /// Lists only the labels from this source.
    #[param(inline)]
    source: Option<LabelSource>,
    /// Lists only the labels of this named router.
    router: Option<String>,
    /// If true, and `router` is not given, lists only the labels of the default router.
    default_router: Option<bool>,
    /// Lists only the labels that name this agent.
    agent: Option<String>,
}

impl LabelParams {
    fn into_filter(self) -> Result<LabelFilter, Invalid> {
        let default_router = (self.default_router == Some(true)).then(String::new);
        Ok(LabelFilter {
            limit: page_size(self.limit)?,
            before: page_start(self.cursor)?,
            source: self.source,
            router: self.router.or(default_router),
            agent: self.agent.map(|name| name_key(&name)),
            scope: Default::default(),
        })
    }
}

#[derive(Serialize, ToSchema)]
struct LabelPage {
    /// Newest first.
    labels: Vec<LabelView>,
    /// Pass this as `cursor` to get the next page. It is absent on the last page.
    #[serde(skip_serializing_if = "Option::is_none")]
    next_cursor: Option<String>,
    /// With `agent`: how many feedback labels name it, for any router and keys. Deleting the agent removes it from them all.
    #[serde(skip_serializing_if = "Option::is_none")]
    corrections: Option<i64>,
}

/// List the labels
#[utoipa::path(
    get, path = "/feedback", tag = "Learning", operation_id = "list_labels", params(LabelParams),
    responses(
        (status = 200, description = "One page of labels", body = LabelPage),
        (status = 404, description = "`not_found`: `agent` names no agent"),
    )
)]
pub(super) async fn list(
    admin: Admin,
    service: State,
    Params(params): Params<LabelParams>,
) -> Result<Response, Problem> {
    let filter = params.into_filter()?;
    let corrections = match &filter.agent {
        Some(agent) => Some(service.count_corrections(&admin, agent).await?),
        None => None,
    };
    let page = service.labels(&admin, filter).await?;
    Ok(json_response(&LabelPage {
        labels: page.items,
        next_cursor: page.next.map(|cursor| cursor.to_string()),
        corrections,
    }))
}

/// Export one router's labels as cases
///
/// Without `router`, it is the default router. The reply is not paged; `limit` is how many are read at a time.
#[utoipa::path(
    get, path = "/feedback/export", tag = "Learning", operation_id = "export_labels", params(LabelParams),
    responses((status = 200, description = "The cases", body = Export))
)]
pub(super) async fn export(
    admin: Admin,
    service: State,
    Params(params): Params<LabelParams>,
) -> Result<Response, Problem> {
    let export = service.export_labels(&admin, params.into_filter()?).await?;
    Ok(json_response(&export))
}

/// Delete a label
#[utoipa::path(
    delete, path = "/feedback/{id}", tag = "Learning", operation_id = "delete_label",
    params(("id" = String, Path)),
    responses((status = 204, description = "The label was deleted"))
)]
pub(super) async fn delete(
    admin: Admin,
    service: State,
    PathName(id): PathName,
) -> Result<StatusCode, Problem> {
    service.delete_label(&admin, &id).await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct DeleteParams {
    /// Must be `model`.
    #[param(required = true, value_type = String, pattern = "^model$", example = "model")]
    source: Option<String>,
}

/// Delete all learned labels
///
/// This applies to every router, and agreement is then measured afresh. Feedback stays.
#[utoipa::path(
    delete, path = "/feedback", tag = "Learning", operation_id = "delete_learned_labels", params(DeleteParams),
    responses((status = 204, description = "The labels were deleted"))
)]
pub(super) async fn delete_learned(
    operator: Operator,
    service: State,
    Params(params): Params<DeleteParams>,
) -> Result<StatusCode, Problem> {
    if params.source.as_deref() != Some(json::name(&LabelSource::Model)) {
        let rule = "must be model; feedback is deleted one label at a time, by its id";
        return Err(Invalid::field("source", rule).into());
    }
    service.delete_learned_labels(&operator).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Read the state of learning
#[utoipa::path(
    get, path = "/learning", tag = "Learning", operation_id = "read_learning",
    responses((status = 200, description = "The labels and the agreement of each router", body = LearningReport))
)]
pub(super) async fn learning(admin: Admin, service: State) -> Response {
    json_response(&service.learning_report(&admin).await)
}
