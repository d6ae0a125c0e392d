//! One message of a conversation.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// The author of a message.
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
    /// The author of the message.
    pub role: Role,
    /// The text of the message.
    pub content: String,
    /// The agent that gave this answer, if known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    /// If the request was split, the part that this answer's agent got. It is empty if that is not known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub input: Option<String>,
}

impl Turn {
    /// Creates a message that is not attributed to any agent.
    pub fn new(role: Role, content: impl Into<String>) -> Self {
        Self {
            role,
            content: content.into(),
            agent: None,
            input: None,
        }
    }

    /// Creates a message that holds an agent's answer.
    pub fn answer(agent: impl Into<String>, content: impl Into<String>) -> Self {
        Self {
            agent: Some(agent.into()),
            ..Self::new(Role::Assistant, content)
        }
    }

    /// A blank answer is kept because it says who answered, but no agent or model is sent one.
    pub(crate) fn has_text(&self) -> bool {
        !self.content.trim().is_empty()
    }

    /// Returns the agent that gave the latest answer, if that answer names one.
    pub(crate) fn last_agent(history: &[Self]) -> Option<&str> {
        let answer = history.iter().rfind(|turn| turn.role == Role::Assistant)?;
        answer.agent.as_deref()
    }
}
