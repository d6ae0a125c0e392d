//! Records every routed request exactly once, in the metrics and in the decision log, however it
//! ends: answered, failed, timed out or abandoned by its client.

use std::sync::Arc;

use tokio::time::Instant;

use super::ErrorCode;
use super::decision_log::DecisionLog;
use super::decision_record::DecisionRecord;
use super::ending::{EndedRequest, Ending, SelectedAgents};
use super::metrics::Metrics;
use crate::dispatch::{AgentResult, millis};
use crate::routing::{Decision, Outcome, Progress, Request, RequestContext, RouteError};

pub(super) struct Recorder {
    pub metrics: Metrics,
    pub decisions: Arc<DecisionLog>,
}

impl Recorder {
    pub(super) fn new(decisions: Arc<DecisionLog>) -> Self {
        Self {
            metrics: Metrics::default(),
            decisions,
        }
    }

    pub(super) fn begin<'a>(
        &'a self,
        request: &'a Request,
        context: &'a RequestContext,
        selected: &'a SelectedAgents,
        record_inputs: bool,
    ) -> Recording<'a> {
        Recording {
            recorder: self,
            request,
            context,
            selected,
            record_inputs,
            started: Instant::now(),
            progress: Progress::default(),
            finished: false,
        }
    }
}

/// A request that is being routed. A client's disconnect drops the request's future, so if this is
/// dropped before [`Self::finish`], it records how far the request had got.
pub(super) struct Recording<'a> {
    recorder: &'a Recorder,
    request: &'a Request,
    context: &'a RequestContext,
    selected: &'a SelectedAgents,
    record_inputs: bool,
    started: Instant,
    pub progress: Progress,
    finished: bool,
}

impl Recording<'_> {
    pub(super) fn finish(mut self, result: &Result<Outcome, RouteError>) {
        self.finished = true;
        match result {
            Ok(outcome) => self.record(Ending::Answered, Some(&outcome.decision), &outcome.results),
            // A request that was refused before any decision has nothing to record.
            Err(RouteError::Invalid(_)) if self.progress.decision.is_none() => {}
            Err(error) => {
                let ending = Ending::Failed(error.code());
                if let RouteError::AgentsFailed { decision, results } = error {
                    self.record(ending, Some(decision), results);
                } else {
                    self.record(
                        ending,
                        self.progress.decision.as_ref(),
                        &self.progress.results,
                    );
                }
            }
        }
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
        self.recorder.metrics.record(&ended);
        let record = DecisionRecord::new(&ended, self.record_inputs);
        self.recorder.decisions.add(record);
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
        let ending = if std::thread::panicking() {
            Ending::Failed(ErrorCode::InternalError)
        } else {
            Ending::Abandoned
        };
        self.record(
            ending,
            self.progress.decision.as_ref(),
            &self.progress.results,
        );
    }
}
