//! One message of a conversation.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Who spoke.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Role {
    /// The person or program that makes requests.
    User,
    /// An agent.
    Assistant,
    /// Instructions for the agents, which no decision model sees.
    System,
}

/// One message of a conversation.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Turn {
    /// Who spoke.
    pub role: Role,
    /// What was said.
    pub content: String,
    /// The agent that gave this answer, if known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
}

impl Turn {
    /// A message that no particular agent gave.
    pub fn new(role: Role, content: impl Into<String>) -> Self {
        Self {
            role,
            content: content.into(),
            agent: None,
        }
    }

    /// An agent's answer.
    pub fn answer(agent: impl Into<String>, content: impl Into<String>) -> Self {
        Self {
            agent: Some(agent.into()),
            ..Self::new(Role::Assistant, content)
        }
    }
}
