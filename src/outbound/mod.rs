//! Infrastructure shared by calls to models and to agents: the HTTP client, credentials, address
//! checks, retries, circuit breakers, size limits, redaction and trace headers.

mod address;
mod agent_client;
mod body;
mod breaker;
mod client;
mod connector;
mod credential_fields;
mod decompress;
mod guard;
mod idempotency_key;
mod oauth2;
mod proxies;
mod read_error;
mod redact;
mod reply;
mod request;
mod resolver;
mod retry;
mod send_error;
mod single_flight;
mod tls;
mod trace;
mod upstream;

pub(crate) use address::{ip_address, is_local, parse_url, without_query};
pub(crate) use agent_client::AgentClient;
pub(crate) use breaker::{Breaker, BreakerSettings, BreakerState, Permit, Probe, is_outage_status};
pub(crate) use client::{HttpClient, Response};
pub(crate) use guard::{AddressGuard, HostRule};
pub(crate) use idempotency_key::{IDEMPOTENCY_KEY, IdempotencyKey, digest_of};
pub(crate) use oauth2::{ClientCredentials, TokenSource};
pub(crate) use proxies::Proxies;
pub(crate) use read_error::ReadError;
pub(crate) use redact::{REDACTED, Redactor};
pub(crate) use reply::{CappedBody, ReplyLimit, SMALL_REPLY_BYTES, read_error_body};
pub(crate) use request::{Request, secret_header};
pub(crate) use retry::{Retry, with_retries};
pub(crate) use send_error::{SendError, SendFailure};
pub(crate) use single_flight::SingleFlight;
pub(crate) use tls::{Tls, TlsSettings};
pub(crate) use trace::{REQUEST_ID, Trace};
pub(crate) use upstream::Upstream;
