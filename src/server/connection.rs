//! Serves one client's connection, with a timeout wherever the client can stall.

use std::io::{self, IoSlice};
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::Sleep;
use tokio_util::sync::CancellationToken;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::drain_body;

/// Limits a request's headers, and how much of a body or a stream a connection buffers.
const BUFFER_BYTES: usize = 64 * 1024;
/// A client that blocks our writes must read this much within its timeout, which by default is
/// about 9 KB a second.
const PROGRESS_BYTES: usize = 256 * 1024;
/// How long the rest of a refused request is read and discarded.
const LINGER: Duration = Duration::from_secs(2);

pub(super) async fn serve(
    mut stream: TcpStream,
    routes: axum::Router,
    timeout: Duration,
    closing: CancellationToken,
    open: TaskTrackerToken,
) {
    stream.set_nodelay(true).ok();
    let served = {
        let io = TokioIo::new(WriteTimeout {
            stream: &mut stream,
            timeout,
            stall: None,
        });
        let service = service_fn(|request| Box::pin(drain_body::handle(routes.clone(), request)));
        let mut builder = http1::Builder::new();
        builder
            .timer(TokioTimer::new())
            .header_read_timeout(timeout)
            .max_buf_size(BUFFER_BYTES);
        let mut connection = pin!(builder.serve_connection(io, service));
        tokio::select! {
            biased;
            served = connection.as_mut() => served,
            () = closing.cancelled() => {
                connection.as_mut().graceful_shutdown();
                connection.await
            }
        }
    };
    drop(open);
    // Closing with unread bytes resets the connection, and the client may never see our error.
    if served.is_ok() {
        tokio::time::timeout(LINGER, tokio::io::copy(&mut stream, &mut tokio::io::sink()))
            .await
            .ok();
    }
}

/// A stream whose writes fail when the client stops reading.
struct WriteTimeout<'a> {
    stream: &'a mut TcpStream,
    timeout: Duration,
    /// Set once a write blocks: the timer, and the bytes that have been written since.
    stall: Option<(Pin<Box<Sleep>>, usize)>,
}

impl AsyncRead for WriteTimeout<'_> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.stream).poll_read(cx, buffer)
    }
}

impl AsyncWrite for WriteTimeout<'_> {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        slices: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        let Poll::Ready(written) = Pin::new(&mut *self.stream).poll_write_vectored(cx, slices)?
        else {
            let timeout = self.timeout;
            let (time_left, _) = self
                .stall
                .get_or_insert_with(|| (Box::pin(tokio::time::sleep(timeout)), 0));
            ready!(time_left.as_mut().poll(cx));
            return Poll::Ready(Err(io::ErrorKind::TimedOut.into()));
        };
        self.stall.take_if(|(_, total)| {
            *total += written;
            *total >= PROGRESS_BYTES
        });
        Poll::Ready(Ok(written))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    /// hyper calls this once it has written everything, which ends a stall.
    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        self.stall = None;
        Pin::new(&mut *self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.stream).poll_shutdown(cx)
    }
}
