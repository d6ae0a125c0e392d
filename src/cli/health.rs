//! `decision-router health`, a readiness check for container images that have no curl.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use clap::Args;

use super::client::parse_server;
use super::{Failure, print};
use crate::config::{Config, Overrides};
use crate::outbound::describe;

/// Less than the five seconds that a container's health check allows.
const TIMEOUT: Duration = Duration::from_secs(4);

#[derive(Args)]
pub(super) struct HealthArgs {
    /// The server's URL [default: where `serve` would listen with the same settings]
    #[arg(
        long,
        short,
        env = "ROUTER_SERVER",
        value_name = "URL",
        hide_env_values = true
    )]
    server: Option<String>,
    #[command(flatten)]
    overrides: Overrides,
}

pub(super) async fn run(args: HealthArgs) -> Result<(), Failure> {
    let server = match args.server.filter(|server| !server.is_empty()) {
        Some(server) => parse_server(server.trim())?.into(),
        None => {
            // The server may have been given its keys by flags, which this process cannot see.
            let mut overrides = args.overrides;
            overrides.access.allow_anonymous = true;
            let config = Config::load(&overrides).map_err(Failure::usage)?;
            format!("http://{}", reachable(config.server.listen))
        }
    };
    let not_ready = |error| {
        Failure::failed(format!(
            "the server at {server} is not ready: {}",
            describe(error)
        ))
    };
    let client = reqwest::Client::builder()
        .no_proxy()
        .timeout(TIMEOUT)
        .build()
        .map_err(not_ready)?;
    let response = client
        .get(format!("{}/readyz", server.trim_end_matches('/')))
        .send()
        .await;
    response
        .and_then(|response| response.error_for_status())
        .map_err(not_ready)?;
    print("ok\n")
}

/// The address at which this machine reaches a server that listens on `listen`.
pub(super) fn reachable(listen: SocketAddr) -> SocketAddr {
    match listen {
        SocketAddr::V4(_) if listen.ip().is_unspecified() => {
            (Ipv4Addr::LOCALHOST, listen.port()).into()
        }
        SocketAddr::V6(_) if listen.ip().is_unspecified() => {
            (Ipv6Addr::LOCALHOST, listen.port()).into()
        }
        _ => listen,
    }
}
