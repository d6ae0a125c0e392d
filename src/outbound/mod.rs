//! Infrastructure shared by calls to models and to agents: HTTP clients, address checks, retries,
//! circuit breakers, memory limits, redaction and trace headers.

mod address;
mod breaker;
mod budget;
mod charge;
mod client;
mod connection;
mod guard;
mod redact;
mod reply;
mod resolver;
mod retry;
mod send_error;
mod trace;

pub(crate) use address::{parse_url, without_query};
pub(crate) use breaker::{Breaker, BreakerSettings, BreakerState, Permit, Probe, fair_wait};
pub(crate) use budget::{Account, Budget, Lease};
pub(crate) use charge::{Charge, OverBudget};
pub(crate) use client::{AgentClient, HttpClient, PRODUCT, Response};
pub(crate) use guard::{AddressGuard, HostRule};
pub(crate) use redact::{REDACTED, Redactor};
pub(crate) use reply::{CappedBody, ReadError, start_of};
pub(crate) use retry::{Backoff, Retry, with_retries};
pub(crate) use send_error::{SendError, describe};
pub(crate) use trace::{REQUEST_ID, Trace};
