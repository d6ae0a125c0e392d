//! Reloads a server's config file on SIGHUP and on `POST /config/reload`, one reload at a time.

use std::sync::Arc;

use futures_util::StreamExt;
use tokio::sync::mpsc;

use super::signals::Signals;
use crate::frontends;
use crate::server::Routes;
use crate::service::ReloadRequest;

pub(super) struct Reloader {
    pub routes: Arc<Routes>,
    pub requests: mpsc::Receiver<ReloadRequest>,
    pub signals: Signals,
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
                let site = frontends::serving(&next);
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
