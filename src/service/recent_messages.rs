//! Keeps recent output items in memory. Some clients, such as the Vercel AI SDK, send an earlier
//! answer or tool call back as an `item_reference` that holds only its id.

use std::sync::Arc;
use std::time::Duration;

use super::{Principal, Service};
use crate::agent::Content;
use crate::routing::Request;
use crate::store::{Origin, Store};

const MAX_BYTES: u64 = 32 * 1024 * 1024;
/// The key, the origin and the cache's own bookkeeping.
const ENTRY_BYTES: usize = 512;
const TIME_TO_IDLE: Duration = Duration::from_secs(24 * 60 * 60);

/// The items as JSON, by the name of the caller's key and the item's id.
type Cache = moka::sync::Cache<(Arc<str>, String), (Content, Origin)>;

pub(super) struct RecentMessages(Cache);

impl Default for RecentMessages {
    fn default() -> Self {
        let weight = |text: &Content| (ENTRY_BYTES + text.as_str().len()).try_into();
        Self(
            Cache::builder()
                .eviction_policy(moka::policy::EvictionPolicy::lru())
                .weigher(move |_, (text, _)| weight(text).unwrap_or(u32::MAX))
                .max_capacity(MAX_BYTES)
                .time_to_idle(TIME_TO_IDLE)
                .build(),
        )
    }
}

impl RecentMessages {
    pub(super) fn remove_erased(&self, store: &Store) {
        for (key, _) in self.0.iter().filter(|(_, it)| store.is_erased(&it.1)) {
            self.0.invalidate(&*key);
        }
    }
}

impl Service {
    pub(crate) fn recent_messages(&self, principal: &Principal) -> OwnMessages {
        OwnMessages {
            cache: self.shared.recent_messages.0.clone(),
            store: Arc::clone(&self.shared.store),
            owner: Arc::clone(principal.name()),
            origin: Origin::default(),
        }
    }
}

/// The items that one key has received.
pub(crate) struct OwnMessages {
    cache: Cache,
    store: Arc<Store>,
    owner: Arc<str>,
    /// The origin of the items that are inserted.
    origin: Origin,
}

impl OwnMessages {
    /// Prepares for inserting the answer to a request that begins now.
    pub(crate) fn answering(mut self, request: &Request) -> Self {
        let (id, context) = (request.conversation_id.as_deref(), request.context.as_ref());
        self.origin = self.store.origin(&self.owner, id, context);
        self
    }

    pub(crate) fn insert(&self, id: String, item: Content) {
        if !self.store.is_erased(&self.origin) {
            self.cache
                .insert((Arc::clone(&self.owner), id), (item, self.origin.clone()));
        }
    }

    pub(crate) fn get(&self, id: String) -> Option<Content> {
        let (item, origin) = self.cache.get(&(Arc::clone(&self.owner), id))?;
        (!self.store.is_erased(&origin)).then_some(item)
    }
}
