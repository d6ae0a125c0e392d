//! Keeps recent output items in memory. Some clients, such as the Vercel AI SDK, send an earlier
//! answer or tool call back as an `item_reference` that holds only its id.

use std::sync::Arc;
use std::time::Duration;

use super::{Principal, Service, Shared};
use crate::agent::Content;
use crate::routing::Request;
use crate::store::Origin;

const MAX_BYTES: u64 = 32 * 1024 * 1024;
/// The key, the origin and the cache's own bookkeeping.
const ENTRY_BYTES: usize = 512;
const TIME_TO_IDLE: Duration = Duration::from_secs(24 * 60 * 60);

/// The items as JSON, by the name of the caller's key and the item's id.
pub(super) type RecentMessages = moka::sync::Cache<(Arc<str>, String), (Content, Origin)>;

pub(super) fn cache() -> RecentMessages {
    let weight = |text: &Content| (ENTRY_BYTES + text.as_str().len()).try_into();
    RecentMessages::builder()
        .eviction_policy(moka::policy::EvictionPolicy::lru())
        .weigher(move |_, (text, _)| weight(text).unwrap_or(u32::MAX))
        .max_capacity(MAX_BYTES)
        .time_to_idle(TIME_TO_IDLE)
        .build()
}

impl Shared {
    pub(super) fn remove_erased_messages(&self) {
        let messages = &self.recent_messages;
        for (key, _) in messages
            .iter()
            .filter(|(_, it)| self.store.is_erased(&it.1))
        {
            messages.invalidate(&*key);
        }
    }
}

impl Service {
    pub(crate) fn recent_messages(&self, principal: &Principal) -> OwnMessages {
        OwnMessages {
            shared: Arc::clone(&self.shared),
            owner: Arc::clone(principal.name()),
            origin: Origin::default(),
        }
    }
}

/// The items that one key has received.
pub(crate) struct OwnMessages {
    shared: Arc<Shared>,
    owner: Arc<str>,
    /// The origin of the items that are inserted.
    origin: Origin,
}

impl OwnMessages {
    /// Prepares for inserting the answer to a request that begins now.
    pub(crate) fn answering(mut self, request: &Request) -> Self {
        let (id, context) = (request.conversation_id.as_deref(), request.context.as_ref());
        self.origin = self.shared.store.origin(&self.owner, id, context);
        self
    }

    pub(crate) fn insert(&self, id: String, item: Content) {
        if !self.shared.store.is_erased(&self.origin) {
            let (key, origin) = ((Arc::clone(&self.owner), id), self.origin.clone());
            self.shared.recent_messages.insert(key, (item, origin));
        }
    }

    pub(crate) fn get(&self, id: String) -> Option<Content> {
        let key = (Arc::clone(&self.owner), id);
        let (item, origin) = self.shared.recent_messages.get(&key)?;
        (!self.shared.store.is_erased(&origin)).then_some(item)
    }
}
