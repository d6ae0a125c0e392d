//! Remembers which agent gave which answer, and made which tool call. Chat clients send both back
//! without the agent's name, which a follow-up or a tool result needs in order to reach that agent.

use std::time::Duration;

use sha2::{Digest, Sha256};

use crate::agent::{Role, Turn};

/// This many digests and names take a few megabytes.
const MAX_ENTRIES: u64 = 20_000;
const TIME_TO_IDLE: Duration = Duration::from_secs(24 * 60 * 60);
/// A decision looks only at the latest turns.
const ATTRIBUTED_TURNS: usize = 8;

/// A digest of the caller's name, the question, and an answer or a tool call.
#[derive(Clone)]
pub(super) struct TurnDigest(Sha256);

impl TurnDigest {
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

    /// An id is not enough, because some servers number their calls from 0 in every reply.
    pub(super) fn with_tool_call(mut self, id: &str, function: &str) -> Self {
        for part in [id, function] {
            self.0.update([0]);
            self.0.update(part);
        }
        self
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
    pub(super) fn remember(&self, digest: &TurnDigest, agent: &str) {
        self.0.insert(digest.key(), agent.to_owned());
    }

    pub(super) fn find(&self, digest: &TurnDigest) -> Option<String> {
        self.0.get(&digest.key())
    }

    /// Sets the agent of each recent answer that this replica gave.
    pub(super) fn attribute(&self, owner: &str, history: &mut [Turn]) {
        for index in (1..history.len()).rev().take(ATTRIBUTED_TURNS) {
            let (earlier, answer) = (&history[..index], &history[index]);
            if answer.role == Role::Assistant
                && let Some(question) = earlier.iter().rfind(|turn| turn.role == Role::User)
            {
                let mut digest = TurnDigest::new(owner, &question.content);
                digest.add(&answer.content);
                history[index].agent = self.find(&digest);
            }
        }
    }
}
