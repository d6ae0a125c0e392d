//! The direct client's connection, on which a reply can still be read after a write has failed.
//!
//! A server that refuses a large request often replies at once and closes the connection. hyper
//! gives up at the first failed write, even though that reply is waiting to be read.

use std::io::ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, NotConnected};
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll};

use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_util::client::legacy::connect::{Connected, Connection};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;

use super::write_joined;

/// Discards what is written after the server has closed the connection. The next read then gives
/// the server's reply, or the end of the stream if it sent none.
pub(super) struct TcpConnection(pub TokioIo<TcpStream>);

fn discard_if_closed(error: io::Error, bytes: usize) -> io::Result<usize> {
    match error.kind() {
        BrokenPipe | ConnectionAborted | ConnectionReset | NotConnected => Ok(bytes),
        _ => Err(error),
    }
}

impl Write for TcpConnection {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        slices: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        let total = || slices.iter().map(|slice| slice.len()).sum();
        let written = write_joined(slices, |bytes| Pin::new(&mut self.0).poll_write(cx, bytes))
            .unwrap_or_else(|| Pin::new(&mut self.0).poll_write_vectored(cx, slices));
        written.map(|result| result.or_else(|error| discard_if_closed(error, total())))
    }

    fn is_write_vectored(&self) -> bool {
        self.0.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(cx)
    }
}

impl Read for TcpConnection {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        buffer: ReadBufCursor,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(cx, buffer)
    }
}

impl Connection for TcpConnection {
    fn connected(&self) -> Connected {
        Connected::new()
    }
}
