//! Parses the URLs that the router calls, and formats them for messages.

use std::net::IpAddr;

use url::{Host, Url};

/// Parses a URL that the router will call. Errors never quote it, since it may hold a secret.
pub(crate) fn parse_url(text: &str) -> Result<Url, String> {
    const EXPECTED: &str = "must be an http or https URL, such as http://127.0.0.1:9001/";
    let url = Url::parse(text).map_err(|error| format!("{EXPECTED} ({error})"))?;
    if !matches!(url.scheme(), "http" | "https") {
        return Err(EXPECTED.into());
    }
    if !url.username().is_empty() || url.password().is_some() {
        return Err("must not hold a user or password; send them in headers".into());
    }
    Ok(url)
}

/// Formats a URL for a message. The query is left out because it may hold a secret.
pub(crate) fn without_query(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path())
}

/// Returns the URL's host if it is an address. An IPv4-mapped address is returned as IPv4.
pub(crate) fn ip_address(url: &Url) -> Option<IpAddr> {
    match url.host()? {
        Host::Ipv4(address) => Some(address.into()),
        Host::Ipv6(address) => Some(address.to_canonical()),
        Host::Domain(_) => None,
    }
}

/// Whether the URL names the machine of whoever calls it.
pub(crate) fn is_local(url: &Url) -> bool {
    let name = url.domain().unwrap_or_default().trim_end_matches('.');
    name.rsplit('.').next() == Some("localhost")
        || ip_address(url).is_some_and(|ip| ip.is_loopback() || ip.is_unspecified())
}
