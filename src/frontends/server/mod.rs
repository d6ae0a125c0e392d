//! Accepts connections, keeps their number beneath the limit on open files, and drains them at
//! the end.

mod connection;
mod drain_body;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::App;
use super::middleware::Middleware;
use crate::config::Config;
use crate::routing::Router;

/// A burst of as many connections as requests may be in flight waits here, and is not refused.
const BACKLOG: u32 = 4096;
/// Time for a request that is already on the wire to arrive, before idle connections are closed.
const DRAIN_GRACE: Duration = Duration::from_millis(500);
/// Agents that are up describe themselves within this, so the first request finds them.
const DISCOVERY_GRACE: Duration = Duration::from_secs(1);
/// After a failed accept, which mostly means that files have run out.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// A bound socket, and the router behind it.
pub(crate) struct Server {
    listener: TcpListener,
    gate: Arc<Middleware>,
    /// Following the store, sweeping conversations, and discovering agents.
    background: JoinSet<()>,
}

impl Server {
    /// Binds first and accepts later: a port that is taken should not wait for a model to load.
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

    pub(crate) async fn start(
        socket: TcpSocket,
        router: Router,
        config: &Config,
    ) -> io::Result<Self> {
        let mut discoveries = JoinSet::new();
        for (place, spec) in config.agents.iter().enumerate() {
            discoveries
                .spawn(Arc::clone(&router.registry).discover_configured(place, spec.clone()));
        }
        let all_found = async { while discoveries.join_next().await.is_some() {} };
        tokio::time::timeout(DISCOVERY_GRACE, all_found).await.ok();
        let mut background = discoveries;
        background.spawn(Arc::clone(&router.registry).sync());
        if let Some(conversations) = router.conversations.clone() {
            background.spawn(conversations.sweep());
        }
        let gate = Arc::new(Middleware::new(Arc::new(App::new(router, config))));
        Ok(Self {
            listener: socket.listen(BACKLOG)?,
            gate,
            background,
        })
    }

    pub(crate) fn address(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }

    /// Serves until `stop`, and then until the requests that were accepted are answered.
    pub(crate) async fn run(self, stop: impl Future<Output = ()>) {
        let Self {
            listener,
            gate,
            mut background,
        } = self;
        let app = Arc::clone(&gate.app);
        let room = Arc::new(Semaphore::new(max_connections(
            app.router.limits.max_in_flight,
        )));
        let (open, closing) = (TaskTracker::new(), CancellationToken::new());
        let serve = |stream: TcpStream, place: Option<OwnedSemaphorePermit>| {
            let serving = connection::serve(
                stream,
                Arc::clone(&gate),
                closing.child_token(),
                open.token(),
            );
            tokio::spawn(async move { (serving.await, place) });
        };
        let accepting = async {
            loop {
                let place = Arc::clone(&room).acquire_owned().await.ok();
                match listener.accept().await {
                    Ok((stream, _)) => serve(stream, place),
                    Err(error) => {
                        tracing::warn!(%error, "cannot accept a connection");
                        tokio::time::sleep(ACCEPT_PAUSE).await;
                    }
                }
            }
        };
        tokio::select! { () = accepting => {}, () = stop => {} }

        tracing::info!("shutting down once the requests in flight are answered");
        app.draining.store(true, Relaxed);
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
        if tokio::time::timeout(app.server.shutdown_timeout, open.wait())
            .await
            .is_err()
        {
            tracing::warn!(
                connections = open.len(),
                "server.shutdown_timeout_ms has passed; dropping the rest"
            );
        }
        background.shutdown().await;
        if let Some(conversations) = &app.router.conversations {
            conversations.store.close().await;
        }
    }
}

/// Each client may need a connection to a model and one to an agent beside its own.
fn max_connections(max_in_flight: usize) -> usize {
    /// For the store, logs and the like.
    const RESERVED_FILES: usize = 64;
    /// Idle clients and probes are not in flight, and must get in all the same.
    const SPARE: usize = 8192;
    let by_files = open_file_limit().saturating_sub(RESERVED_FILES) / 3;
    by_files.clamp(1, max_in_flight + SPARE)
}

/// Raises the soft limit as far as it goes.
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
