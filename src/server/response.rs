//! JSON responses.

use axum::body::Body;
use axum::http::HeaderValue;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use serde::Serialize;

use crate::budget::Lease;
use crate::json;

pub(crate) fn json_response(value: &impl Serialize) -> Response {
    json_response_with_lease(value, Lease::default())
}

/// Keeps the request charged to the memory budget until the whole response has been sent.
pub(crate) fn json_response_with_lease(value: &impl Serialize, lease: Lease) -> Response {
    let mut response = json_body(value, lease).into_response();
    response
        .headers_mut()
        .insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}

pub(super) fn json_body(value: &impl Serialize, lease: Lease) -> Body {
    /// Most responses fit in this.
    const INITIAL_BYTES: usize = 1024;
    struct Leased {
        bytes: Vec<u8>,
        _lease: Lease,
    }
    impl AsRef<[u8]> for Leased {
        fn as_ref(&self) -> &[u8] {
            &self.bytes
        }
    }
    let mut bytes = Vec::with_capacity(INITIAL_BYTES);
    json::write(&mut bytes, value);
    bytes.shrink_to(INITIAL_BYTES);
    Body::from(Bytes::from_owner(Leased {
        bytes,
        _lease: lease,
    }))
}
