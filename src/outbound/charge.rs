//! Memory that counts against a request's lease only for as long as it is held.

use super::Lease;

/// The budget has no room for a reservation.
#[derive(Debug)]
pub(crate) struct OverBudget;

/// A part of a lease, which is given back when this is dropped.
#[derive(Debug)]
pub(crate) struct Charge {
    lease: Lease,
    bytes: usize,
}

impl Charge {
    pub(crate) fn empty(lease: &Lease) -> Self {
        Self {
            lease: lease.clone(),
            bytes: 0,
        }
    }

    pub(crate) fn new(lease: &Lease, bytes: usize) -> Result<Self, OverBudget> {
        let mut charge = Self::empty(lease);
        charge.add(bytes)?;
        Ok(charge)
    }

    pub(super) fn lease(&self) -> &Lease {
        &self.lease
    }

    pub(crate) fn add(&mut self, bytes: usize) -> Result<(), OverBudget> {
        if bytes > 0 && !self.lease.take(bytes) {
            return Err(OverBudget);
        }
        self.bytes += bytes;
        Ok(())
    }

    /// Grows or shrinks the charge to `bytes`.
    pub(crate) fn set(&mut self, bytes: usize) -> Result<(), OverBudget> {
        self.shrink_to(bytes);
        self.add(bytes - self.bytes)
    }

    pub(crate) fn shrink_to(&mut self, bytes: usize) {
        if bytes < self.bytes {
            self.lease.give_back(self.bytes - bytes);
            self.bytes = bytes;
        }
    }

    /// Leaves the bytes charged until the request ends.
    pub(crate) fn keep(mut self) {
        self.bytes = 0;
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.shrink_to(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::outbound::Budget;

    #[test]
    fn a_charge_follows_its_size_and_ends_when_dropped_unless_it_is_kept() {
        let lease = Budget::new(10).lease();
        let mut charge = Charge::new(&lease, 8).unwrap();
        assert!(charge.set(11).is_err());
        charge.set(4).unwrap();
        Charge::new(&lease, 6).unwrap().keep();
        drop(charge);
        assert!(Charge::new(&lease, 5).is_err());
        assert!(Charge::new(&lease, 4).is_ok());
    }
}
