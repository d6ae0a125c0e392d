//! Runs a request's calls under its execution mode.

use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use indexmap::IndexMap;
use tokio::time::Instant;
use tracing::Instrument;

use super::span::AgentSpan;
use super::{
    AgentResult, Call, CallErrorCode, DeltaSink, Deltas, Executor, OnError, Target,
    ToolExecutionMode,
};
use crate::agent::Content;

/// One agent that a request has selected.
pub(crate) trait Job: Sync {
    fn target(&self) -> &Target;

    /// Builds what the agent is sent. This happens as late as possible, because it takes memory.
    fn call(&self) -> Call;

    /// False once the agent has been deleted or disabled.
    fn is_enabled(&self) -> bool;

    /// Explains why the call lacks a part of the request that a template may refer to.
    fn withheld(&self) -> Option<String>;
}

/// What all the calls of one request share.
pub(crate) struct Run<'a> {
    pub mode: ToolExecutionMode,
    pub on_error: OnError,
    pub pass_outputs: bool,
    /// Whether an answer that is not JSON is an error. No text is streamed before that is known.
    pub requires_json: bool,
    pub executor: &'a Executor,
    /// When the request started.
    pub started: Instant,
    pub deadline: Instant,
    pub sink: Option<Arc<dyn DeltaSink>>,
}

impl Run<'_> {
    /// Fills `results` with one result for each job, in the jobs' order. If the future is dropped,
    /// they show which calls had finished, and which were running or had not started.
    pub(crate) async fn all(&self, jobs: &[impl Job], results: &mut Vec<AgentResult>) {
        *results = jobs
            .iter()
            .map(|job| AgentResult::pending(&job.target().name))
            .collect();
        if self.mode == ToolExecutionMode::Sequential || jobs.len() == 1 {
            self.sequentially(jobs, results).await;
        } else {
            self.concurrently(jobs, results).await;
        }
        for result in results {
            if result.stop(self.started.elapsed()) {
                self.report(result);
            }
        }
    }

    async fn sequentially(&self, jobs: &[impl Job], results: &mut [AgentResult]) {
        let mut previous = IndexMap::new();
        for (job, result) in jobs.iter().zip(results) {
            self.run_job(job, previous.clone(), result).await;
            if self.aborts(result) || Instant::now() >= self.deadline {
                break;
            }
            if self.pass_outputs
                && let Some(reply) = &result.reply
            {
                previous.insert(result.agent.clone(), reply.output.clone());
            }
        }
    }

    async fn concurrently(&self, jobs: &[impl Job], results: &mut [AgentResult]) {
        let mut running = FuturesUnordered::new();
        for (job, result) in jobs.iter().zip(results) {
            running.push(async move {
                self.run_job(job, IndexMap::new(), result).await;
                self.aborts(result)
            });
        }
        while let Some(aborts) = running.next().await {
            if aborts {
                break;
            }
        }
    }

    async fn run_job(
        &self,
        job: &impl Job,
        previous: IndexMap<String, Content>,
        result: &mut AgentResult,
    ) {
        let target = job.target();
        if !job.is_enabled() {
            let name = &target.name;
            let warning = format!("{name} was deleted or disabled before it could be called");
            return result.warnings.push(warning);
        }
        let mut call = Call {
            previous,
            ..job.call()
        };
        result.start(self.started.elapsed());
        let deltas = self
            .sink
            .clone()
            .filter(|_| !self.requires_json)
            .map(|sink| Deltas::new(sink, &target.name));
        let worker = (self.mode == ToolExecutionMode::ParallelSubscribe).then_some(self.executor);
        let span = AgentSpan::start(&target.name, &target.kind);
        let calling = target.call(&mut call, deltas.unwrap_or_default(), worker, || {
            job.is_enabled()
        });
        let mut outcome = calling.instrument(span.span.clone()).await;
        if self.requires_json {
            outcome = outcome.and_then(|reply| reply.require_json(&target.name));
        }
        if let Err(error) = &mut outcome
            && error.code == CallErrorCode::TemplateFailed
            && let Some(withheld) = job.withheld()
        {
            error.message.extend(["; ", &withheld]);
        }
        result.finish(outcome, self.started.elapsed());
        span.finish(result);
        self.report(result);
    }

    fn aborts(&self, result: &AgentResult) -> bool {
        self.on_error == OnError::Abort && result.error.is_some()
    }

    fn report(&self, result: &AgentResult) {
        if let Some(sink) = &self.sink {
            sink.result(result);
        }
    }
}
