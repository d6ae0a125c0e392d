//! Remembers which agent gave which answer. Chat clients send answers back as bare text, and a
//! follow-up can stay with its agent only if that agent is known.

use std::time::Duration;

use sha2::{Digest, Sha256};

use crate::agent::{Role, Turn};
use crate::routing::Outcome;

/// This many digests and names take a few megabytes.
const MAX_ENTRIES: u64 = 20_000;
const TIME_TO_IDLE: Duration = Duration::from_secs(24 * 60 * 60);
/// A decision looks only at the latest turns.
const ATTRIBUTED_TURNS: usize = 8;

/// A digest of the caller's name, the question and the answer.
pub(super) struct AnswerDigest(Sha256);

impl AnswerDigest {
    pub(super) fn new(owner: &str, question: &str) -> Self {
        let mut digest = Self(Sha256::new().chain_update(owner).chain_update([0]));
        digest.add(question);
        digest.0.update([0]);
        digest
    }

    /// Adds text, without the white space that clients trim and rewrap.
    pub(super) fn add(&mut self, text: &str) {
        text.split_whitespace().for_each(|word| self.0.update(word));
    }

    fn key(&self) -> [u8; 32] {
        self.0.clone().finalize().into()
    }
}

pub(super) struct Authors(moka::sync::Cache<[u8; 32], String>);

impl Default for Authors {
    fn default() -> Self {
        Self(
            moka::sync::Cache::builder()
                .eviction_policy(moka::policy::EvictionPolicy::lru())
                .max_capacity(MAX_ENTRIES)
                .time_to_idle(TIME_TO_IDLE)
                .build(),
        )
    }
}

impl Authors {
    pub(super) fn remember(&self, digest: &AnswerDigest, outcome: &Outcome) {
        if let Some(last) = outcome
            .results
            .iter()
            .rfind(|result| result.reply.is_some())
        {
            self.0.insert(digest.key(), last.agent.clone());
        }
    }

    /// Sets the agent of each recent answer that this replica gave.
    pub(super) fn attribute(&self, owner: &str, history: &mut [Turn]) {
        for index in (1..history.len()).rev().take(ATTRIBUTED_TURNS) {
            if history[index].role == Role::Assistant {
                let mut digest = AnswerDigest::new(owner, &history[index - 1].content);
                digest.add(&history[index].content);
                history[index].agent = self.0.get(&digest.key());
            }
        }
    }
}
