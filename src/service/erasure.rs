//! Erases a user or a conversation: from the store, from each replica's memory, and from the agents
//! whose sessions can be deleted.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use super::{Operator, Service, ServiceError, Shared};
use crate::agent::Content;
use crate::conversation::delete_erased_sessions;
use crate::json::Invalid;
use crate::store::{Erased, Subject};

/// Short enough that every replica forgets within a second.
const POLL_INTERVAL: Duration = Duration::from_millis(300);

impl Shared {
    /// Forgets what any replica has erased, until the future is dropped.
    pub(super) async fn follow_erasures(self: Arc<Self>) {
        let mut applied = 0;
        loop {
            // The registry's sync already reports a store that is down.
            let version = self.store.read_erasures().await.unwrap_or(applied);
            if std::mem::replace(&mut applied, version) != version {
                self.decisions.remove_erased();
                self.remove_erased_messages();
            }
            sleep(POLL_INTERVAL).await;
        }
    }
}

impl Service {
    /// Erases all that came from the requests with this `context.user`.
    pub(crate) async fn erase_user(
        &self,
        _: &Operator,
        user: &Content,
    ) -> Result<Erased, ServiceError> {
        let subject = self.shared.store.user_subject(user);
        let subject = subject.ok_or_else(|| Invalid::field("user", "must not be empty"))?;
        // What is still queued would be dropped anyway, but not counted.
        self.learning.flush().await;
        self.erase(subject).await
    }

    pub(super) async fn erase(&self, subject: Subject) -> Result<Erased, ServiceError> {
        let (store, decisions) = (&self.shared.store, &self.shared.decisions);
        decisions.flush().await;
        let in_memory = decisions.count_in_memory(&subject);
        let (mut erased, conversations) = store.erase(subject).await?;
        erased.decisions += in_memory;
        store.read_erasures().await.ok();
        decisions.remove_erased();
        if erased.labels > 0 {
            self.learning.catch_up().await.ok();
            self.update_successors().await;
        }
        delete_erased_sessions(&self.router.registry, conversations).await;
        Ok(erased)
    }
}
