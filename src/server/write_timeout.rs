//! Fails the writes to a client that has stopped reading.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::AsyncWrite;
use tokio::net::tcp::WriteHalf;
use tokio::time::Sleep;

use super::pool::Activity;

pub(super) struct WriteTimeout<'a> {
    writer: WriteHalf<'a>,
    timeout: Duration,
    activity: &'a Activity,
    /// Set while a write is blocked.
    timer: Option<Pin<Box<Sleep>>>,
}

impl<'a> WriteTimeout<'a> {
    pub(super) fn new(writer: WriteHalf<'a>, timeout: Duration, activity: &'a Activity) -> Self {
        Self {
            writer,
            timeout,
            activity,
            timer: None,
        }
    }
}

impl AsyncWrite for WriteTimeout<'_> {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context,
        slices: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        let this = self.get_mut();
        let written = Pin::new(&mut this.writer).poll_write_vectored(cx, slices);
        if written.is_pending() {
            let timer = this.timer.get_or_insert_with(|| {
                this.activity.set_blocked(true);
                Box::pin(tokio::time::sleep(this.timeout))
            });
            ready!(timer.as_mut().poll(cx));
            return Poll::Ready(Err(io::ErrorKind::TimedOut.into()));
        }
        if this.timer.take().is_some() {
            this.activity.set_blocked(false);
        }
        written
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.writer).poll_shutdown(cx)
    }
}
