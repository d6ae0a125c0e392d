//! A shared limit on the total number of bytes that all requests and replies keep in memory.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;

/// A body up to this size uses less memory than its connection's buffers, so it is not counted.
const SMALL_BODY_BYTES: usize = 8 * 1024;

/// The number of bytes that are still available.
#[derive(Clone, Debug)]
pub(crate) struct Budget(Arc<AtomicUsize>);

impl Budget {
    pub(crate) fn new(bytes: usize) -> Self {
        Self(Arc::new(AtomicUsize::new(bytes)))
    }

    pub(crate) fn lease(&self) -> Lease {
        Lease(Some(Arc::new(LeaseState {
            budget: self.clone(),
            bytes: AtomicUsize::new(0),
        })))
    }
}

/// One request's share of the budget, which is released when the last clone is dropped. The default
/// lease belongs to no budget and grants every reservation.
#[derive(Clone, Debug, Default)]
pub(crate) struct Lease(Option<Arc<LeaseState>>);

#[derive(Debug)]
struct LeaseState {
    budget: Budget,
    bytes: AtomicUsize,
}

impl Lease {
    /// Reserves more bytes. Returns `false` if the budget does not have that many available.
    #[must_use]
    pub(crate) fn take(&self, bytes: usize) -> bool {
        let Some(state) = &self.0 else { return true };
        let taken = state
            .budget
            .0
            .fetch_update(Relaxed, Relaxed, |free| free.checked_sub(bytes));
        taken.map(|_| state.bytes.fetch_add(bytes, Relaxed)).is_ok()
    }

    /// Wraps a body to send, so that it counts against the budget for as long as it is in memory.
    /// Returns `None` if the budget has no room for it.
    pub(crate) fn outgoing(&self, bytes: Vec<u8>) -> Option<Bytes> {
        if bytes.len() <= SMALL_BODY_BYTES {
            return Some(bytes.into());
        }
        self.take(bytes.len())
            .then(|| Bytes::from_owner(LeasedBody(bytes, self.clone())))
    }

    /// Releases reserved bytes before the lease is dropped.
    pub(crate) fn give_back(&self, bytes: usize) {
        if let Some(state) = &self.0 {
            state.bytes.fetch_sub(bytes, Relaxed);
            state.budget.0.fetch_add(bytes, Relaxed);
        }
    }
}

struct LeasedBody(Vec<u8>, Lease);

impl AsRef<[u8]> for LeasedBody {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Drop for LeasedBody {
    fn drop(&mut self) {
        self.1.give_back(self.0.len());
    }
}

impl Drop for LeaseState {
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
        let first = budget.lease();
        let second = budget.lease();
        assert!(first.take(8));
        assert!(!second.take(3));
        first.give_back(1);
        assert!(second.take(3));
        drop(first);
        assert!(second.take(7));
        assert!(!second.take(1));
    }
}
