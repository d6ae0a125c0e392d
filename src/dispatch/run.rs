//! Runs a request's calls under its execution mode.

use std::sync::{Arc, OnceLock};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use serde_json::Value;
use tokio::time::Instant;
use tracing::Instrument;
use tracing::field::Empty;

use super::ResultStatus::{Cancelled, Skipped};
use super::target::Terms;
use super::{AgentResult, Call, DeltaSink, Deltas, Executor, OnError, Target, ToolExecutionMode};

/// An agent to call, with its state in the conversation.
pub(crate) struct Job<'a> {
    pub target: &'a Target,
    pub state: Option<Value>,
}

/// What all the calls of one request share.
pub(crate) struct Run<'a> {
    pub mode: ToolExecutionMode,
    pub on_error: OnError,
    pub pass_outputs: bool,
    pub executor: &'a Executor,
    /// When the request began.
    pub began: Instant,
    /// Whether the deadline is the operator's, and not one that the caller shortened.
    pub full_deadline: bool,
    pub sink: Option<Arc<dyn DeltaSink>>,
}

impl Run<'_> {
    /// One result for each job, in the jobs' order.
    pub(crate) async fn all(&self, call: Call, jobs: Vec<Job<'_>>) -> Vec<AgentResult> {
        if self.mode == ToolExecutionMode::Sequential || jobs.len() == 1 {
            self.in_order(call, jobs).await
        } else {
            self.at_once(call, jobs).await
        }
    }

    async fn in_order(&self, mut call: Call, jobs: Vec<Job<'_>>) -> Vec<AgentResult> {
        let mut results: Vec<AgentResult> = Vec::with_capacity(jobs.len());
        let mut stopped = false;
        for job in jobs {
            if stopped {
                results.push(self.stopped(job.target, None));
                continue;
            }
            let result = self.one(&call, job, Instant::now()).await;
            stopped = self.aborts(&result) || Instant::now() >= call.deadline;
            if let (true, Some(reply)) = (self.pass_outputs, &result.reply) {
                call.previous
                    .insert(result.agent.clone(), reply.output.clone());
            }
            results.push(result);
        }
        results
    }

    async fn at_once(&self, call: Call, jobs: Vec<Job<'_>>) -> Vec<AgentResult> {
        let starts: Vec<_> = jobs
            .iter()
            .map(|job| (job.target, OnceLock::new()))
            .collect();
        let mut results = vec![None; jobs.len()];
        let mut running = FuturesUnordered::new();
        for (place, job) in jobs.into_iter().enumerate() {
            let (call, start) = (&call, &starts[place].1);
            running.push(async move {
                (
                    place,
                    self.one(call, job, *start.get_or_init(Instant::now)).await,
                )
            });
        }
        while let Some((place, result)) = running.next().await {
            if self.aborts(results[place].insert(result)) {
                break;
            }
        }
        drop(running);
        let all = results
            .into_iter()
            .zip(&starts)
            .map(|(result, (target, start))| {
                result.unwrap_or_else(|| self.stopped(target, start.get().copied()))
            });
        all.collect()
    }

    async fn one(&self, call: &Call, job: Job<'_>, start: Instant) -> AgentResult {
        let Job { target, state } = job;
        let deltas = self
            .sink
            .clone()
            .map(|sink| Deltas::new(sink, &target.name));
        let waited = start - self.began;
        let terms = Terms {
            worker: (self.mode == ToolExecutionMode::ParallelSubscribe).then_some(self.executor),
            // An agent that was left less than half of the time is not to blame for missing it.
            fair_deadline: self.full_deadline && call.deadline - start > waited,
        };
        let span = tracing::info_span!(
            "agent",
            agent = target.name,
            status = Empty,
            otel.kind = "client",
            otel.status_code = Empty
        );
        let calling = target.call(
            Call {
                state,
                ..call.clone()
            },
            deltas.unwrap_or_default(),
            terms,
        );
        let outcome = calling.instrument(span.clone()).await;
        let result = AgentResult::finished(&target.name, outcome, waited, self.began.elapsed());
        span.record("status", result.status.name());
        span.record("otel.status_code", result.error.as_ref().map(|_| "ERROR"));
        self.report(result)
    }

    fn aborts(&self, result: &AgentResult) -> bool {
        self.on_error == OnError::Abort && result.error.is_some()
    }

    fn stopped(&self, target: &Target, start: Option<Instant>) -> AgentResult {
        let now = self.began.elapsed();
        let (status, from) = start.map_or((Skipped, now), |start| (Cancelled, start - self.began));
        self.report(AgentResult::unfinished(&target.name, status, from, now))
    }

    fn report(&self, result: AgentResult) -> AgentResult {
        if let Some(sink) = &self.sink {
            sink.result(&result);
        }
        result
    }
}
