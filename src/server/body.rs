//! Reads JSON request bodies within the limits, and writes JSON responses.

use axum::body::{Body, HttpBody};
use axum::http::HeaderValue;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http_body_util::BodyExt;
use serde::Serialize;
use serde_json::value::RawValue;

use super::HttpError;
use crate::json;
use crate::outbound::Lease;
use crate::service::{Admission, Service, Upload};

/// The JSON body of an admitted request. Its `Content-Type` is ignored.
pub(crate) struct JsonBody {
    pub json: Box<RawValue>,
    pub admission: Admission,
}

impl JsonBody {
    pub(super) async fn read(body: Body, service: &Service) -> Result<Self, HttpError> {
        let limits = service.limits();
        let upload = service.begin_upload()?;
        let reading = collect(body, limits.max_body_bytes, &upload);
        let bytes = tokio::time::timeout(limits.client_timeout, reading).await;
        let bytes = bytes.map_err(|_| HttpError::BodyTimeout)??;
        let admission = upload.admit()?;
        Ok(Self {
            json: parse(bytes, limits.max_json_depth)?,
            admission,
        })
    }
}

async fn collect(mut body: Body, max: usize, upload: &Upload<'_>) -> Result<Vec<u8>, HttpError> {
    if body.size_hint().lower() > max as u64 {
        return Err(HttpError::BodyTooLarge { max });
    }
    let mut bytes = Vec::new();
    while let Some(frame) = body.frame().await {
        let frame =
            frame.map_err(|_| HttpError::MalformedBody("broke off before its end".into()))?;
        let data = frame.data_ref().map_or(&[][..], |data| data);
        if data.len() > max - bytes.len() {
            return Err(HttpError::BodyTooLarge { max });
        }
        upload.charge(data.len())?;
        bytes.extend_from_slice(data);
    }
    Ok(bytes)
}

fn parse(mut bytes: Vec<u8>, max_depth: usize) -> Result<Box<RawValue>, HttpError> {
    use HttpError::MalformedBody;
    bytes.drain(..bytes.len() - json::without_bom(&bytes).len());
    let text = String::from_utf8(bytes)
        .map_err(|_| MalformedBody("is not UTF-8; send JSON encoded as UTF-8".into()))?;
    if text.trim_start().is_empty() {
        return Err(MalformedBody("is empty; send a JSON object".into()));
    }
    if json::depth(&text) > max_depth {
        return Err(MalformedBody(format!(
            "nests deeper than {max_depth} levels (limits.max_json_depth)"
        )));
    }
    RawValue::from_string(text)
        .map_err(|error| MalformedBody(format!("is not valid JSON: {error}")))
}

pub(crate) fn json_response(value: &impl Serialize) -> Response {
    json_response_with_lease(value, Lease::default())
}

/// Keeps the request charged to the memory budget until the whole response has been sent.
pub(crate) fn json_response_with_lease(value: &impl Serialize, lease: Lease) -> Response {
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
    let body = Body::from(Bytes::from_owner(Leased {
        bytes,
        _lease: lease,
    }));
    let mut response = body.into_response();
    response
        .headers_mut()
        .insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}
