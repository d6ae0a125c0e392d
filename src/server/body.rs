//! Reads JSON request bodies within the limits.

use axum::body::{Body, HttpBody};
use http_body_util::BodyExt;
use serde_json::value::RawValue;

use super::connection::BUFFER_BYTES;
use super::file_filter::FileFilter;
use super::{HttpError, RemoveFiles};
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
        remove_files: Option<RemoveFiles>,
        needs_slot: bool,
    ) -> Result<Self, HttpError> {
        let admission = allowance.admit(needs_slot)?;
        let reading = collect(body, limits, remove_files, &admission.lease);
        let bytes = tokio::time::timeout(limits.client_timeout, reading).await;
        let bytes = bytes.map_err(|_| HttpError::BodyTimeout)??;
        let (json, values) = parse(bytes, limits.max_json_depth)?;
        let charged = admission.lease.add(values * BYTES_PER_VALUE);
        charged.map_err(ServiceError::from)?;
        if needs_slot {
            admission.take_slot()?;
        }
        Ok(Self { json, admission })
    }
}

/// Reads a body, and charges for its buffer. That grows only as bytes arrive, so announcing a large
/// body reserves nothing. The connection's own buffer grows along with it, and does not shrink again.
async fn collect(
    mut body: Body,
    limits: &Limits,
    remove_files: Option<RemoveFiles>,
    lease: &Lease,
) -> Result<Vec<u8>, HttpError> {
    let max = limits.max_body_bytes;
    let announced = body.size_hint().exact().map(|bytes| bytes as usize);
    let remove_files = remove_files.filter(|_| announced.is_none_or(|bytes| bytes > max));
    if remove_files.is_none() && announced > Some(max) {
        return Err(HttpError::BodyTooLarge { max });
    }
    let held_before = lease.held();
    let (mut bytes, mut filter) = (Vec::new(), FileFilter::default());
    // An answer's files are held until its end. Base64 makes them larger than the agent's reply.
    let max_with_files = max.saturating_add(limits.max_reply_bytes.saturating_mul(2));
    while let Some(frame) = body.frame().await {
        let frame =
            frame.map_err(|_| HttpError::MalformedBody("broke off before its end".into()))?;
        let data = frame.data_ref().map_or(&[][..], |data| data);
        let needed = bytes.len() + data.len();
        if needed > bytes.capacity() {
            let capacity = (needed + needed / 2)
                .min(announced.unwrap_or(max_with_files))
                .max(needed);
            let charged = lease.grow_to(held_before + capacity + capacity.min(BUFFER_BYTES));
            charged.map_err(ServiceError::from)?;
            bytes.reserve_exact(capacity - bytes.len());
        }
        match remove_files {
            Some(remove) => filter.append(&mut bytes, data, remove),
            None => bytes.extend_from_slice(data),
        }
        if bytes.len() > max_with_files || (bytes.len() > max && !filter.is_reading_files) {
            return Err(HttpError::BodyTooLarge { max });
        }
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
        let fault = format!("nests deeper than {max_depth} levels (limits.max_json_depth)");
        return Err(MalformedBody(fault));
    }
    if shape.values > MAX_VALUES {
        let fault = format!("has more than {MAX_VALUES} JSON values");
        return Err(MalformedBody(fault));
    }
    let json = RawValue::from_string(text)
        .map_err(|error| MalformedBody(format!("is not valid JSON: {error}")))?;
    Ok((json, shape.values))
}
