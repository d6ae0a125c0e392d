//! Writes the missing examples of a server's agents. Replicas share the work through the store: one
//! claims an agent there before it calls the LLM, and all of them load the result from there.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use arc_swap::ArcSwap;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use serde::Serialize;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use utoipa::ToSchema;

use super::prompt::MAX_EXAMPLES;
use super::{CONCURRENT_CALLS, ExampleWriter};
use crate::decision::{Fault, ModelError};
use crate::outbound::Retry;
use crate::registry::{Entry, Registry, RegistryError};
use crate::store::{ExamplesRow, Store, StoreError, now_millis};

const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// A claim is renewed while its call runs, so that of a replica which has stopped ends soon.
const CLAIM_MS: i64 = 15_000;
const RENEWAL_INTERVAL: Duration = Duration::from_secs(5);
const HOUR_MS: i64 = 60 * 60 * 1000;
/// Limits what an agent whose description keeps changing can cost.
const CALLS_PER_HOUR: usize = 5;
/// With these, an agent that keeps failing also takes five calls in its first hour.
const FIRST_RETRY_MS: i64 = 10_000;
const RETRY_FACTOR: i64 = 5;
const MAX_RETRY_MS: i64 = 24 * HOUR_MS;
/// The first pruning waits too, until the config file's agents have described themselves.
const PRUNE_INTERVAL: Duration = Duration::from_secs(600);
const NO_OWN_EXAMPLES: &str =
    "another agent has each of its examples too; make its description more specific";

/// How far the writing of an agent's examples has got.
#[derive(Serialize, ToSchema)]
#[serde(tag = "state", rename_all = "snake_case")]
pub(crate) enum Generation {
    /// The agent is waiting for its turn.
    Pending,
    /// The LLM is writing them.
    Writing,
    /// The last attempt gave no examples.
    Failed {
        /// The cause.
        error: String,
        /// When the next attempt is due, in milliseconds since 1970, or null if it takes a new description.
        #[schema(required)]
        retry_ms: Option<i64>,
    },
}

pub(crate) struct Generator {
    writer: ExampleWriter,
    registry: Arc<Registry>,
    store: Arc<Store>,
    started_ms: i64,
    /// No call starts before this time, which a rate limit sets.
    paused_until_ms: AtomicI64,
    /// The attempts for the agents that are still waiting, by id.
    attempts: ArcSwap<HashMap<String, ExamplesRow>>,
}

impl Generator {
    pub(crate) fn new(writer: ExampleWriter, registry: Arc<Registry>, store: Arc<Store>) -> Self {
        Self {
            writer,
            registry,
            store,
            started_ms: now_millis(),
            paused_until_ms: AtomicI64::new(0),
            attempts: ArcSwap::default(),
        }
    }

    /// Returns `None` if the agent is not waiting for examples.
    pub(crate) fn generation(&self, agent: &Entry) -> Option<Generation> {
        if agent.candidate.generated.is_some() && agent.candidate.all_examples().next().is_none() {
            return Some(Generation::Failed {
                error: NO_OWN_EXAMPLES.into(),
                retry_ms: None,
            });
        }
        Some(match self.attempts.load().get(agent.missing_examples()?) {
            None => Generation::Pending,
            Some(row) if row.error.is_empty() => Generation::Writing,
            Some(row) => Generation::Failed {
                error: row.error.clone(),
                retry_ms: Some(row.retry_ms),
            },
        })
    }

    /// Runs until the future is dropped. A call that has begun goes on, as it is paid for. The
    /// registry's sync already reports a store that is down.
    pub(crate) async fn run(self: Arc<Self>) {
        let write = async {
            let mut calls = FuturesUnordered::new();
            loop {
                if let Err(error) = self.start_due(&calls).await {
                    tracing::debug!(%error, "the generated examples are not up to date");
                }
                tokio::select! {
                    Some(_) = calls.next() => {}
                    () = sleep(POLL_INTERVAL) => {}
                }
            }
        };
        let prune = async {
            loop {
                sleep(PRUNE_INTERVAL).await;
                let snapshot = self.registry.snapshot();
                let ids = snapshot.all().filter_map(|it| it.examples_id.as_deref());
                let (before_ms, keep) = (now_millis() - HOUR_MS, HashSet::from_iter(ids));
                self.store.prune_examples(before_ms, &keep).await.ok();
            }
        };
        tokio::join!(write, prune);
    }

    /// Loads the examples that have been written, and starts the calls for which there is room.
    async fn start_due(
        self: &Arc<Self>,
        calls: &FuturesUnordered<JoinHandle<()>>,
    ) -> Result<(), RegistryError> {
        let rows = self.registry.load_generated().await?.into_iter();
        let mut attempts = HashMap::from_iter(rows.map(|row| (row.id.clone(), row)));
        let snapshot = self.registry.snapshot();
        // The claims include those from before a reload, and those of other replicas.
        let is_running = |row: &&ExamplesRow| row.error.is_empty() && row.retry_ms > now_millis();
        let claims = attempts.values().filter(is_running).count();
        let mut running = claims.max(calls.iter().filter(|it| !it.is_finished()).count());
        for agent in snapshot.all() {
            if running >= CONCURRENT_CALLS || self.paused_until_ms.load(Relaxed) > now_millis() {
                break;
            }
            let Some(id) = agent.missing_examples() else {
                continue;
            };
            let row = attempts.get(id).cloned().unwrap_or_else(|| ExamplesRow {
                id: id.to_owned(),
                name_key: agent.key.clone(),
                ..ExamplesRow::default()
            });
            if self.is_due(&row)
                && let Some(row) = self.claim(row).await?
            {
                if row.error.is_empty() {
                    let call = Arc::clone(self).write(Arc::clone(agent), row.clone());
                    calls.push(tokio::spawn(call));
                    running += 1;
                }
                attempts.insert(id.to_owned(), row);
            }
        }
        self.attempts.store(Arc::new(attempts));
        Ok(())
    }

    /// A failure from before a start or a reload is tried again at once, as its cause may be fixed.
    fn is_due(&self, row: &ExamplesRow) -> bool {
        let has_failed = row.failures > 0 && !row.error.is_empty();
        row.retry_ms <= now_millis() || (has_failed && row.called_ms < self.started_ms)
    }

    /// Stores a claim, or the reason why the call has to wait. Returns the stored row, or `None` if
    /// another replica was first.
    async fn claim(&self, mut row: ExamplesRow) -> Result<Option<ExamplesRow>, StoreError> {
        let (now_ms, seen_retry_ms) = (now_millis(), row.retry_ms);
        let calls = self.store.other_example_calls(&row).await?;
        let allowed_ms = calls.get(CALLS_PER_HOUR - 1).map_or(0, |it| it + HOUR_MS);
        if allowed_ms > now_ms {
            row.retry_ms = allowed_ms;
            row.failures = 0;
            row.error = format!(
                "examples are written at most {CALLS_PER_HOUR} times an hour for one agent"
            );
        } else {
            row.called_ms = now_ms;
            row.retry_ms = now_ms + CLAIM_MS;
            row.error.clear();
        }
        let is_stored = self.store.save_examples(&row, seen_retry_ms).await?;
        Ok(is_stored.then_some(row))
    }

    /// Makes the call that `claim` is for, and stores its result.
    async fn write(self: Arc<Self>, agent: Arc<Entry>, mut claim: ExamplesRow) {
        let mut call = std::pin::pin!(self.call(&agent));
        let written = loop {
            if let Ok(written) = timeout(RENEWAL_INTERVAL, &mut call).await {
                break written;
            }
            let renewed = ExamplesRow {
                retry_ms: now_millis() + CLAIM_MS,
                ..claim.clone()
            };
            if let Ok(true) = self.store.save_examples(&renewed, claim.retry_ms).await {
                claim = renewed;
            }
        };
        let seen_retry_ms = claim.retry_ms;
        match written {
            Ok(examples) => claim.examples = Some(examples),
            Err(error) => {
                tracing::warn!(agent = agent.spec.name, error, "no examples were written");
                claim.retry_ms = now_millis() + retry_delay_ms(claim.failures);
                claim.failures += 1;
                claim.error = error;
            }
        }
        // The call has been paid for, so its result waits for a store that is down.
        while (self.store.save_examples(&claim, seen_retry_ms).await).is_err() {
            sleep(RENEWAL_INTERVAL).await;
        }
    }

    async fn call(&self, agent: &Entry) -> Result<Vec<String>, String> {
        let all = self.registry.snapshot();
        let examples = all.all().flat_map(|it| it.candidate.all_examples());
        if examples.count() + MAX_EXAMPLES > self.registry.rules.limits.max_examples {
            return Err("the agents have as many examples as limits.max_examples allows".into());
        }
        let written = self.writer.write(agent, &all).await;
        let written = written.inspect_err(|error| self.pause_if_rate_limited(error));
        // PostgreSQL cannot store a NUL.
        written.map_err(|error| self.writer.describe(error).replace('\0', " "))
    }

    /// Decisions share the provider's rate limit, so the other agents wait too.
    fn pause_if_rate_limited(&self, error: &ModelError) {
        let wait_ms = match error.retry {
            _ if error.fault != Fault::Status(429) => return,
            Retry::After(wait) => wait.as_millis().min(HOUR_MS as u128) as i64,
            _ => FIRST_RETRY_MS,
        };
        let until_ms = now_millis() + wait_ms;
        self.paused_until_ms.fetch_max(until_ms, Relaxed);
    }
}

fn retry_delay_ms(earlier_failures: i64) -> i64 {
    let factor = RETRY_FACTOR.saturating_pow(earlier_failures.try_into().unwrap_or(u32::MAX));
    FIRST_RETRY_MS.saturating_mul(factor).min(MAX_RETRY_MS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_wait_after_a_failure_grows_to_a_day() {
        let seconds = [0, 1, 2, 6, 1000].map(|failures| retry_delay_ms(failures) / 1000);
        assert_eq!(seconds, [10, 50, 250, 86_400, 86_400]);
    }
}
