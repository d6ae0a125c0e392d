//! Parses the URLs that the router calls, and formats them for messages.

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

/// Whether the URL names this machine, which a proxy could not reach and must not be told about.
pub(super) fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback() || address.is_unspecified(),
        Some(Host::Ipv6(address)) => address.to_canonical().is_loopback(),
        Some(Host::Domain(name)) => {
            name.trim_end_matches('.').rsplit('.').next() == Some("localhost")
        }
        None => false,
    }
}
