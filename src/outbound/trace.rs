//! Propagates the headers that link a call to an agent with the request that caused it.

use opentelemetry::trace::TraceContextExt;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;

pub(crate) const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");
/// How many routers a request has passed through.
pub(crate) const HOPS: HeaderName = HeaderName::from_static("x-router-hops");
const TRACEPARENT: HeaderName = HeaderName::from_static("traceparent");
const TRACESTATE: HeaderName = HeaderName::from_static("tracestate");

#[derive(Clone, Debug, Default)]
pub(crate) struct Trace {
    pub request_id: Option<HeaderValue>,
    pub hops: u16,
    parent: Option<HeaderValue>,
    state: Option<HeaderValue>,
}

impl Trace {
    /// Continues the trace of an incoming request.
    pub(crate) fn continuing(headers: &HeaderMap, request_id: HeaderValue) -> Self {
        let hops = headers
            .get(HOPS)
            .and_then(|hops| hops.to_str().ok()?.parse().ok());
        Self {
            request_id: Some(request_id),
            hops: hops.unwrap_or(0),
            parent: headers.get(TRACEPARENT).cloned(),
            state: headers.get(TRACESTATE).cloned(),
        }
    }

    /// Adds the trace headers to an outgoing call. If spans are exported, the current span is the
    /// call's parent. Otherwise the caller's span is the parent, so that its trace stays connected.
    pub(crate) fn inject(&self, headers: &mut HeaderMap) {
        headers.insert(HOPS, self.hops.saturating_add(1).into());
        for (name, value) in [
            (REQUEST_ID, self.request_id.clone()),
            (TRACEPARENT, current_span().or_else(|| self.parent.clone())),
            (TRACESTATE, self.state.clone()),
        ] {
            if let Some(value) = value {
                headers.insert(name, value);
            }
        }
    }
}

fn current_span() -> Option<HeaderValue> {
    let context = Some(Span::current())
        .filter(|span| !span.is_disabled())?
        .context();
    let span = context.span();
    let ids = Some(span.span_context()).filter(|ids| ids.is_valid())?;
    let (trace, span, flags) = (ids.trace_id(), ids.span_id(), ids.trace_flags());
    format!("00-{trace}-{span}-{flags:02x}").try_into().ok()
}
