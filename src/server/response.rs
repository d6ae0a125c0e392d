//! JSON responses, and the memory that they hold until they are sent.

use axum::body::{HttpBody, to_bytes};
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderName, HeaderValue};
use axum::response::Response;
use bytes::Bytes;
use serde::Serialize;

use crate::budget::{Lease, OverBudget};
use crate::json;

/// Marks the response of a stored run.
pub(super) const REPLAYED: HeaderName = HeaderName::from_static("idempotent-replayed");
/// Most responses fit in this.
const INITIAL_BYTES: usize = 1024;
/// A body up to this size takes less memory than its connection does.
const SMALL_BODY_BYTES: usize = 16 * 1024;

pub(crate) fn json_response(value: &impl Serialize) -> Response {
    let mut bytes = Vec::with_capacity(INITIAL_BYTES);
    json::write(&mut bytes, value);
    bytes.shrink_to(INITIAL_BYTES);
    let mut response = Response::new(bytes.into());
    let media_type = HeaderValue::from_static("application/json");
    response.headers_mut().insert(CONTENT_TYPE, media_type);
    response
}

/// Keeps a request's lease until its client has read the whole response. If the budget has no room
/// for the response, that is an error only for a read, since any other request has taken effect.
pub(super) async fn with_lease(
    response: Response,
    lease: &Lease,
    is_read: bool,
) -> Result<Response, OverBudget> {
    let length = response.body().size_hint().exact().unwrap_or(0) as usize;
    if length <= SMALL_BODY_BYTES {
        return Ok(response);
    }
    if lease.grow_to(length).is_err() && is_read {
        return Err(OverBudget);
    }
    let (head, body) = response.into_parts();
    let leased = LeasedBytes {
        bytes: to_bytes(body, length).await.unwrap_or_default(),
        _lease: lease.clone(),
    };
    Ok(Response::from_parts(head, Bytes::from_owner(leased).into()))
}

struct LeasedBytes {
    bytes: Bytes,
    _lease: Lease,
}

impl AsRef<[u8]> for LeasedBytes {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}
