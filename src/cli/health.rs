//! `decision-router health`, a readiness check for container images that have no curl.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use clap::Args;
use hyper::Method;
use tokio::time::timeout;

use super::client::parse_server;
use super::{Failure, print};
use crate::config::{Config, Overrides};
use crate::outbound::{HttpClient, Proxies, Request, Tls};

/// Less than the five seconds that a container's health check allows.
const TIMEOUT: Duration = Duration::from_secs(4);

#[derive(Args)]
pub(super) struct HealthArgs {
    /// The server's URL [default: where `serve` would listen with the same settings]
    #[arg(long, short, env = "ROUTER_SERVER", value_name = "URL")]
    server: Option<String>,
    #[command(flatten)]
    overrides: Overrides,
}

pub(super) async fn run(args: HealthArgs) -> Result<(), Failure> {
    let server = match args.server.filter(|server| !server.is_empty()) {
        Some(server) => server.trim().to_owned(),
        None => {
            // The server may have been given its keys by flags, which this process cannot see.
            let mut overrides = args.overrides;
            overrides.access.allow_anonymous = true;
            let config = Config::load(&overrides).map_err(Failure::usage)?;
            format!("http://{}", reachable(config.server.listen))
        }
    };
    let mut url = parse_server(&server)?;
    url.set_path(&format!("{}/readyz", url.path().trim_end_matches('/')));
    let client = HttpClient::trusted(Proxies::None, &Tls::default());
    let cause = match timeout(TIMEOUT, client.send(Request::new(Method::GET, url))).await {
        Ok(Ok(response)) if response.status().is_success() => return print("ok\n"),
        Ok(Ok(response)) => format!("it answered {}", response.status()),
        Ok(Err(error)) => error.cause,
        Err(_) => format!("it did not answer within {} s", TIMEOUT.as_secs()),
    };
    let message = format!("the server at {server} is not ready: {cause}");
    Err(Failure::failed(message))
}

/// The address at which this machine reaches a server that listens on `listen`.
pub(super) fn reachable(listen: SocketAddr) -> SocketAddr {
    let ip = match listen.ip() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
        _ => return listen,
    };
    SocketAddr::new(ip, listen.port())
}
