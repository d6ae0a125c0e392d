//! How a routed request ended, in the form that the metrics and the decision log take.

use std::sync::Mutex;

use super::ErrorCode;
use crate::dispatch::AgentResult;
use crate::mutex::lock;
use crate::routing::{Decision, Progress, Request, RequestContext};

/// The `reason` that the metrics and the decision log give a request that ended with no decision.
pub(super) const UNDECIDED: &str = "undecided";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Ending {
    /// The caller got an outcome.
    Answered,
    /// The caller got an error, which includes the timeouts.
    Failed(ErrorCode),
    /// The client disconnected first.
    Abandoned,
}

pub(super) struct EndedRequest<'a> {
    pub request: &'a Request,
    pub context: &'a RequestContext,
    pub progress: &'a Progress,
    pub ending: Ending,
    /// `None` if the request ended before a decision was made.
    pub decision: Option<&'a Decision>,
    /// The time spent on deciding, whether or not that succeeded.
    pub decision_ms: f64,
    pub results: &'a [AgentResult],
}

impl EndedRequest<'_> {
    /// The results, including those of any agents that the fallback agent replaced.
    pub(super) fn all_results(&self) -> impl Iterator<Item = &AgentResult> {
        let replaced = self.decision.into_iter().flat_map(|it| &it.unavailable);
        replaced.chain(self.results)
    }
}

/// The agents that a request selected, which the service passes back for the request's log line.
#[derive(Default)]
pub(crate) struct SelectedAgents(Mutex<Option<String>>);

impl SelectedAgents {
    pub(super) fn set(&self, decision: &Decision) {
        *lock(&self.0) = Some(decision.selected.join(","));
    }

    /// Like [`Self::set`], but keeps a later decision that is already there.
    pub(super) fn set_once(&self, decision: &Decision) {
        lock(&self.0).get_or_insert_with(|| decision.selected.join(","));
    }

    /// Returns the names, separated by commas, or `None` if there was no decision.
    pub(crate) fn take(&self) -> Option<String> {
        lock(&self.0).take()
    }
}
