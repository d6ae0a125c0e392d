//! The process's signals, as streams. Each handler is installed at once, because PID 1 in a container
//! would otherwise ignore the signal.

use std::io;

use futures_util::stream::{self, BoxStream, StreamExt};
#[cfg(unix)]
use tokio::signal::unix::{SignalKind, signal};

use super::Failure;

pub(super) type Signals = BoxStream<'static, ()>;

/// Ctrl-C, and the system's request to terminate.
pub(super) fn stop() -> Result<Signals, Failure> {
    #[cfg(unix)]
    let (one, other) = (
        signal(SignalKind::interrupt()),
        signal(SignalKind::terminate()),
    );
    #[cfg(windows)]
    let (one, other) = (
        tokio::signal::windows::ctrl_c(),
        tokio::signal::windows::ctrl_shutdown(),
    );
    let (mut one, mut other) = (one.map_err(cannot_catch)?, other.map_err(cannot_catch)?);
    let one = stream::poll_fn(move |context| one.poll_recv(context));
    let other = stream::poll_fn(move |context| other.poll_recv(context));
    Ok(stream::select(one, other).boxed())
}

/// SIGHUP.
#[cfg(unix)]
pub(super) fn reload() -> Result<Signals, Failure> {
    let mut hangup = signal(SignalKind::hangup()).map_err(cannot_catch)?;
    Ok(stream::poll_fn(move |context| hangup.poll_recv(context)).boxed())
}

#[cfg(not(unix))]
pub(super) fn reload() -> Result<Signals, Failure> {
    Ok(stream::empty().boxed())
}

fn cannot_catch(error: io::Error) -> Failure {
    Failure::failed(format!("cannot catch signals: {error}"))
}
