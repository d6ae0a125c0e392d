//! A limit that many callers share, such as the bytes that all requests keep in memory.
//!
//! A caller may use all of the limit. What it holds cannot be taken back when others arrive, so
//! each caller's account also has a small guaranteed amount, which it gets even beyond the limit.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

#[derive(Debug, thiserror::Error)]
#[error(
    "the server has no memory left for this; try again shortly, or raise limits.max_buffered_bytes"
)]
pub(crate) struct OverBudget;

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
        })))
    }

    /// Whether anything more could be taken now.
    pub(crate) fn has_room(&self) -> bool {
        self.budget.used() < self.budget.limit || self.held.load(Relaxed) < self.guaranteed
    }

    fn take(&self, amount: usize) -> Result<(), OverBudget> {
        let add_within = |counter: &AtomicUsize, max| {
            let sum = |now: usize| now.checked_add(amount).filter(|&sum| sum <= max);
            counter.fetch_update(Relaxed, Relaxed, sum).is_ok()
        };
        if add_within(&self.budget.used, self.budget.limit) {
            self.held.fetch_add(amount, Relaxed);
        } else if add_within(&self.held, self.guaranteed) {
            self.budget.used.fetch_add(amount, Relaxed);
        } else {
            return Err(OverBudget);
        }
        Ok(())
    }
}

/// A share of a budget. It only grows, and is released when its last clone is dropped. The default
/// lease belongs to no budget and grants everything.
#[derive(Clone, Debug, Default)]
pub(crate) struct Lease(Option<Arc<LeaseState>>);

#[derive(Debug)]
struct LeaseState {
    account: Arc<Account>,
    held: AtomicUsize,
}

impl Lease {
    pub(crate) fn add(&self, amount: usize) -> Result<(), OverBudget> {
        if let Some(state) = self.0.as_ref().filter(|_| amount > 0) {
            state.account.take(amount)?;
            state.held.fetch_add(amount, Relaxed);
        }
        Ok(())
    }

    /// Adds whatever the lease lacks of this amount.
    pub(crate) fn grow_to(&self, amount: usize) -> Result<(), OverBudget> {
        self.add(amount.saturating_sub(self.held()))
    }

    pub(crate) fn held(&self) -> usize {
        self.0.as_ref().map_or(0, |state| state.held.load(Relaxed))
    }

    /// Returns an empty lease on the same account, for memory that is freed sooner.
    pub(crate) fn separate(&self) -> Self {
        let state = self.0.as_ref();
        state.map_or_else(Self::default, |state| state.account.lease())
    }

    /// A number that is the same for all the leases of one account, and differs between accounts.
    pub(crate) fn account_id(&self) -> usize {
        let state = self.0.as_ref();
        state.map_or(0, |state| Arc::as_ptr(&state.account).addr())
    }
}

impl Drop for LeaseState {
    fn drop(&mut self) {
        let held = *self.held.get_mut();
        self.account.held.fetch_sub(held, Relaxed);
        self.account.budget.used.fetch_sub(held, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_are_free_again_once_their_lease_ends() {
        let budget = Budget::new(10);
        let first = budget.lease();
        let second = first.separate();
        first.add(6).unwrap();
        first.grow_to(8).unwrap();
        first.grow_to(1).unwrap();
        assert!(second.add(3).is_err());
        drop(first);
        second.add(10).unwrap();
        assert!(second.add(1).is_err());
    }

    #[test]
    fn an_account_gets_its_guaranteed_amount_beyond_the_limit_and_no_more() {
        let budget = Budget::new(10);
        let busy = budget.account(2).lease();
        let part = busy.separate();
        let quiet = budget.account(2).lease();
        busy.add(8).unwrap();
        part.add(2).unwrap();
        assert!(busy.add(1).is_err());
        quiet.add(2).unwrap();
        assert!(quiet.add(1).is_err());
        assert_eq!(budget.used(), 12);

        drop(part);
        assert!(busy.add(1).is_err(), "the excess is repaid first");
        assert!(busy.add(usize::MAX).is_err());
        drop((busy, quiet));
        assert_eq!(budget.used(), 0);
    }
}
