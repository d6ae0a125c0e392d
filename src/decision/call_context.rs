//! The limits that a request sets on a model's call, and the state that shows whether the model is
//! at fault if the request's deadline cancels the call.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

/// What a request allows its models.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct RequestLimits {
    /// The request's `timeout_ms`.
    pub timeout: Duration,
    /// Whether an agent takes the request even if no model answers.
    pub has_fallback: bool,
    /// Whether to wait for each model as if there were nothing to hand over to.
    pub waits_for_models: bool,
    /// The confidence that a learning model must reach for its answer to be accepted. It is `None`
    /// until a threshold has been learned.
    pub learned_threshold: Option<f64>,
}

/// The limits and the state of one model's call. Clones share the state.
#[derive(Clone, Debug, Default)]
pub(crate) struct CallContext {
    /// Whether the request can be served without this model.
    pub can_hand_over: bool,
    /// The request's `timeout_ms`.
    pub timeout: Duration,
    /// Whether the server's latest reply, or the lack of one, was an outage. The model is then at
    /// fault if its call is cut off.
    pub is_failing: Arc<AtomicBool>,
}
