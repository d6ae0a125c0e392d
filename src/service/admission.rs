//! Admission control, which enforces `limits.max_in_flight` and `limits.max_buffered_bytes`. A
//! request that does not fit is refused at once, and never queued.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::ServiceError;
use crate::limits::Limits;
use crate::outbound::{Budget, Lease};

pub(super) struct Capacity {
    /// One permit for each request that may be in flight.
    slots: Arc<Semaphore>,
    max_in_flight: usize,
    memory: Budget,
}

/// A request whose body is still arriving. It is charged for memory, but it holds no slot yet, so
/// that slow clients cannot lock out the others.
pub(crate) struct Upload<'a> {
    slots: &'a Arc<Semaphore>,
    lease: Lease,
}

/// A request that counts as in flight until this is dropped.
pub(crate) struct Admission {
    lease: Lease,
    _slot: OwnedSemaphorePermit,
}

impl Capacity {
    pub(super) fn new(limits: &Limits) -> Self {
        Self {
            slots: Arc::new(Semaphore::new(limits.max_in_flight)),
            max_in_flight: limits.max_in_flight,
            memory: Budget::new(limits.max_buffered_bytes),
        }
    }

    pub(super) fn in_flight(&self) -> usize {
        self.max_in_flight - self.slots.available_permits()
    }

    /// Fails if no slot is free now, which saves reading a body that would be refused.
    pub(super) fn begin_upload(&self) -> Result<Upload<'_>, ServiceError> {
        if self.slots.available_permits() == 0 {
            return Err(ServiceError::TooManyInFlight);
        }
        Ok(Upload {
            slots: &self.slots,
            lease: self.memory.lease(),
        })
    }
}

impl Upload<'_> {
    /// Charges the request for more bytes of its body.
    pub(crate) fn charge(&self, bytes: usize) -> Result<(), ServiceError> {
        if self.lease.take(bytes) {
            Ok(())
        } else {
            Err(ServiceError::OutOfMemory)
        }
    }

    /// Takes a slot, once the whole body has arrived.
    pub(crate) fn admit(self) -> Result<Admission, ServiceError> {
        let slot = Arc::clone(self.slots).try_acquire_owned();
        Ok(Admission {
            lease: self.lease,
            _slot: slot.map_err(|_| ServiceError::TooManyInFlight)?,
        })
    }
}

impl Admission {
    /// The request's share of the memory budget. A reply keeps a clone until it has been sent.
    pub(crate) fn lease(&self) -> Lease {
        self.lease.clone()
    }
}
