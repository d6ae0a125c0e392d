//! Records every routed request exactly once, in the metrics and in the decision log, however it
//! ends: answered, failed, timed out or abandoned by its client.

use tokio::time::Instant;

use super::decision_record::DecisionRecord;
use super::ending::{EndedRequest, Ending, SelectedAgents};
use super::{ErrorCode, Service};
use crate::dispatch::{AgentResult, millis};
use crate::routing::{Decision, Outcome, Progress, Request, RequestContext, RouteError};

/// A request that is being routed. A client's disconnect drops the request's future, so if this is
/// dropped before [`Self::finish`], it records how far the request had got.
pub(super) struct Recording<'a> {
    service: &'a Service,
    request: &'a Request,
    context: &'a RequestContext,
    selected: &'a SelectedAgents,
    started: Instant,
    pub progress: Progress,
    finished: bool,
}

impl<'a> Recording<'a> {
    pub(super) fn begin(
        service: &'a Service,
        request: &'a Request,
        context: &'a RequestContext,
        selected: &'a SelectedAgents,
    ) -> Self {
        Self {
            service,
            request,
            context,
            selected,
            started: Instant::now(),
            progress: Progress::default(),
            finished: false,
        }
    }

    pub(super) fn finish(mut self, result: &Result<Outcome, RouteError>) {
        self.finished = true;
        match result {
            Ok(outcome) => self.record(Ending::Answered, Some(&outcome.decision), &outcome.results),
            // A request that was refused before any decision has nothing to record.
            Err(RouteError::Invalid(_)) if self.progress.decision.is_none() => {}
            Err(error @ RouteError::AgentsFailed { decision, results }) => {
                self.record(Ending::Failed(error.code()), Some(decision), results);
            }
            Err(error) => self.record_progress(Ending::Failed(error.code())),
        }
    }

    fn record_progress(&self, ending: Ending) {
        let progress = &self.progress;
        self.record(ending, progress.decision.as_ref(), &progress.results);
    }

    fn record(&self, ending: Ending, decision: Option<&Decision>, results: &[AgentResult]) {
        let ended = EndedRequest {
            request: self.request,
            context: self.context,
            progress: &self.progress,
            ending,
            decision,
            decision_ms: decision
                .map_or_else(|| millis(self.started.elapsed()), |it| it.duration_ms),
            results,
        };
        self.service.shared.metrics.record(&ended);
        let record = DecisionRecord::new(&ended, self.service.settings().record_inputs);
        self.service.shared.decisions.add(record);
        if let Some(decision) = decision {
            self.selected.set(decision);
        }
    }
}

impl Drop for Recording<'_> {
    fn drop(&mut self) {
        if self.finished {
            return;
        }
        let now = self.context.started.elapsed();
        for result in &mut self.progress.results {
            result.stop(now);
        }
        self.record_progress(match std::thread::panicking() {
            true => Ending::Failed(ErrorCode::InternalError),
            false => Ending::Abandoned,
        });
    }
}
