//! What the router knows about a request apart from its content: who sent it, and how much time
//! and memory it may use.

use std::sync::Arc;

use tokio::time::Instant;
use uuid::Uuid;

use super::Effects;
use crate::agent::Scope;
use crate::budget::Lease;
use crate::outbound::{IdempotencyKey, Trace};
use crate::store::Origin;

pub(crate) struct RequestContext {
    /// The unique id that the reply and the decision log show.
    pub id: String,
    /// The name of the caller's key, or empty if there is none.
    pub owner: Arc<str>,
    /// Every record that holds text from the request must carry this, so that it can be erased.
    pub origin: Origin,
    /// The agents that the caller's key reaches.
    pub scope: Scope,
    pub started: Instant,
    /// The one deadline that the models and the agents share.
    pub deadline: Instant,
    pub trace: Trace,
    pub lease: Lease,
    pub idempotency_key: Option<IdempotencyKey>,
    pub effects: Arc<Effects>,
}

/// Returns a unique id for a request.
pub(crate) fn new_request_id() -> String {
    let mut buffer = Uuid::encode_buffer();
    String::from(&*Uuid::now_v7().hyphenated().encode_lower(&mut buffer))
}

impl RequestContext {
    /// The context of a request that is made in this process, and starts now.
    pub(crate) fn in_process(timeout: std::time::Duration, scope: Scope) -> Self {
        let started = Instant::now();
        Self {
            id: new_request_id(),
            owner: Arc::default(),
            origin: Origin::default(),
            scope,
            started,
            deadline: started + timeout,
            trace: Trace::default(),
            lease: Lease::default(),
            idempotency_key: None,
            effects: Arc::default(),
        }
    }

    /// The id that logs and agents see, which is the caller's `x-request-id` if it sent one.
    pub(crate) fn request_id(&self) -> &str {
        let sent = self.trace.request_id.as_ref();
        sent.and_then(|id| id.to_str().ok()).unwrap_or(&self.id)
    }
}
