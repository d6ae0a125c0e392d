//! A request's progress as server-sent events.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::http::StatusCode;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use tokio::sync::OwnedSemaphorePermit;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::problem::classify;
use super::request_log::RequestLog;
use super::{App, Code, Problem};
use crate::json;
use crate::outbound::Lease;
use crate::routing::{Event, Events, Request, RequestContext, Sink};

/// Well within the minute after which proxies drop an idle connection.
const KEEP_ALIVE: Duration = Duration::from_secs(10);
const MEDIA_TYPE: &str = "text/event-stream";

/// A request that is being routed. It has a task of its own, so that its deadline holds however
/// slowly the client reads, and dropping this cancels it.
pub(super) struct Progress {
    first: Option<Event>,
    events: Events,
    visit: Arc<RequestLog>,
    _task: AbortOnDropHandle<()>,
    _lease: Lease,
}

impl Progress {
    /// Waits for the decision, so that a request that gets none has a status that says so.
    pub(super) async fn start(
        app: Arc<App>,
        request: Request,
        origin: RequestContext,
        slot: OwnedSemaphorePermit,
        visit: Arc<RequestLog>,
    ) -> Result<Self, Problem> {
        let ((sink, mut events), lease) = (Sink::channel(), origin.lease.clone());
        let routing = async move {
            let routed = app.route(&request, &origin, Some(Arc::clone(&sink))).await;
            drop(slot);
            sink.send(Event::End(Box::new(routed)));
        };
        let task = AbortOnDropHandle::new(tokio::spawn(routing.in_current_span()));
        let first = match events.next().await {
            Some(Event::End(end)) => Event::End(Box::new(Ok((*end)?))),
            Some(event) => event,
            None => {
                return Err(Problem::new(
                    Code::InternalError,
                    "routing ended without a result",
                ));
            }
        };
        Ok(Self {
            first: Some(first),
            events,
            visit,
            _task: task,
            _lease: lease,
        })
    }

    /// `render` gives the frames for each event, which may be none.
    pub(super) fn into_response(
        self,
        render: impl FnMut(Event) -> Vec<u8> + Send + 'static,
    ) -> Response {
        let frames =
            futures_util::stream::unfold((self, render), async |(mut progress, mut render)| {
                let next =
                    tokio::time::timeout(KEEP_ALIVE, progress.next_frames(&mut render)).await;
                let frames = next.unwrap_or_else(|_| Some(b": keep-alive\n\n".to_vec()))?;
                Some((Ok::<_, Infallible>(frames), (progress, render)))
            });
        let headers = [(CONTENT_TYPE, MEDIA_TYPE), (CACHE_CONTROL, "no-cache")];
        // Tells nginx not to gather the events up.
        (
            headers,
            [("x-accel-buffering", "no")],
            Body::from_stream(frames),
        )
            .into_response()
    }

    async fn next_frames(&mut self, render: &mut impl FnMut(Event) -> Vec<u8>) -> Option<Vec<u8>> {
        loop {
            let event = match self.first.take() {
                Some(first) => first,
                None => self.events.next().await?,
            };
            // The reply began with 200 long ago, but an operator needs to know how it ended.
            if let Event::End(end) = &event {
                match (**end).as_ref().map_err(classify) {
                    Ok(_) => self.visit.answered(StatusCode::OK, None),
                    Err((status, code)) => self.visit.answered(status, Some(code)),
                }
            }
            let frames = render(event);
            if !frames.is_empty() {
                return Some(frames);
            }
        }
    }
}

pub(super) fn is_stream(response: &Response) -> bool {
    let media_type = response.headers().get(CONTENT_TYPE);
    media_type.is_some_and(|given| given == MEDIA_TYPE)
}

/// One event of a stream.
#[derive(utoipa::ToSchema)]
#[expect(dead_code, reason = "it only describes what `frame` writes")]
pub(super) struct ServerSentEvent {
    /// On `/route`: `decision`, `delta`, `result`, and last `done` or `error`.
    #[schema(nullable = false)]
    event: Option<String>,
    /// JSON on one line. A chat completion ends with `[DONE]`.
    data: String,
}

/// One event. Our JSON is always on one line, so it needs only one `data` field.
pub(super) fn frame(name: Option<&str>, data: &impl Serialize) -> Vec<u8> {
    let mut frame = name.map_or_else(Vec::new, |name| format!("event: {name}\n").into_bytes());
    frame.extend_from_slice(b"data: ");
    json::write(&mut frame, data);
    frame.extend_from_slice(b"\n\n");
    frame
}
