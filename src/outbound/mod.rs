//! What every remote call needs, whether it goes to a model or to an agent.

mod breaker;
mod budget;
mod client;
mod guard;
mod redact;
mod retry;
mod trace;

pub(crate) use breaker::{Breaker, BreakerSettings, BreakerState};
pub(crate) use budget::{Budget, Lease};
pub(crate) use client::{
    AgentClient, CappedBody, ReadError, describe, model_client, parse_url, start_of, without_query,
};
pub(crate) use guard::{AddressGuard, HostRule};
pub(crate) use redact::{REDACTED, Redactor};
pub(crate) use retry::{Retry, with_retries};
pub(crate) use trace::{REQUEST_ID, Trace};
