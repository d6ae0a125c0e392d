//! What an agent is told, and what it answers.

use std::sync::Arc;

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::Value;
use tokio::time::Instant;
use utoipa::ToSchema;

use crate::agent::{Content, Turn};
use crate::json;
use crate::outbound::{Lease, Trace};

/// One request to one agent. It serialises to what an `http` agent receives.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Call {
    /// The whole input: text or an object.
    pub input: Content,
    /// The earlier turns, oldest first.
    #[serde(skip_serializing_if = "<[Turn]>::is_empty")]
    pub history: Arc<[Turn]>,
    /// Names the conversation; no two callers share one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub conversation_id: Option<String>,
    /// An object that the caller passed for the agents alone.
    #[serde(skip_serializing_if = "is_empty")]
    pub context: Option<Content>,
    /// With `pass_outputs`, the outputs of the agents before this one.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub previous: IndexMap<String, Content>,
    /// Why the agent is called as the fallback, if it is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fallback: Option<Arc<Fallback>>,
    /// The [`Reply::state`] of this agent's last answer in the conversation.
    #[serde(skip)]
    pub state: Option<Value>,
    /// When the router stops waiting.
    #[serde(skip)]
    pub deadline: Instant,
    #[serde(skip)]
    pub(crate) trace: Trace,
    #[serde(skip)]
    pub(crate) lease: Lease,
}

fn is_empty(context: &Option<Content>) -> bool {
    context.as_ref().is_none_or(Content::is_empty_object)
}

impl Call {
    /// A call with an input alone.
    pub fn new(input: impl Into<Content>, deadline: Instant) -> Self {
        Self {
            input: input.into(),
            history: Arc::default(),
            conversation_id: None,
            context: None,
            previous: IndexMap::new(),
            fallback: None,
            state: None,
            deadline,
            trace: Trace::default(),
            lease: Lease::default(),
        }
    }

    /// A member by the name that templates give it, unless it is empty.
    pub(crate) fn member(&self, name: &str) -> Option<Content> {
        fn content(value: &impl Serialize) -> Content {
            Content::from_json(&json::raw(value))
        }
        match name {
            "input" => Some(self.input.clone()),
            "context" => self.context.clone(),
            "conversation_id" => self.conversation_id.as_deref().map(Content::from),
            "history" if !self.history.is_empty() => Some(content(&self.history)),
            "previous" if !self.previous.is_empty() => Some(content(&self.previous)),
            "fallback" => self.fallback.as_ref().map(content),
            _ => None,
        }
    }
}

/// Why the fallback agent got a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FallbackCause {
    /// The model selected nobody.
    NoMatch,
    /// There was no candidate.
    NoAgents,
    /// Every model failed.
    DecisionFailed,
}

/// What the fallback agent is told about the decision.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Fallback {
    /// Why it is called.
    pub cause: FallbackCause,
    /// What the model gave each candidate.
    pub probabilities: IndexMap<String, f64>,
}

/// An agent's answer.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Reply {
    /// Text, or structured data.
    pub output: Content,
    /// Whether the output is a question back, whose answer should return to this agent.
    pub input_required: bool,
    /// What the agent's next call in this conversation gets as [`Call::state`].
    pub state: Option<Value>,
}

impl Reply {
    /// A final answer.
    pub fn new(output: impl Into<Content>) -> Self {
        Self {
            output: output.into(),
            input_required: false,
            state: None,
        }
    }

    /// A question back to the user.
    pub fn question(output: impl Into<Content>) -> Self {
        Self {
            input_required: true,
            ..Self::new(output)
        }
    }

    /// The same reply, with state for the next call.
    #[must_use]
    pub fn with_state(self, state: Value) -> Self {
        Self {
            state: Some(state),
            ..self
        }
    }
}
