//! Applies the reply size limit and the memory budget to an answer that is put together from several
//! events or replies. Only what is kept of them counts.

use std::ops::{Add, Sub};

use super::endpoint::AgentEndpoint;
use crate::dispatch::CallError;
use crate::outbound::{Charge, Lease, ReadError};

/// The size of an answer so far, in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct AnswerSize {
    /// The text and data that may become the output.
    pub content: usize,
    /// Everything else that is kept, such as ids and copies.
    pub overhead: usize,
}

impl AnswerSize {
    pub(super) fn content(content: usize) -> Self {
        Self {
            content,
            overhead: 0,
        }
    }

    pub(super) fn overhead(overhead: usize) -> Self {
        Self {
            content: 0,
            overhead,
        }
    }

    /// Adds another copy of the answer. Only one of the two becomes the output, so only the larger
    /// counts as content.
    pub(super) fn or(self, other: Self) -> Self {
        Self {
            content: self.content.max(other.content),
            overhead: self.overhead + other.overhead + self.content.min(other.content),
        }
    }
}

impl Add for AnswerSize {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            content: self.content + other.content,
            overhead: self.overhead + other.overhead,
        }
    }
}

impl Sub for AnswerSize {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self {
            content: self.content - other.content,
            overhead: self.overhead - other.overhead,
        }
    }
}

/// Keeps an answer charged until it is dropped.
pub(super) struct AnswerLimit {
    max_bytes: usize,
    charge: Charge,
}

impl AnswerLimit {
    pub(super) fn new(endpoint: &AgentEndpoint, lease: &Lease) -> Self {
        Self {
            max_bytes: endpoint.client.max_reply_bytes,
            charge: Charge::empty(lease),
        }
    }

    pub(super) fn update(&mut self, size: AnswerSize) -> Result<(), CallError> {
        if size.content > self.max_bytes {
            return Err(ReadError::TooLarge(self.max_bytes).into());
        }
        Ok(self.charge.set(size.content + size.overhead)?)
    }
}
