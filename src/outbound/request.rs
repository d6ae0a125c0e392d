//! An outgoing HTTP request.

use bytes::Bytes;
use hyper::{HeaderMap, Method};
use url::Url;

/// It has no `Debug`, because its URL and headers may hold secrets.
#[derive(Clone)]
pub(crate) struct Request {
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Request {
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
