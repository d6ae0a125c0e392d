//! An outgoing HTTP request.

use bytes::Bytes;
use hyper::header::HeaderValue;
use hyper::{HeaderMap, Method};
use url::Url;

use super::IDEMPOTENCY_KEY;

/// It has no `Debug`, because its URL and headers may hold secrets.
#[derive(Clone)]
pub(crate) struct Request {
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Request {
    /// Only the request that carries a call's input gets its key, because a server refuses one key
    /// for different requests. An agent's own header of that name is kept.
    pub(crate) fn with_idempotency_key(mut self, key: Option<&HeaderValue>) -> Self {
        if let Some(key) = key {
            self.headers.entry(IDEMPOTENCY_KEY).or_insert(key.clone());
        }
        self
    }

    /// Creates a request with no headers and no body.
    pub(crate) fn new(method: Method, url: Url) -> Self {
        Self {
            method,
            url,
            // This leaves room for the headers that the client adds.
            headers: HeaderMap::with_capacity(8),
            body: Bytes::new(),
        }
    }
}

/// Returns a header value that is hidden from debug output, or `None` if the text is not a valid
/// header value.
pub(crate) fn secret_header(text: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::from_bytes(text.as_bytes()).ok()?;
    value.set_sensitive(true);
    Some(value)
}
