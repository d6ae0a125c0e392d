//! The bodies of a request and of its reply, within the limits.

use std::sync::Arc;

use axum::body::{Body, HttpBody};
use axum::extract::{FromRequest, Request};
use axum::http::HeaderValue;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http_body_util::BodyExt;
use serde::Serialize;
use serde_json::value::RawValue;
use tokio::sync::OwnedSemaphorePermit;

use super::{App, Code, Problem};
use crate::json;
use crate::outbound::Lease;

/// A JSON body, whatever its `Content-Type`, of a request that the server has room for.
pub(super) struct JsonBody {
    pub json: Box<RawValue>,
    pub lease: Lease,
    pub slot: OwnedSemaphorePermit,
}

impl FromRequest<Arc<App>> for JsonBody {
    type Rejection = Problem;

    async fn from_request(request: Request, app: &Arc<App>) -> Result<Self, Problem> {
        Self::read(request.into_body(), app).await
    }
}

impl JsonBody {
    pub(super) async fn read(body: Body, app: &App) -> Result<Self, Problem> {
        let full = || {
            Problem::new(
                Code::Overloaded,
                "too many requests are in flight (limits.max_in_flight); try again shortly",
            )
        };
        if app.slots.available_permits() == 0 {
            return Err(full());
        }
        let (limits, lease) = (&app.router.limits, app.budget.lease());
        let reading = tokio::time::timeout(
            limits.client_timeout,
            collect(body, limits.max_body_bytes, &lease),
        );
        let bytes = reading.await.map_err(|_| {
            Problem::new(
                Code::RequestTimeout,
                "the body did not arrive in time (limits.client_timeout_ms)",
            )
        })??;
        // Taken only now, so that clients that trickle cannot keep the others out.
        let slot = Arc::clone(&app.slots)
            .try_acquire_owned()
            .map_err(|_| full())?;
        Ok(Self {
            json: parse(bytes, limits.max_json_depth)?,
            lease,
            slot,
        })
    }
}

async fn collect(mut body: Body, max: usize, lease: &Lease) -> Result<Vec<u8>, Problem> {
    let mut bytes = Vec::new();
    let too_large = || {
        Problem::new(
            Code::TooLarge,
            format!("the body is larger than {max} bytes (limits.max_body_bytes)"),
        )
    };
    if body.size_hint().lower() > max as u64 {
        return Err(too_large());
    }
    while let Some(frame) = body.frame().await {
        let frame = frame
            .map_err(|_| Problem::new(Code::MalformedJson, "the body broke off before its end"))?;
        let data = frame.data_ref().map_or(&[][..], |data| data);
        if data.len() > max - bytes.len() {
            return Err(too_large());
        }
        if !lease.take(data.len()) {
            let detail = "the server has no memory left for the body (limits.max_buffered_bytes); try again shortly";
            return Err(Problem::new(Code::Overloaded, detail));
        }
        bytes.extend_from_slice(data);
    }
    Ok(bytes)
}

fn parse(mut bytes: Vec<u8>, max_depth: usize) -> Result<Box<RawValue>, Problem> {
    let malformed = |why: String| Problem::new(Code::MalformedJson, format!("the body {why}"));
    bytes.drain(..bytes.len() - json::without_bom(&bytes).len());
    let text = String::from_utf8(bytes)
        .map_err(|_| malformed("is not UTF-8; send JSON encoded as UTF-8".into()))?;
    if text.trim_start().is_empty() {
        return Err(malformed("is empty; send a JSON object".into()));
    }
    if json::depth(&text) > max_depth {
        return Err(malformed(format!(
            "nests deeper than {max_depth} levels (limits.max_json_depth)"
        )));
    }
    RawValue::from_string(text).map_err(|error| malformed(format!("is not valid JSON: {error}")))
}

/// A JSON reply.
pub(super) fn reply(value: &impl Serialize) -> Response {
    reply_holding(value, Lease::default())
}

/// A JSON reply that keeps its request's lease until the client has been sent all of it.
pub(super) fn reply_holding(value: &impl Serialize, lease: Lease) -> Response {
    struct Leased {
        bytes: Vec<u8>,
        _lease: Lease,
    }
    impl AsRef<[u8]> for Leased {
        fn as_ref(&self) -> &[u8] {
            &self.bytes
        }
    }
    let mut bytes = Vec::with_capacity(1024);
    json::write(&mut bytes, value);
    let mut response = Body::from(Bytes::from_owner(Leased {
        bytes,
        _lease: lease,
    }))
    .into_response();
    response
        .headers_mut()
        .insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}
