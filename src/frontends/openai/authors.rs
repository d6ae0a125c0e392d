//! Remembers which agent gave which answer. Chat clients send earlier answers back without the
//! agent's name, which decides where a follow-up goes and which agents may read the answer.

use std::time::Duration;

use sha2::{Digest, Sha256};

use super::message::{Author, Message};
use crate::agent::Content;
use crate::json;
use crate::service::Service;

/// This many digests and names take a few megabytes.
const MAX_ENTRIES: u64 = 20_000;
const TIME_TO_IDLE: Duration = Duration::from_secs(24 * 60 * 60);

/// A digest of who is asking, and of all the user's and the assistant's messages up to some point.
#[derive(Clone)]
pub(super) struct ChatDigest(Sha256);

impl ChatDigest {
    pub(super) fn new(key_name: &str, context: Option<&Content>) -> Self {
        let context = context.and_then(Content::as_json);
        let user = context.map(|all| json::lookup(all, ["user"]).unwrap_or(all));
        Self(Sha256::new_with_prefix(json::raw(&(key_name, user)).get()))
    }

    pub(super) fn start_message(&mut self, author: Author) {
        // No UTF-8 text holds this byte.
        self.0.update([0xff, author as u8]);
    }

    /// Adds text, without the white space that clients trim and rewrap.
    pub(super) fn add(&mut self, text: &str) {
        text.split_whitespace().for_each(|word| self.0.update(word));
    }

    fn key(&self) -> [u8; 32] {
        self.0.clone().finalize().into()
    }
}

/// Holds each agent's name with its teams at the time, or `None` if different agents have given the
/// same answer to the same chat.
pub(super) struct Authors(moka::sync::Cache<[u8; 32], Option<(String, Vec<String>)>>);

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
    pub(super) fn remember(&self, digest: &ChatDigest, agent: &str, service: &Service) {
        let key = digest.key();
        let known = self
            .0
            .get_with(key, || Some((agent.to_owned(), service.teams_of(agent))));
        if known.is_some_and(|(other, _)| other != agent) {
            self.0.insert(key, None);
        }
    }

    /// Adds the messages to the digest, and sets the agent of each answer that this replica gave.
    pub(super) fn attribute(
        &self,
        digest: &mut ChatDigest,
        messages: &mut [Message],
        service: &Service,
    ) {
        for message in messages {
            if matches!(message.author, Author::User | Author::Assistant)
                && !message.text.trim().is_empty()
            {
                digest.start_message(message.author);
                digest.add(&message.text);
                if message.author == Author::Assistant {
                    let known = self.0.get(&digest.key()).flatten();
                    let known = known.filter(|(agent, teams)| service.teams_of(agent) == *teams);
                    message.agent = known.map(|(agent, _)| agent);
                }
            }
        }
    }
}
