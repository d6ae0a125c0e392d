//! Sends a request's events to its client as server-sent events.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::{Stream, StreamExt, stream};
use serde::Serialize;

use super::RequestLog;
use super::error::route_error_status;
use crate::json;
use crate::routing::RouteEvent;
use crate::service::RouteStream;

/// Python's httpx, which the A2A SDK uses, gives up after five silent seconds by default.
const KEEP_ALIVE_INTERVAL: Duration = Duration::from_secs(3);

/// One event of a stream.
#[derive(utoipa::ToSchema)]
#[expect(dead_code, reason = "describes the stream in the OpenAPI file")]
pub(crate) struct ServerSentEvent {
    /// On `/route`: `decision`, `delta`, `result`, and finally `done` or `error`. On
    /// `/v1/responses`: the `type` of the data.
    #[schema(nullable = false)]
    event: Option<String>,
    /// JSON on one line. A chat completion ends with `[DONE]`.
    data: String,
}

/// Streams the server-sent events that `render` returns for each routing event.
pub(crate) fn response<I>(
    events: RouteStream,
    log: Arc<RequestLog>,
    mut render: impl FnMut(RouteEvent) -> I + Send + 'static,
) -> Response
where
    I: IntoIterator<Item = Event, IntoIter: Send> + 'static,
{
    let rendered = events.into_stream().flat_map(move |event| {
        // The response began with 200, but an operator needs to know how the request ended.
        if let RouteEvent::End(result) = &event {
            match &**result {
                Ok(_) => log.finish(StatusCode::OK, None),
                Err(error) => log.finish(route_error_status(error), Some(error.code())),
            }
        }
        stream::iter(render(event))
    });
    from_events(rendered)
}

pub(crate) fn from_events(events: impl Stream<Item = Event> + Send + 'static) -> Response {
    let keep_alive = KeepAlive::new()
        .interval(KEEP_ALIVE_INTERVAL)
        .text("keep-alive");
    let sse = Sse::new(events.map(Ok::<_, Infallible>)).keep_alive(keep_alive);
    // The header tells nginx not to buffer the events.
    ([("x-accel-buffering", "no")], sse).into_response()
}

/// Returns an event with JSON data. Our JSON is always on one line, so it is one `data` field.
pub(crate) fn json_event(name: Option<&str>, data: &impl Serialize) -> Event {
    let event = name.map_or_else(Event::default, |name| Event::default().event(name));
    event.data(json::raw(data).get())
}

pub(crate) fn is_stream(response: &Response) -> bool {
    let media_type = response.headers().get(CONTENT_TYPE);
    media_type.is_some_and(|media_type| media_type == "text/event-stream")
}
