//! Remembers the latest attempt of each recent request whose client retries by itself and has no
//! idempotency key, so that a retry after a timeout does not make an agent act twice.

use std::sync::Arc;
use std::time::Duration;

use super::{Arrival, Service, ServiceError};
use crate::routing::{Effect, Effects};

/// This many digests take a few tens of megabytes.
const MAX_ENTRIES: u64 = 100_000;
/// OpenAI's clients wait ten minutes for a reply before they retry.
const TIME_TO_LIVE: Duration = Duration::from_secs(15 * 60);

pub(super) type Attempts = moka::sync::Cache<[u8; 32], Arc<Effects>>;

pub(super) fn cache() -> Attempts {
    Attempts::builder()
        .eviction_policy(moka::policy::EvictionPolicy::lru())
        .max_capacity(MAX_ENTRIES)
        .time_to_live(TIME_TO_LIVE)
        .build()
}

impl Service {
    /// Refuses a retry if the attempt before it may have made an agent act. A first attempt always
    /// passes, since a user may ask the same again.
    pub(crate) fn begin_attempt(
        &self,
        arrival: &Arrival,
        request_digest: [u8; 32],
        is_retry: bool,
    ) -> Result<(), ServiceError> {
        let attempts = &self.shared.attempts;
        let has_acted = |earlier: Arc<Effects>| earlier.so_far() == Effect::Unrepeatable;
        if is_retry && attempts.get(&request_digest).is_some_and(has_acted) {
            return Err(ServiceError::OutcomeUnknown(
                "this is a client's automatic retry of a request that was already sent to an agent, as happens if the client's timeout is too short",
            ));
        }
        attempts.insert(request_digest, Arc::clone(&arrival.effects));
        Ok(())
    }
}
