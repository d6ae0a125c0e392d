//! Reading and forgetting one's own conversations.

use axum::http::StatusCode;
use axum::response::Response;
use serde::Serialize;
use utoipa::ToSchema;

use super::access::Caller;
use super::body::reply;
use super::params::PathName;
use super::{Code, Problem, State};
use crate::agent::Turn;

#[derive(Serialize, ToSchema)]
pub(super) struct Conversation {
    id: String,
    /// The turns that are kept, oldest first.
    history: Vec<Turn>,
    /// The agents that asked a question, and will get the answer.
    awaiting: Vec<String>,
    /// When it is forgotten unless it goes on, in seconds since 1970.
    expires_at: i64,
}

fn not_found() -> Problem {
    Problem::new(
        Code::NotFound,
        "there is no such conversation: it has expired, or belongs to another key",
    )
}

/// Read a conversation
///
/// A conversation belongs to the name of the key that made it.
#[utoipa::path(
    get, path = "/conversations/{id}", tag = "Routing", operation_id = "read_conversation",
    params(("id" = String, Path, example = "chat-17")),
    responses((status = 200, description = "The conversation", body = Conversation))
)]
pub(super) async fn read(
    Caller(owner): Caller,
    app: State,
    PathName(id): PathName,
) -> Result<Response, Problem> {
    let conversations = app.router.conversations.as_ref().ok_or_else(not_found)?;
    let found = conversations
        .transcript(&owner, &id)
        .await?
        .ok_or_else(not_found)?;
    let expires_at = found.expires_at / 1000;
    Ok(reply(&Conversation {
        id,
        history: found.history,
        awaiting: found.awaiting,
        expires_at,
    }))
}

/// Forget a conversation
#[utoipa::path(
    delete, path = "/conversations/{id}", tag = "Routing", operation_id = "delete_conversation",
    params(("id" = String, Path, example = "chat-17")),
    responses((status = 204, description = "It is gone"))
)]
pub(super) async fn delete(
    Caller(owner): Caller,
    app: State,
    PathName(id): PathName,
) -> Result<StatusCode, Problem> {
    let conversations = app.router.conversations.as_ref().ok_or_else(not_found)?;
    let deleted = conversations.store.delete_conversation(&owner, &id).await?;
    deleted
        .then_some(StatusCode::NO_CONTENT)
        .ok_or_else(not_found)
}
