//! The error of a request that got no reply, and whose fault that is.

use std::error::Error;
use std::io;

use hyper_util::client::legacy;

use self::SendFailure::{Disconnected, Forbidden, Local, NoToken, TooLarge, Unreachable};
use super::Retry;

/// The names that rustls gives to failed handshakes, each with the setting that fixes it.
const TLS_FIXES: [(&str, &str); 5] = [
    ("UnknownIssuer", "add the server's CA to tls.ca_file"),
    (
        "CaUsedAsEndEntity",
        "a server's own certificate must not have CA:TRUE",
    ),
    ("CertificateRequired", "set tls.client_cert_file"),
    (
        "UnknownCA",
        "the server does not trust tls.client_cert_file",
    ),
    (
        "HandshakeFailure",
        "the server may require tls.client_cert_file",
    ),
];

/// A server may refuse a body larger than this by closing the connection, and its 413 can get lost.
/// A smaller body is sent in one write, and is below the default limit of every common server.
const LARGE_BODY_BYTES: usize = 16 * 1024;

/// Why a request got no reply. The message follows the server's name, and never holds the request's
/// URL.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{what}: {cause}")]
pub(crate) struct SendError {
    pub kind: SendFailure,
    pub retry: Retry,
    pub what: String,
    pub cause: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum SendFailure {
    /// The router ran out of files, ports or memory, which says nothing about the server.
    Local,
    /// The address rules forbid the URL.
    Forbidden,
    /// The token endpoint gave no token.
    NoToken,
    /// The request was not sent, because there was no connection.
    Unreachable,
    /// The server accepted the connection, and then ended it without a valid reply.
    Disconnected,
    /// It disconnected after a large request, which may be how it refuses one.
    TooLarge,
}

impl SendError {
    pub(super) fn new(kind: SendFailure, cause: impl ToString) -> Self {
        let what = match kind {
            Local => "cannot be called, because the router lacks the resources",
            Forbidden | NoToken => "cannot be called",
            Unreachable | Disconnected => "cannot be reached",
            TooLarge => "closed the connection, perhaps because the request is too large for it",
        };
        let is_final = kind == Forbidden;
        Self {
            kind,
            retry: if is_final { Retry::Never } else { Retry::Soon },
            what: what.into(),
            cause: cause.to_string(),
        }
    }

    pub(super) fn from_client(error: &legacy::Error, body_bytes: usize) -> Self {
        if let Some(lookup) = find::<Self>(error) {
            return lookup.clone();
        }
        let mut cause = root_cause(error);
        if let Some((_, fix)) = TLS_FIXES.iter().find(|(name, _)| cause.contains(name)) {
            cause.extend(["; ", fix]);
        }
        // hyper cancels a request only if it has written none of it.
        let is_unsent = error.is_connect() || find(error).is_some_and(hyper::Error::is_canceled);
        if find(error).is_some_and(is_exhaustion) {
            Self::new(Local, cause)
        } else if is_unsent {
            Self::new(Unreachable, cause)
        } else if body_bytes > LARGE_BODY_BYTES {
            Self::new(TooLarge, format!("{cause} ({body_bytes} bytes)"))
        } else {
            Self::new(Disconnected, cause)
        }
    }

    /// Whether the server may have received the request, and acted on it.
    pub(crate) fn may_have_arrived(&self) -> bool {
        matches!(self.kind, Disconnected | TooLarge)
    }

    /// Whether the server appears to be down. Refused credentials do not count, because an open
    /// breaker would hide the cause.
    pub(crate) fn is_outage(&self) -> bool {
        self.retry != Retry::Never && !matches!(self.kind, Local | TooLarge)
    }
}

/// Whether the error means that this machine has no files, memory or ports left.
pub(super) fn is_exhaustion(error: &io::Error) -> bool {
    use io::ErrorKind::{AddrInUse, AddrNotAvailable, OutOfMemory};

    #[cfg(unix)]
    let codes = {
        use rustix::io::Errno;
        [Errno::MFILE, Errno::NFILE, Errno::NOBUFS].map(Errno::raw_os_error)
    };
    // WSAEMFILE and WSAENOBUFS.
    #[cfg(not(unix))]
    let codes = [10024, 10055];
    matches!(error.kind(), AddrInUse | AddrNotAvailable | OutOfMemory)
        || codes.map(Some).contains(&error.raw_os_error())
}

pub(super) fn root_cause(error: &(dyn Error + 'static)) -> String {
    causes(error).last().unwrap_or(error).to_string()
}

fn find<'a, E: Error + 'static>(error: &'a (dyn Error + 'static)) -> Option<&'a E> {
    causes(error).find_map(|cause| cause.downcast_ref())
}

fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&cause| cause.source())
}

#[cfg(unix)]
#[cfg(test)]
mod tests {
    use hyper_util::rt::{TokioExecutor, TokioIo};
    use rustix::io::Errno;
    use tokio::net::TcpStream;

    use super::*;

    /// Returns whether a call whose connection fails with this code counts as the router's fault.
    async fn is_local(code: Errno) -> bool {
        let fail = move |_| {
            let error = io::Error::from_raw_os_error(code.raw_os_error());
            std::future::ready(Err::<TokioIo<TcpStream>, _>(error))
        };
        let client = legacy::Client::builder(TokioExecutor::new());
        let client = client.build::<_, String>(tower::service_fn(fail));
        let sent = client.get(hyper::Uri::from_static("http://127.0.0.1:1"));
        SendError::from_client(&sent.await.unwrap_err(), 0).kind == SendFailure::Local
    }

    #[tokio::test]
    async fn running_out_of_files_ports_or_memory_is_not_the_servers_fault() {
        let files = [Errno::MFILE, Errno::NFILE];
        let ports = [Errno::ADDRNOTAVAIL, Errno::ADDRINUSE];
        let memory = [Errno::NOMEM, Errno::NOBUFS];
        for code in [files, ports, memory].concat() {
            assert!(is_local(code).await, "{code}");
        }
        for code in [Errno::CONNREFUSED, Errno::TIMEDOUT, Errno::HOSTUNREACH] {
            assert!(!is_local(code).await, "{code}");
        }
    }
}
