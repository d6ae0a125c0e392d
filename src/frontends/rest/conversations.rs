//! The routes that read and delete a caller's own conversations.

use axum::http::StatusCode;
use axum::response::Response;
use serde::Serialize;
use utoipa::ToSchema;

use super::{Problem, State};
use crate::agent::Turn;
use crate::server::{PathName, json_response};
use crate::service::Principal;

#[derive(Serialize, ToSchema)]
pub(super) struct Conversation {
    id: String,
    /// The stored turns, oldest first.
    history: Vec<Turn>,
    /// The agents that asked a question, and will get the answer.
    awaiting: Vec<String>,
    /// When the conversation expires unless it gets another turn, as Unix time in seconds.
    expires_at: i64,
}

/// Read a conversation
///
/// A conversation belongs to the name of the key that created it.
#[utoipa::path(
    get, path = "/conversations/{id}", tag = "Routing", operation_id = "read_conversation",
    params(("id" = String, Path, example = "chat-17")),
    responses((status = 200, description = "The conversation", body = Conversation))
)]
pub(super) async fn read(
    principal: Principal,
    service: State,
    PathName(id): PathName,
) -> Result<Response, Problem> {
    let found = service.conversation(&principal, &id).await?;
    Ok(json_response(&Conversation {
        id,
        history: found.history,
        awaiting: found.awaiting,
        expires_at: found.expires_at / 1000,
    }))
}

/// Delete a conversation
///
/// This also erases its stored runs, decisions and labels, even if the conversation has expired.
#[utoipa::path(
    delete, path = "/conversations/{id}", tag = "Routing", operation_id = "delete_conversation",
    params(("id" = String, Path, example = "chat-17")),
    responses((status = 204, description = "The conversation was deleted"))
)]
pub(super) async fn delete(
    principal: Principal,
    service: State,
    PathName(id): PathName,
) -> Result<StatusCode, Problem> {
    service.delete_conversation(&principal, &id).await?;
    Ok(StatusCode::NO_CONTENT)
}
