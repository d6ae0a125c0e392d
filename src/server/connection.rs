//! Serves one client's connection, with a timeout wherever the client can stall. It records
//! each wait for the client, so that a full pool can evict the connection before it times out.

use std::convert::Infallible;
use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::net::Shutdown;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::http::header::CONNECTION;
use axum::http::{HeaderValue, Request, Response};
use bytes::Bytes;
use hyper::body::{Body, Frame, Incoming, SizeHint};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use socket2::SockRef;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::net::tcp::ReadHalf;
use tokio::time::Sleep;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::activity::{Activity, Awaited, Wait};
use super::pool::{Command, Slot};
use super::small_write::write_joined;
use super::{Routes, drain_body};

/// Limits a request's headers, and how much of a body or a stream a connection buffers.
pub(super) const BUFFER_BYTES: usize = 64 * 1024;
/// A client that blocks our writes must read this much within its timeout, which by default is
/// about 9 KB a second.
const PROGRESS_BYTES: usize = 256 * 1024;
/// How long the rest of a refused request is read and discarded.
const LINGER: Duration = Duration::from_secs(2);

pub(super) async fn serve(
    mut stream: TcpStream,
    routes: &Routes,
    timeout: Duration,
    slot: &Slot,
    open: TaskTrackerToken,
) {
    stream.set_nodelay(true).ok();
    let activity = slot.activity();
    let served = {
        let (reader, writer) = stream.split();
        let socket = writer.as_ref();
        let io = TokioIo::new(WriteTimeout {
            reader,
            socket,
            activity,
            timeout,
            stall: None,
        });
        let service = service_fn(|request| Box::pin(respond(routes.router(), request, slot)));
        let mut builder = http1::Builder::new();
        builder
            .timer(TokioTimer::new())
            .header_read_timeout(timeout)
            .max_buf_size(BUFFER_BYTES);
        let mut connection = pin!(builder.serve_connection(io, service));
        loop {
            tokio::select! {
                biased;
                served = connection.as_mut() => break served,
                command = slot.next_command() => match command {
                    Command::Drain => connection.as_mut().graceful_shutdown(),
                    Command::Evict(wait) if is_still_waiting(wait, activity, socket) => return,
                    Command::Evict(_) => {}
                },
            }
        }
    };
    drop(open);
    // Closing with unread bytes resets the connection, and the client may never see our error.
    if served.is_ok() {
        activity.begin_wait(Awaited::Close);
        let discarding = tokio::time::timeout(LINGER, poll_fn(|cx| discard(&mut stream, cx)));
        let evicted = async {
            loop {
                if let Command::Evict(wait) = slot.next_command().await
                    && wait.awaited == Awaited::Close
                {
                    return;
                }
            }
        };
        tokio::select! { _ = discarding => {}, () = evicted => {} }
    }
}

/// Reads to the end. Unlike `tokio::io::copy`, it keeps no buffer for each refused client.
fn discard(stream: &mut TcpStream, cx: &mut Context) -> Poll<io::Result<()>> {
    let mut space = [MaybeUninit::uninit(); 8 * 1024];
    loop {
        let mut buffer = ReadBuf::uninit(&mut space);
        ready!(Pin::new(&mut *stream).poll_read(cx, &mut buffer))?;
        if buffer.filled().is_empty() {
            return Poll::Ready(Ok(()));
        }
    }
}

/// Whether the client has done nothing since the pool chose this connection. The socket is asked
/// directly, because a busy runtime may not yet have noticed a request that has arrived.
fn is_still_waiting(wait: Wait, activity: &Activity, socket: &TcpStream) -> bool {
    let has_input = || {
        matches!(
            SockRef::from(socket).peek(&mut [MaybeUninit::uninit()]),
            Ok(1..)
        )
    };
    activity.current_wait() == Some(wait) && (wait.awaited == Awaited::Read || !has_input())
}

async fn respond(
    routes: axum::Router,
    request: Request<Incoming>,
    slot: &Slot,
) -> Result<Response<ReplyBody>, Infallible> {
    let activity = slot.activity();
    activity.end_wait(Awaited::Headers);
    let mut response = drain_body::handle(routes, request, activity).await?;
    if slot.is_pool_nearly_full() {
        let headers = response.headers_mut();
        headers.insert(CONNECTION, HeaderValue::from_static("close"));
    }
    let activity = Arc::clone(activity);
    Ok(response.map(|body| ReplyBody { body, activity }))
}

/// A body whose end starts the wait for the next request.
struct ReplyBody {
    body: axum::body::Body,
    activity: Arc<Activity>,
}

impl Body for ReplyBody {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        Pin::new(&mut self.body).poll_frame(cx)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl Drop for ReplyBody {
    fn drop(&mut self) {
        self.activity.begin_wait(Awaited::Headers);
    }
}

/// A stream whose writes fail when the client stops reading.
struct WriteTimeout<'a> {
    reader: ReadHalf<'a>,
    /// Shared, so that the connection's task can peek at it while hyper holds this.
    socket: &'a TcpStream,
    activity: &'a Activity,
    timeout: Duration,
    /// Set once a write blocks: the timer, and the bytes that have been written since.
    stall: Option<(Pin<Box<Sleep>>, usize)>,
}

impl WriteTimeout<'_> {
    fn poll_send(&self, cx: &mut Context, slices: &[IoSlice]) -> Poll<io::Result<usize>> {
        loop {
            ready!(self.socket.poll_write_ready(cx))?;
            let joined = write_joined(slices, |bytes| self.socket.try_write(bytes));
            match joined.unwrap_or_else(|| self.socket.try_write_vectored(slices)) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                result => return Poll::Ready(result),
            }
        }
    }

    fn end_stall(&mut self) {
        if self.stall.take().is_some() {
            self.activity.end_wait(Awaited::Read);
        }
    }
}

impl AsyncRead for WriteTimeout<'_> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.reader).poll_read(cx, buffer)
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
        let Poll::Ready(written) = self.poll_send(cx, slices)? else {
            self.activity.begin_wait(Awaited::Read);
            let timeout = self.timeout;
            let (timer, _) = self
                .stall
                .get_or_insert_with(|| (Box::pin(tokio::time::sleep(timeout)), 0));
            ready!(timer.as_mut().poll(cx));
            return Poll::Ready(Err(io::ErrorKind::TimedOut.into()));
        };
        if let Some((_, total)) = &mut self.stall {
            *total += written;
            if *total >= PROGRESS_BYTES {
                self.end_stall();
            }
        }
        Poll::Ready(Ok(written))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    /// hyper calls this once it has written everything, which ends a stall.
    fn poll_flush(mut self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        self.end_stall();
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(SockRef::from(self.socket).shutdown(Shutdown::Write))
    }
}
