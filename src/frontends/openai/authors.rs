//! Remembers which agent gave which answer. Chat clients send answers back as bare text, and a
//! follow-up can stay with its agent only if that agent is known.

use std::time::Duration;

use sha2::{Digest, Sha256};

use crate::agent::{Role, Turn};
use crate::routing::Outcome;

/// A few megabytes of digests and names.
const REMEMBERED: u64 = 20_000;
const FORGOTTEN_AFTER: Duration = Duration::from_secs(24 * 60 * 60);
/// The latest answers are all that a decision looks at.
const ATTRIBUTED_TURNS: usize = 8;

/// A digest of who asked what, and of the answer.
pub(super) struct Exchange(Sha256);

impl Exchange {
    pub(super) fn new(owner: &str, question: &str) -> Self {
        let mut exchange = Self(Sha256::new().chain_update(owner).chain_update([0]));
        exchange.add(question);
        exchange.0.update([0]);
        exchange
    }

    /// Adds text, without the white space that clients trim and rewrap.
    pub(super) fn add(&mut self, text: &str) {
        text.split_whitespace().for_each(|word| self.0.update(word));
    }

    fn key(&self) -> [u8; 32] {
        self.0.clone().finalize().into()
    }
}

pub(in crate::frontends) struct Authors(moka::sync::Cache<[u8; 32], String>);

impl Default for Authors {
    fn default() -> Self {
        Self(
            moka::sync::Cache::builder()
                .eviction_policy(moka::policy::EvictionPolicy::lru())
                .max_capacity(REMEMBERED)
                .time_to_idle(FORGOTTEN_AFTER)
                .build(),
        )
    }
}

impl Authors {
    pub(super) fn remember(&self, exchange: &Exchange, outcome: &Outcome) {
        if let Some(last) = outcome
            .results
            .iter()
            .rfind(|result| result.reply.is_some())
        {
            self.0.insert(exchange.key(), last.agent.clone());
        }
    }

    /// Names the agents of the latest answers, where this replica gave them.
    pub(super) fn attribute(&self, owner: &str, history: &mut [Turn]) {
        for place in (1..history.len()).rev().take(ATTRIBUTED_TURNS) {
            if history[place].role == Role::Assistant {
                let mut exchange = Exchange::new(owner, &history[place - 1].content);
                exchange.add(&history[place].content);
                history[place].agent = self.0.get(&exchange.key());
            }
        }
    }
}
