//! Opens the HTTP client's connections: directly or through a proxy, with or without TLS.

use std::io::ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, NotConnected, TimedOut};
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::future::BoxFuture;
use hyper::Uri;
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_rustls::{HttpsConnector, MaybeHttpsStream};
use hyper_util::client::legacy::connect::dns::Name;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::legacy::connect::{Connected, Connection, HttpConnector};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::time::timeout;
use tower::{BoxError, Service, ServiceExt, service_fn};

use super::resolver::Resolver;
use super::{Proxies, Tls};

/// A call to a host that drops packets should fail well before a slow answer would time out.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Frequent enough that a NAT does not drop a connection that is waiting for a slow answer.
const KEEPALIVE: Duration = Duration::from_secs(15);
/// A peer that misses this many keep-alive probes is considered dead.
const KEEPALIVE_PROBES: u32 = 3;

/// The inner layer is to the server or the proxy, and the outer one is TLS within a proxy's tunnel.
type Stream = MaybeHttpsStream<MaybeHttpsStream<Socket>>;

#[derive(Clone)]
pub(super) struct Connector {
    pub resolver: Arc<Resolver>,
    pub proxies: Proxies,
    pub tls: Tls,
}

impl Connector {
    async fn connect(self, uri: Uri) -> Result<Stream, BoxError> {
        let look_up = move |name: Name| self.resolver.look_up(name.as_str());
        let mut tcp = HttpConnector::new_with_resolver(service_fn(look_up));
        tcp.enforce_http(false);
        // This time is divided among a name's addresses, so that each of them is tried.
        tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
        tcp.set_nodelay(true);
        tcp.set_keepalive(Some(KEEPALIVE));
        tcp.set_keepalive_interval(Some(KEEPALIVE));
        tcp.set_keepalive_retries(Some(KEEPALIVE_PROBES));
        let proxy = self.proxies.intercept(&uri);
        let is_plain = uri.scheme_str() == Some("http");
        let is_relayed = is_plain && proxy.is_some();
        let tcp = tcp.map_response(move |io| Socket { io, is_relayed });
        if is_plain && proxy.is_none() {
            let socket = tcp.oneshot(uri).await?;
            return Ok(Stream::Http(MaybeHttpsStream::Http(socket)));
        }
        let tls = self.tls.client_config()?;
        let first_hop = HttpsConnector::from((tcp, Arc::clone(&tls)));
        let Some(proxy) = proxy else {
            return Ok(Stream::Http(first_hop.oneshot(uri).await?));
        };
        if is_plain {
            return Ok(Stream::Http(first_hop.oneshot(proxy.uri().clone()).await?));
        }
        let mut tunnel = Tunnel::new(proxy.uri().clone(), first_hop);
        if let Some(credentials) = proxy.basic_auth() {
            tunnel = tunnel.with_auth(credentials.clone());
        }
        HttpsConnector::from((tunnel, tls)).oneshot(uri).await
    }
}

impl Service<Uri> for Connector {
    type Response = Stream;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Stream, BoxError>>;

    fn poll_ready(&mut self, _: &mut Context) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, uri: Uri) -> Self::Future {
        let connecting = timeout(CONNECT_TIMEOUT, self.clone().connect(uri));
        Box::pin(async { connecting.await.map_err(|_| io::Error::from(TimedOut))? })
    }
}

/// A TCP connection on which a reply can still be read after a write has failed.
///
/// A server that refuses a large request often replies at once and closes the connection. hyper
/// gives up at the first failed write, even though that reply is waiting to be read.
pub(super) struct Socket {
    io: TokioIo<TcpStream>,
    /// Whether a proxy reads the requests, which must then name their whole URL.
    is_relayed: bool,
}

impl Write for Socket {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        slices: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        let discard_if_closed = |error: io::Error| match error.kind() {
            BrokenPipe | ConnectionAborted | ConnectionReset | NotConnected => {
                Ok(slices.iter().map(|slice| slice.len()).sum())
            }
            _ => Err(error),
        };
        let written = Pin::new(&mut self.io).poll_write_vectored(cx, slices);
        written.map(|result| result.or_else(discard_if_closed))
    }

    fn is_write_vectored(&self) -> bool {
        self.io.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_shutdown(cx)
    }
}

impl Read for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        buffer: ReadBufCursor,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_read(cx, buffer)
    }
}

impl Connection for Socket {
    fn connected(&self) -> Connected {
        Connected::new().proxy(self.is_relayed)
    }
}
