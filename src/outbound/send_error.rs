//! The error of a request that got no reply, and whose fault that is.

use std::error::Error;
use std::io;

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

/// Why a request got no reply. The message is the root cause, and contains no URL.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub(crate) struct SendError {
    message: String,
    kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Local,
    Connect,
    Disconnect,
}

/// A limit of the router's own that stopped a request, where the operating system has no error
/// code to say so.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct Exhausted(pub String);

impl SendError {
    fn new(error: &(dyn Error + 'static), is_connect: bool) -> Self {
        let is_local = |cause: &(dyn Error + 'static)| {
            cause.is::<Exhausted>() || cause.downcast_ref().is_some_and(is_exhaustion)
        };
        let kind = if causes(error).any(is_local) {
            Kind::Local
        } else if is_connect {
            Kind::Connect
        } else {
            Kind::Disconnect
        };
        let mut message = root_cause(error);
        if let Some((_, fix)) = TLS_FIXES.iter().find(|(cause, _)| message.contains(cause)) {
            message.extend(["; ", fix]);
        }
        Self { message, kind }
    }

    pub(super) fn while_connecting(error: &(dyn Error + 'static)) -> Self {
        Self::new(error, true)
    }

    pub(super) fn after_connecting(error: &(dyn Error + 'static)) -> Self {
        Self::new(error, false)
    }

    /// Whether the router ran out of files, ports or memory, which says nothing about the server.
    pub(crate) fn is_local(&self) -> bool {
        self.kind == Kind::Local
    }

    /// Whether the server accepted the connection, and then ended it without a valid reply.
    pub(crate) fn is_disconnect(&self) -> bool {
        self.kind == Kind::Disconnect
    }
}

impl From<reqwest::Error> for SendError {
    fn from(error: reqwest::Error) -> Self {
        let is_connect = error.is_connect();
        Self::new(&error.without_url(), is_connect)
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
        || error
            .raw_os_error()
            .is_some_and(|code| codes.contains(&code))
}

/// Returns the root cause of a failed call. Unlike reqwest's own message, it contains no URL.
pub(crate) fn describe(error: reqwest::Error) -> String {
    root_cause(&error.without_url())
}

fn root_cause(error: &(dyn Error + 'static)) -> String {
    causes(error).last().unwrap_or(error).to_string()
}

fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&cause| cause.source())
}

#[cfg(all(test, unix))]
mod tests {
    use rustix::io::Errno;

    use super::*;

    #[derive(Debug, thiserror::Error)]
    #[error("cannot connect")]
    struct ConnectError(#[source] io::Error);

    fn is_local(code: Errno) -> bool {
        let cause = io::Error::from_raw_os_error(code.raw_os_error());
        SendError::new(&ConnectError(cause), true).is_local()
    }

    #[test]
    fn running_out_of_files_ports_or_memory_is_not_the_servers_fault() {
        let files = [Errno::MFILE, Errno::NFILE];
        let ports = [Errno::ADDRNOTAVAIL, Errno::ADDRINUSE];
        let memory = [Errno::NOMEM, Errno::NOBUFS];
        for code in [files, ports, memory].concat() {
            assert!(is_local(code), "{code}");
        }
        for code in [Errno::CONNREFUSED, Errno::TIMEDOUT, Errno::HOSTUNREACH] {
            assert!(!is_local(code), "{code}");
        }
    }
}
