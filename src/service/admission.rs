//! Admission control, which enforces a key's `requests_per_minute`, `limits.max_in_flight` and
//! `limits.max_buffered_bytes`. A request that does not fit is refused at once, and never queued.
//!
//! Each key has one account for routing, and an admin key has another for admin requests. Their
//! guaranteed amounts keep them working while somebody else fills a limit.

use std::sync::Arc;

use governor::clock::Clock;
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};

use super::ServiceError;
use crate::budget::{Account, Budget, Lease};
use crate::limits::Limits;

/// While one key fills a limit, the other keys together are guaranteed this fraction of it.
const OTHER_KEYS_DIVISOR: usize = 4;
/// Admin requests together are guaranteed this fraction of the memory, which by default holds the
/// largest import several times.
const ADMIN_MEMORY_DIVISOR: usize = 8;
/// Enough to edit any one agent, however small the budget is.
const MIN_ADMIN_BYTES: usize = 256 * 1024;
/// Writes are serialised, so this only has to hold a burst of them.
const ADMIN_SLOTS: usize = 64;

pub(super) struct Capacity {
    slots: Budget,
    memory: Budget,
    max_in_flight: usize,
    limits: Limits,
}

/// A key's accounts for one kind of request.
#[derive(Clone)]
pub(crate) struct Allowance {
    slots: Arc<Account>,
    memory: Arc<Account>,
    overhead_bytes: usize,
    limiter: Option<Arc<Limiter>>,
}

/// A key's rate limit, which both of its allowances share.
pub(super) struct Limiter {
    quota: Quota,
    state: DefaultDirectRateLimiter,
}

/// What a request holds of the limits until this is dropped.
pub(crate) struct Admission {
    /// The request's share of the memory budget.
    pub lease: Lease,
    slot: Lease,
}

impl Admission {
    /// Makes the request count as in flight, unless it does already.
    pub(crate) fn take_slot(&self) -> Result<(), ServiceError> {
        (self.slot.grow_to(1)).map_err(|_| ServiceError::TooManyInFlight)
    }
}

impl Capacity {
    pub(super) fn new(max_in_flight: usize, limits: &Limits) -> Self {
        Self {
            max_in_flight,
            slots: Budget::new(max_in_flight),
            memory: Budget::new(limits.max_buffered_bytes),
            limits: *limits,
        }
    }

    pub(super) fn in_flight(&self) -> usize {
        self.slots.used()
    }

    pub(super) fn buffered_bytes(&self) -> usize {
        self.memory.used()
    }

    /// Creates the allowance for the routing requests of one of `keys` keys.
    pub(super) fn for_routing(&self, keys: usize, limiter: Option<Arc<Limiter>>) -> Allowance {
        let bytes = reserve_per_key(self.limits.max_buffered_bytes, keys);
        self.allowance(reserve_per_key(self.max_in_flight, keys), bytes, limiter)
    }

    /// Creates the allowance for the admin requests of one of `admin_keys` keys.
    pub(super) fn for_admin(&self, admin_keys: usize, limiter: Option<Arc<Limiter>>) -> Allowance {
        let bytes = self.limits.max_buffered_bytes / ADMIN_MEMORY_DIVISOR / admin_keys;
        self.allowance(ADMIN_SLOTS, bytes.max(MIN_ADMIN_BYTES), limiter)
    }

    /// `slots` and `bytes` are the guaranteed amounts.
    fn allowance(&self, slots: usize, bytes: usize, limiter: Option<Arc<Limiter>>) -> Allowance {
        Allowance {
            slots: self.slots.account(slots),
            memory: self.memory.account(bytes),
            overhead_bytes: self.limits.connection_bytes(),
            limiter,
        }
    }
}

impl Limiter {
    /// Returns the limiter of the key's `previous` allowance, unless its quota has changed.
    pub(super) fn new(quota: Quota, previous: Option<&Allowance>) -> Arc<Self> {
        let kept = previous.and_then(|it| it.limiter.clone());
        kept.filter(|it| it.quota == quota).unwrap_or_else(|| {
            let state = RateLimiter::direct(quota);
            Arc::new(Self { quota, state })
        })
    }
}

impl Allowance {
    /// Counts a request against the key's rate limit. Only those with a body and those for a
    /// conversation count, so looking at the console costs a key nothing.
    pub(super) fn count_request(&self) -> Result<(), ServiceError> {
        let Some(limiter) = self.limiter.as_ref().map(|it| &it.state) else {
            return Ok(());
        };
        limiter.check().map_err(|not_until| {
            let wait = not_until.wait_time_from(limiter.clock().now());
            ServiceError::RateLimited {
                retry_after_secs: wait.as_secs_f64().ceil().max(1.0) as u32,
            }
        })
    }

    /// Admits a request whose body has yet to be read. It takes no slot yet, so that slow clients cannot
    /// lock out the others. If it `needs_slot`, it fails when none is free, which saves reading a body
    /// that would be refused.
    pub(crate) fn admit(&self, needs_slot: bool) -> Result<Admission, ServiceError> {
        self.count_request()?;
        if needs_slot && !self.slots.has_room() {
            return Err(ServiceError::TooManyInFlight);
        }
        let (lease, slot) = (self.lease(), self.slots.lease());
        lease.add(self.overhead_bytes)?;
        Ok(Admission { lease, slot })
    }

    /// Returns an empty lease on the key's memory.
    pub(crate) fn lease(&self) -> Lease {
        self.memory.lease()
    }
}

/// The most routing requests that can be in flight, including the keys' reserves.
pub(crate) fn peak_in_flight(max_in_flight: usize, keys: usize) -> usize {
    let reserves = reserve_per_key(max_in_flight, keys) * keys.saturating_sub(1);
    max_in_flight.saturating_add(reserves)
}

fn reserve_per_key(limit: usize, keys: usize) -> usize {
    match keys {
        0 | 1 => 0,
        _ => limit.div_ceil(OTHER_KEYS_DIVISOR * (keys - 1)),
    }
}
