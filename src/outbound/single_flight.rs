//! Lets callers that need the same result at the same time share one piece of work.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex};

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared, WeakShared};

use crate::mutex::lock;

pub(crate) type Flight<V> = Shared<BoxFuture<'static, V>>;
type Flights<K, V> = Arc<Mutex<HashMap<K, WeakShared<BoxFuture<'static, V>>>>>;

pub(crate) struct SingleFlight<K, V>(Flights<K, V>);

impl<K, V> SingleFlight<K, V>
where
    K: Clone + Eq + Hash + Send + 'static,
    V: Clone + Send + Sync + 'static,
{
    pub(crate) fn new() -> Self {
        Self(Arc::default())
    }

    /// Joins the work that is under way for `key`, or starts it, and also returns whether it joined.
    /// The work is cancelled when its last caller has gone.
    pub(crate) fn join<F>(&self, key: K, start: impl FnOnce() -> F) -> (Flight<V>, bool)
    where
        F: Future<Output = V> + Send + 'static,
    {
        let mut flights = lock(&self.0);
        if let Some(flight) = flights.get(&key).and_then(WeakShared::upgrade) {
            return (flight, true);
        }
        let (work, entry) = (start(), Entry(Arc::clone(&self.0), key.clone()));
        let flight = async move {
            let _entry = entry;
            work.await
        };
        let flight = flight.boxed().shared();
        flights.extend(flight.downgrade().map(|weak| (key, weak)));
        (flight, false)
    }

    /// Like [`Self::join`], but the work runs to its end even if every caller gives up.
    pub(crate) fn join_detached<F>(&self, key: K, start: impl FnOnce() -> F) -> Flight<V>
    where
        F: Future<Output = V> + Send + 'static,
    {
        let (flight, joined) = self.join(key, start);
        if !joined {
            tokio::spawn(flight.clone());
        }
        flight
    }
}

/// Removes a flight from the table when its work ends or is cancelled.
struct Entry<K: Eq + Hash, V>(Flights<K, V>, K);

impl<K: Eq + Hash, V> Drop for Entry<K, V> {
    fn drop(&mut self) {
        lock(&self.0).remove(&self.1);
    }
}

#[cfg(test)]
mod tests {
    use std::future::{pending, ready};

    use super::*;

    #[tokio::test]
    async fn work_is_shared_until_it_ends_and_outlives_the_caller_that_started_it() {
        let flights = SingleFlight::new();
        let (first, _) = flights.join("key", || ready(1));
        let (second, joined) = flights.join("key", || ready(2));
        drop(first);
        assert_eq!((second.clone().await, joined), (1, true));
        assert_eq!(flights.join("key", || ready(3)).0.await, 3);
    }

    #[test]
    fn work_that_every_caller_has_left_is_forgotten() {
        let flights = SingleFlight::new();
        drop(flights.join("key", pending::<()>));
        assert!(lock(&flights.0).is_empty());
    }
}
