//! The error of a request that got no reply, and whose fault that is.

use std::error::Error;
use std::io;

use hyper_util::client::legacy;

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
#[derive(Clone, Debug, thiserror::Error)]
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

impl SendError {
    pub(super) fn unreachable(cause: impl ToString) -> Self {
        Self::new(Kind::Connect, cause)
    }

    pub(super) fn local(cause: impl ToString) -> Self {
        Self::new(Kind::Local, cause)
    }

    fn new(kind: Kind, cause: impl ToString) -> Self {
        let mut message = cause.to_string();
        if let Some((_, fix)) = TLS_FIXES.iter().find(|(cause, _)| message.contains(cause)) {
            message.extend(["; ", fix]);
        }
        Self { message, kind }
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

impl From<legacy::Error> for SendError {
    fn from(error: legacy::Error) -> Self {
        if let Some(lookup) = find::<Self>(&error) {
            return lookup.clone();
        }
        // hyper cancels a request only if it has written none of it.
        let is_unsent = error.is_connect() || find(&error).is_some_and(hyper::Error::is_canceled);
        let kind = if find(&error).is_some_and(is_exhaustion) {
            Kind::Local
        } else if is_unsent {
            Kind::Connect
        } else {
            Kind::Disconnect
        };
        Self::new(kind, root_cause(&error))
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

pub(super) fn root_cause(error: &(dyn Error + 'static)) -> String {
    causes(error).last().unwrap_or(error).to_string()
}

fn find<'a, E: Error + 'static>(error: &'a (dyn Error + 'static)) -> Option<&'a E> {
    causes(error).find_map(|cause| cause.downcast_ref())
}

fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&cause| cause.source())
}

#[cfg(all(test, unix))]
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
        SendError::from(sent.await.unwrap_err()).is_local()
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
