//! Reloads a server's config file on SIGHUP and on `POST /config/reload`, one reload at a time.

use std::sync::Arc;

use futures_util::StreamExt;
use tokio::sync::mpsc::Receiver;

use super::signals::Signals;
use crate::frontends;
use crate::server::Routes;
use crate::service::ReloadRequest;

pub(super) async fn run(
    routes: Arc<Routes>,
    mut requests: Receiver<ReloadRequest>,
    mut signals: Signals,
) {
    loop {
        let request = tokio::select! {
            Some(request) = requests.recv() => Some(request),
            Some(()) = signals.next() => None,
            else => return,
        };
        let switch = |next| {
            let site = frontends::serving(&next);
            routes.replace(next, site);
        };
        let result = routes.service().reload(switch).await;
        match &result {
            Ok(changes) => {
                let changed = changes.changed.join(",");
                tracing::info!(changed, "reloaded the config file");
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
