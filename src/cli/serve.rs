//! `decision-router serve`, which starts the server, and on a signal reloads it or shuts it down
//! gracefully.

use std::net::SocketAddr;
use std::sync::Arc;

use futures_util::StreamExt;
use tokio::sync::mpsc;

use super::signals::{self, Signals};
use super::telemetry::Telemetry;
use super::{Failure, block_on, reload};
use crate::agent::AgentSpec;
use crate::config::{Config, Overrides};
use crate::frontends;
use crate::server::{FileBudget, Routes, Server};
use crate::service::Service;

pub(super) fn run(overrides: &Overrides) -> Result<(), Failure> {
    let config = Config::load(overrides).map_err(Failure::usage)?;
    let _telemetry = Telemetry::start(config.server.json_logs, "info")?;
    block_on(async { serve(config, Vec::new(), signals::reload()?, async |_| Ok(())).await })
}

/// Loads the models and registers `specs`. The server answers probes in the meantime.
async fn start(
    config: Config,
    specs: Vec<AgentSpec>,
    signals: Signals,
) -> Result<(Server, Arc<Routes>, SocketAddr), Failure> {
    let listen = config.server.listen;
    let listen_error = |error| {
        Failure::failed(format!(
            "cannot listen on {listen}: {error}; choose another address with --listen"
        ))
    };
    let files = FileBudget::of_process(config.limits.max_in_flight, config.keys.len());
    let connections = files.max_connections.min(config.limits.max_connections());
    let server = Server::listen(listen, connections).map_err(listen_error)?;
    let address = server.address().map_err(listen_error)?;
    tracing::debug!(%address, "answering probes until the service has started");
    if config.models.is_empty() {
        tracing::info!("no [[models]] are configured, so the local model decides");
    }
    if files.max_in_flight < config.limits.max_in_flight {
        tracing::warn!(
            open_files = files.open_files,
            max_in_flight = files.max_in_flight,
            "limits.max_in_flight is lowered to fit the limit on open files; raise that with ulimit -n"
        );
    }
    if config.keys.is_empty() && !listen.ip().is_loopback() {
        tracing::warn!("there are no keys: anyone who can connect may register and call agents");
    }
    let max_in_flight = files.max_in_flight.min(config.limits.max_in_flight);
    let (reload_requests, requests) = mpsc::channel(1);
    let client_timeout = config.limits.client_timeout;
    let starting = Service::start(config, specs, max_in_flight, reload_requests);
    let starting = server.while_starting(frontends::starting(), client_timeout, starting);
    let service = starting.await.map_err(Failure::failed)?;
    let agents = service.agent_count();
    let models = Vec::from_iter(service.model_names()).join(", ");
    let routes = Routes::new(Arc::clone(&service), frontends::serving(&service));
    tokio::spawn(reload::run(Arc::clone(&routes), requests, signals));
    tracing::info!(agents, models, "listening on http://{address}");
    Ok((server, routes, address))
}

/// Serves until the first signal, and then drains the requests in flight. A second signal stops the
/// server immediately, and so does a failure of `once_listening`.
pub(super) async fn serve(
    config: Config,
    specs: Vec<AgentSpec>,
    reloads: Signals,
    once_listening: impl AsyncFnOnce(SocketAddr) -> Result<(), Failure>,
) -> Result<(), Failure> {
    let mut stop = signals::stop()?;
    let (server, routes, address) = tokio::select! {
        started = start(config, specs, reloads) => started?,
        _ = stop.next() => return Ok(()),
    };
    let (drain, drain_requested) = tokio::sync::oneshot::channel();
    let signals = async {
        stop.next().await;
        drain.send(()).ok();
        stop.next().await;
    };
    tokio::select! {
        () = server.run(routes, async { drain_requested.await.unwrap_or(()) }) => Ok(()),
        () = signals => Err(Failure::failed("stopped with requests in flight")),
        Err(failure) = once_listening(address) => Err(failure),
    }
}
