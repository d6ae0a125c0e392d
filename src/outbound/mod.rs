//! Infrastructure shared by calls to models and to agents: HTTP clients, address checks, retries,
//! circuit breakers, memory limits, redaction and trace headers.

mod address;
mod breaker;
mod budget;
mod client;
mod guard;
mod redact;
mod reply;
mod resolver;
mod retry;
mod trace;

pub(crate) use address::{parse_url, without_query};
pub(crate) use breaker::{Breaker, BreakerSettings, BreakerState};
pub(crate) use budget::{Account, Budget, Lease};
pub(crate) use client::{AgentClient, HttpClient, PRODUCT, Response, describe};
pub(crate) use guard::{AddressGuard, HostRule};
pub(crate) use redact::{REDACTED, Redactor};
pub(crate) use reply::{CappedBody, ReadError, start_of};
pub(crate) use retry::{Retry, with_retries};
pub(crate) use trace::{REQUEST_ID, Trace};
