//! One bound on the bytes that all requests and replies together keep in memory.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;

/// A body up to this size costs less than its connection's buffers, and is not worth counting.
const SMALL_BODY_BYTES: usize = 8 * 1024;

/// The bytes that are still free.
#[derive(Clone, Debug)]
pub(crate) struct Budget(Arc<AtomicUsize>);

impl Budget {
    pub(crate) fn new(bytes: usize) -> Self {
        Self(Arc::new(AtomicUsize::new(bytes)))
    }

    pub(crate) fn lease(&self) -> Lease {
        Lease(Some(Arc::new(Held {
            budget: self.clone(),
            bytes: AtomicUsize::new(0),
        })))
    }
}

/// One request's share of the budget, returned when its last clone is dropped. The default
/// belongs to no budget, and grants everything.
#[derive(Clone, Debug, Default)]
pub(crate) struct Lease(Option<Arc<Held>>);

#[derive(Debug)]
struct Held {
    budget: Budget,
    bytes: AtomicUsize,
}

impl Lease {
    /// Takes more bytes, if they are free.
    #[must_use]
    pub(crate) fn take(&self, bytes: usize) -> bool {
        let Some(held) = &self.0 else { return true };
        let taken = held
            .budget
            .0
            .fetch_update(Relaxed, Relaxed, |free| free.checked_sub(bytes));
        taken.map(|_| held.bytes.fetch_add(bytes, Relaxed)).is_ok()
    }

    /// A body to send, which counts for as long as it is in memory. `None` if there is no room.
    pub(crate) fn outgoing(&self, bytes: Vec<u8>) -> Option<Bytes> {
        if bytes.len() <= SMALL_BODY_BYTES {
            return Some(bytes.into());
        }
        self.take(bytes.len())
            .then(|| Bytes::from_owner(Outgoing(bytes, self.clone())))
    }

    /// Returns bytes that were taken, ahead of time.
    pub(crate) fn give_back(&self, bytes: usize) {
        if let Some(held) = &self.0 {
            held.bytes.fetch_sub(bytes, Relaxed);
            held.budget.0.fetch_add(bytes, Relaxed);
        }
    }
}

struct Outgoing(Vec<u8>, Lease);

impl AsRef<[u8]> for Outgoing {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Drop for Outgoing {
    fn drop(&mut self) {
        self.1.give_back(self.0.len());
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.budget.0.fetch_add(*self.bytes.get_mut(), Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_are_free_again_once_their_lease_ends() {
        let budget = Budget::new(10);
        let (first, second) = (budget.lease(), budget.lease());
        assert!(first.take(8));
        assert!(!second.take(3));
        first.give_back(1);
        assert!(second.take(3));
        drop(first);
        assert!(second.take(7));
        assert!(!second.take(1));
    }
}
