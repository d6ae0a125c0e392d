//! How long the HTTP clients wait for a connection, and how long they keep one.

use std::time::Duration;

/// A call to a host that drops packets should fail well before a slow answer would time out.
pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Frequent enough that a NAT does not drop a connection that is waiting for a slow answer.
pub(super) const KEEPALIVE: Duration = Duration::from_secs(15);
/// A peer that misses this many keep-alive probes is considered dead.
pub(super) const KEEPALIVE_PROBES: u32 = 3;
/// Idle connections to a model are kept for long, because a new TLS connection is slow and a call
/// that fails on a stale one is safe to retry.
pub(super) const MODEL_IDLE_TIMEOUTS: IdleTimeouts = IdleTimeouts {
    plain: Duration::from_secs(90),
    tls_or_proxy: Duration::from_secs(90),
};
/// A request that is sent just as the agent closes an idle connection is lost, and it cannot be sent
/// again, because the failure looks the same as when the agent has read the request. So the router
/// gives up a connection before any server does: gunicorn waits 2 s, and the least that most can be
/// set to is 1 s. A busy agent's connections are still reused.
pub(super) const AGENT_IDLE_TIMEOUTS: IdleTimeouts = IdleTimeouts {
    // A new plain connection costs so little that this also allows for fractions of a second.
    plain: Duration::from_millis(250),
    tls_or_proxy: Duration::from_millis(750),
};

/// How long an unused connection is kept for another call.
#[derive(Clone, Copy)]
pub(super) struct IdleTimeouts {
    pub plain: Duration,
    pub tls_or_proxy: Duration,
}
