//! The extractors through which handlers authenticate a caller and have a request admitted.

use std::sync::Arc;

use axum::RequestPartsExt;
use axum::extract::{FromRequest, FromRequestParts, OptionalFromRequestParts, Request};
use axum::http::HeaderMap;
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use serde_json::value::RawValue;

use super::{FrontEndState, HttpError, JsonBody, RequestLog};
use crate::agent::Content;
use crate::json::{self, Invalid};
use crate::limits::Limits;
use crate::outbound::{IDEMPOTENCY_KEY, IdempotencyKey, Trace, digest_of};
use crate::service::{
    Admin, Allowance, Arrival, Monitor, Operator, Principal, Service, ServiceError,
};

const MAX_IDEMPOTENCY_KEY_BYTES: usize = 255;

fn bearer_key(headers: &HeaderMap) -> Option<&str> {
    let (scheme, key) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| key.trim())
}

/// A caller without an allowance is not charged for its response.
fn record_caller(parts: &Parts, name: &Arc<str>, allowance: Option<&Allowance>) {
    if let Some(log) = parts.extensions.get::<Arc<RequestLog>>() {
        log.set_key(name);
        log.lease
            .get_or_init(|| allowance.map(Allowance::lease).unwrap_or_default());
    }
}

fn context_fields(
    headers: &HeaderMap,
    service: &Service,
) -> Result<Vec<(String, Content)>, Invalid> {
    let mut fields = Vec::new();
    for (header, field) in &service.settings().context_headers {
        let invalid = |rule| Invalid::field(header.as_str(), rule);
        let mut values = headers.get_all(header).iter();
        let Some(value) = values.next() else { continue };
        // A proxy may have added its own value to one that the client made up.
        if values.any(|other| other != value) {
            return Err(invalid("is a header that must have only one value"));
        }
        let text = str::from_utf8(value.as_bytes());
        let text = text.map_err(|_| invalid("is a header that must be UTF-8"))?;
        fields.push((field.clone(), text.into()));
    }
    Ok(fields)
}

/// Reads `Idempotency-Key`, which the standard quotes and most clients do not.
fn idempotency_key(headers: &HeaderMap, owner: &str) -> Result<Option<IdempotencyKey>, HttpError> {
    let mut values = headers.get_all(IDEMPOTENCY_KEY).iter();
    let Some(value) = values.next() else {
        return Ok(None);
    };
    let key = match value.to_str() {
        Ok(quoted) if quoted.starts_with('"') => serde_json::from_str(quoted).ok(),
        bare => bare.ok().map(String::from),
    };
    let key = key.filter(|key| {
        (1..=MAX_IDEMPOTENCY_KEY_BYTES).contains(&key.len()) && values.next().is_none()
    });
    let key = key.ok_or(HttpError::BadIdempotencyKey)?;
    Ok(Some(IdempotencyKey::new(owner, &key)))
}

impl<S: FrontEndState> FromRequestParts<S> for Principal {
    type Rejection = S::Error;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, S::Error> {
        let key = bearer_key(&parts.headers);
        let principal = state.service().keys().authenticate(key);
        let principal = principal.map_err(HttpError::from)?;
        record_caller(parts, principal.name(), Some(principal.allowance()));
        Ok(principal)
    }
}

/// A caller that sends no key is `None`, unless the server has none.
impl<S: FrontEndState> OptionalFromRequestParts<S> for Principal {
    type Rejection = S::Error;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Option<Self>, S::Error> {
        if bearer_key(&parts.headers).is_none() && !state.service().keys().is_empty() {
            return Ok(None);
        }
        parts.extract_with_state(state).await.map(Some)
    }
}

impl<S: FrontEndState> FromRequestParts<S> for Admin {
    type Rejection = S::Error;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, S::Error> {
        let key = bearer_key(&parts.headers);
        let admin = state.service().keys().authenticate_admin(key);
        let admin = admin.map_err(HttpError::from)?;
        record_caller(parts, admin.name(), Some(admin.allowance()));
        parts.extensions.insert(admin.clone());
        Ok(admin)
    }
}

impl<S: FrontEndState> FromRequestParts<S> for Operator {
    type Rejection = S::Error;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, S::Error> {
        let admin = Admin::from_request_parts(parts, state).await?;
        Ok(admin.into_operator().map_err(HttpError::from)?)
    }
}

impl<S: FrontEndState> FromRequestParts<S> for Monitor {
    type Rejection = S::Error;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, S::Error> {
        let key = bearer_key(&parts.headers);
        let monitor = state.service().keys().authenticate_monitor(key);
        let monitor = monitor.map_err(HttpError::from)?;
        record_caller(parts, monitor.name(), None);
        Ok(monitor)
    }
}

/// The body of an admin request. The handler must extract [`Admin`] first.
impl<S: FrontEndState> FromRequest<S> for JsonBody {
    type Rejection = S::Error;

    async fn from_request(request: Request, state: &S) -> Result<Self, S::Error> {
        Ok(read_admin_body(request, state.service().limits()).await?)
    }
}

/// Like [`JsonBody`], with the size limit of an import.
pub(crate) struct ImportBody(pub JsonBody);

impl<S: FrontEndState> FromRequest<S> for ImportBody {
    type Rejection = S::Error;

    async fn from_request(request: Request, state: &S) -> Result<Self, S::Error> {
        let mut limits = *state.service().limits();
        limits.max_body_bytes = limits.max_import_bytes;
        match read_admin_body(request, &limits).await {
            Err(HttpError::BodyTooLarge { max }) => Err(HttpError::ImportTooLarge { max }.into()),
            body => Ok(Self(body?)),
        }
    }
}

async fn read_admin_body(request: Request, limits: &Limits) -> Result<JsonBody, HttpError> {
    let (mut parts, body) = request.into_parts();
    let admin: Admin = parts.extensions.remove().ok_or(ServiceError::Internal)?;
    JsonBody::read(body, admin.allowance(), limits, None, true).await
}

/// An authenticated and admitted request to route, whose body the front end has yet to interpret.
pub(crate) struct AdmittedRequest {
    pub json: Box<RawValue>,
    /// The values of `server.context_headers`, by the name of their field in the context.
    pub context_fields: Vec<(String, Content)>,
    pub arrival: Arrival,
    pub log: Arc<RequestLog>,
}

impl AdmittedRequest {
    /// A digest of all that a repeat of this request has in common with it. `outside_body` is what
    /// its front end reads from elsewhere, such as the id of its conversation.
    pub(crate) fn digest(&self, outside_body: &[u8]) -> [u8; 32] {
        let (owner, route) = (self.arrival.principal.name(), &self.log.route);
        let context = json::raw(&self.context_fields);
        let texts = [owner, route, self.json.get(), context.get()].map(str::as_bytes);
        digest_of(texts.into_iter().chain([outside_body]))
    }

    async fn read<S: FrontEndState>(
        request: Request,
        service: &Service,
    ) -> Result<Self, HttpError> {
        let (mut parts, body) = request.into_parts();
        let principal = service.keys().authenticate(bearer_key(&parts.headers))?;
        let log: Arc<RequestLog> = parts.extensions.remove().ok_or(ServiceError::Internal)?;
        log.set_key(principal.name());
        let trace = Trace::continuing(&parts.headers, log.request_id.clone());
        let (allowance, limits) = (principal.allowance(), service.limits());
        let reading = JsonBody::read(body, allowance, limits, S::REMOVE_FILES, S::ALWAYS_ROUTES);
        let JsonBody { json, admission } = reading.await?;
        log.lease.get_or_init(|| admission.lease.clone());
        let context_fields = context_fields(&parts.headers, service)?;
        let arrival = Arrival {
            idempotency_key: idempotency_key(&parts.headers, principal.name())?,
            effects: Arc::default(),
            id: log.id.clone(),
            started: log.started,
            trace,
            principal,
            admission,
            selected: Arc::clone(&log.selected),
        };
        Ok(Self {
            json,
            context_fields,
            arrival,
            log,
        })
    }
}

impl<S: FrontEndState> FromRequest<S> for AdmittedRequest {
    type Rejection = S::Error;

    async fn from_request(request: Request, state: &S) -> Result<Self, S::Error> {
        Ok(Self::read::<S>(request, state.service()).await?)
    }
}
