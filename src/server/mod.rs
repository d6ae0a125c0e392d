//! The HTTP server: the listener, its connections, and the middleware and extractors that all front
//! ends share.
//!
//! It has its own accept loop because `axum::serve` cannot limit the number of connections, time
//! out a client that stalls, or serve the connections that wait in the backlog at shutdown.

mod body;
mod connection;
mod error;
mod extract;
mod file_filter;
mod front_end;
mod idempotency;
mod middleware;
mod open_files;
mod params;
mod pool;
mod request_body;
mod request_log;
mod response;
mod routes;
mod site_check;
pub(crate) mod sse;
mod write_timeout;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::time::{Instant, timeout_at};
use tokio_util::task::TaskTracker;

pub(crate) use self::body::JsonBody;
pub(crate) use self::error::{HttpError, SHOULD_RETRY};
pub(crate) use self::extract::{AdmittedRequest, ImportBody};
pub(crate) use self::file_filter::RemoveFiles;
pub(crate) use self::front_end::{FrontEnd, FrontEndState, Site, SpecialPaths};
pub(crate) use self::idempotency::{IdempotencyHeader, once};
pub(crate) use self::open_files::FileBudget;
pub(crate) use self::params::{Params, PathName, page_size, page_start};
use self::pool::Pool;
pub(crate) use self::request_log::RequestLog;
pub(crate) use self::response::json_response;
pub(crate) use self::routes::Routes;

/// As large as the default `max_in_flight`, so that such a burst of connections is not refused.
const BACKLOG: u32 = 4096;
/// At shutdown, the time for requests that were already sent to arrive before idle connections
/// are closed.
const DRAIN_GRACE: Duration = Duration::from_millis(500);
/// The pause after a failed accept, which usually means that file descriptors have run out.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
const WARNING_INTERVAL: Duration = Duration::from_secs(10);

pub(crate) struct Server {
    listener: TcpListener,
    pool: Arc<Pool>,
    open: TaskTracker,
}

impl Server {
    pub(crate) fn listen(address: SocketAddr, max_connections: usize) -> io::Result<Self> {
        let socket = match address {
            SocketAddr::V4(_) => TcpSocket::new_v4()?,
            SocketAddr::V6(_) => TcpSocket::new_v6()?,
        };
        // On Windows this would let another program take over the port.
        socket.set_reuseaddr(cfg!(unix))?;
        socket.bind(address)?;
        Ok(Self {
            listener: socket.listen(BACKLOG)?,
            pool: Pool::new(max_connections),
            open: TaskTracker::new(),
        })
    }

    pub(crate) fn address(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }

    /// Serves `router` until `start` completes, and returns the result of that.
    pub(crate) async fn while_starting<T>(
        &self,
        router: axum::Router,
        client_timeout: Duration,
        start: impl Future<Output = T>,
    ) -> T {
        let serve = |stream| {
            let (router, slot, token) = (router.clone(), self.pool.insert(), self.open.token());
            tokio::spawn(async move {
                connection::serve(stream, || router.clone(), client_timeout, &slot, token).await;
            });
        };
        accept_until(&self.listener, &self.pool, serve, start).await
    }

    /// Serves until `stop` completes, answers the accepted requests, and shuts the service down.
    pub(crate) async fn run(self, routes: Arc<Routes>, stop: impl Future<Output = ()>) {
        let (listener, pool, open) = (self.listener, self.pool, self.open);
        let serve = |stream: TcpStream| {
            let (routes, slot, token) = (Arc::clone(&routes), pool.insert(), open.token());
            let timeout = routes.service().limits().client_timeout;
            // The slot outlives the stream, so that the file is free by the time the slot is.
            tokio::spawn(async move {
                connection::serve(stream, || routes.router(), timeout, &slot, token).await;
            });
        };
        accept_until(&listener, &pool, serve, stop).await;

        tracing::info!("shutting down once the requests in flight are answered");
        routes.service().begin_draining();
        // Clients in the backlog believe that they are connected, and may have sent a request.
        if let Ok(listener) = listener.into_std() {
            let waiting = std::iter::from_fn(|| listener.accept().ok()).take(BACKLOG as usize);
            let waiting = waiting.filter(|(stream, _)| stream.set_nonblocking(true).is_ok());
            let waiting = waiting.filter_map(|(stream, _)| TcpStream::from_std(stream).ok());
            waiting.for_each(serve);
        }
        open.close();
        tokio::time::timeout(DRAIN_GRACE, open.wait()).await.ok();
        pool.drain();
        let deadline = Instant::now() + routes.service().settings().shutdown_timeout;
        let answered = async {
            open.wait().await;
            routes.service().runs().ended().await;
        };
        if timeout_at(deadline, answered).await.is_err() {
            tracing::warn!(
                connections = open.len(),
                "server.shutdown_timeout_ms has passed; dropping the rest"
            );
        }
        routes.service().shutdown(deadline).await;
    }
}

/// Passes each new connection to `serve` until `end` completes, and returns the result of that.
async fn accept_until<T>(
    listener: &TcpListener,
    pool: &Pool,
    serve: impl Fn(TcpStream),
    end: impl Future<Output = T>,
) -> T {
    let accepting = async {
        let mut warned: Option<Instant> = None;
        loop {
            serve(accept(listener, pool).await);
            while pool.is_over_limit() {
                if warned.is_none_or(|at| at.elapsed() > WARNING_INTERVAL) {
                    warned = Some(Instant::now());
                    tracing::warn!("too many connections are open; closing idle ones");
                }
                pool.close_one().await;
            }
        }
    };
    tokio::select! { never = accepting => never, result = end => result }
}

/// Returns the next connection, even if the process has run out of files.
async fn accept(listener: &TcpListener, pool: &Pool) -> TcpStream {
    loop {
        let mut accepted = listener.accept().await;
        if accepted.is_err() && pool.free_a_file() {
            // Without a free file, `accept` fails even if no client is waiting.
            let retried = listener.accept().now_or_never();
            pool.refill_spare_files();
            let Some(retried) = retried else { continue };
            accepted = retried;
        }
        match accepted {
            Ok((stream, _)) => return stream,
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                pool.close_one().await;
                tokio::time::sleep(ACCEPT_PAUSE).await;
            }
        }
    }
}
