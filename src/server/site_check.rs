//! Protects a server that has no keys from requests that web pages make in their visitors'
//! browsers. The `Origin` header reveals a cross-origin request, and the `Host` header reveals DNS
//! rebinding.

use axum::http::HeaderMap;
use axum::http::header::{HOST, ORIGIN};
use url::Host;

use super::HttpError;
use crate::config::ServerSettings;
use crate::outbound::HostRule;
use crate::service::Service;

pub(super) fn check(
    headers: &HeaderMap,
    service: &Service,
    is_same_origin: bool,
) -> Result<(), HttpError> {
    let settings = service.settings();
    let keyless = service.keys().is_empty();
    let host = headers.get(HOST).map(|it| it.to_str().unwrap_or_default());
    if (keyless || !settings.allowed_hosts.is_empty())
        && !host.is_none_or(|host| is_allowed_host(host, settings, keyless))
    {
        return Err(HttpError::ForeignHost);
    }
    let Some(origin) = headers.get(ORIGIN).filter(|_| keyless || is_same_origin) else {
        return Ok(());
    };
    let from = origin.to_str().unwrap_or_default().split_once("://");
    let same_origin = (from.zip(host)).is_some_and(|((_, from), to)| from.eq_ignore_ascii_case(to));
    let is_allowed = same_origin || settings.allows_origin(origin);
    is_allowed.then_some(()).ok_or(HttpError::ForeignOrigin)
}

fn is_allowed_host(host: &str, settings: &ServerSettings, keyless: bool) -> bool {
    // This covers nearly every request, without the cost of parsing.
    let port = host.strip_prefix("127.0.0.1:");
    if port.is_some_and(|port| port.parse::<u16>().is_ok()) {
        return true;
    }
    let Some(parsed) = HostRule::parse(host) else {
        return false;
    };
    // An IP address cannot be rebound, and is how scrapers address one replica, so a server that
    // may listen beyond loopback accepts any.
    let accepts_any_ip = !keyless || settings.allow_anonymous;
    let is_own = match &parsed.host {
        Host::Domain(name) => name == "localhost",
        Host::Ipv4(ip) => ip.is_loopback() || accepts_any_ip,
        Host::Ipv6(ip) => ip.is_loopback() || accepts_any_ip,
    };
    is_own || settings.allowed_hosts.iter().any(|it| it.covers(&parsed))
}
