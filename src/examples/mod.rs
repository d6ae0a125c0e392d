//! Has the LLM write examples for the agents that have few, since the local model routes far better
//! from examples than from a description. A server does this in the `background`.

mod background;
mod prompt;

use std::sync::Arc;

pub(crate) use background::{Generation, Generator};

use crate::agent::Scope;
use crate::chain::{Chain, Failure};
use crate::decision::{Llm, ModelError};
use crate::registry::{Entry, Snapshot};

/// Leaves most of a provider's rate limit to decisions.
pub(crate) const CONCURRENT_CALLS: usize = 4;
/// Enough to show where an agent's topics end, even among many similar ones.
const NEIGHBOURS: usize = 8;

pub(crate) struct ExampleWriter {
    pub llm: Llm,
    pub chain: Arc<Chain>,
    /// The scopes of the admin keys, each of which can read its agents' examples.
    pub readers: Vec<Scope>,
}

impl ExampleWriter {
    /// Makes one call, and returns at least one example for the agent.
    pub(crate) async fn write(
        &self,
        agent: &Entry,
        all: &Snapshot,
    ) -> Result<Vec<String>, ModelError> {
        let neighbours = self.neighbours(agent, all).await?;
        let input = prompt::input(&agent.spec, neighbours.iter().map(|entry| &entry.spec));
        let (lease, trace) = Default::default();
        let reply = self
            .llm
            .ask(prompt::INSTRUCTIONS, &input, &lease, &trace)
            .await?;
        prompt::examples(&reply)
    }

    /// Describes an error from [`Self::write`] in the same words as a failed decision.
    pub(crate) fn describe(&self, error: ModelError) -> String {
        let model = self.llm.name().to_owned();
        Failure { model, error }.to_string()
    }

    /// The examples may reveal a neighbour's description, so every admin who sees the agent must be
    /// able to see that neighbour too.
    async fn neighbours<'a>(
        &self,
        agent: &Entry,
        all: &'a Snapshot,
    ) -> Result<Vec<&'a Entry>, ModelError> {
        let Some(encoder) = self.chain.encoder() else {
            return Ok(Vec::new());
        };
        let readers = self.readers.iter();
        let readers = Vec::from_iter(readers.filter(|it| it.reaches(&agent.spec.tags)));
        let others = Vec::from_iter(all.all().filter(|other| {
            other.key != agent.key && readers.iter().all(|it| it.reaches(&other.spec.tags))
        }));
        let candidates = Vec::from_iter(others.iter().map(|it| Arc::clone(&it.candidate)));
        let nearest = encoder.nearest(&agent.candidate, &candidates, NEIGHBOURS);
        let nearest = nearest.await?.into_iter();
        Ok(nearest.map(|index| &**others[index]).collect())
    }
}
