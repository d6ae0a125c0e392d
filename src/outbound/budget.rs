//! A limit that many callers share, such as the bytes that all requests keep in memory.
//!
//! A caller may use all of the limit. What it holds cannot be taken back when others arrive, so
//! each caller's account also has a small guaranteed amount, which it gets even beyond the limit.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;

/// A body up to this size uses less memory than its connection's buffers, so it is not counted.
const SMALL_BODY_BYTES: usize = 8 * 1024;

#[derive(Clone, Debug)]
pub(crate) struct Budget {
    limit: usize,
    used: Arc<AtomicUsize>,
}

impl Budget {
    pub(crate) fn new(limit: usize) -> Self {
        Self {
            limit,
            used: Arc::default(),
        }
    }

    /// The amount in use, which exceeds the limit by at most the accounts' guaranteed amounts.
    pub(crate) fn used(&self) -> usize {
        self.used.load(Relaxed)
    }

    pub(crate) fn account(&self, guaranteed: usize) -> Arc<Account> {
        Arc::new(Account {
            budget: self.clone(),
            guaranteed,
            held: AtomicUsize::new(0),
        })
    }

    /// Returns a lease on an account of its own, which has no guaranteed amount.
    #[cfg(test)]
    pub(crate) fn lease(&self) -> Lease {
        self.account(0).lease()
    }
}

/// One caller's use of a budget.
#[derive(Debug)]
pub(crate) struct Account {
    budget: Budget,
    guaranteed: usize,
    held: AtomicUsize,
}

impl Account {
    pub(crate) fn lease(self: &Arc<Self>) -> Lease {
        Lease(Some(Arc::new(LeaseState {
            account: Arc::clone(self),
            held: AtomicUsize::new(0),
            prepaid: AtomicUsize::new(0),
        })))
    }

    /// Whether anything more could be taken now.
    pub(crate) fn has_room(&self) -> bool {
        self.budget.used() < self.budget.limit || self.held.load(Relaxed) < self.guaranteed
    }

    fn take(&self, amount: usize) -> bool {
        let add_within = |counter: &AtomicUsize, max| {
            let sum = |now: usize| now.checked_add(amount).filter(|&sum| sum <= max);
            counter.fetch_update(Relaxed, Relaxed, sum).is_ok()
        };
        if add_within(&self.budget.used, self.budget.limit) {
            self.held.fetch_add(amount, Relaxed);
        } else if add_within(&self.held, self.guaranteed) {
            self.budget.used.fetch_add(amount, Relaxed);
        } else {
            return amount == 0;
        }
        true
    }

    fn give_back(&self, amount: usize) {
        self.held.fetch_sub(amount, Relaxed);
        self.budget.used.fetch_sub(amount, Relaxed);
    }
}

/// One request's share of a budget, which is released when the last clone is dropped. The default
/// lease belongs to no budget and grants every reservation.
#[derive(Clone, Debug, Default)]
pub(crate) struct Lease(Option<Arc<LeaseState>>);

#[derive(Debug)]
struct LeaseState {
    account: Arc<Account>,
    held: AtomicUsize,
    /// The part of `held` that is not in use yet.
    prepaid: AtomicUsize,
}

impl Lease {
    /// Reserves more. Returns `false` if the budget does not have that much available.
    #[must_use]
    pub(crate) fn take(&self, amount: usize) -> bool {
        let Some(state) = &self.0 else { return true };
        let prepaid = state
            .prepaid
            .update(Relaxed, Relaxed, |left| left.saturating_sub(amount));
        let rest = amount.saturating_sub(prepaid);
        let taken = state.account.take(rest);
        if taken {
            state.held.fetch_add(rest, Relaxed);
        } else {
            state.prepaid.fetch_add(prepaid, Relaxed);
        }
        taken
    }

    /// Reserves an amount for later calls of [`Self::take`], so that other requests cannot get it
    /// first.
    #[must_use]
    pub(crate) fn prepay(&self, amount: usize) -> bool {
        let Some(state) = &self.0 else { return true };
        let taken = state.account.take(amount);
        if taken {
            state.held.fetch_add(amount, Relaxed);
            state.prepaid.fetch_add(amount, Relaxed);
        }
        taken
    }

    /// A number that is the same for all the leases of one account, and differs between accounts.
    pub(crate) fn account_id(&self) -> usize {
        let state = self.0.as_ref();
        state.map_or(0, |state| Arc::as_ptr(&state.account).addr())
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
            state.held.fetch_sub(bytes, Relaxed);
            state.account.give_back(bytes);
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
        self.account.give_back(*self.held.get_mut());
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

    #[test]
    fn a_prepaid_amount_is_kept_for_its_lease() {
        let budget = Budget::new(10);
        let (lease, other) = (budget.lease(), budget.lease());
        assert!(lease.prepay(4) && lease.prepay(2));
        assert!(!other.take(5) && other.take(3));
        assert!(!lease.take(8));
        assert!(lease.take(2) && lease.take(5));
        assert!(!lease.take(1));
        drop(lease);
        assert_eq!(budget.used(), 3);
    }

    #[test]
    fn an_account_gets_its_guaranteed_amount_beyond_the_limit_and_no_more() {
        let budget = Budget::new(10);
        let busy = budget.account(2).lease();
        let quiet = budget.account(2).lease();
        assert!(busy.take(10));
        assert!(!busy.take(1));
        assert!(quiet.take(2));
        assert!(!quiet.take(1));
        assert_eq!(budget.used(), 12);

        busy.give_back(2);
        assert!(!busy.take(1), "the excess is repaid first");
        assert!(!busy.take(usize::MAX));
        drop((busy, quiet));
        assert_eq!(budget.used(), 0);
    }
}
