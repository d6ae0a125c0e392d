//! Parses the URLs that the router calls, and formats them for messages.

use url::Url;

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
