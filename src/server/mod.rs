//! The HTTP server: the listener, its connections, and the middleware and extractors that all front
//! ends share.
//!
//! It has its own accept loop because `axum::serve` cannot limit the number of connections, time
//! out a client that stalls, or serve the connections that wait in the backlog at shutdown.

mod body;
mod connection;
mod drain_body;
mod error;
mod extract;
mod front_end;
mod middleware;
mod params;
mod request_log;
mod site_check;
pub(crate) mod sse;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub(crate) use self::body::{JsonBody, json_response, json_response_with_lease};
pub(crate) use self::error::HttpError;
pub(crate) use self::extract::Incoming;
pub(crate) use self::front_end::{FrontEnd, FrontEndState};
pub(crate) use self::params::{Params, PathName, page_size};
use self::request_log::RequestLog;
use crate::service::Service;

/// As large as the default `max_in_flight`, so that such a burst of connections is not refused.
const BACKLOG: u32 = 4096;
/// At shutdown, the time for requests that were already sent to arrive before idle connections
/// are closed.
const DRAIN_GRACE: Duration = Duration::from_millis(500);
/// The pause after a failed accept, which usually means that file descriptors have run out.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub(crate) struct Server {
    listener: TcpListener,
    service: Arc<Service>,
    routes: axum::Router,
}

impl Server {
    /// Binds without listening, so that a port in use is reported before the models are loaded.
    pub(crate) fn bind(address: SocketAddr) -> io::Result<TcpSocket> {
        let socket = if address.is_ipv4() {
            TcpSocket::new_v4()
        } else {
            TcpSocket::new_v6()
        }?;
        // On Windows this would let another program take over the port.
        socket.set_reuseaddr(cfg!(unix))?;
        socket.bind(address)?;
        Ok(socket)
    }

    pub(crate) fn listen(
        socket: TcpSocket,
        service: Arc<Service>,
        front_ends: Vec<FrontEnd>,
    ) -> io::Result<Self> {
        Ok(Self {
            listener: socket.listen(BACKLOG)?,
            routes: middleware::router(Arc::clone(&service), front_ends),
            service,
        })
    }

    pub(crate) fn address(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }

    /// Serves until `stop` completes, answers the accepted requests, and shuts the service down.
    pub(crate) async fn run(self, stop: impl Future<Output = ()>) {
        let Self {
            listener,
            service,
            routes,
        } = self;
        let limits = service.limits();
        let permits = Arc::new(Semaphore::new(max_connections(limits.max_in_flight)));
        let open = TaskTracker::new();
        let closing = CancellationToken::new();
        let serve = |stream: TcpStream, permit: Option<OwnedSemaphorePermit>| {
            let serving = connection::serve(
                stream,
                routes.clone(),
                limits.client_timeout,
                closing.child_token(),
                open.token(),
            );
            tokio::spawn(async move { (serving.await, permit) });
        };
        let accepting = async {
            loop {
                let permit = Arc::clone(&permits).acquire_owned().await.ok();
                match listener.accept().await {
                    Ok((stream, _)) => serve(stream, permit),
                    Err(error) => {
                        tracing::warn!(%error, "cannot accept a connection");
                        tokio::time::sleep(ACCEPT_PAUSE).await;
                    }
                }
            }
        };
        tokio::select! { () = accepting => {}, () = stop => {} }

        tracing::info!("shutting down once the requests in flight are answered");
        service.begin_draining();
        // Clients in the backlog believe that they are connected, and may have sent a request.
        if let Ok(listener) = listener.into_std() {
            let waiting = std::iter::from_fn(|| listener.accept().ok()).take(BACKLOG as usize);
            let waiting = waiting.filter_map(|(stream, _)| {
                stream
                    .set_nonblocking(true)
                    .and_then(|()| TcpStream::from_std(stream))
                    .ok()
            });
            waiting.for_each(|stream| serve(stream, None));
        }
        open.close();
        tokio::time::timeout(DRAIN_GRACE, open.wait()).await.ok();
        closing.cancel();
        if tokio::time::timeout(service.settings().shutdown_timeout, open.wait())
            .await
            .is_err()
        {
            tracing::warn!(
                connections = open.len(),
                "server.shutdown_timeout_ms has passed; dropping the rest"
            );
        }
        service.shutdown().await;
    }
}

/// Keeps the connections below the limit on open files. Each client may need three: its own, one
/// to a model and one to an agent.
fn max_connections(max_in_flight: usize) -> usize {
    /// Files for the store, the logs and so on.
    const RESERVED_FILES: usize = 64;
    /// Idle clients and probes are not in flight, but must still be able to connect.
    const SPARE: usize = 8192;
    let by_files = open_file_limit().saturating_sub(RESERVED_FILES) / 3;
    by_files.clamp(1, max_in_flight + SPARE)
}

/// Raises the soft limit to the hard limit, and returns it.
#[cfg(unix)]
fn open_file_limit() -> usize {
    /// The lowest soft limit in common use, which is that of macOS.
    const ASSUMED: u64 = 256;
    rlimit::increase_nofile_limit(u64::MAX)
        .unwrap_or(ASSUMED)
        .try_into()
        .unwrap_or(usize::MAX)
}

#[cfg(not(unix))]
fn open_file_limit() -> usize {
    usize::MAX
}
