//! Keeps recent output items in memory. Some clients, such as the Vercel AI SDK, send an earlier
//! answer or tool call back as an `item_reference` that holds only its id.

use std::sync::Arc;
use std::time::Duration;

use crate::agent::Content;

const MAX_BYTES: u64 = 32 * 1024 * 1024;
/// The key and the cache's own bookkeeping.
const ENTRY_BYTES: usize = 400;
const TIME_TO_IDLE: Duration = Duration::from_secs(24 * 60 * 60);

/// The items as JSON, by the name of the caller's key and the item's id.
type Cache = moka::sync::Cache<(Arc<str>, String), Content>;

pub(in crate::frontends::openai) struct RecentMessages(Cache);

impl Default for RecentMessages {
    fn default() -> Self {
        let weight = |text: &Content| (ENTRY_BYTES + text.as_str().len()).try_into();
        Self(
            Cache::builder()
                .eviction_policy(moka::policy::EvictionPolicy::lru())
                .weigher(move |_, text| weight(text).unwrap_or(u32::MAX))
                .max_capacity(MAX_BYTES)
                .time_to_idle(TIME_TO_IDLE)
                .build(),
        )
    }
}

impl RecentMessages {
    pub(super) fn of(&self, owner: &Arc<str>) -> OwnMessages {
        OwnMessages {
            cache: self.0.clone(),
            owner: Arc::clone(owner),
        }
    }
}

/// The items that one key has received.
pub(super) struct OwnMessages {
    cache: Cache,
    owner: Arc<str>,
}

impl OwnMessages {
    pub(super) fn insert(&self, id: String, item: Content) {
        self.cache.insert((Arc::clone(&self.owner), id), item);
    }

    pub(super) fn get(&self, id: String) -> Option<Content> {
        self.cache.get(&(Arc::clone(&self.owner), id))
    }
}
