//! The request that is sent to an agent.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock};

use hyper::header::HeaderName;
use hyper::header::HeaderValue;
use indexmap::IndexMap;
use serde::Serialize;
use serde_json::Value;
use tokio::time::Instant;
use utoipa::ToSchema;

use super::{CallError, ForwardedChat, Part, Reply};
use crate::agent::{Content, Turn};
use crate::budget::Lease;
use crate::json;
use crate::mutex::lock;
use crate::outbound::{Probe, Response, Trace};

const AGENT_STATUS: HeaderName = HeaderName::from_static("x-agent-status");

/// One request to one agent. Its serialised form is the body that an `http` agent receives.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Call {
    /// The input, or this agent's part of it: text or an object.
    pub input: Content,
    /// The data and the files that came with the input.
    #[serde(skip_serializing_if = "<[Part]>::is_empty")]
    pub(crate) parts: Arc<[Part]>,
    /// The earlier turns, oldest first. None of them is blank.
    #[serde(skip_serializing_if = "<[Turn]>::is_empty")]
    pub history: Arc<[Turn]>,
    /// How many of those turns the agent's own session has, if it has one.
    #[serde(skip)]
    pub(crate) seen_turns: usize,
    /// Identifies the conversation. Two different callers never share an id.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) conversation_id: Option<String>,
    /// An object from the caller that is passed only to the agents.
    #[serde(skip_serializing_if = "is_empty")]
    pub context: Option<Content>,
    /// The outputs of the agents that ran before this one, under `pass_outputs` or for a `merge_agent`.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub previous: IndexMap<String, Content>,
    /// Set if the agent is called as the fallback, and explains why.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fallback: Option<Arc<Fallback>>,
    /// The [`Reply::state`](super::Reply::state) of this agent's last answer in the conversation.
    #[serde(skip)]
    pub(crate) state: Option<Value>,
    /// Whether the state of this answer will be kept for a later turn.
    #[serde(skip)]
    pub(crate) keeps_state: bool,
    /// The time at which the router stops waiting for the reply.
    #[serde(skip)]
    pub deadline: Instant,
    /// Whether this agent's question in the conversation is still open, so that the input answers it.
    #[serde(skip)]
    pub(crate) has_open_question: bool,
    /// Set if an OpenAI client's request is forwarded to an `openai` agent.
    #[serde(skip)]
    pub(crate) chat: Option<Arc<ForwardedChat>>,
    /// Whether the client is told how many tokens the agents have used.
    #[serde(skip)]
    pub(crate) reports_usage: bool,
    #[serde(skip)]
    pub(crate) idempotency_key: Option<HeaderValue>,
    #[serde(skip)]
    pub(crate) delivery: Arc<Delivery>,
    #[serde(skip)]
    pub(crate) trace: Trace,
    #[serde(skip)]
    pub(crate) lease: Lease,
}

fn is_empty(context: &Option<Content>) -> bool {
    context.as_ref().is_none_or(Content::is_empty_object)
}

impl Call {
    /// Creates a call that has only an input and a deadline.
    pub fn new(input: impl Into<Content>, deadline: Instant) -> Self {
        Self {
            input: input.into(),
            parts: Arc::default(),
            history: Arc::default(),
            seen_turns: 0,
            conversation_id: None,
            context: None,
            previous: IndexMap::new(),
            fallback: None,
            state: None,
            keeps_state: false,
            deadline,
            has_open_question: false,
            chat: None,
            reports_usage: false,
            idempotency_key: None,
            delivery: Arc::default(),
            trace: Trace::default(),
            lease: Lease::default(),
        }
    }

    /// The parts, apart from any data that serves as the input itself.
    pub(crate) fn other_parts(&self) -> impl Iterator<Item = &Part> {
        (self.parts.iter()).filter(|it| it.as_data() != Some(&self.input))
    }

    /// Returns the value of the template variable `name`, or `None` if it is unknown or empty.
    pub(crate) fn variable(&self, name: &str) -> Option<Content> {
        fn content(value: &impl Serialize) -> Content {
            Content::from_json(&json::raw(value))
        }
        match name {
            "input" => Some(self.input.clone()),
            "context" => self.context.clone(),
            "conversation_id" => self.conversation_id.as_deref().map(Content::from),
            "history" if !self.history.is_empty() => Some(content(&self.history)),
            "parts" if !self.parts.is_empty() => Some(content(&self.parts)),
            "previous" if !self.previous.is_empty() => Some(content(&self.previous)),
            "fallback" => self.fallback.as_ref().map(content),
            "state" => self.state.clone().map(Content::from),
            _ => None,
        }
    }
}

/// How far the input has got, in any attempt of a call. A background task can hold this without the
/// [`Call`].
#[derive(Debug, Default)]
pub(crate) struct Delivery {
    /// Whether the agent has, or may have, received the input.
    pub(super) received: AtomicBool,
    /// Whether the agent has started work that outlives the request, and that a retry would start
    /// a second time.
    pub(super) accepted: AtomicBool,
    /// Set if the agent's breaker is half-open, and is waiting for this call.
    pub(super) probe: OnceLock<Probe>,
    /// The latest `X-Agent-Status` of this attempt, in lower case.
    pub(super) status: Mutex<Option<Vec<u8>>>,
}

impl Delivery {
    /// Notes a reply to the input, and fails if it is a decline, whatever its status and its body are.
    ///
    /// A successful reply shows that the agent has the input, and its first bytes close a half-open
    /// breaker. A reply to a handshake does not count, because an agent that fails every call may
    /// still complete those.
    pub(crate) fn mark_answer(&self, response: &mut Response) -> Result<(), CallError> {
        if let Some(status) = response.headers().get(AGENT_STATUS) {
            let status = status.as_bytes().to_ascii_lowercase();
            if status == b"declined" {
                return Err(CallError::declined());
            }
            *lock(&self.status) = Some(status);
        }
        if response.status().is_success() {
            self.received.store(true, Relaxed);
            if let Some(probe) = self.probe.get() {
                response.extensions_mut().insert(probe.clone());
            }
        }
        Ok(())
    }

    pub(super) fn is_question(&self) -> bool {
        lock(&self.status).as_deref() == Some(b"input_required")
    }

    /// Applies the `X-Agent-Status` that came with the reply.
    pub(super) fn with_status(&self, mut reply: Reply) -> Reply {
        match lock(&self.status).as_deref() {
            None | Some(b"") => {}
            Some(b"input_required") => reply.input_required = true,
            Some(b"done") => reply.is_done = true,
            Some(_) => reply.warnings.push(
                "ignored its X-Agent-Status, which must be declined, input_required or done".into(),
            ),
        }
        reply
    }

    pub(crate) fn mark_accepted(&self) {
        self.accepted.store(true, Relaxed);
    }
}

/// Why a request was sent to the fallback agent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FallbackCause {
    /// The model selected no agent.
    NoMatch,
    /// There were no candidate agents.
    NoAgents,
    /// Every decision model failed.
    DecisionFailed,
    /// None of the selected agents received the request.
    AgentUnavailable,
    /// Every agent that was called declined.
    Declined,
}

/// The information that the fallback agent receives about the decision.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Fallback {
    /// Why the fallback agent is called.
    pub cause: FallbackCause,
    /// The probability that the model gave each candidate.
    pub probabilities: IndexMap<String, f64>,
}
