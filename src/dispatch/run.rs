//! Runs a request's calls under its execution mode.

use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use serde_json::Value;
use tokio::time::Instant;
use tracing::Instrument;

use super::span::AgentSpan;
use super::{AgentResult, Call, DeltaSink, Deltas, Executor, OnError, Target, ToolExecutionMode};

/// An agent to call, with its state in the conversation.
pub(crate) struct Job<'a> {
    pub target: &'a Target,
    pub state: Option<Value>,
    pub has_open_question: bool,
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
    pub sink: Option<Arc<dyn DeltaSink>>,
}

impl Run<'_> {
    /// Fills `results` with one result for each job, in the jobs' order. If the future is dropped,
    /// they show which calls had finished, and which were running or had not started.
    pub(crate) async fn all(
        &self,
        call: &mut Call,
        jobs: Vec<Job<'_>>,
        results: &mut Vec<AgentResult>,
    ) {
        *results = jobs
            .iter()
            .map(|job| AgentResult::pending(&job.target.name))
            .collect();
        if self.mode == ToolExecutionMode::Sequential || jobs.len() == 1 {
            self.sequentially(call, jobs, results).await;
        } else {
            self.concurrently(call, jobs, results).await;
        }
        for result in results {
            if result.stop(self.started.elapsed()) {
                self.report(result);
            }
        }
    }

    async fn sequentially(&self, call: &mut Call, jobs: Vec<Job<'_>>, results: &mut [AgentResult]) {
        for (job, result) in jobs.into_iter().zip(results) {
            self.run_job(call, job, result).await;
            if self.aborts(result) || Instant::now() >= call.deadline {
                break;
            }
            if self.pass_outputs
                && let Some(reply) = &result.reply
            {
                call.previous
                    .insert(result.agent.clone(), reply.output.clone());
            }
        }
    }

    async fn concurrently(&self, call: &Call, jobs: Vec<Job<'_>>, results: &mut [AgentResult]) {
        let mut running = FuturesUnordered::new();
        for (job, result) in jobs.into_iter().zip(results) {
            running.push(async move {
                self.run_job(call, job, result).await;
                self.aborts(result)
            });
        }
        while let Some(aborts) = running.next().await {
            if aborts {
                break;
            }
        }
    }

    async fn run_job(&self, call: &Call, job: Job<'_>, result: &mut AgentResult) {
        let Job {
            target,
            state,
            has_open_question,
        } = job;
        result.start(self.started.elapsed());
        let deltas = self
            .sink
            .clone()
            .filter(|_| !self.requires_json)
            .map(|sink| Deltas::new(sink, &target.name, &call.lease));
        let worker = (self.mode == ToolExecutionMode::ParallelSubscribe).then_some(self.executor);
        let span = AgentSpan::start(&target.name, &target.kind);
        let mut call = Call {
            state,
            has_open_question,
            ..call.clone()
        };
        let calling = target.call(&mut call, deltas.unwrap_or_default(), worker);
        let mut outcome = calling.instrument(span.span.clone()).await;
        if self.requires_json {
            outcome = outcome.and_then(|reply| reply.require_json(&target.name));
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
