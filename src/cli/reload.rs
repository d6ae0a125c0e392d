//! Reloads a server's config file on SIGHUP and on `POST /config/reload`, one reload at a time.

use std::sync::Arc;

use futures_util::stream::{BoxStream, StreamExt};
use tokio::sync::mpsc;

use crate::frontends::FrontEnds;
use crate::server::Routes;
use crate::service::ReloadRequest;

/// Yields an item for each signal that asks for a reload.
pub(super) type ReloadSignals = BoxStream<'static, ()>;

/// Catches SIGHUP from now on.
#[cfg(unix)]
pub(super) fn signals() -> std::io::Result<ReloadSignals> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut hangup = signal(SignalKind::hangup())?;
    Ok(futures_util::stream::poll_fn(move |context| hangup.poll_recv(context)).boxed())
}

#[cfg(not(unix))]
pub(super) fn signals() -> std::io::Result<ReloadSignals> {
    Ok(futures_util::stream::empty().boxed())
}

pub(super) struct Reloader {
    pub routes: Arc<Routes>,
    pub front_ends: FrontEnds,
    pub requests: mpsc::Receiver<ReloadRequest>,
    pub signals: ReloadSignals,
}

impl Reloader {
    pub(super) async fn run(mut self) {
        loop {
            let request = tokio::select! {
                Some(request) = self.requests.recv() => Some(request),
                Some(()) = self.signals.next() => None,
                else => return,
            };
            let switch = |next| {
                let site = self.front_ends.serving(&next);
                self.routes.replace(next, site);
            };
            let result = self.routes.service().reload(switch).await;
            match &result {
                Ok(changes) => {
                    tracing::info!(
                        changed = changes.changed.join(","),
                        "reloaded the config file"
                    );
                    if !changes.needs_restart.is_empty() {
                        let settings = changes.needs_restart.join(",");
                        tracing::warn!(
                            settings,
                            "some settings keep their old values until a restart"
                        );
                    }
                }
                Err(error) => {
                    tracing::error!(%error, "the config file is not reloaded, and nothing has changed");
                }
            }
            if let Some(request) = request {
                request.send(result).ok();
            }
        }
    }
}
