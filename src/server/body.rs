//! Reads JSON request bodies within the limits.

use axum::body::{Body, HttpBody};
use http_body_util::BodyExt;
use serde_json::value::RawValue;

use super::HttpError;
use crate::budget::Lease;
use crate::json::{self, BYTES_PER_VALUE, MAX_VALUES};
use crate::limits::Limits;
use crate::service::{Admission, Allowance, ServiceError};

/// The JSON body of an admitted request. Its `Content-Type` is ignored.
pub(crate) struct JsonBody {
    pub json: Box<RawValue>,
    pub admission: Admission,
}

impl JsonBody {
    pub(super) async fn read(
        body: Body,
        allowance: &Allowance,
        limits: &Limits,
    ) -> Result<Self, HttpError> {
        let upload = allowance.begin_upload()?;
        let reading = collect(body, limits.max_body_bytes, &upload.lease);
        let bytes = tokio::time::timeout(limits.client_timeout, reading).await;
        let bytes = bytes.map_err(|_| HttpError::BodyTimeout)??;
        let (json, values) = parse(bytes, limits.max_json_depth)?;
        let charged = upload.lease.add(values * BYTES_PER_VALUE);
        charged.map_err(ServiceError::from)?;
        let admission = upload.admit()?;
        Ok(Self { json, admission })
    }
}

/// Reads a body, and charges for its bytes as they arrive, so announcing a large body reserves nothing.
async fn collect(mut body: Body, max: usize, lease: &Lease) -> Result<Vec<u8>, HttpError> {
    if body.size_hint().lower() > max as u64 {
        return Err(HttpError::BodyTooLarge { max });
    }
    let mut bytes = Vec::new();
    while let Some(frame) = body.frame().await {
        let frame =
            frame.map_err(|_| HttpError::MalformedBody("broke off before its end".into()))?;
        let data = frame.data_ref().map_or(&[][..], |data| data);
        if bytes.len() + data.len() > max {
            return Err(HttpError::BodyTooLarge { max });
        }
        lease.add(data.len()).map_err(ServiceError::from)?;
        bytes.extend_from_slice(data);
    }
    Ok(bytes)
}

/// Returns the JSON, and the number of values in it.
fn parse(mut bytes: Vec<u8>, max_depth: usize) -> Result<(Box<RawValue>, usize), HttpError> {
    use HttpError::MalformedBody;
    bytes.drain(..bytes.len() - json::without_bom(&bytes).len());
    let text = String::from_utf8(bytes)
        .map_err(|_| MalformedBody("is not UTF-8; send JSON encoded as UTF-8".into()))?;
    if text.trim_start().is_empty() {
        return Err(MalformedBody("is empty; send a JSON object".into()));
    }
    let shape = json::shape(&text);
    if shape.depth > max_depth {
        return Err(MalformedBody(format!(
            "nests deeper than {max_depth} levels (limits.max_json_depth)"
        )));
    }
    if shape.values > MAX_VALUES {
        return Err(MalformedBody(format!(
            "has more than {MAX_VALUES} JSON values"
        )));
    }
    let json = RawValue::from_string(text)
        .map_err(|error| MalformedBody(format!("is not valid JSON: {error}")))?;
    Ok((json, shape.values))
}
