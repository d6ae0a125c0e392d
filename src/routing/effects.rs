//! Whether a request may have made an agent act, which decides whether it may be sent again.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use crate::dispatch::{AgentResult, Target};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Effect {
    None,
    /// Only agents with `retries` may have acted, and those are safe to run twice.
    Repeatable,
    Unrepeatable,
}

/// Counts a call from its start until it is known to have done nothing, so it is also right while
/// the request runs, and after it has been dropped.
#[derive(Default)]
pub(crate) struct Effects {
    repeatable: AtomicU32,
    unrepeatable: AtomicU32,
}

impl Effects {
    pub(crate) fn so_far(&self) -> Effect {
        if self.unrepeatable.load(Relaxed) > 0 {
            Effect::Unrepeatable
        } else if self.repeatable.load(Relaxed) > 0 {
            Effect::Repeatable
        } else {
            Effect::None
        }
    }

    /// A task goes on after its request has been answered, so from its start it may have acted.
    pub(crate) fn begin_task(&self) {
        self.unrepeatable.fetch_add(1, Relaxed);
    }

    pub(super) fn begin_call(&self, target: &Target) {
        self.calls_like(target).fetch_add(1, Relaxed);
    }

    pub(super) fn end_call(&self, target: &Target, result: &AgentResult) {
        if !result.may_have_acted() {
            self.calls_like(target).fetch_sub(1, Relaxed);
        }
    }

    fn calls_like(&self, target: &Target) -> &AtomicU32 {
        match target.retries {
            0 => &self.unrepeatable,
            _ => &self.repeatable,
        }
    }
}
